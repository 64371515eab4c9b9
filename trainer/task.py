"""What the trainer asks of a task. Each task is the module of its name in this package."""

import importlib
from collections.abc import Iterable, Mapping
from typing import Any, Protocol, cast

import numpy as np
import tensorflow as tf

Labels = Any  # A dataset's label names in id order, or None for a task that has none.


class Task(Protocol):
    LABEL_TYPE: tf.DType
    METRICS: Mapping[str, int]  # Those to choose by, with 1 where more is better. First: default.

    def count_outputs(self, labels: Labels) -> int: ...

    def match_head(self, labels: Labels, names: list[str]) -> list[int] | None:
        """Which row of a checkpoint's head each output takes, if the head fits."""

    def head_config(self, labels: Labels) -> dict[str, Any]:
        """What transformers' config.json says of the head."""

    def translate_labels(self, labels: Labels, model_labels: Labels) -> Any:
        """A function from a dataset's stored labels to the model's."""

    def balanced_weights(self, batches: Iterable[np.ndarray], labels: Labels) -> np.ndarray:
        """A loss weight for each label id, under which all labels count alike."""

    def losses(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """One loss for each row."""

    def score(
        self, batches: Iterable[tuple[np.ndarray, np.ndarray]], labels: Labels
    ) -> dict[str, Any]:
        """Metrics from batches of logits and targets."""

    def serve(self, logits: tf.Tensor, labels: Labels) -> dict[str, tf.Tensor]:
        """The outputs of the serving signatures."""

    def as_rows(self, served: Mapping[str, tf.Tensor], labels: Labels) -> list[dict[str, Any]]:
        """Those outputs as lines of `predict`."""


def load(name: str) -> Task:
    return cast(Task, importlib.import_module(f"tokenmill.trainer.{name}"))
