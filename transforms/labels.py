"""The label vocabulary: which classes there are, and in what order."""

import collections
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft

from tokenmill import files
from tokenmill.errors import InputError
from tokenmill.transforms import assets, label_check, traced
from tokenmill.transforms.task import Task

ASSET = "labels"
FILENAME = "labels.txt"
MAX_LABELS = 50_000
Order = Callable[[Mapping[str, int]], list[str]]


class LabelledTask(Task):
    """A task whose labels have names, which are given or learned."""

    def read_labels(self) -> list[str]:
        return read_given(self.spec.labels)

    @property
    def analyzed_columns(self) -> list[str]:
        return [] if self.spec.labels else [self.spec.label]

    def names_in_graph(self, labels: tf.Tensor, folder: str, order: Order) -> tf.Tensor:
        if self.spec.labels:
            return fix(self.spec.labels, folder)
        return analyze(labels, _LearnLabels(self.spec.label, folder, order))

    def label_names(self, folder: str) -> list[str] | None:
        return files.read(files.join(folder, FILENAME)).decode().splitlines()


def clean(label: str) -> str:
    """Undoes what spreadsheets and data frames do to a label: " pos " is pos, and 1.0 is 1."""
    label = " ".join(unicodedata.normalize("NFC", label).split())
    return re.sub(r"^(-?\d+)(\.0+|,00?)$", r"\1", label)


def clean_all(labels: pa.Array) -> pa.Array:
    encoded = labels.dictionary_encode()
    return pa.array(map(clean, encoded.dictionary.to_pylist()), labels.type).take(encoded.indices)


def order(counts: Mapping[str, int], folds_case: bool = True) -> list[str]:
    """Sorts labels, as numbers if all are. Of spellings that differ in case the commonest wins."""
    spelling: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        spelling.setdefault(label.lower() if folds_case else label, label)
    names = sorted(spelling.values())
    try:
        return sorted(names, key=float) if all(math.isfinite(float(n)) for n in names) else names
    except ValueError:
        return names


def read_given(labels: Any) -> list[str]:
    """Takes a list of names, a mapping of name to id, or the path of a JSON file with either."""
    source = "--labels"
    if not isinstance(labels, list | tuple | Mapping):
        source = str(labels)
        try:
            labels = json.loads(files.read(source))
        except (OSError, ValueError) as error:
            raise InputError(f"--labels {source} cannot be read as JSON ({error}).") from error
    if isinstance(labels, Mapping) and set(map(repr, labels.values())) == set(
        map(repr, range(len(labels)))
    ):
        labels = sorted(labels, key=labels.__getitem__)
    names = [clean(str(name)) for name in labels] if isinstance(labels, list | tuple) else []
    if not names or "" in names or len(set(names)) < len(names):
        raise InputError(
            f'{source} must hold distinct names, as a list (["neg", "pos"]) or with the ids 0 to '
            'n-1 ({"neg": 0, "pos": 1}).'
        )
    return names


def write(folder: str, names: Iterable[str]) -> str:
    path = files.join(folder, FILENAME)
    files.write(path, "".join(name + "\n" for name in names).encode())
    return path


def fix(names: list[str], folder: str) -> tf.Tensor:
    """Stores a given vocabulary in the graph."""
    assets.attach(ASSET, write(folder, names))
    return tf.constant(names)


def analyze(labels: tf.Tensor, learn: "_LearnLabels") -> tf.Tensor:
    """Learns the vocabulary from the training split, and stores it in the graph."""
    distinct, _, counts = tf.unique_with_counts(labels)
    (names,) = tft.experimental.ptransform_analyzer(
        [distinct, counts], learn, [tf.string], [[None]], name=ASSET
    )
    # The file must exist for the graph that feeds the analyzer, which then fills it.
    path = files.join(learn.folder, FILENAME)
    assets.attach(ASSET, path if files.exists(path) else write(learn.folder, []))
    return names


@traced.once
def look_up(labels: tf.Tensor, names: tf.Tensor) -> tf.Tensor:
    """Gives each label's place among the names, in its own case or else in any; -1 if it has none."""
    distinct, places = tf.unique(labels)
    exact = _places(distinct, names)
    caseless = _places(*(tf.strings.lower(text, "utf-8") for text in (distinct, names)))
    return tf.gather(tf.where(exact >= 0, exact, caseless), places)


def _places(values: tf.Tensor, names: tf.Tensor) -> tf.Tensor:
    count = tf.size(names, tf.int64)
    distinct, ids = tf.unique(tf.concat([names, values], 0), tf.int64)
    first = tf.math.unsorted_segment_min(tf.range(tf.size(ids, tf.int64)), ids, tf.size(distinct))
    places = tf.gather(first, ids[count:])
    return tf.where(places < count, places, tf.constant(-1, tf.int64))


class _LearnLabels(beam.PTransform):
    def __init__(self, column: str, folder: str, order: Order) -> None:
        self.column, self.folder, self.order = column, folder, order

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return (
            batches
            | beam.Map(lambda batch: {n.decode(): int(c) for n, c in zip(*batch, strict=True)})
            | beam.CombineGlobally(_merge_counts, self.column)
            | beam.Map(_store, self.folder, self.order, self.column)
        )


def _store(counts: Mapping[str, int], folder: str, order: Any, column: str) -> np.ndarray:
    label_check.refuse_texts(counts, sum(counts.values()), label_check.ROWS_TO_JUDGE_ALL, column)
    names = order(counts)
    write(folder, names)
    return np.array([name.encode() for name in names], object)


def _merge_counts(batches: Iterable[Mapping[str, int]], column: str) -> dict[str, int]:
    merged: collections.Counter[str] = collections.Counter()
    for counts in batches:
        merged.update(counts)
        if len(merged) > MAX_LABELS:
            raise InputError(
                f'Column "{column}" has over {MAX_LABELS:,} distinct labels, the most there may '
                "be. Check --label, or pass --task regress for scores."
            )
    return dict(merged)
