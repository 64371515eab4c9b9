"""Reads the inputs once: checks their rows, splits them, and spools them to temporary files."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenmill.beam_jobs.dataset_job import LINE, SPAN, DatasetJob
from tokenmill.beam_jobs.reading import Reading
from tokenmill.beam_jobs.settle import SettleOrder, hash_rows
from tokenmill.beam_jobs.spans import ListTasks, Span, Task, first_id
from tokenmill.io import check, inputs
from tokenmill.io.reader import File, Reject, Rows
from tokenmill.io.spool import Chunk

MISSING_LABEL = "missing label"


@dataclasses.dataclass
class Spooled(Reading):
    """What one task read: where its rows now are, and where they came from."""

    chunks: dict[str, list[Chunk]] = dataclasses.field(default_factory=dict)
    for_analysis: list[Chunk] = dataclasses.field(default_factory=list)
    empty: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    has_labels: bool = False


class ReadAndSpool(beam.PTransform):
    """Reads each split's files, and its PCollection where the input is a mapping of those."""

    def __init__(self, job: DatasetJob, files: Mapping[str, list[File]]) -> None:
        super().__init__()
        self._job, self._files = job, files

    def expand(self, inputs: Any) -> beam.PCollection:
        job, collections = self._job, inputs if isinstance(inputs, Mapping) else {}
        from_files = pipeline_of(inputs) | ListTasks(job, self._files) | beam.Map(_read_files, job)
        from_collections = [
            rows
            | f"Settle[{split}]"
            >> SettleOrder(job.column_kinds(split)[0], job.task.list_columns, job.sizes.span)
            | f"Spool[{split}]" >> beam.Map(_read_table, split, job)
            for split, rows in collections.items()
        ]
        return [from_files, *from_collections] | beam.Flatten() if collections else from_files


def pipeline_of(inputs: Any) -> beam.Pipeline:
    return (next(iter(inputs.values())) if isinstance(inputs, Mapping) else inputs).pipeline


def empty_columns(rejects: Iterable[Reject]) -> Iterator[str]:
    """Names a column once for each rejected row in which it is blank."""
    for row in (reject.row for reject in rejects if isinstance(reject.row, dict)):
        yield from (name for name, value in row.items() if not str(value or "").strip())


def _read_files(task: Task, job: DatasetJob) -> Spooled:
    spooler = _Spooler(job, task.split, key=task.key)
    for span_id, reader, span in task.spans:
        batches = inputs.read_columns(reader, span, *job.column_kinds(task.split))
        spooler.add(Span(span_id, reader.file.name, span.start == 0, 0), batches)
    return spooler.finish()


def _read_table(numbered: tuple[int, pa.Table], split: str, job: DatasetJob) -> Spooled:
    number, table = numbered
    span = Span(first_id(split) + number, f"the {split} PCollection", True, None)
    spooler = _Spooler(job, split, key=span.id)
    spooler.add(span, [Rows.after(0, table)])
    return spooler.finish()


class _Spooler:
    """File names depend only on the task, so a retry writes the same files again."""

    def __init__(self, job: DatasetJob, split: str, key: int) -> None:
        self.job, self.result = job, Spooled(key, split)
        self.tables: dict[str, list[pa.Table]] = collections.defaultdict(list)
        self.waiting_bytes = 0

    def add(self, span: Span, batches: Iterable[Rows]) -> None:
        for rows in self.result.note(span, batches, self.job):
            self._check(rows)
            self.result.empty.update(empty_columns(rows.rejects))
            table = rows.table.append_column(SPAN, pa.array(np.full(len(rows.lines), span.id)))
            table = table.append_column(LINE, pa.array(rows.lines, pa.int64()))
            for split, taken in self._split(table).items():
                self.tables[split].append(taken)
            self.waiting_bytes += table.nbytes
            if self.waiting_bytes >= 2 * self.job.sizes.span:
                self._flush()

    def finish(self) -> Spooled:
        self._flush()
        return self.result

    def _check(self, rows: Rows) -> None:
        task = self.job.task
        check.check_text(rows, task.spec.text)
        columns = {name: rows.table[name].combine_chunks() for name in rows.table.column_names}
        cleaned, problems = task.clean(columns)
        rows.table = pa.table(columns | cleaned)
        labels = cleaned[task.label_columns[0]]
        # Where labels are optional, whether a row may go without depends on all the others.
        if not self.job.may_lack_labels(self.result.input):
            problems[MISSING_LABEL] = pc.equal(labels, "")
        check.reject_by_reason(rows, problems)
        is_real = pc.invert(pc.is_in(labels, pa.array(["", "-1", "-1.0"], labels.type)))
        self.result.has_labels |= bool(pc.any(is_real).as_py())

    def _split(self, table: pa.Table) -> dict[str, pa.Table]:
        spec = self.job.spec
        if self.result.input != "train" or not self.job.holds_out:
            return {self.result.input: table}
        is_valid = hash_rows(table, self.job.task.split_columns, spec.seed) < spec.valid_fraction
        return {"train": table.filter(~is_valid), "valid": table.filter(is_valid)}

    def _flush(self) -> None:
        for split, tables in self.tables.items():
            table, chunks = pa.concat_tables(tables), self.result.chunks.setdefault(split, [])
            if split == "train":
                seeds = [self.job.spec.seed, 0, self.result.key, len(chunks)]
                table = table.take(np.random.default_rng(seeds).permutation(len(table)))
            if not len(table):
                continue
            # Each pass has files of its own, with only the columns that it needs.
            job, name = self.job, f"{split}-{self.result.key:x}-{len(chunks)}"
            path = job.output.temp("spool", name)
            chunks.append(Chunk.write(path, table.select(job.spool_schema.names)))
            if split == "train" and (names := job.needs.analysis):
                path = job.output.temp("analysis", name)
                self.result.for_analysis.append(Chunk.write(path, table.select(names)))
        self.tables.clear()
        self.waiting_bytes = 0
