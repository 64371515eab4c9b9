"""TFRecord files of tf.train.Example. They have no marks to cut at, so a file is one span."""

import io
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

from tokenmill.errors import InputError
from tokenmill.io import lines, reader, tfrecord_frames, values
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
        records: list[bytes] = []
        done, room = 0, lines.BLOCK_BYTES
        with self.file.open() as source:
            stream: Any = io.BufferedReader(source, 1 << 20)
            try:
                for record in tfrecord_frames.read(stream, self.file.name):
                    records.append(record)
                    room -= len(record)
                    if len(records) == size or room <= 0:
                        yield records
                        records, done, room = [], done + len(records), lines.BLOCK_BYTES
            except tfrecord_frames.DamagedError:
                raise InputError(
                    f"{self.file.name} is damaged after its record {done + len(records):,}, or is "
                    "not a TFRecord file. A compressed one must have a name that ends in .gz, .bz2 "
                    "or .zst."
                ) from None
        if records:
            yield records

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
    heads = list(map(tfrecord_frames.head, lengths.dictionary.to_pylist()))
    checksums = np.fromiter(map(google_crc32c.value, records.to_pylist()), np.int64)
    tails = tfrecord_frames.mask(checksums).astype("<u4")
    framed = pc.binary_join_element_wise(
        pa.array(heads, pa.large_binary()).take(lengths.indices),
        records,
        lines.slices(tails.tobytes(), np.arange(len(tails) + 1) * 4),
        pa.scalar(b"", pa.large_binary()),
    )
    return lines.joined(framed) if len(framed) else b""
