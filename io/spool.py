"""Temporary files of checked rows, from which any run of rows is one read."""

import dataclasses
import itertools
from typing import NamedTuple

import pyarrow as pa

from tokenmill import files

_PIECES = 256
_LEAST_ROWS_PER_PIECE = 64


class Slice(NamedTuple):
    path: str
    byte_range: range
    skip: int
    rows: int

    def read(self, schema: pa.Schema) -> pa.Table:
        data = pa.py_buffer(files.read(self.path, self.byte_range.start, len(self.byte_range)))
        pieces = [
            pa.ipc.read_record_batch(m, schema) for m in pa.ipc.MessageReader.open_stream(data)
        ]
        return pa.Table.from_batches(pieces, schema).slice(self.skip, self.rows)


@dataclasses.dataclass(frozen=True)
class Chunk:
    """One file: Arrow messages of `piece_rows` rows each, which start at `offsets`."""

    path: str
    rows: int
    piece_rows: int
    offsets: tuple[int, ...]

    @classmethod
    def write(cls, path: str, table: pa.Table) -> "Chunk":
        piece_rows = max(_LEAST_ROWS_PER_PIECE, -(-len(table) // _PIECES))
        pieces = [batch.serialize() for batch in table.combine_chunks().to_batches(piece_rows)]
        files.write(path, b"".join(pieces))
        return cls(path, len(table), piece_rows, (0, *itertools.accumulate(map(len, pieces))))

    @property
    def size(self) -> int:
        return self.offsets[-1]

    def slice(self, start: int, stop: int) -> Slice:
        first, last = start // self.piece_rows, -(-stop // self.piece_rows)
        byte_range = range(self.offsets[first], self.offsets[last])
        return Slice(self.path, byte_range, start - first * self.piece_rows, stop - start)
