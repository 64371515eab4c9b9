"""Labelled text to training data at any scale, and that to a served model."""

import importlib
from typing import TYPE_CHECKING, Any

from tokenmill.api import evaluate, predict, preprocess, train
from tokenmill.errors import InputError, TrainingError

if TYPE_CHECKING:
    from tokenmill.beam_jobs.preprocess import Preprocess
    from tokenmill.trainer.dataset import load_dataset

__all__ = [
    "InputError",
    "Preprocess",
    "TrainingError",
    "evaluate",
    "load_dataset",
    "predict",
    "preprocess",
    "train",
]

# These bring TensorFlow with them, so they load on first use.
_LAZY = {
    "Preprocess": "tokenmill.beam_jobs.preprocess",
    "load_dataset": "tokenmill.trainer.dataset",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'tokenmill' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
