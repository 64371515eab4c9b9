"""BERT's first weights: a checkpoint's, with its head matched to the dataset, or new ones."""

import logging
from typing import Any

import numpy as np

from tokenmill.errors import InputError, listed
from tokenmill.spec import TrainSpec
from tokenmill.trainer import scratch
from tokenmill.trainer.dataset import Dataset
from tokenmill.trainer.encoder import Encoder
from tokenmill.trainer.families import family_of, is_kernel
from tokenmill.trainer.start import Start
from tokenmill.trainer.task import HeadTask

_log = logging.getLogger(__name__)
_SEGMENTS = "embeddings.token_type_embeddings.weight"
_WORDS = "embeddings.word_embeddings.weight"
_HEAD = ("classifier.weight", "classifier.bias")
_POOLER = ("pooler.dense.weight", "pooler.dense.bias")


class EncoderStart(Start):
    task: HeadTask

    def __init__(self, spec: TrainSpec, dataset: Dataset) -> None:
        super().__init__(spec, dataset)
        self.task.count_outputs()
        self.family = family_of(self.config, self.name)
        self.arrays = {self._modern(key): array for key, array in self.arrays.items()}
        if self.words is not None:
            self.arrays[_WORDS] = self.words
        if not self.size:
            self._match_head()
        template = dataset.tokenizer.template
        if self.family.has_segments:
            counts = not template or template.counts_segments
            known = self.family.settings(self.config)["type_vocab_size"]
            self.config["type_vocab_size"] = max(known, len(dataset.spec["text"]) * counts)

    def configure(self, size: scratch.Size) -> dict[str, Any]:
        return {
            "model_type": "bert",
            "vocab_size": len(self.dataset.tokenizer.pieces),
            "num_hidden_layers": size.layers,
            "hidden_size": size.width,
            "num_attention_heads": size.width // 64,
            "intermediate_size": 4 * size.width,
            "max_position_embeddings": max(512, self.dataset.spec["max_length"]),
            "pad_token_id": self.dataset.tokenizer.pad_id,
        }

    def check_config(self) -> None:
        family, longest = family_of(self.config, self.name), self.dataset.spec["max_length"]
        if longest > (positions := family.count_positions(family.settings(self.config))):
            raise InputError(
                f"{self.dataset.name} has rows of up to {longest} ids, and {self.name} "
                f"takes {positions}. Preprocess with --max-length {positions}."
            )

    def _match_head(self) -> None:
        config, dataset = self.config, self.dataset
        keys = [self._key(name) for name in _HEAD]
        head = [self.arrays.pop(key) for key in keys if key in self.arrays]
        kinds = config.get("architectures") or [self.task.HEAD]
        problem = f"{self.name} has no head for this task"
        if len(head) == len(keys) and any(self.task.HEAD in kind for kind in kinds):
            named = config.get("id2label") or {}
            names = [str(named.get(str(row), f"LABEL_{row}")) for row in range(len(head[1]))]
            task = self.task.for_head(names)
            if (rows := task.match_head(names)) is not None:
                self.task = task
                self.arrays |= {key: array[rows] for key, array in zip(keys, head, strict=True)}
                return
            problem = (
                f"The labels of {self.name} ({listed(names, 8)}) do not match those of "
                f"{dataset.name} ({listed(dataset.labels or ['a score'], 8)})"
            )
            if self.trains:
                _log.info("%s, so it gets a new head.", problem)
        if not self.trains:
            raise InputError(f"{problem}, and --epochs 0 trains none. Train for an epoch or more.")

    def build(self) -> Encoder:
        encoder = Encoder(self.family, self.config, self.task.HEAD, self.task.count_outputs())
        arrays, self.arrays = self.arrays, {}
        for name, weight in encoder.weights.items():
            array = arrays.pop(self._key(name), None)
            if array is None and (self.size or name in _HEAD + _POOLER):
                weight.assign(scratch.initial(name, weight.shape, self.seed))
                continue
            if name == _SEGMENTS and array is not None:
                # Further segments start as the last that the model knows.
                array = array[np.minimum(np.arange(weight.shape[0]), len(array) - 1)]
            self.fill(name, weight, array, is_kernel(name))
        return encoder

    def _key(self, name: str) -> str:
        """Checkpoints without a head leave the family's prefix out, so we look weights up without."""
        return self.family.weight_name(name, self.task.HEAD).removeprefix(self.family.prefix + ".")

    def _modern(self, key: str) -> str:
        key = key.removeprefix(self.family.prefix + ".")
        return key.replace(".gamma", ".weight").replace(".beta", ".bias")
