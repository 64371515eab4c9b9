"""Labelled text to training data at any scale, and that to a served model."""

import importlib
from typing import TYPE_CHECKING, Any

from tokenmill.api import embed, evaluate, inspect, learn_vocab, predict, preprocess, train
from tokenmill.errors import InputError, TrainingError
from tokenmill.records import read_records

if TYPE_CHECKING:
    from tokenmill.beam_jobs.preprocess import Preprocess
    from tokenmill.piece_vectors import PieceVectors
    from tokenmill.tokenizer import Tokenizer
    from tokenmill.trainer.dataset import load_dataset

__all__ = [
    "InputError",
    "PieceVectors",
    "Preprocess",
    "Tokenizer",
    "TrainingError",
    "beam_search",
    "embed",
    "evaluate",
    "inspect",
    "learn_vocab",
    "load_dataset",
    "predict",
    "preprocess",
    "read_records",
    "train",
]

# These bring TensorFlow with them, so they load on first use.
_LAZY = {
    "PieceVectors": "tokenmill.piece_vectors",
    "Preprocess": "tokenmill.beam_jobs.preprocess",
    "Tokenizer": "tokenmill.tokenizer",
    "beam_search": "tokenmill.trainer.decoding",
    "load_dataset": "tokenmill.trainer.dataset",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'tokenmill' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
