"""--config: a command's options from a file."""

import json
import tomllib
from collections.abc import Mapping
from typing import Any

from tokenmill import files
from tokenmill.errors import InputError

# Where a manifest has the options that made it.
_IN_A_MANIFEST = ("spec", "run")


def merge(options: Mapping[str, Any]) -> dict[str, Any]:
    """Lays the given options over those of the file that `config` names, if it names one."""
    given = {name: value for name, value in options.items() if value is not None}
    return _read(str(given.pop("config"))) | given if "config" in given else given


def _read(path: str) -> dict[str, Any]:
    kind, parse = ("TOML", tomllib.loads) if path.endswith(".toml") else ("JSON", json.loads)
    try:
        found = parse(files.read(files.absolute(path)).decode("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"--config {path} cannot be read as {kind} ({error}). Give a .json or a .toml file."
        ) from error
    if not isinstance(found, dict):
        raise InputError(f'--config {path} must hold options by name: {{"max_length": 64}}, say.')
    if "versions" in found:
        # An earlier run's leave to overwrite is none for this one. A model's `data` is a checksum.
        found = next((found[key] for key in _IN_A_MANIFEST if key in found), {})
        found = {name: value for name, value in found.items() if name not in ("overwrite", "data")}
    return {name.replace("-", "_"): value for name, value in found.items() if value is not None}
