"""Classification: a softmax over the labels."""

import collections
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from sklearn import metrics

from tokenmill.errors import InputError, listed

LABEL_TYPE = tf.int64
METRICS = {"accuracy": 1, "f1": 1, "f1_macro": 1, "mcc": 1, "loss": -1}
_MOST_LABELS_IN_A_MATRIX = 200


def count_outputs(labels: list[str]) -> int:
    if len(labels) < 2:
        raise InputError(
            f"The dataset has the one label {listed(labels)}, so there is nothing to tell apart. "
            "Check --label, or name all labels with --labels."
        )
    return len(labels)


def _places(labels: list[str], names: list[str]) -> list[int] | None:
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


def match_head(labels: list[str], names: list[str]) -> list[int] | None:
    return _places(labels, names) if len(labels) == len(names) else None


def head_config(labels: list[str]) -> dict[str, Any]:
    return {
        "id2label": dict(enumerate(labels)),
        "label2id": {label: index for index, label in enumerate(labels)},
        "problem_type": "single_label_classification",
    }


def translate_labels(labels: list[str], model_labels: list[str]) -> Callable:
    places = _places(labels, model_labels)
    if places is None:
        raise InputError(
            f"The dataset's labels ({listed(labels, 8)}) are not among the model's "
            f"({listed(model_labels, 8)}). Give a dataset of the same labels."
        )
    return np.array(places).take


def balanced_weights(batches: Iterable[np.ndarray], labels: list[str]) -> np.ndarray:
    counts = np.zeros(len(labels))
    for targets in batches:
        counts += np.bincount(targets, minlength=len(labels))
    return counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)


def losses(logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    return tf.nn.sparse_softmax_cross_entropy_with_logits(targets, logits)


def score(batches: Iterable[tuple[np.ndarray, np.ndarray]], labels: list[str]) -> dict[str, Any]:
    """`f1` is that of the second label where there are two, and the macro average otherwise."""
    # Counts of pairs stand in for the rows, so memory does not grow with the split.
    pairs: collections.Counter[tuple[int, int]] = collections.Counter()
    for logits, targets in batches:
        pairs.update(zip(targets.tolist(), logits.argmax(axis=1).tolist(), strict=True))
    true, predicted = zip(*pairs, strict=True)
    given = {"y_true": true, "y_pred": predicted, "sample_weight": list(pairs.values())}
    macro = metrics.f1_score(**given, average="macro", zero_division=0)
    scores: dict[str, Any] = {
        "accuracy": float(metrics.accuracy_score(**given)),
        "f1": float(metrics.f1_score(**given, zero_division=0) if len(labels) == 2 else macro),
        "f1_macro": float(macro),
        "mcc": float(metrics.matthews_corrcoef(**given)),
    }
    if len(labels) <= _MOST_LABELS_IN_A_MATRIX:
        matrix = metrics.confusion_matrix(**given, labels=range(len(labels)))
        scores |= {"labels": labels, "confusion_matrix": matrix.astype(int).tolist()}
    return scores


def serve(logits: tf.Tensor, labels: list[str]) -> dict[str, tf.Tensor]:
    names = tf.constant(labels)
    return {
        "label": tf.gather(names, tf.argmax(logits, axis=1)),
        "scores": tf.nn.softmax(logits),
        "labels": tf.broadcast_to(names, tf.shape(logits)),
    }


def as_rows(served: Mapping[str, tf.Tensor], labels: list[str]) -> list[dict[str, Any]]:
    return [
        {"label": label.decode(), "scores": dict(zip(labels, scores, strict=True))}
        for label, scores in zip(
            served["label"].numpy(), served["scores"].numpy().tolist(), strict=True
        )
    ]
