"""Parquet. A row group belongs to the span in which it starts."""

import contextlib
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from tokenmill import files
from tokenmill.io import limits, lines, reader, values
from tokenmill.io.reader import File, Rows
from tokenmill.spec import ReadSpec


class Reader(reader.Reader):
    def __init__(self, file: File, spec: ReadSpec, expected: Sequence[str]) -> None:
        super().__init__(file, spec, expected)
        # Spark and pandas put .gz in the names of files whose pages are compressed inside.
        self.is_wrapped = bool(file.codec) and files.read(file.path, 0, 4) != b"PAR1"
        with self._open() as parquet:
            self.columns = list(values.names_in_schema(parquet.schema_arrow))
            self.is_empty = not parquet.metadata.num_rows

    @contextlib.contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        opened = self.file.open() if self.is_wrapped else files.open_bytes(self.file.path)
        with self.file.naming_damage(), opened as stream:
            source = self._unpack(stream) if self.is_wrapped else stream
            try:
                yield pq.ParquetFile(
                    source, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
                )
            except UnicodeError as error:  # No --encoding would help.
                raise self.file.damaged(error) from error

    def _unpack(self, stream: BinaryIO) -> pa.BufferReader:
        data = bytearray()
        while more := stream.read(lines.BLOCK_BYTES):
            data += more
            if not data.startswith(b"PAR1"):
                raise self.file.damaged("it does not start as Parquet does")
            if len(data) > limits.MAX_UNPACKED_BYTES:
                raise limits.too_large_unpacked(self.file.name, "Decompress it first.")
        return pa.BufferReader(data)

    def spans(self, span_bytes: int) -> list[range]:
        return super().spans(span_bytes) if self.is_wrapped else self._even_spans(span_bytes)

    def read(
        self, span: range, columns: Sequence[str], listed: Collection[str] = ()
    ) -> Iterator[Rows]:
        with self._open() as parquet:
            groups = [parquet.metadata.row_group(i) for i in range(parquet.num_row_groups)]
            sizes = [
                sum(group.column(i).total_compressed_size for i in range(group.num_columns))
                for group in groups
            ]
            if sum(group.num_rows for group in groups) != parquet.metadata.num_rows:
                raise self.file.damaged("its counts of rows disagree")
            line, tops = 0, parquet.schema_arrow.names
            roots = list(dict.fromkeys(values.root_of(name, tops) for name in columns))
            for index, start in enumerate([*itertools.accumulate(sizes, initial=0)][:-1]):
                # Even if its stated sizes are wrong, a group must fall in some span.
                if min(max(start, 0), self.file.size - 1) not in span:
                    continue
                end = line + groups[index].num_rows
                for batch in _batches(parquet, index, roots):
                    rows = Rows.after(
                        line, values.table_as_text(batch, columns, self.file.name, listed)
                    )
                    line = rows.last_line
                    yield rows
                if line != end:
                    raise self.file.damaged(f"row group {index} lacks some of its rows")


def _batches(parquet: pq.ParquetFile, index: int, roots: list[str]) -> Iterator[pa.RecordBatch]:
    group = parquet.metadata.row_group(index)
    row_bytes = group.total_byte_size // max(1, group.num_rows)
    # A long text that repeats is stored once, so the stated size alone may be far too small.
    for sample in itertools.islice(parquet.iter_batches(16, [index], roots, use_threads=False), 1):
        row_bytes = max(row_bytes, sample.nbytes // len(sample))
    size = min(16384, lines.BLOCK_BYTES // max(1, row_bytes) + 1)
    return parquet.iter_batches(size, [index], roots, use_threads=False)
