"""Regression: one output, under squared error."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import stats
from sklearn import metrics

from tokenmill.errors import InputError

LABEL_TYPE = tf.float32
METRICS = {"pearson": 1, "spearman": 1, "mse": -1, "loss": -1}


def count_outputs(labels: None) -> int:
    return 1


def match_head(labels: None, names: list[str]) -> list[int] | None:
    return [0] if len(names) == 1 else None


def head_config(labels: None) -> dict[str, Any]:
    return {"id2label": {0: "score"}, "label2id": {"score": 0}, "problem_type": "regression"}


def translate_labels(labels: None, model_labels: None) -> Callable:
    return np.asarray


def balanced_weights(batches: Iterable[np.ndarray], labels: None) -> np.ndarray:
    raise InputError("--class-weights needs classes, and this dataset has scores. Drop the option.")


def losses(logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    return tf.square(logits[:, 0] - targets)


def score(batches: Iterable[tuple[np.ndarray, np.ndarray]], labels: None) -> dict[str, Any]:
    """A correlation is null where it is undefined, as when all scores are equal."""
    predicted, true = np.concatenate(
        [[logits[:, 0], t] for logits, t in batches], axis=1, dtype=float
    )
    scores: dict[str, Any] = {"mse": float(metrics.mean_squared_error(true, predicted))}
    for name, correlate in (("pearson", stats.pearsonr), ("spearman", stats.spearmanr)):
        value = float(correlate(true, predicted).statistic) if len(true) > 1 else math.nan
        scores[name] = None if math.isnan(value) else value
    return scores


def serve(logits: tf.Tensor, labels: None) -> dict[str, tf.Tensor]:
    return {"score": logits[:, 0]}


def as_rows(served: Mapping[str, tf.Tensor], labels: None) -> list[dict[str, Any]]:
    return [{"score": score} for score in served["score"].numpy().tolist()]
