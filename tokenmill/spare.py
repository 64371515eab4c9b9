"""What a command's own process can do without. A program that calls the API keeps all of it."""

import gc
import importlib.abc
import os
import sys
from typing import Any

# TensorFlow, Keras, Beam and Arrow import these if they are installed, which takes over a second.
_EXTRAS = {
    *("pandas", "scipy", "sklearn", "h5py", "PIL"),
    *("googleapiclient", "oauth2client", "pymongo", "bson"),
    *("google.cloud.bigquery", "google.cloud.pubsub", "google.cloud.pubsub_v1"),
}


class _NoExtras(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, *_: Any) -> None:
        if name in _EXTRAS:
            raise ModuleNotFoundError(f"This command runs without {name}.", name=name)


def training_tools() -> None:
    """Tokenizing needs neither a GPU's memory nor the second it takes to import Keras 3."""
    os.environ.update(CUDA_VISIBLE_DEVICES="", TF_USE_LEGACY_KERAS="1")
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")  # Each core already has its own batch.


def extras() -> None:
    """For a command that computes no metric, and runs no code of the user's."""
    sys.meta_path.insert(0, _NoExtras())
    gc.set_threshold(100_000)  # Graphs and vocabularies are many small objects, and all stay.
