"""What training starts from: a checkpoint that fits the dataset, or a size to build from scratch."""

import abc
from typing import Any

import numpy as np
import safetensors.numpy

from tokenmill import files
from tokenmill.checkpoint import Checkpoint
from tokenmill.errors import InputError, listed
from tokenmill.spec import TrainSpec
from tokenmill.trainer import scratch
from tokenmill.trainer.dataset import Dataset
from tokenmill.trainer.families import WEIGHTS_FILE
from tokenmill.trainer.network import Network
from tokenmill.transforms import tokenizers

_REMEDY = "Pass --model with a checkpoint's name or folder, or with tiny to start from scratch."


class Start(abc.ABC):
    """Making one refuses a checkpoint that cannot serve."""

    config: dict[str, Any]

    def __init__(self, spec: TrainSpec, dataset: Dataset) -> None:
        self.name, self.seed, self.dataset = spec.model, spec.seed, dataset
        self.task = dataset.task  # As the model speaks it: a kept head may bring its own labels.
        self.size, self.trains = (
            scratch.size_named(spec.model),
            bool(spec.epochs != 0 or spec.max_steps),
        )
        self.arrays: dict[str, np.ndarray] = {}  # As transformers stores them.
        self.words: np.ndarray | None = None  # The table of words, where --embeddings gives one.
        if self.size:
            self._start_afresh(self.size, spec)
        else:
            self._open_checkpoint(spec)

    @abc.abstractmethod
    def configure(self, size: scratch.Size) -> dict[str, Any]:
        """The config.json of a model from scratch."""

    @abc.abstractmethod
    def check_config(self) -> None:
        """Refuses a checkpoint's config, before its weights are read."""

    @abc.abstractmethod
    def build(self) -> Network: ...

    def fill(self, name: str, weight: Any, array: np.ndarray | None, is_kernel: bool) -> None:
        """PyTorch stores kernels transposed."""
        if array is None:
            raise InputError(f"{self.name} lacks the weight {name}. Give a whole checkpoint.")
        if array.size != np.prod(weight.shape):
            raise InputError(f"The weight {name} of {self.name} does not fit its config.json.")
        weight.assign((array.T if is_kernel else array).reshape(weight.shape).astype("f4"))

    def _start_afresh(self, size: scratch.Size, spec: TrainSpec) -> None:
        if not self.trains:
            raise InputError(
                f"--model {self.name} starts from scratch, so --epochs 0 trains nothing."
            )
        self.config = self.configure(size)
        if spec.embeddings:
            table = scratch.initial("words", (self.config["vocab_size"], size.width), self.seed)
            self.words = scratch.embeddings(spec.embeddings, self.dataset, table)

    def _open_checkpoint(self, spec: TrainSpec) -> None:
        name = self.name
        if spec.embeddings:
            raise InputError(
                f"{name} has its own vectors. --embeddings goes with --model {listed(scratch.SIZES)}."
            )
        if files.is_folder(exported := files.join(name, "huggingface")):
            name = exported
        elif files.exists(name) and not files.is_folder(name):
            raise InputError(f"{name} is not a model. {_REMEDY}")
        checkpoint = Checkpoint(name, [*tokenizers.FILES, WEIGHTS_FILE])
        self.config, path = checkpoint.settings("config.json"), checkpoint.path(WEIGHTS_FILE)
        if not self.config or not path:
            raise InputError(
                f"{name} lacks config.json or {WEIGHTS_FILE}, which transformers' save_pretrained "
                f"writes from older formats. {_REMEDY}"
            )
        self.check_config()
        self._check_vocabulary(checkpoint)
        try:
            self.arrays = safetensors.numpy.load(files.read(path))
        except (safetensors.SafetensorError, KeyError) as error:
            raise InputError(f"{path} cannot be read ({error}). Fetch or save it again.") from error

    def _check_vocabulary(self, checkpoint: Checkpoint) -> None:
        dataset, size = self.dataset, self.config["vocab_size"]
        pieces = dataset.tokenizer.pieces
        if any(map(checkpoint.path, tokenizers.VOCABULARY_FILES)):
            fits = tokenizers.from_checkpoint(checkpoint, explains=False).pieces == pieces
        else:
            fits = size == len(pieces)
        if not fits or size < len(pieces):
            raise InputError(
                f"The vocabulary of {self.name} is not the one that {dataset.name} was tokenized "
                f"with ({dataset.spec['tokenizer'] or 'a learned one'}). "
                f"Preprocess with --tokenizer {self.name}."
            )
