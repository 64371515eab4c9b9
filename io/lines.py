"""What text formats share: a file's head, and its spans as blocks of whole records."""

import codecs
import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from tokenmill import files
from tokenmill.errors import InputError
from tokenmill.io import limits
from tokenmill.io.reader import File, Reader, Reject
from tokenmill.spec import ReadSpec

BLOCK_BYTES = 4 << 20
HEAD_BYTES = 256 << 10
_LONG_LINE_REMEDY = "Check --format, or cut the text into several rows."


@dataclasses.dataclass
class Block:
    records: pa.Array  # Binary, each with its line end.
    lines: np.ndarray
    last_line: int
    rejects: list[Reject]

    def drop(self, mask: np.ndarray, reasons: Sequence[str] = ()) -> None:
        """Removes records: as rejects if there is a reason for each, or else as blank rows."""
        if not mask.any():
            return
        if reasons:
            texts = self.records.filter(mask).to_pylist()
            shown = (text.rstrip(b"\r\n").decode(errors="backslashreplace") for text in texts)
            self.rejects += map(Reject, self.lines[mask].tolist(), reasons, shown)
        self.records, self.lines = self.records.filter(~mask), self.lines[~mask]


def slices(data: bytes | pa.Buffer | np.ndarray, bounds: np.ndarray) -> pa.Array:
    """Views `data[bounds[i]:bounds[i + 1]]` as an array, without a copy."""
    buffers = [None, pa.py_buffer(bounds.astype(np.int64)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(bounds) - 1, buffers)


def bounds_of(array: pa.Array) -> np.ndarray:
    return np.frombuffer(array.buffers()[1], np.int64)[array.offset :][: len(array) + 1]


def joined(array: pa.Array) -> pa.Buffer:
    """Views a large binary array's values as one buffer."""
    bounds = bounds_of(array)
    return array.buffers()[2].slice(bounds[0], bounds[-1] - bounds[0])


def read_head(file: File, spec: ReadSpec) -> tuple[bytes, bool]:
    """The first lines of a text file, however long a row may be, and whether they are all."""
    with file.open(spec.encoding, only_head=True) as stream:
        head = stream.read(HEAD_BYTES)
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in head[:16]:
            raise InputError(
                f"{file.name} does not start as {spec.encoding} text. If it is UTF-16, pass "
                "--encoding utf-16; if it is not a text file, name its format with --format."
            )
        while more := stream.read(len(head) if head.count(b"\n") < 2 else 1):
            head += more
            if max(head.count(b"\n"), head.count(b"\r")) > 1 or len(head) > limits.MAX_ROW_BYTES:
                break
    return head, not more and not (file.is_pipe and b"\n" in head)


class LineReader(Reader):
    """A format whose records end at line ends: LF, CRLF or, in a file that has no LF, CR."""

    def __init__(self, file: File, spec: ReadSpec, expected: Sequence[str]) -> None:
        super().__init__(file, spec, expected)
        head, is_whole = read_head(file, spec)
        self.ends_in_cr = b"\n" not in head and b"\r" in head
        self.data_start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
        self.lines_above_data = 0
        lines = self._clean_line_ends(head[self.data_start :]).split(b"\n")
        if len(lines[0]) > limits.MAX_ROW_BYTES:
            raise limits.row_too_long(f"{file.name}, line 1", _LONG_LINE_REMEDY)
        self._read_head(lines if is_whole or len(lines) == 1 else lines[:-1], expected)
        self.is_empty = is_whole and not any(map(bytes.strip, lines[self.lines_above_data :]))

    def _read_head(self, lines: list[bytes], expected: Sequence[str]) -> None:
        """Sets `columns`, and moves `data_start` and `lines_above_data` past any header."""
        raise NotImplementedError

    def _clean_line_ends(self, data: bytes) -> bytes:
        return data.replace(b"\r", b"\n") if self.ends_in_cr else data

    def _clean(self, data: bytes) -> bytes:
        """Rewrites bytes into the form that is parsed. Lengths and offsets stay as they are."""
        return self._clean_line_ends(data)

    def _frame(self, data: bytes, bounds: np.ndarray, is_last: bool) -> tuple[np.ndarray, Block]:
        """Groups lines into records. Also returns the numbers of the lines that bound them."""
        starts = np.arange(len(bounds))
        return starts, Block(slices(data, bounds), starts[:-1], 0, [])

    def _first_record_in(self, window: bytes, limit: int, is_last: bool) -> int | None:
        """Returns the first offset in 1..limit at which a record is certain to start."""
        return window.find(b"\n", 0, limit) + 1 or None

    def spans(self, span_bytes: int) -> list[range]:
        if self.file.codec or self.spec.encoding != "utf-8":
            return super().spans(span_bytes)
        return self._even_spans(span_bytes)

    def _cut(self, offset: int, span_bytes: int) -> int | None:
        """Where the span at `offset` really starts. None leaves its rows to the span before."""
        if offset <= self.data_start:
            return None
        for length in (HEAD_BYTES, limits.MAX_ROW_BYTES + HEAD_BYTES):
            window = self._clean(files.read(self.file.path, offset - 1, length))
            if found := self._first_record_in(window, span_bytes, len(window) < length):
                return offset - 1 + found
        return None

    def _blocks(self, span: range) -> Iterator[Block]:
        start = self._cut(span.start, len(span)) if span.start else self.data_start
        if start is None:
            return
        cuts = (self._cut(at, len(span)) for at in range(span.stop, self.file.size, len(span)))
        unread = next(filter(None, cuts), math.inf) - start
        line = 0 if span.start else self.lines_above_data
        pending, is_last, blank_bytes = b"", False, 0
        with self.file.open(self.spec.encoding) as stream:
            if span.start:
                stream.seek(start)
            else:  # Compressed and recoded streams cannot seek, nor read an exact length.
                pending = stream.read(start)[start:] if start else b""
            while not is_last:
                more = stream.read(int(min(BLOCK_BYTES, unread)))
                unread -= len(more)
                raw, is_last = pending + more, not more or not unread
                data = self._clean(raw + b"\n" if is_last and raw[-1:] not in b"\n" else raw)
                ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1
                bounds = np.concatenate([[0], ends])
                for long in np.flatnonzero(
                    np.diff(bounds, append=len(data)) > limits.MAX_ROW_BYTES
                ):
                    place = self._place(start if span.start else 0, line + int(long) + 1)
                    raise limits.row_too_long(place, _LONG_LINE_REMEDY)
                blank_bytes = blank_bytes + len(more) if more.isspace() else 0
                if blank_bytes > limits.MAX_ROW_BYTES:
                    raise InputError(
                        f"{self.file.name} has over {limits.MAX_ROW_BYTES >> 20} MB of blank lines "
                        "on end, the most that may stand between rows. Take them out."
                    )
                starts, block = self._frame(data, bounds, is_last)
                block.lines = block.lines + line + 1
                block.rejects = [r._replace(line=r.line + line + 1) for r in block.rejects]
                block.last_line = line = line + int(starts[-1])
                pending = raw[bounds[starts[-1]] :]
                yield block

    def _place(self, start: int, line: int) -> str:
        """Names a line of the span that starts at that byte, by counting those above the span."""
        for at in range(0, start, BLOCK_BYTES):
            above = files.read(self.file.path, at, min(BLOCK_BYTES, start - at))
            line += self._clean_line_ends(above).count(b"\n")
        return f"{self.file.name}, line {line}"
