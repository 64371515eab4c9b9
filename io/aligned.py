"""Two files of plain text, in which line n of one is the source for line n of the other."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenmill.errors import InputError
from tokenmill.io import reader, text
from tokenmill.io.reader import File, Rows
from tokenmill.spec import ReadSpec

SOURCE, TARGET = "text", "target"
_NOTHING = pa.array([], pa.large_binary())


@dataclasses.dataclass(frozen=True)
class PairedFile(File):
    target: File | None = None


def pair(sources: Sequence[File], targets: Sequence[File], option: str) -> list[File]:
    """Without targets, the sources stand alone."""
    if not targets:
        return [dataclasses.replace(source, format="text") for source in sources]
    if len(sources) != len(targets):
        raise InputError(
            f"There are {len(sources):,} source files, and {option} names {len(targets):,}. "
            "Give one for each, in the same order."
        )
    for name in {file.path for file in sources}.intersection(file.path for file in targets):
        raise InputError(f"{name} is both a source and a target. Check {option}, and any glob.")
    return [
        PairedFile(source.path, source.size, source.name, "aligned", target)
        for source, target in zip(sources, targets, strict=True)
    ]


class Reader(reader.Reader):
    """It has one span, as no offset in one file tells where that line starts in the other."""

    def __init__(self, file: File, spec: ReadSpec, expected: Sequence[str]) -> None:
        super().__init__(file, spec, expected)
        assert isinstance(file, PairedFile) and file.target
        self.columns = [SOURCE, TARGET]
        self._sides = [text.Reader(side, spec, ()) for side in (file, file.target)]
        self.is_empty = all(side.is_empty for side in self._sides)

    def read(
        self, span: range, columns: Sequence[str], listed: Collection[str] = ()
    ) -> Iterator[Rows]:
        streams = [_lines(side) for side in self._sides]
        waiting, paired = [_NOTHING, _NOTHING], 0
        while True:
            waiting = [w if len(w) else next(s, w) for w, s in zip(waiting, streams, strict=True)]
            if not (count := min(map(len, waiting))):
                break
            table = pa.table([lines[:count] for lines in waiting], self.columns)
            is_row = _is_filled(table[SOURCE]) | _is_filled(table[TARGET])
            lines = paired + 1 + np.flatnonzero(is_row)
            waiting, paired = [lines[count:] for lines in waiting], paired + count
            yield Rows(table.select(columns).filter(is_row), lines, paired)
        counts = [paired + _count_rest(*rest) for rest in zip(waiting, streams, strict=True)]
        if counts[0] != counts[1]:
            source, target = (side.file.name for side in self._sides)
            raise InputError(
                f"{source} has {counts[0]:,} lines, and {target} has {counts[1]:,}. "
                "They must pair up line by line: look for a line that was lost or broken in two."
            )


def _lines(side: text.Reader) -> Iterator[pa.Array]:
    with side.unchanged():
        for rows in side.read(side.whole(), ["text"]):
            if len(rows.table):
                yield rows.table["text"].combine_chunks()


def _is_filled(lines: pa.Array) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(lines, r"\S"), bool)


def _count_rest(first: pa.Array, more: Iterator[pa.Array]) -> int:
    """Blank lines at the end of a file do not count."""
    count, seen, lines = 0, 0, first
    while len(lines):
        if len(filled := np.flatnonzero(_is_filled(lines))):
            count = seen + int(filled[-1]) + 1
        seen, lines = seen + len(lines), next(more, _NOTHING)
    return count
