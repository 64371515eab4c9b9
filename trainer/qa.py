"""Question answering: where in a window the answer starts and ends."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tokenmill.spec import PredictSpec
from tokenmill.trainer import spans
from tokenmill.trainer.families import SPAN_HEAD
from tokenmill.trainer.task import HeadTask, Run, Task
from tokenmill.transforms import answers, features
from tokenmill.transforms.features import Tensors


class Qa(HeadTask):
    HEAD = SPAN_HEAD
    METRICS = {"f1": 1, "exact_match": 1, "loss": -1}
    TARGETS = dict.fromkeys((features.START, features.END), tf.TensorSpec([None], tf.int64))
    FEATURES = {
        features.WINDOW: tf.io.FixedLenFeature([], tf.int64),
        features.TOKEN_STARTS: tf.io.RaggedFeature(tf.int64),
        features.TOKEN_ENDS: tf.io.RaggedFeature(tf.int64),
        features.CONTEXT: tf.io.FixedLenFeature([], tf.string),
        features.ANSWERS: tf.io.RaggedFeature(tf.string),
    }
    OBVIOUS_TEXT = (("question", "context"),)
    OBVIOUS_KEEP = ("id",)
    RANKS_ANSWERS = True

    def count_outputs(self) -> int:
        return 2

    def match_head(self, names: list[str]) -> list[int] | None:
        return [0, 1] if len(names) == 2 else None

    def head_config(self) -> dict[str, Any]:
        return {"id2label": {0: "start", 1: "end"}, "label2id": {"start": 0, "end": 1}}

    def losses(self, logits: tf.Tensor, batch: Tensors) -> tf.Tensor:
        # Padding gets no share, so that a row's loss does not depend on its batch.
        logits = tf.where(batch[features.MASK][:, :, None] > 0, logits, spans.NEVER)
        start, end = (
            tf.nn.sparse_softmax_cross_entropy_with_logits(batch[name], logits[:, :, side])
            for side, name in enumerate(self.TARGETS)
        )
        return (start + end) / 2

    def guess(self, logits: tf.Tensor, batch: Tensors, model: Any) -> Tensors:
        """Each window's best span of its context, or its first token for no answer there."""
        places = tf.range(tf.shape(logits, tf.int64)[1])
        is_context = batch[features.TOKEN_ENDS] > 0
        allowed = is_context[:, :, None] & is_context[:, None, :] & (places[:, None] <= places)
        allowed |= places[:, None] + places == 0
        sums = tf.where(allowed, logits[:, :, :1] + logits[:, None, :, 1], spans.NEVER)
        best = tf.argmax(tf.reshape(sums, [len(logits), -1]), axis=1)
        return {features.START: best // len(places), features.END: best % len(places)}

    def score(self, results: Iterable[tuple[tf.Tensor, Tensors]], stored: Task) -> dict[str, Any]:
        count, exact, f1 = 0, 0, 0.0
        for logits, batch in results:
            given = batch[features.ANSWERS].numpy()[batch[features.WINDOW].numpy() == 0]
            for answer, texts in zip(
                self._answer(logits, batch)["answer"].numpy(), given, strict=True
            ):
                words = answers.words(answer.decode())
                golds = list(filter(None, (answers.words(text.decode()) for text in texts))) or [[]]
                count, exact = count + 1, exact + (words in golds)
                f1 += max(_overlap(words, gold) for gold in golds)
        return {"exact_match": exact / count, "f1": f1 / count}

    def serve(self, texts: Sequence[tf.Tensor], run: Run) -> dict[str, tf.Tensor]:
        batch, logits = run(*texts)
        return self._answer(logits, batch)

    def _answer(self, logits: tf.Tensor, batch: Tensors) -> dict[str, tf.Tensor]:
        counts = self.training
        longest = (
            None if counts["long_answers"] > 0.01 * counts["examples"] else answers.USUAL_TOKENS
        )
        # A model that never saw a question without an answer must give one: it points at the first
        # token only to say that the answer is in another window.
        return spans.best_answers(logits, batch, longest, may_abstain=counts["unanswerable"] > 0)

    def as_rows(self, served: Mapping[str, np.ndarray], spec: PredictSpec) -> list[dict[str, Any]]:
        def describe(row: int, rank: int) -> dict[str, Any]:
            keys = ("answer", "start", "end", "score")
            answer, start, end, score = (served[f"n_best_{key}s"][row].item(rank) for key in keys)
            offsets = (start, end) if answer else (None, None)
            return dict(zip(keys, (answer.decode(), *offsets, score), strict=True))

        results = [describe(row, 0) for row in range(len(served["answer"]))]
        for row, count in enumerate(served["n_best_count"] if spec.n_best else ()):
            results[row]["n_best"] = [describe(row, rank) for rank in range(count)[: spec.n_best]]
        return results


def _overlap(words: list[str], gold: list[str]) -> float:
    shared = (collections.Counter(words) & collections.Counter(gold)).total()
    return 2 * shared / (len(words) + len(gold)) if words or gold else 1.0
