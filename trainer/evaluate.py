"""`tokenmill evaluate`, and the validation that training does on the way."""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from tokenmill.errors import InputError
from tokenmill.spec import EvaluateSpec
from tokenmill.trainer.dataset import Dataset
from tokenmill.trainer.model import Model
from tokenmill.trainer.task import Task
from tokenmill.transforms import features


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
        return {"split": split, **measure(model.saved, model.task, dataset, split, spec.batch_size)}


def measure(
    model: Any,
    task: Task,
    dataset: Dataset,
    split: str,
    batch_size: int,
) -> dict[str, Any]:
    """Scores every example of a split once. `model` has `logits` and its task's `functions`."""
    translate, loss, weight = task.translator(dataset.task), 0.0, 0.0

    def results() -> Iterator[tuple[tf.Tensor, features.Tensors]]:
        nonlocal loss, weight
        for batch in dataset.whole_examples(split, batch_size):
            targets = translate(batch)
            parts = (
                model.logits(*(targets[name][start : start + 2 * batch_size] for name in task.FED))
                for start in range(0, len(batch[features.IDS]), 2 * batch_size)
            )
            logits = tf.concat(list(parts), axis=0)
            weights = task.weights(targets)
            loss += float(tf.reduce_sum(task.losses(logits, targets) * weights))
            weight += float(tf.reduce_sum(weights))
            yield tf.where(tf.math.is_finite(logits), logits, 0), batch

    scores = task.score(task.outcomes(results(), model), dataset.task)
    return {
        "examples": dataset.manifest["splits"][split]["examples"],
        "loss": loss / weight,
        **scores,
    }
