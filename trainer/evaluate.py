"""`tokenmill evaluate`, and the validation that training does on the way."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tokenmill.errors import InputError
from tokenmill.trainer.dataset import Dataset
from tokenmill.trainer.model import Model
from tokenmill.trainer.task import Labels
from tokenmill.transforms import features


def evaluate(model_folder: str, data: str, split: str, batch_size: int) -> dict[str, Any]:
    model, dataset = Model(model_folder), Dataset(data)
    dataset.shards(split)
    if not dataset.count(split) or not dataset.manifest["splits"][split]["labelled"]:
        raise InputError(
            f"The {split} split of {data} has no labelled rows. Use `tokenmill predict`."
        )
    trained = model.manifest["dataset_spec"]
    for what, fits in {
        "task": model.manifest["task"] == dataset.manifest["task"],
        "vocabulary": model.manifest["vocabulary"] == dataset.tokenizer_checksum,
        "number of --text columns": len(trained["text"]) == len(dataset.spec["text"]),
        "use of special tokens": trained["no_special_tokens"] == dataset.spec["no_special_tokens"],
        "--max-length": dataset.spec["max_length"] <= model.manifest["positions"],
    }.items():
        if not fits:
            raise InputError(
                f"The {what} of {data} does not fit {model.name}. Preprocess it with the options "
                f'under "dataset_spec" in {model.name}/manifest.json.'
            )

    def logits(batch: features.Tensors) -> tf.Tensor:
        return model.saved.logits(*map(batch.get, features.SEQUENCES))

    return {"split": split, **measure(logits, dataset, split, model.labels, batch_size)}


def measure(
    logits_of: Callable[[features.Tensors], tf.Tensor],
    dataset: Dataset,
    split: str,
    labels: Labels,
    batch_size: int,
) -> dict[str, Any]:
    """Scores every row of a split once. `labels` are the model's."""
    task = dataset.task
    translate = task.translate_labels(dataset.labels, labels)
    rows, loss = 0, 0.0

    def batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        nonlocal rows, loss
        for batch in dataset.batches(dataset.records(split), batch_size):
            logits, targets = logits_of(batch), translate(batch[features.LABEL].numpy())
            rows += len(targets)
            loss += float(tf.reduce_sum(task.losses(logits, targets)))
            yield np.nan_to_num(logits.numpy()), targets

    scores = task.score(batches(), labels)
    return {"examples": rows, "loss": loss / rows, **scores}
