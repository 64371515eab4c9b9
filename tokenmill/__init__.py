"""Labelled text to training data at any scale, and that to a served model."""

import importlib
from typing import TYPE_CHECKING, Any

from tokenmill.api import preprocess
from tokenmill.errors import InputError

if TYPE_CHECKING:
    from tokenmill.beam_jobs.preprocess import Preprocess

__all__ = ["InputError", "Preprocess", "preprocess"]

# These bring TensorFlow with them, so they load on first use.
_LAZY = {"Preprocess": "tokenmill.beam_jobs.preprocess"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'tokenmill' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
