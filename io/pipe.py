"""Standard input as a file. Lines are passed on as they arrive."""

import contextlib
import dataclasses
import io
import os
import re
import select
import shutil
import sys
import tempfile
from collections.abc import Iterator
from typing import Any, BinaryIO

from tokenmill.io import json_array
from tokenmill.io.lines import HEAD_BYTES
from tokenmill.io.reader import File
from tokenmill.spec import ReadSpec

_NAME = "standard input"
_PAUSE_SECONDS = 0.01
_FORMAT_IN_HEAD = re.compile(
    rb"(?P<parquet>PAR1)|(?P<xlsx>PK\x03\x04)|(?P<jsonl>(?:\xef\xbb\xbf)?\s*(?:\{|\[\s*(?:\{|\Z)))"
)


@dataclasses.dataclass(frozen=True)
class Pipe(File):
    """The head can be read many times, and the whole once."""

    head: bytes = b""
    is_pipe = True

    @contextlib.contextmanager
    def open(self, encoding: str = "utf-8", only_head: bool = False) -> Iterator[BinaryIO]:
        stream: Any = io.BytesIO(self.head) if only_head else _Arriving(self.head)
        yield stream

    def stamp(self) -> None:
        return None


class _Arriving:
    def __init__(self, head: bytes) -> None:
        self._head = io.BytesIO(head)

    def read(self, size: int) -> bytes:
        return self._head.read(size) or _read(size)


def _read(size: int) -> bytes:
    """Waits for some bytes, and then takes what follows without a pause."""
    data = bytearray()
    while len(data) < size and (more := os.read(sys.stdin.fileno(), size - len(data))):
        data += more
        if not select.select([sys.stdin], [], [], _PAUSE_SECONDS)[0]:
            break
    return bytes(data)


def standard_input(spec: ReadSpec) -> File:
    head = b""
    while len(head) < HEAD_BYTES and b"\n" not in head and (more := _read(HEAD_BYTES)):
        head += more
    shown = _FORMAT_IN_HEAD.match(head)
    format = spec.format or (shown.lastgroup if shown else None)
    is_gzip = head.startswith(b"\x1f\x8b")
    is_lines = format not in ("parquet", "tfrecord", "xlsx", "squad") and not (
        format == "jsonl" and json_array.starts(head)
    )
    if is_lines and not is_gzip and spec.encoding == "utf-8":
        return Pipe("-", 1, _NAME, format, head)
    # The other readers need a file that they can open twice.
    copy = tempfile.NamedTemporaryFile(suffix=".gz" * is_gzip)  # noqa: SIM115
    copy.write(head)
    shutil.copyfileobj(sys.stdin.buffer, copy)
    copy.flush()
    return _Copied(copy.name, copy.tell(), _NAME, format, copy)


@dataclasses.dataclass(frozen=True)
class _Copied(File):
    keeps_alive: Any = None
