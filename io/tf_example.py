"""Serializes an Arrow batch as tf.train.Example records, a column at a time.

tfx-bsl's encoder writes each record's features in a random order, so that two runs never give the
same bytes or checksums. This one keeps the columns' order.
"""

import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenmill.io import lines

_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = 1, 2, 3


def encode(batch: pa.RecordBatch) -> pa.Array:
    """Takes columns of lists: of integers, of floats or of strings."""
    pieces = []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        kind, payloads = _payloads(column)
        lengths = pc.binary_length(payloads).dictionary_encode()
        heads = [_feature_head(name, kind, n) for n in lengths.dictionary.to_pylist()]
        pieces += [pa.array(heads, pa.large_binary()).take(lengths.indices), payloads]
    return _join_with_heads(pieces)


def _join_with_heads(pieces: list[pa.Array]) -> pa.Array:
    """Makes each row's pieces the first field of a message."""
    totals = pa.array(sum(np.diff(lines.bounds_of(p)) for p in pieces)).dictionary_encode()
    heads = [_head(1, total) for total in totals.dictionary.to_pylist()]
    return pc.binary_join_element_wise(
        pa.array(heads, pa.large_binary()).take(totals.indices),
        *pieces,
        pa.scalar(b"", pa.large_binary()),
    )


def _payloads(column: pa.Array) -> tuple[int, pa.Array]:
    """Returns the kind of list, and each row's values as they stand on the wire."""
    flat, rows = column.flatten(), column.offsets.to_numpy().astype(np.int64)
    rows -= rows[0]
    if pa.types.is_floating(flat.type):
        return _FLOAT_LIST, lines.slices(flat.to_numpy().astype("<f4").tobytes(), rows * 4)
    if not pa.types.is_integer(flat.type):
        items = _join_with_heads([flat.cast(pa.large_binary())])
        return _BYTES_LIST, lines.slices(items.buffers()[2], lines.bounds_of(items)[rows])
    numbers = flat.to_numpy()
    low, high = int(numbers.min(initial=0)), int(numbers.max(initial=0))
    if low >= 0 and high < 0x80:
        return _INT64_LIST, lines.slices(numbers.astype(np.uint8).tobytes(), rows)
    if high - low < len(numbers):  # Ids repeat, so encode each possible one once.
        encoded = _varints_from(low, 1 << high.bit_length()).take(numbers - low if low else numbers)
    else:
        encoded = _varints(numbers)
    return _INT64_LIST, lines.slices(encoded.buffers()[2], lines.bounds_of(encoded)[rows])


@functools.lru_cache(16)
def _varints_from(start: int, stop: int) -> pa.Array:
    return _varints(np.arange(start, stop))


def _varints(numbers: np.ndarray) -> pa.Array:
    """Seven bits to a byte, low bits first; a set top bit says that more follow."""
    unsigned = numbers.astype(np.uint64)
    shifts = np.arange(0, max(1, int(unsigned.max()).bit_length()), 7, dtype=np.uint64)
    groups = unsigned[:, None] >> shifts
    is_used = (groups > 0) | (shifts == 0)
    data = groups.astype(np.uint8) & 0x7F | (groups > 0x7F).astype(np.uint8) << 7
    return lines.slices(data[is_used].tobytes(), np.append(0, is_used.sum(axis=1).cumsum()))


@functools.lru_cache(1 << 14)
def _head(field: int, length: int) -> bytes:
    """The tag and the length that stand before a field's bytes."""
    head = bytearray([field << 3 | 2])
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes(head) + bytes([length])


@functools.lru_cache(1 << 14)
def _feature_head(name: str, kind: int, length: int) -> bytes:
    """All that stands before the values in an entry of the map of features, built inside out."""
    head = b"" if kind == _BYTES_LIST else _head(1, length)  # Numbers are packed into one field.
    head = _head(kind, len(head) + length) + head
    head = _head(1, len(name.encode())) + name.encode() + _head(2, len(head) + length) + head
    return _head(1, len(head) + length) + head
