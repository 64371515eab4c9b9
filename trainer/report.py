"""A model's report.html: its curves, what it confuses, and its worst mistakes."""

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.util.event_pb2 import Event

from tokenmill import files, records, report
from tokenmill.readable import Readable
from tokenmill.spec import TrainSpec
from tokenmill.trainer.dataset import Dataset
from tokenmill.trainer.output import Output
from tokenmill.trainer.task import Task

_POINTS = 200
_LABELS_IN_THE_MATRIX = 15


def write(
    model: Any,
    task: Task,
    dataset: Dataset,
    spec: TrainSpec,
    metrics: Mapping[str, Any],
    worst: Sequence[tuple[float, int]],
    output: Output,
) -> None:
    """`model` is the exported one. Training's own would wait for the other workers."""
    scores, history = metrics["valid"] or {}, metrics["history"]

    def curve(name: str) -> list[tuple[int, float]]:
        points = ((entry["step"], entry["valid"].get(name)) for entry in history)
        return [(step, value) for step, value in points if value is not None]

    losses = {"train": _read_losses(output.path("logs"), metrics["steps"]), "valid": curve("loss")}
    others = {name: curve(name) for name, sign in task.METRICS.items() if sign > 0}
    page = report.render(
        "model",
        title=f"{dataset.manifest['task']} with {spec.model}",
        metrics=metrics,
        figures={name: scores[name] for name in task.METRICS if name in scores},
        losses={name: points for name, points in losses.items() if points},
        curves={name: points for name, points in others.items() if points},
        matrix=_cut_matrix(scores) if "confusion_matrix" in scores else None,
        by_type=scores.get("by_type"),
        mistakes=list(_find_mistakes(model, task, dataset, worst)) if scores else None,
        records=dataset.count("valid"),
    )
    files.write(output.path(report.FILENAME), page)


def _read_losses(logs: str, steps: int) -> list[tuple[float, float]]:
    """Mean losses over runs of steps. The logs also have the steps before a resumed run's start."""
    paths = [files.join(logs, name) for name in files.walk(logs) if "tfevents" in name]
    sums: dict[int, Any] = collections.defaultdict(int)
    stored = tf.data.TFRecordDataset(tf.constant(paths, tf.string)).ignore_errors()
    for batch in stored.batch(4096).as_numpy_iterator():
        for event in map(Event.FromString, batch):
            for value in (value for value in event.summary.value if value.tag == "train/loss"):
                point = np.array([event.step, tf.make_ndarray(value.tensor), 1], float)
                sums[(event.step - 1) // max(steps // _POINTS, min(steps // 20, 10), 1)] += point
    return [tuple((sums[run][:2] / sums[run][2]).tolist()) for run in sorted(sums)]


def _cut_matrix(scores: Mapping[str, Any]) -> dict[str, Any]:
    """Keeps the labels of the commonest confusions."""
    counts, labels = np.array(scores["confusion_matrix"]), scores["labels"]
    errors = counts - np.diag(counts.diagonal())
    pairs = np.unravel_index(np.argsort(-errors, axis=None, kind="stable"), errors.shape)
    kept = sorted(list(dict.fromkeys(np.transpose(pairs).ravel().tolist()))[:_LABELS_IN_THE_MATRIX])
    return {
        "of": len(labels),
        "labels": [labels[place] for place in kept],
        "counts": counts[np.ix_(kept, kept)].tolist(),
        "totals": counts.sum(axis=1)[kept].tolist(),
    }


def _find_mistakes(
    model: Any, task: Task, dataset: Dataset, worst: Sequence[tuple[float, int]]
) -> Iterator[dict[str, Any]]:
    """Of the validation records with the highest losses, those that the model gets wrong."""
    translate, readable = task.translator(dataset.task), Readable(dataset.folder, task.labels)
    places = tf.constant([place for _, place in worst], tf.int64)
    is_wanted = tf.function(lambda place, _: tf.reduce_any(place == places), autograph=False)
    found = dict(dataset.records("valid").enumerate().filter(is_wanted).as_numpy_iterator())
    serialized = tf.constant([found[place] for _, place in worst], tf.string)
    chosen = tf.data.Dataset.from_tensor_slices(serialized)
    for batch in map(translate, dataset.batches(chosen, max(len(worst), 1))):
        guessed = task.guess(model.logits(*map(batch.get, task.FED)), batch, model)
        for row, (loss, place) in enumerate(worst):
            stored = records.parse(found[place])
            rest = {name: values for name, values in stored.items() if name not in task.TARGETS}
            truth = {name: _row(batch[name], row) for name in guessed}
            guess = {name: _row(guessed[name], row) for name in guessed}
            if truth != guess:
                shown = (readable.show(rest | targets) for targets in (truth, guess))
                yield dict(zip(("truth", "guess"), shown, strict=True), loss=loss)


def _row(values: tf.Tensor, row: int) -> list[Any]:
    found = np.ravel(np.asarray(values)[row : row + 1]).tolist()
    return [value.decode() if isinstance(value, bytes) else value for value in found]
