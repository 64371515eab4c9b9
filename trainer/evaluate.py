"""`tokenmill evaluate`, and the validation that training does on the way."""

import heapq
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tokenmill.errors import InputError
from tokenmill.spec import EvaluateSpec
from tokenmill.trainer.dataset import Dataset
from tokenmill.trainer.model import Model
from tokenmill.trainer.task import Result, Task
from tokenmill.transforms import features

_WORST = 15


def evaluate(model_folder: str, data: str, spec: EvaluateSpec) -> dict[str, Any]:
    model, dataset, split = Model(model_folder), Dataset(data), spec.split
    dataset.shards(split)
    if not dataset.count(split) or not dataset.manifest["splits"][split]["labelled"]:
        raise InputError(
            f"The {split} split of {data} has no labelled rows. Use `tokenmill predict`."
        )
    trained = model.manifest["dataset_spec"]
    for what, fits in {
        "task": model.manifest["task"] == dataset.manifest["task"],
        "vocabulary": model.manifest["vocabulary"] == dataset.tokenizer_checksum,
        "casing": model.manifest.get("lowercases") in (None, dataset.tokenizer.lowercases),
        "number of --text columns": len(trained["text"]) == len(dataset.spec["text"]),
        "use of special tokens": trained["no_special_tokens"] == dataset.spec["no_special_tokens"],
        "--prefix": trained.get("prefix", "") == dataset.spec.get("prefix", ""),
        "--max-length": dataset.spec["max_length"] <= model.manifest["positions"],
    }.items():
        if not fits:
            raise InputError(
                f"The {what} of {data} does not fit {model.name}. Preprocess it with the options "
                f'under "dataset_spec" in {model.name}/manifest.json.'
            )
    model.task.configure(spec, trained)
    with dataset.naming_damage():
        scores, _ = measure(model.saved, model.task, dataset, split, spec.batch_size)
    return {"split": split, **scores}


def measure(
    model: Any, task: Task, dataset: Dataset, split: str, batch_size: int
) -> tuple[dict[str, Any], list[tuple[float, int]]]:
    """Scores every example of a split once. Also gives the highest losses, with their records' places.

    `model` has `logits` and its task's `functions`.
    """
    translate, loss, weight, seen = task.translator(dataset.task), 0.0, 0.0, 0
    worst: list[tuple[float, int]] = []

    def results() -> Iterator[Result]:
        nonlocal loss, weight, seen, worst
        for batch in dataset.whole_examples(split, batch_size):
            targets, count = translate(batch), len(batch[features.IDS])
            parts = (
                model.logits(*(targets[name][start : start + 2 * batch_size] for name in task.FED))
                for start in range(0, count, 2 * batch_size)
            )
            logits = tf.concat(list(parts), axis=0)
            weights = np.reshape(task.weights(targets), (count, -1))
            losses = (np.reshape(task.losses(logits, targets), weights.shape) * weights).sum(axis=1)
            loss, weight = loss + float(losses.sum()), weight + float(weights.sum())
            means = (losses / np.maximum(weights.sum(axis=1), 1)).tolist()
            worst = heapq.nlargest(_WORST, [*worst, *zip(means, itertools.count(seen))])
            seen += count
            yield tf.where(tf.math.is_finite(logits), logits, 0), batch

    scores = task.score(task.outcomes(results(), model), dataset.task)
    examples = dataset.manifest["splits"][split]["examples"]
    return {"examples": examples, "loss": loss / weight, **scores}, worst
