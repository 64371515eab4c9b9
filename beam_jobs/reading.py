"""What every task that reads input keeps, so that its rejects can be given their lines."""

import dataclasses
from collections.abc import Iterable, Iterator

from tokenmill.beam_jobs.job import Job
from tokenmill.beam_jobs.rejects import Rejects
from tokenmill.beam_jobs.spans import Span
from tokenmill.io.reader import Rows


@dataclasses.dataclass
class Reading:
    key: int
    input: str
    spans: list[Span] = dataclasses.field(default_factory=list)
    rejects: list[Rejects] = dataclasses.field(default_factory=list)

    def note(self, span: Span, batches: Iterable[Rows], job: Job) -> Iterator[Rows]:
        """Passes batches on. It stores a batch's rejects after that, so the caller may add some."""
        lines = 0
        for rows in batches:
            yield rows
            lines = rows.last_line
            if rows.rejects:
                name = f"{self.input}-{self.key:x}-{len(self.rejects)}"
                found = [(span.id, reject) for reject in rows.rejects]
                self.rejects.append(Rejects.write(job, name, self.input, found))
        self.spans.append(span if span.lines is None else span._replace(lines=lines))
