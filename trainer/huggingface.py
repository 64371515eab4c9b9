"""huggingface/: the trained weights and the tokenizer, as transformers loads them."""

from typing import Any

import numpy as np
import safetensors.numpy

from tokenmill import files
from tokenmill.trainer.dataset import Dataset
from tokenmill.trainer.families import WEIGHTS_FILE
from tokenmill.trainer.network import Network
from tokenmill.trainer.task import Task

_STALE = (
    "_name_or_path",
    "num_labels",
    "_num_labels",
    "torch_dtype",
    "tokenizer_class",
    "problem_type",
)


def save(network: Network, task: Task, dataset: Dataset, folder: str) -> None:
    arrays, config, has_segments = network.export()
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    files.write(files.join(folder, WEIGHTS_FILE), safetensors.numpy.save(arrays, {"format": "pt"}))
    config = {key: value for key, value in config.items() if key not in _STALE}
    config |= {"dtype": "float32", **task.head_config()}
    files.write_json(files.join(folder, "config.json"), config)
    if generation := task.generation_config():
        special_ids = {key: value for key, value in config.items() if key.endswith("_token_id")}
        files.write_json(files.join(folder, "generation_config.json"), generation | special_ids)
    settings: dict[str, Any] = {"model_max_length": dataset.spec["max_length"]}
    if not has_segments:
        settings["model_input_names"] = ["input_ids", "attention_mask"]
    dataset.tokenizer.save(folder, **settings)
