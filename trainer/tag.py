"""Tagging: a softmax over the tags on each word's first piece."""

import collections
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tokenmill.lists import SEPARATOR
from tokenmill.spec import PredictSpec
from tokenmill.trainer import schemes
from tokenmill.trainer.classes import ClassTask, find_labels
from tokenmill.trainer.families import TOKEN_HEAD
from tokenmill.trainer.schemes import Entities, Scheme
from tokenmill.trainer.task import HeadTask, Run, Task, Translate
from tokenmill.transforms.by_word import rows_of
from tokenmill.transforms.features import NO_TAG, SENTENCE, TAGS, WINDOW, WORD_STARTS, Tensors
from tokenmill.transforms.raw_words import find_words
from tokenmill.transforms.vocabulary import Vocabulary
from tokenmill.transforms.windows import runs


class Tag(ClassTask):
    HEAD = TOKEN_HEAD
    METRICS = {"f1": 1, "precision": 1, "recall": 1, "accuracy": 1, "loss": -1}
    TARGETS = {TAGS: tf.TensorSpec([None, None], tf.int64)}
    FEATURES = {WINDOW: tf.io.FixedLenFeature([], tf.int64)}
    TAKES_LISTS = True
    OBVIOUS_TEXT = (("tokens",), ("words",))

    def __init__(self, labels: Any, training: Mapping[str, Any]) -> None:
        super().__init__(labels, training)
        self.scheme = Scheme(labels)

    def stored_inputs(self, tokenizer: Vocabulary) -> Sequence[str]:
        return super().stored_inputs(tokenizer) if tokenizer.has_subwords else [SENTENCE]

    def for_head(self, names: list[str]) -> HeadTask:
        """A head that marks the same entities keeps its own scheme, and gives its names to bare ids."""
        theirs = Tag(names, self.training)
        if self.match_head(names) is not None:
            return (
                theirs if self.labels[0].isdigit() and not names[0].startswith("LABEL_") else self
            )
        has_same_types = len(self.scheme.types) == len(theirs.scheme.types)
        return theirs if has_same_types and theirs._types_of(self.scheme) is not None else self

    def _types_of(self, other: Scheme) -> list[int] | None:
        is_alike = other.kind == self.scheme.kind != schemes.PER_WORD
        return find_labels(other.types, self.scheme.types) if is_alike else None

    def _reading(self, stored: Task) -> tuple[Scheme, np.ndarray, np.ndarray]:
        """The scheme that stored tags are read in, their ids in it, and our ids for its types."""
        theirs = Scheme(stored.labels)
        if (types := self._types_of(theirs)) is not None:
            return theirs, np.arange(len(stored.labels)), np.array(types)
        if (places := find_labels(stored.labels, self.labels)) is None:
            raise self.foreign_labels(stored)
        return self.scheme, np.array(places), np.arange(len(self.scheme.types))

    def _respelling(self, stored: Task) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
        """From words' stored tags, and their sentences' numbers, to our tags."""
        (scheme, ids, types), same = self._reading(stored), self.match_head(stored.labels)

        def respell(tags: np.ndarray, sentences: np.ndarray) -> np.ndarray:
            if same or scheme is self.scheme:
                return (np.argsort(same) if same else ids)[tags]
            found = scheme.find(tags, sentences)
            return self.scheme.mark(found._replace(types=types[found.types]), len(tags))

        return respell

    def translator(self, stored: Task) -> Translate:
        respell = self._respelling(stored)

        def translate(batch: Tensors) -> Tensors:
            tags = np.array(batch[TAGS])
            words = np.nonzero(tags != NO_TAG)
            tags[words] = respell(tags[words], words[0])
            return {**batch, TAGS: tf.constant(tags)}

        return translate

    def score(self, results: Iterable[tuple[tf.Tensor, Tensors]], stored: Task) -> dict[str, Any]:
        (scheme, ids, types), respell = self._reading(stored), self._respelling(stored)
        right, predicted, true, words = (collections.Counter[Any]() for _ in range(4))
        for logits, batch in results:
            places = np.nonzero(batch[TAGS].numpy() != NO_TAG)
            sentences = np.cumsum(batch[WINDOW].numpy() == 0)[places[0]]
            tags, guesses = batch[TAGS].numpy()[places], logits.numpy()[places].argmax(axis=1)
            gold = scheme.find(ids[tags], sentences)
            given = _as_set(gold._replace(types=types[gold.types]))
            found = _as_set(self.scheme.find(guesses, sentences))
            for counts, entities in ((right, given & found), (predicted, found), (true, given)):
                counts.update(self.scheme.types[kind] for _, _, kind in entities)
            words.update(
                all=len(tags),
                right=int(np.sum(respell(tags, sentences) == guesses)),
                opening_with_b=int(np.sum(scheme.has_prefix(ids[tags][gold.starts], "B"))),
            )
        return {
            "scheme": scheme.name(2 * words["opening_with_b"] >= true.total()),
            **_rates(right.total(), predicted.total(), true.total()),
            "accuracy": words["right"] / words["all"],
            "by_type": {
                name: _rates(right[name], predicted[name], true[name]) | {"support": true[name]}
                for name in sorted(true | predicted)
            },
        }

    def parse_examples(self, examples: tf.Tensor, columns: Sequence[str]) -> list[tf.Tensor]:
        """The column holds a sentence's tokens."""
        words = tf.io.parse_example(examples, {columns[0]: tf.io.RaggedFeature(tf.string)})[
            columns[0]
        ]
        words = tf.strings.regex_replace(words, SEPARATOR, " ") + SEPARATOR
        return [SEPARATOR + tf.strings.reduce_join(words, axis=1)]

    def serve(self, texts: Sequence[tf.Tensor], run: Run) -> dict[str, tf.Tensor]:
        """Rows are padded to the longest; `token_count` and `entity_count` give their lengths."""
        of_characters = self.training["of_single_characters"] > 0.9 * self.training["examples"]
        words = find_words(texts[0], of_characters)
        batch, logits = run(words.as_lists())
        shares = tf.nn.softmax(tf.gather_nd(logits, tf.where(batch[WORD_STARTS] > 0)))
        tags, scores = tf.argmax(shares, axis=1), tf.reduce_max(shares, axis=1)
        found = self.scheme.find(tags, rows_of(words.splits))
        starts, stops = (
            tf.gather(words.starts, found.starts),
            tf.gather(words.stops, found.stops - 1),
        )
        origins, members = tf.gather(words.origins, found.starts), runs(found.starts, found.stops)
        by_word = {
            "tokens": words.spell(words.starts, words.stops),
            "tags": tf.gather(self.labels, tags),
            "token_starts": words.starts - words.origins,
            "token_ends": words.stops - words.origins,
            "token_scores": scores,
        }
        by_entity = {
            "entity_texts": words.spell(starts, stops),
            "entity_types": tf.gather(self.scheme.types, found.types),
            "entity_starts": starts - origins,
            "entity_ends": stops - origins,
            "entity_scores": tf.math.segment_mean(
                tf.gather(scores, members.values), members.value_rowids()
            ),
        }
        entity_splits = tf.searchsorted(found.starts, words.splits, out_type=tf.int64)
        return _as_rows(by_word, words.splits, "token") | _as_rows(
            by_entity, entity_splits, "entity"
        )

    def as_rows(self, served: Mapping[str, np.ndarray], spec: PredictSpec) -> list[dict[str, Any]]:
        def cut(row: int, name: str, unit: str) -> list[Any]:
            values = served[name][row, : served[f"{unit}_count"][row]].tolist()
            return list(map(bytes.decode, values)) if served[name].dtype == object else values

        def describe(row: int) -> dict[str, Any]:
            result = {name: cut(row, name, "token") for name in ("tokens", "tags")}
            if self.scheme.kind == schemes.SEGMENTATION:
                return result | {"words": cut(row, "entity_texts", "entity")}
            if self.scheme.kind == schemes.PER_WORD:
                return result
            keys = ("text", "type", "start", "end", "score")
            entities = zip(*(cut(row, f"entity_{key}s", "entity") for key in keys), strict=True)
            return result | {"entities": [dict(zip(keys, each, strict=True)) for each in entities]}

        return list(map(describe, range(len(served["tokens"]))))


def _as_set(entities: Entities) -> set[tuple[int, ...]]:
    return set(map(tuple, np.transpose(entities).tolist()))


def _rates(right: int, predicted: int, true: int) -> dict[str, float]:
    return {
        "precision": right / max(predicted, 1),
        "recall": right / max(true, 1),
        "f1": 2 * right / max(predicted + true, 1),
    }


def _as_rows(values: Tensors, splits: tf.Tensor, unit: str) -> dict[str, tf.Tensor]:
    rows = {
        name: tf.RaggedTensor.from_row_splits(flat, splits, validate=False).to_tensor()
        for name, flat in values.items()
    }
    return rows | {f"{unit}_count": splits[1:] - splits[:-1]}
