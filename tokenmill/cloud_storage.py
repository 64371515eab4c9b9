"""gs:// paths, for `files`.

Beam's file system opens a connection for each call, takes every name for a glob when it lists or
deletes, and fetches 16 MB for the smallest read. A job makes many small reads.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, BinaryIO

from tokenmill.errors import InputError

_READ_AHEAD_BYTES = 1 << 20


@functools.cache
def _store() -> Any:
    from apache_beam.io.filesystems import FileSystems

    return FileSystems.get_filesystem("gs://")._gcsIO()


def _split(path: str) -> tuple[Any, str]:
    bucket, _, name = path.removeprefix("gs://").partition("/")
    if not (bucket[:1] + bucket[-1:]).isalnum():
        raise InputError(f"{path} names no bucket. Write it as gs://BUCKET/NAME.")
    return _store().client.bucket(bucket), name


@contextlib.contextmanager
def _explaining(path: str) -> Iterator[None]:
    from google.api_core import exceptions

    try:
        yield
    except exceptions.NotFound as error:
        raise FileNotFoundError(f"{path} does not exist") from error
    except (exceptions.Unauthorized, exceptions.Forbidden) as error:
        raise InputError(
            f"Access to {path} was refused ({error.code}). Sign in with `gcloud auth "
            "application-default login`, as an account that may list, read and write its objects."
        ) from error


def exists(path: str) -> bool:
    bucket, name = _split(path)
    with _explaining(path):
        return bool(name) and bucket.blob(name).exists()


def stamp(path: str) -> tuple[int, int]:
    bucket, name = _split(path)
    with _explaining(path):
        (blob := bucket.blob(name)).reload()
    return blob.size, blob.generation


def listing(folder: str) -> Iterator[tuple[str, int]]:
    """The names below a folder, and their sizes. TensorFlow marks folders with names ending in /."""
    bucket, prefix = _split(folder.rstrip("/") + "/")
    try:
        with _explaining(folder):
            for blob in bucket.list_blobs(prefix=prefix):
                yield blob.name.removeprefix(prefix), blob.size
    except FileNotFoundError as error:
        raise InputError(
            f"The bucket of {folder} does not exist. Create it, or check its name."
        ) from error


def open_bytes(path: str) -> BinaryIO:
    return _store().open(path, "rb", read_buffer_size=_READ_AHEAD_BYTES)


def read(path: str, start: int, length: int) -> bytes:
    bucket, name = _split(path)
    end = None if length < 0 else start + length - 1
    with _explaining(path):
        blob = bucket.blob(name)
        return blob.download_as_bytes(start=start or None, end=end, raw_download=True)


@contextlib.contextmanager
def create(path: str) -> Iterator[BinaryIO]:
    with _explaining(path), _store().open(path, "wb") as stream:
        yield stream


def copy(source: str, target: str) -> None:
    with _explaining(source):
        _store().copy(source, target)


def delete(paths: list[str]) -> None:
    for path, status in _store().delete_batch(paths):
        if status:
            raise OSError(f"{path} could not be deleted ({status})")
