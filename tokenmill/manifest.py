"""manifest.json: what a finished dataset or model holds. It is written last."""

import importlib.metadata
import json
from typing import Any

from tokenmill import files
from tokenmill.errors import InputError, listed

FORMAT = 1
FILENAME = "manifest.json"
Manifest = dict[str, Any]

_COMMANDS = {
    "dataset": "preprocess",
    "model": "train",
    "vocabulary": "vocab",
    "embedding": "embed",
}
_LIBRARIES = (
    "tokenmill",
    "apache-beam",
    "tensorflow",
    "tensorflow-text",
    "tensorflow-transform",
    "tfx-bsl",
    "pyarrow",
    "numpy",
    "keras",
    "keras-hub",
)


def create(kind: str, **contents: Any) -> Manifest:
    versions = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    return {"format": FORMAT, "kind": kind, **contents, "versions": versions}


def write(folder: str, manifest: Manifest) -> None:
    files.write_json(files.join(folder, FILENAME), manifest)


def find(folder: str, kind: str) -> Manifest | None:
    """Returns the folder's manifest, if it has one that tokenmill wrote for this kind of thing."""
    path = files.join(folder, FILENAME)
    try:
        manifest = json.loads(files.read(path)) if files.exists(path) else None
    except (ValueError, RecursionError):
        return None
    if not isinstance(manifest, dict) or not isinstance(manifest.get("format"), int):
        return None
    if manifest["format"] > FORMAT:
        raise InputError(
            f"{folder} is in format {manifest['format']}, and this tokenmill reads up to "
            f"{FORMAT}. Upgrade tokenmill."
        )
    return manifest if manifest.get("kind") == kind else None


def read(folder: str, kind: str) -> Manifest:
    manifest = find(folder, kind)
    if manifest is None:
        raise InputError(
            f"{folder} holds no finished {kind}: it has no {FILENAME} of one. "
            f"Give the --output of a `tokenmill {_COMMANDS[kind]}` that ran to its end."
        )
    return manifest


def list_shards(manifest: Manifest, split: str, name: str) -> list[dict[str, Any]]:
    if split not in manifest["splits"]:
        raise InputError(f'{name} has no split "{split}". It has: {listed(manifest["splits"])}.')
    return manifest["splits"][split]["files"]


def damaged(path: str) -> InputError:
    """For a dataset's file."""
    return InputError(f"{path} is missing or damaged. Copy or preprocess it again.")
