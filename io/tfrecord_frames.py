"""TFRecord's framing, without TensorFlow: a length and then the bytes, each with a checksum."""

import functools
from collections.abc import Iterator
from typing import Any, BinaryIO

import google_crc32c

from tokenmill.io import limits


class DamagedError(ValueError):
    """A checksum differs, or the file ends within a record."""


def read(stream: BinaryIO, limited: str | None = None) -> Iterator[bytes]:
    """Yields the records. `limited` names an input, whose records the row limit applies to."""
    number = 0
    while start := stream.read(12):
        length, number = int.from_bytes(start[:8], "little"), number + 1
        if start != head(length):
            raise DamagedError
        if limited and length > limits.MAX_ROW_BYTES:
            raise limits.row_too_long(f"{limited}, record {number}")
        record = stream.read(length)
        if stream.read(4) != _checksum(record):
            raise DamagedError
        yield record


@functools.lru_cache(1 << 14)
def head(length: int) -> bytes:
    size = length.to_bytes(8, "little")
    return size + _checksum(size)


def mask(crc: Any) -> Any:
    """What the format stores for a CRC-32C, or for an array of them."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _checksum(data: bytes) -> bytes:
    return mask(google_crc32c.value(data)).to_bytes(4, "little")
