"""What holds for as long as a command writes to its --output folder."""

import contextlib
import fcntl
import itertools
import os
import pathlib
from collections.abc import Iterator

from tokenmill import files
from tokenmill.errors import InputError, RunError, is_out_of_room


@contextlib.contextmanager
def writing_to(name: str) -> Iterator[None]:
    """Keeps other runs on this machine out of the folder, and explains a full disk."""
    folder = files.for_output(name)
    try:
        with _locked(folder, name) if files.is_local(folder) else contextlib.nullcontext():
            yield
    except Exception as error:
        if not is_out_of_room(error):
            raise
        raise RunError(
            f"There is no room left to write {name}: its disk or that of the temporary folder is "
            "full, or a quota is reached. Free some space, and run the same command again."
        ) from error


@contextlib.contextmanager
def _locked(folder: str, name: str) -> Iterator[None]:
    """The lock is on the folder itself and ends with the process, so a kill leaves none behind."""
    path = pathlib.Path(folder)
    made = list(itertools.takewhile(lambda path: not os.path.exists(path), [path, *path.parents]))
    with files.refusing_unwritable(name):
        os.makedirs(folder, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    with contextlib.ExitStack() as at_end:
        at_end.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Another run is writing to {name}. Wait for it, or give another --output."
            ) from None
        except OSError:
            pass  # This file system has no locks, which leaves the guard that a bucket has.
        at_end.callback(_remove_if_empty, made)
        yield


def _remove_if_empty(folders: list[pathlib.Path]) -> None:
    with contextlib.suppress(OSError):
        for folder in folders:
            folder.rmdir()
