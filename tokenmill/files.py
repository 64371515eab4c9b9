"""Paths on any of Beam's file systems. Every write is whole or absent, and safe to repeat.

Beam takes seconds to import, so local paths do without it.
"""

import contextlib
import functools
import hashlib
import json
import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO, TypeVar

from tokenmill import cloud_storage
from tokenmill.errors import InputError, is_out_of_room

join = posixpath.join
Item = TypeVar("Item")
Result = TypeVar("Result")
_REQUESTS_AT_ONCE = 10  # As many connections as the store's client keeps open.
_UNCOMPRESSED = "uncompressed"  # Or else Beam would go by the extension.


def _scheme(path: str) -> str | None:
    found = re.match(r"([a-zA-Z][-a-zA-Z0-9+.]*)://", path)
    return found[1] if found else None


def is_local(path: str) -> bool:
    return _scheme(path) is None


def _is_cloud(path: str) -> bool:
    return path.startswith("gs://")


def _system(path: str) -> Any:
    from apache_beam.io.filesystems import FileSystems

    try:
        return FileSystems.get_filesystem(path)
    except ValueError as error:
        raise InputError(
            f"{path} is on a file system that is unknown here. Give a local or gs:// path, "
            "or install Beam's extra for it, such as apache-beam[aws]."
        ) from error


def absolute(path: str) -> str:
    if is_local(path):
        return os.path.abspath(os.path.expanduser(path))
    scheme, _, rest = path.partition("://")
    return f"{scheme}://{rest.rstrip('/')}"


def for_tensorflow(path: str) -> str:
    """The path of a folder that TensorFlow is to read."""
    return unglobbed(_known_to_tensorflow(path))


def _known_to_tensorflow(path: str) -> str:
    """TensorFlow knows fewer schemes than Beam."""
    if not (scheme := _scheme(path)):
        return absolute(path)
    import tensorflow as tf

    if scheme not in tf.io.gfile.get_registered_schemes():
        raise InputError(
            f"TensorFlow cannot use {path}: it has no file system for {scheme}://. "
            "Give a gs:// path, or mount that store and give the local path."
        )
    _system(path)
    return absolute(path)


def reads_as_glob(path: str) -> bool:
    """Whether TensorFlow, which takes the path of any saved variables for a glob, would miss it."""
    return "[" in path or "\\" in path


def unglobbed(folder: str) -> str:
    """A name for a local folder that does not read as a glob. It lasts as long as this process."""
    if not (reads_as_glob(folder) and os.path.isdir(folder)):
        return folder
    status = os.stat(folder)
    return _alias(folder, os.getpid(), (status.st_dev, status.st_ino))


@functools.cache
def _alias(folder: str, process: int, _identity: object) -> str:
    return f"/proc/{process}/fd/{os.open(folder, os.O_RDONLY)}"


def for_output(name: str, inputs: Iterable[str] = ()) -> str:
    """The absolute path of an --output folder, which may not be an input, nor hold one."""
    folder = _known_to_tensorflow(name)
    real = join(resolve(folder), "")
    for path in inputs:
        # Deleting a link to an input would lose it too.
        if join(resolve(path), "").startswith(real) or absolute(path).startswith(folder + "/"):
            raise InputError(f"--output {name} holds the input {path}. Give another folder.")
    if os.path.isfile(folder):
        raise InputError(f"--output {name} is a file. Give a new or empty folder.")
    if reads_as_glob(folder) and not is_local(folder):
        raise InputError(
            f"--output {folder} has a [ or \\, which TensorFlow takes for a glob in a bucket. "
            "Give another folder."
        )
    return folder


@contextlib.contextmanager
def refusing_unwritable(folder: str) -> Iterator[None]:
    """Goes around the first write to an --output folder."""
    try:
        yield
    except OSError as error:
        if is_out_of_room(error):
            raise
        raise InputError(f"--output {folder} cannot be written: {error}.") from error


def resolve(path: str) -> str:
    """The one name of a file that links may give several."""
    return os.path.realpath(absolute(path)) if is_local(path) else absolute(path)


def exists(path: str) -> bool:
    if is_local(path):
        return os.path.exists(path)
    return cloud_storage.exists(path) if _is_cloud(path) else bool(_system(path).exists(path))


def is_folder(path: str) -> bool:
    if _is_cloud(path):
        return next(cloud_storage.listing(path), None) is not None
    return os.path.isdir(path) if is_local(path) else bool(match(join(path, "**"), limit=1))


def size(path: str) -> int:
    if is_local(path):
        return os.path.getsize(path)
    return cloud_storage.stamp(path)[0] if _is_cloud(path) else int(_system(path).size(path))


def stamp(path: str) -> tuple[int, object]:
    """A file's size, and a value that changes whenever it is written."""
    if is_local(path):
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns
    if _is_cloud(path):
        return cloud_storage.stamp(path)
    return size(path), _system(path).last_updated(path)


def match(pattern: str, limit: int | None = None) -> dict[str, int]:
    """Returns the size of each file that a glob matches, in the order of their paths."""
    found = _system(pattern).match([pattern], [limit])[0].metadata_list
    return dict(sorted((file.path, file.size_in_bytes) for file in found))


def walk(folder: str, follows_links: bool = False) -> list[str]:
    """Returns the files below a folder, relative to it. The folder's name is not a glob."""
    if _is_cloud(folder):
        return sorted(name for name, _ in cloud_storage.listing(folder) if name[-1:] not in "/")
    if not is_local(folder):
        return [posixpath.relpath(path, folder) for path in match(join(folder, "**"))]
    tree = os.walk(folder, onerror=_raise_if_forbidden, followlinks=follows_links)
    below = ((posixpath.relpath(parent, folder), names) for parent, _, names in tree)
    return sorted(
        join(parent, name).removeprefix("./") for parent, names in below for name in names
    )


def _raise_if_forbidden(error: OSError) -> None:
    # The lost+found of a fresh volume is no user's.
    if isinstance(error, PermissionError) and not error.filename.endswith("/lost+found"):
        raise error


def open_bytes(path: str) -> BinaryIO:
    if is_local(path):
        return open(path, "rb")
    if _is_cloud(path):
        return cloud_storage.open_bytes(path)
    return _system(path).open(path, compression_type=_UNCOMPRESSED)


def read(path: str, start: int = 0, length: int = -1) -> bytes:
    if _is_cloud(path):
        return cloud_storage.read(path, start, length)
    with open_bytes(path) as stream:
        stream.seek(start)
        return stream.read(length)


def checksum(path: str) -> str:
    with open_bytes(path) as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]


def each(action: Callable[[Item], Result], items: Iterable[Item], folder: str) -> list[Result]:
    """Maps an action on a folder's files: several at a time in a store, where each is a wait."""
    if is_local(folder):
        return list(map(action, items))
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        return list(threads.map(action, items))


@contextlib.contextmanager
def create(path: str) -> Iterator[BinaryIO]:
    """Opens a file that appears under its name only when complete, as store objects do."""
    if _is_cloud(path):
        with cloud_storage.create(path) as stream:
            yield stream
    elif is_local(path):
        with _replacing(path) as partial, open(partial, "wb") as stream:
            yield stream
    else:
        with _system(path).create(path, compression_type=_UNCOMPRESSED) as stream:
            yield stream


def write(path: str, data: Any) -> None:
    with create(path) as stream:
        stream.write(data)


def write_json(path: str, value: Any) -> None:
    write(path, (json.dumps(value, indent=2) + "\n").encode())


def copy(source: str, target: str) -> None:
    """Within one file system. No file is ever changed in place, so a local copy can be a link."""
    if _is_cloud(source):
        cloud_storage.copy(source, target)
    elif not is_local(source):
        _system(source).copy([source], [target])
    elif not (os.path.exists(target) and os.path.samefile(source, target)):
        with _replacing(target) as partial:
            try:
                os.link(source, partial)
            except OSError:
                shutil.copyfile(source, partial)


def delete(paths: Iterable[str]) -> None:
    paths = list(paths)
    if paths and _is_cloud(paths[0]):
        cloud_storage.delete(paths)
    elif paths and is_local(paths[0]):
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                os.remove(path)
    elif present := list(filter(exists, paths)):
        _system(present[0]).delete(present)


def delete_folder(folder: str) -> None:
    if _is_cloud(folder):
        delete(f"{folder}/{name}" for name, _ in cloud_storage.listing(folder))
    elif is_local(folder):
        shutil.rmtree(folder, ignore_errors=True)  # Another worker may be deleting it too.
    elif is_folder(folder):
        _system(folder).delete([folder + "/"])


def whole_name(name: str) -> str:
    """The name that a partial file was to take: a.txt for a.txt.1f.partial, and for a.txt."""
    return re.sub(r"\.[0-9a-f]+\.partial$", "", name)


@contextlib.contextmanager
def _replacing(path: str) -> Iterator[str]:
    """Gives a local name to write to, and then puts that file in the path's place."""
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    partial = f"{path}.{uuid.uuid4().hex}.partial"
    try:
        yield partial
        os.replace(partial, path)
    finally:
        delete([partial])
