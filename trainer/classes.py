"""What tasks with named labels share: finding a label among a head's, and weighing the labels."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from tokenmill.errors import InputError, listed
from tokenmill.trainer.task import HeadTask, Task
from tokenmill.transforms.features import Tensors


class ClassTask(HeadTask):
    """Its one target holds label ids, and a number below zero where there is nothing to learn."""

    @property
    def target(self) -> str:
        return next(iter(self.TARGETS))

    def count_outputs(self) -> int:
        if len(self.labels) < 2:
            raise InputError(
                f"The dataset has the one label {listed(self.labels)}, so there is nothing to tell "
                "apart. Check --label, or name all labels with --labels."
            )
        return len(self.labels)

    def match_head(self, names: list[str]) -> list[int] | None:
        return find_labels(self.labels, names) if len(self.labels) == len(names) else None

    def foreign_labels(self, stored: Task) -> InputError:
        return InputError(
            f"The dataset's labels ({listed(stored.labels, 8)}) are not among the model's "
            f"({listed(self.labels, 8)}). Give a dataset of the same labels."
        )

    def balanced_weights(self, batches: Iterable[Tensors]) -> np.ndarray:
        counts = np.zeros(len(self.labels))
        for batch in batches:
            targets = np.asarray(batch[self.target])
            counts += np.bincount(targets[targets >= 0], minlength=len(counts))
        return counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)

    def weights(self, batch: Tensors, class_weights: np.ndarray | None = None) -> tf.Tensor:
        counts = tf.cast(batch[self.target] >= 0, tf.float32)
        if class_weights is None:
            return counts
        return counts * tf.gather(
            class_weights.astype(np.float32), tf.maximum(batch[self.target], 0)
        )

    def guess(self, logits: tf.Tensor, batch: Tensors, model: Any) -> Tensors:
        targets = batch[self.target]
        return {self.target: tf.where(targets >= 0, tf.argmax(logits, axis=-1), targets)}

    def losses(self, logits: tf.Tensor, batch: Tensors) -> tf.Tensor:
        return tf.nn.sparse_softmax_cross_entropy_with_logits(
            tf.maximum(batch[self.target], 0), logits
        )


def find_labels(labels: list[str], names: list[str]) -> list[int] | None:
    """Finds labels by name, in any case, or else takes integer labels as ids."""
    for keys, wanted in (
        (names, labels),
        ([name.lower() for name in names], [label.lower() for label in labels]),
        ([str(row) for row in range(len(names))], labels),
    ):
        rows = {key: row for row, key in enumerate(keys)}
        if len(rows) == len(names) and all(label in rows for label in wanted):
            return [rows[label] for label in wanted]
    return None
