"""A checkpoint's files, from a folder or from the Hugging Face hub."""

import json
from collections.abc import Sequence
from typing import Any

import huggingface_hub

from tokenmill import files
from tokenmill.errors import InputError, is_out_of_room

_HUB_PATIENCE_SECONDS = 5


class Checkpoint:
    """Fetches only the wanted files, so that tokenizing never downloads weights."""

    def __init__(self, name: str, wanted: Sequence[str]) -> None:
        self.name = self.folder = name
        if files.is_folder(name):
            return
        try:
            self.folder = huggingface_hub.snapshot_download(
                name, allow_patterns=list(wanted), local_files_only=not _hub_answers(name)
            )
        except Exception as error:  # Its HTTP library's errors are no OSError.
            if is_out_of_room(error):
                raise
            raise InputError(
                f'"{name}" is not a file or folder here, nor a checkpoint that is cached or can be '
                f"fetched from Hugging Face ({type(error).__name__}). Check the name and the network."
            ) from error

    def path(self, filename: str) -> str | None:
        """Returns where the file can be read, or None if the checkpoint has no such file."""
        path = files.join(self.folder, filename)
        return path if files.exists(path) else None

    def settings(self, filename: str) -> dict[str, Any]:
        """Returns a JSON file's object, which is empty if the checkpoint has no such file."""
        path = self.path(filename)
        try:
            return dict(json.loads(files.read(path))) if path else {}
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is not a JSON object ({error}). Restore it.") from error


def _hub_answers(name: str) -> bool:
    """A download would wait without end for a hub that is silent, even with the files cached."""
    try:
        huggingface_hub.model_info(name, timeout=_HUB_PATIENCE_SECONDS)
    except huggingface_hub.errors.HfHubHTTPError:
        pass  # The download deals with a refusal.
    except Exception:
        return False
    return True


def lasting_name(name: str) -> str:
    """A name that still finds the checkpoint from another working folder."""
    return files.absolute(name) if files.exists(name) else name
