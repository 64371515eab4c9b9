"""TFRecord files of tf.train.Example. They have no marks to cut at, so a file is one span."""

import functools
import io
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

from tokenmill.errors import InputError
from tokenmill.io import limits, lines, reader, values
from tokenmill.io.reader import File, Reject, Rows
from tokenmill.spec import ReadSpec

_TYPES = {
    "bytes_list": schema_pb2.BYTES,
    "int64_list": schema_pb2.INT,
    "float_list": schema_pb2.FLOAT,
}


class Reader(reader.Reader):
    def __init__(self, file: File, spec: ReadSpec, expected: Sequence[str]) -> None:
        super().__init__(file, spec, expected)
        self.types: dict[str, int] = {}
        head = next(self._batches(100), [])
        self.is_empty = not head
        for record in head:
            for name, feature in (_features(record) or {}).items():
                if kind := feature.WhichOneof("kind"):
                    self.types.setdefault(name, _TYPES[kind])
        self.columns = sorted(self.types)

    def _batches(self, size: int) -> Iterator[list[bytes]]:
        """TensorFlow's reader takes a record of any length, and a gzip file that is cut short."""
        with self.file.open() as source:
            stream: Any = io.BufferedReader(source, 1 << 20)
            done = 0
            while records := self._read_records(stream, size, done):
                done += len(records)
                yield records

    def _read_records(self, stream: BinaryIO, most: int, done: int) -> list[bytes]:
        records: list[bytes] = []
        tails, room = [], lines.BLOCK_BYTES
        while len(records) < most and room > 0 and (head := stream.read(12)):
            length = int.from_bytes(head[:8], "little")
            if head != _head(length):
                raise self._damage(done + len(records))
            if length > limits.MAX_ROW_BYTES:
                raise limits.row_too_long(f"{self.file.name}, record {done + len(records) + 1}")
            records.append(stream.read(length))
            tails.append(stream.read(4))
            room -= length
        if b"".join(tails) != _checksums(records).tobytes():
            raise self._damage(done)
        return records

    def _damage(self, done: int) -> InputError:
        return InputError(
            f"{self.file.name} is damaged after its record {done:,}, or is not a TFRecord file. A "
            "compressed one must have a name that ends in .gz, .bz2 or .zst."
        )

    def read(
        self, span: range, columns: Sequence[str], listed: Collection[str] = ()
    ) -> Iterator[Rows]:
        schema = schema_pb2.Schema()
        for name in columns:
            schema.feature.add(name=name, type=self.types[name])
        decoder = ExamplesToRecordBatchDecoder(schema.SerializeToString())
        line = 0
        for records in self._batches(4096):
            try:
                batch = decoder.DecodeBatch(records)
                rows = Rows.after(
                    line, values.table_as_text(batch, columns, self.file.name, listed)
                )
            except (RuntimeError, InputError):
                rows = _decode_each(records, columns, listed, line)
            line = rows.last_line
            yield rows


def _features(record: bytes) -> dict[str, tf.train.Feature] | None:
    try:
        return dict(tf.train.Example.FromString(record).features.feature)
    except DecodeError:
        return None


def _decode_each(
    records: list[bytes], columns: Sequence[str], listed: Collection[str], after: int
) -> Rows:
    """Reads a batch that holds a bad record, or a feature whose type changes."""
    good, rejects = {}, []
    for line, record in enumerate(records, after + 1):
        features = _features(record)
        row = {
            name: getattr(feature, kind).value
            for name, feature in (features or {}).items()
            if name in columns and (kind := feature.WhichOneof("kind"))
        }
        if features is None or any(len(row[name]) > 1 for name in row.keys() - listed):
            reason = "not a tf.train.Example with one value to a feature"
            rejects.append(Reject(line, reason, record.decode(errors="backslashreplace")))
        else:
            good[line] = {
                n: list(found) if n in listed else next(iter(found), None)
                for n, found in row.items()
            }
    table = values.dicts_as_text(good.values(), columns, listed)
    return Rows(table, np.array(list(good), np.int64), after + len(records), rejects)


def frame(records: pa.Array) -> pa.Buffer | bytes:
    """Gives binary records as a file holds them. TensorFlow's writer would take a call for each."""
    lengths = pc.binary_length(records).dictionary_encode()
    heads = list(map(_head, lengths.dictionary.to_pylist()))
    tails = _checksums(records.to_pylist())
    framed = pc.binary_join_element_wise(
        pa.array(heads, pa.large_binary()).take(lengths.indices),
        records,
        lines.slices(tails.tobytes(), np.arange(len(tails) + 1) * 4),
        pa.scalar(b"", pa.large_binary()),
    )
    return lines.joined(framed) if len(framed) else b""


@functools.lru_cache(1 << 14)
def _head(length: int) -> bytes:
    size = length.to_bytes(8, "little")
    return size + _checksums([size]).tobytes()


def _checksums(items: Iterable[bytes]) -> np.ndarray:
    """The format's masked CRC-32C."""
    crc = np.fromiter(map(google_crc32c.value, items), np.uint32)
    return (((crc >> 15) | (crc << 17)) + np.uint32(0xA282EAD8)).astype("<u4")
