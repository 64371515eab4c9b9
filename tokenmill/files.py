"""Paths on any of Beam's file systems. Every write is whole or absent, and safe to repeat."""

import contextlib
import json
import os
import posixpath
import uuid
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from apache_beam.io.filesystem import CompressionTypes
from apache_beam.io.filesystems import FileSystems

join = posixpath.join


def is_local(path: str) -> bool:
    return FileSystems.get_scheme(path) is None


def absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path)) if is_local(path) else path.rstrip("/")


def exists(path: str) -> bool:
    return bool(FileSystems.exists(path))


def is_folder(path: str) -> bool:
    return os.path.isdir(path) if is_local(path) else bool(match(join(path, "**"), limit=1))


def size(path: str) -> int:
    return int(FileSystems.get_filesystem(path).size(path))


def match(pattern: str, limit: int | None = None) -> dict[str, int]:
    """Returns the size of each file that a glob matches, in the order of their paths."""
    found = FileSystems.match([pattern], [limit])[0].metadata_list
    return dict(sorted((file.path, file.size_in_bytes) for file in found))


def walk(folder: str) -> list[str]:
    """Returns the files below a folder, relative to it. The folder's name is not a glob."""
    if not is_local(folder):
        return [posixpath.relpath(path, folder) for path in match(join(folder, "**"))]
    paths = (join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sorted(posixpath.relpath(path, folder) for path in paths)


def open_bytes(path: str) -> BinaryIO:
    return FileSystems.open(path, compression_type=CompressionTypes.UNCOMPRESSED)


def read(path: str, start: int = 0, length: int = -1) -> bytes:
    with open_bytes(path) as stream:
        stream.seek(start)
        return stream.read(length)


@contextlib.contextmanager
def create(path: str) -> Iterator[BinaryIO]:
    """Opens a file that appears under its name only when complete, as store objects do."""
    partial = f"{path}.{uuid.uuid4().hex}.partial" if is_local(path) else path
    _make_parent(path)
    with FileSystems.create(partial, compression_type=CompressionTypes.UNCOMPRESSED) as stream:
        yield stream
    if partial != path:
        move(partial, path)


def write(path: str, data: Any) -> None:
    with create(path) as stream:
        stream.write(data)


def write_json(path: str, value: Any) -> None:
    write(path, (json.dumps(value, indent=2) + "\n").encode())


def move(source: str, target: str) -> None:
    _make_parent(target)
    FileSystems.rename([source], [target])


def delete(paths: Iterable[str]) -> None:
    FileSystems.delete([path for path in paths if exists(path)])


def delete_folder(folder: str) -> None:
    if is_folder(folder):
        FileSystems.delete([folder if is_local(folder) else folder + "/"])


def _make_parent(path: str) -> None:
    # Beam's own makedirs fails when two workers race for one folder.
    if is_local(path):
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
