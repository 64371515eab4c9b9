"""What the job asks of a task. Each task is the module and the class of its name in this package."""

import abc
import dataclasses
import importlib
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tokenmill.errors import InputError
from tokenmill.options import flag
from tokenmill.spec import PreprocessSpec
from tokenmill.transforms import encode, features
from tokenmill.transforms.features import Tensors
from tokenmill.transforms.vocabulary import Vocabulary

# For each reason to reject rows: a mask of them, or for each row a remark and null where it is sound.
Problems = dict[str, pa.Array | np.ndarray]
_OF_SOME_TASKS = ("target", "valid_target", "test_target", "prefix", "max_target_length")


class IdFeature(NamedTuple):
    """What is known of a feature that holds token ids."""

    limit: str  # The option that caps its length.
    cut: str  # The output that counts the tokens which did not fit.
    specials: tuple[int, ...] | None  # The template's ids, with repeats; None if that is unknown.
    may_lack_specials: bool = False


class Task(abc.ABC):
    OBVIOUS_TEXT: ClassVar[Sequence[tuple[str, ...]]] = ()  # Where it is not the usual text.
    OBVIOUS_LABELS: ClassVar[Sequence[str]] = ("label",)
    LABEL_OPTION: ClassVar[str] = "label"
    LABEL_UNIT: ClassVar[str] = "label"  # What `label_values` gives.
    OPTIONS: ClassVar[Sequence[str]] = ()  # Those of `_OF_SOME_TASKS` that it takes.
    OBVIOUS_KEEP: ClassVar[Sequence[str]] = ()
    FORMAT: ClassVar[str | None] = None  # Of files whose names and headers tell none.
    TEXTS: ClassVar[int | None] = None  # How many --text columns, if that is fixed.
    MAX_LENGTH: ClassVar[int] = 128
    STRIDE: ClassVar[int | None] = None
    TAKES_WORDS: ClassVar[bool] = False  # Whether the input comes cut into words.
    FEATURES: ClassVar[Sequence[str]] = (features.LABEL,)  # Beside those that all tasks have.

    def __init__(self, spec: PreprocessSpec) -> None:
        self.spec = spec

    def settle(self) -> PreprocessSpec:
        """Fills in the task's defaults, refuses what does not fit it, and reads in named files."""
        spec = self.spec
        for name in (n for n in _OF_SOME_TASKS if getattr(spec, n) and n not in self.OPTIONS):
            raise InputError(
                f"--task {spec.task} takes no {flag(name)}. Drop it, or change --task."
            )
        if spec.stride is not None and self.STRIDE is None:
            raise InputError(f"The windows of --task {spec.task} do not overlap. Drop --stride.")
        if spec.text and len(spec.text) != (self.TEXTS or len(spec.text)):
            names = " and ".join(self.OBVIOUS_TEXT[0])
            raise InputError(f"--task {spec.task} takes {self.TEXTS} --text: the {names}.")
        return dataclasses.replace(
            spec,
            labels=None if spec.labels is None else self.read_labels(),
            max_length=spec.max_length or self.MAX_LENGTH,
            stride=self.STRIDE if spec.stride is None else spec.stride,
        )

    def read_labels(self) -> list[str]:
        raise InputError(
            f"--labels names classes, and --task {self.spec.task} has none. Drop one of them."
        )

    def check_room(self, tokenizer: Vocabulary) -> None:
        """Refuses settings under which a text could get no room."""
        encode.choose_template(self.spec, tokenizer)

    @property
    def text_columns(self) -> list[str]:
        """The input columns that get tokenized."""
        return list(self.spec.text)

    @property
    def label_columns(self) -> list[str]:
        """A row has a label if the first of them is filled."""
        return [self.spec.label]

    @property
    def list_columns(self) -> list[str]:
        return []

    @property
    def columns(self) -> list[str]:
        """The input columns that the job needs, each once."""
        return list(dict.fromkeys([*self.spec.text, *self.label_columns, *self.spec.keep]))

    @property
    def unstored(self) -> list[str]:
        """The graph's outputs that records leave out."""
        return [name for name in features.UNSTORED if name in (features.TOKENS_CUT, *self.FEATURES)]

    @property
    def split_columns(self) -> Sequence[str]:
        """Rows that are alike in these fall on one side of a split."""
        return self.spec.text

    @property
    def analyzed_columns(self) -> list[str]:
        """The input columns that the task's own analyzers read."""
        return []

    @abc.abstractmethod
    def clean(self, columns: Mapping[str, pa.Array]) -> tuple[dict[str, pa.Array], Problems]:
        """Returns the columns that it rewrote for the graph, and the rows to reject."""

    def texts(self, inputs: Tensors) -> tf.Tensor:
        """All that gets tokenized, for a vocabulary to be learned from."""
        return tf.concat([inputs[name] for name in self.text_columns], axis=0)

    @abc.abstractmethod
    def preprocessing_fn(self, inputs: Tensors, tokenizer: Vocabulary, folder: str) -> Tensors:
        """`folder` is where the graph's asset files may be written."""

    @abc.abstractmethod
    def lacks_label(self, records: pa.RecordBatch) -> np.ndarray:
        """Marks the records to which the graph could give no label."""

    def take_label(self, label: tf.Tensor) -> tf.Tensor:
        """From the numbers that a user's function gives as the label, to the feature."""
        raise NotImplementedError

    def id_features(self, tokenizer: Vocabulary) -> dict[str, IdFeature]:
        template, gaps = encode.choose_template(self.spec, tokenizer), len(self.spec.text) - 1
        specials = template.start + template.between * gaps + template.end
        return {features.IDS: IdFeature("max_length", features.TOKENS_CUT, specials)}

    def label_values(self, records: pa.RecordBatch) -> np.ndarray:
        """For the statistics: label ids, or where labels have no names, numbers."""
        return np.zeros(0, np.int64)

    def new_tokens(self, records: pa.RecordBatch, tokens: np.ndarray) -> np.ndarray:
        """How many of each window's `tokens`, which are not special, no earlier window had."""
        return tokens

    def tally(self, rows: pa.Table, records: pa.RecordBatch) -> dict[str, int]:
        """Counts for the manifest, from examples and the graph's outputs for them."""
        return {}

    def find_problem(self, counts: Mapping[str, Any]) -> str | None:
        """Why a training split with these counts cannot be what the user meant."""
        return None

    def label_names(self, folder: str) -> list[str] | None:
        """The names in id order, from the folder of the graph's assets."""
        return None

    def json_files(self, labels: Any) -> dict[str, Any]:
        """Further files of the dataset."""
        return {}


def load(spec: PreprocessSpec) -> Task:
    module = importlib.import_module(f"tokenmill.transforms.{spec.task}")
    return getattr(module, spec.task.capitalize())(spec)
