"""Regression: one output, under squared error."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tokenmill.spec import PredictSpec
from tokenmill.trainer.task import HeadTask, Run, Task
from tokenmill.transforms.features import LABEL, Tensors


class Regress(HeadTask):
    METRICS = {"pearson": 1, "spearman": 1, "mse": -1, "loss": -1}
    TARGETS = {LABEL: tf.TensorSpec([None], tf.float32)}

    def count_outputs(self) -> int:
        return 1

    def match_head(self, names: list[str]) -> list[int] | None:
        return [0] if len(names) == 1 else None

    def head_config(self) -> dict[str, Any]:
        return {"id2label": {0: "score"}, "label2id": {"score": 0}, "problem_type": "regression"}

    def losses(self, logits: tf.Tensor, batch: Tensors) -> tf.Tensor:
        return tf.square(logits[:, 0] - batch[LABEL])

    def guess(self, logits: tf.Tensor, batch: Tensors, model: Any) -> Tensors:
        return {LABEL: logits[:, 0]}

    def score(self, results: Iterable[tuple[tf.Tensor, Tensors]], stored: Task) -> dict[str, Any]:
        """A correlation is null where it is undefined, as when all scores are equal."""
        from scipy import stats  # These take a second, which `predict` is spared.
        from sklearn import metrics

        pairs = [[logits.numpy()[:, 0], batch[LABEL].numpy()] for logits, batch in results]
        predicted, true = np.concatenate(pairs, axis=1, dtype=float)
        scores: dict[str, Any] = {"mse": float(metrics.mean_squared_error(true, predicted))}
        for name, correlate in (("pearson", stats.pearsonr), ("spearman", stats.spearmanr)):
            value = float(correlate(true, predicted).statistic) if len(true) > 1 else math.nan
            scores[name] = None if math.isnan(value) else value
        return scores

    def serve(self, texts: Sequence[tf.Tensor], run: Run) -> dict[str, tf.Tensor]:
        return {"score": run(*texts)[1][:, 0]}

    def as_rows(self, served: Mapping[str, np.ndarray], spec: PredictSpec) -> list[dict[str, Any]]:
        return [{"score": score} for score in served["score"].tolist()]
