"""What the trainer asks of a task. Each task is the module and the class of its name here."""

import abc
import importlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from tokenmill.errors import InputError
from tokenmill.options import flag
from tokenmill.spec import DecodeSpec, PredictSpec
from tokenmill.trainer.families import SEQUENCE_HEAD
from tokenmill.transforms import features
from tokenmill.transforms.features import Tensors
from tokenmill.transforms.vocabulary import Vocabulary

if TYPE_CHECKING:
    from tokenmill.trainer.start import Start

Result = tuple[tf.Tensor, Tensors]  # Logits, and the batch that they are for.
Translate = Callable[[Tensors], Tensors]


class Run(NamedTuple):
    """What a task builds its serving signatures from."""

    features: Callable[..., Tensors]  # From text columns to their padded features.
    logits: Callable[[Tensors], tf.Tensor]
    model: Any  # Has the task's `functions`.

    def __call__(self, *texts: tf.Tensor) -> tuple[Tensors, tf.Tensor]:
        batch = self.features(*texts)
        return batch, self.logits(batch)


class Task(abc.ABC):
    LEARNING_RATE: ClassVar[float] = 2e-5
    METRICS: ClassVar[Mapping[str, int]]  # To choose by: 1 where more is better. First: default.
    FED: ClassVar[Sequence[str]] = features.SEQUENCES  # What the model reads.
    TARGETS: ClassVar[Mapping[str, tf.TensorSpec]]  # The features that the loss reads.
    FEATURES: ClassVar[Mapping[str, Any]] = {}  # How to parse those that only the metrics read.
    TAKES_LISTS: ClassVar[bool] = False
    OBVIOUS_TEXT: ClassVar[Sequence[tuple[str, ...]]] = ()  # For `predict`, beside the usual.
    OBVIOUS_KEEP: ClassVar[Sequence[str]] = ()
    RANKS_ANSWERS: ClassVar[bool] = False

    def __init__(self, labels: Any, training: Mapping[str, Any]) -> None:
        """Takes the label names in id order, if there are any, and the training split's counts."""
        self.labels, self.training = labels, training

    def configure(self, spec: DecodeSpec, data_spec: Mapping[str, Any]) -> None:
        """Takes a command's options, and refuses those that the task has no use for."""
        for name in spec.decoding:
            raise InputError(f"{flag(name)} is for a model that writes text. Drop the option.")
        if getattr(spec, "n_best", None) and not self.RANKS_ANSWERS:
            raise InputError("--n-best ranks answers, and this model gives none. Drop the option.")

    @abc.abstractmethod
    def start_class(self) -> type["Start"]:
        """What gives the task's model its first weights. Only training pays for its imports."""

    def stored_inputs(self, tokenizer: Vocabulary) -> Sequence[str]:
        """The features in the records from which `FED` follow, beside the targets."""
        return features.SEQUENCES

    def head_config(self) -> dict[str, Any]:
        """What transformers' config.json says of the head."""
        labels = self.labels or []
        return {
            "id2label": dict(enumerate(labels)),
            "label2id": {label: index for index, label in enumerate(labels)},
        }

    def generation_config(self) -> dict[str, Any]:
        """What transformers' generation_config.json says, for a model that writes."""
        return {}

    def functions(self, network: Any, tokenizer: Vocabulary) -> dict[str, Callable]:
        """Graph functions that the task needs of a model beside `logits`."""
        return {}

    def translator(self, stored: "Task") -> Translate:
        """Rewrites the targets of a dataset's batches in this task's labels."""
        return dict

    def balanced_weights(self, batches: Iterable[Tensors]) -> np.ndarray:
        """A loss weight for each label id, under which all labels count alike."""
        raise InputError("--class-weights needs classes, and this task has none. Drop the option.")

    def weights(self, batch: Tensors, class_weights: np.ndarray | None = None) -> tf.Tensor:
        """How much each of `losses` counts."""
        return tf.ones(tf.shape(batch[features.IDS])[:1])

    @abc.abstractmethod
    def losses(self, logits: tf.Tensor, batch: Tensors) -> tf.Tensor:
        """One loss for each row, or for each id."""

    @abc.abstractmethod
    def guess(self, logits: tf.Tensor, batch: Tensors, model: Any) -> Tensors:
        """For the report: the batch's targets as the model would give them."""

    def outcomes(self, results: Iterable[Result], model: Any) -> Iterable[Any]:
        """What `score` takes."""
        return results

    @abc.abstractmethod
    def score(self, results: Iterable[Any], stored: "Task") -> dict[str, Any]:
        """Metrics from logits and their batches, which hold whole examples as `stored` labels them."""

    def parse_examples(self, examples: tf.Tensor, columns: Sequence[str]) -> list[tf.Tensor]:
        """The inputs of `serve`, from serialized raw rows."""
        raw = tf.io.parse_example(
            examples, dict.fromkeys(columns, tf.io.FixedLenFeature([], tf.string))
        )
        return [raw[name] for name in columns]

    @abc.abstractmethod
    def serve(self, texts: Sequence[tf.Tensor], run: Run) -> dict[str, tf.Tensor]:
        """The outputs of the serving signatures, with a row for each text."""

    def signatures(self, texts: Sequence[tf.TensorSpec], run: Run) -> dict[str, Callable]:
        """Further serving signatures."""
        return {}

    def predictor(self, saved: Any) -> Callable[..., Mapping[str, tf.Tensor]]:
        """The SavedModel's function that `predict` gives its texts to."""
        return saved.serve_text

    @abc.abstractmethod
    def as_rows(self, served: Mapping[str, np.ndarray], spec: PredictSpec) -> list[dict[str, Any]]:
        """Those outputs as lines of `predict`."""


class HeadTask(Task):
    """A task for a head on an encoder."""

    HEAD: ClassVar[str] = SEQUENCE_HEAD

    def start_class(self) -> type["Start"]:
        from tokenmill.trainer.encoder_start import EncoderStart

        return EncoderStart

    @abc.abstractmethod
    def count_outputs(self) -> int: ...

    def for_head(self, names: list[str]) -> "HeadTask":
        """The task as a model would speak it that keeps a checkpoint's head with these labels."""
        return self

    @abc.abstractmethod
    def match_head(self, names: list[str]) -> list[int] | None:
        """Which row of a checkpoint's head each output takes, if the head fits."""


def load(manifest: Mapping[str, Any], training: Mapping[str, Any]) -> Task:
    module = importlib.import_module(f"tokenmill.trainer.{manifest['task']}")
    return getattr(module, manifest["task"].capitalize())(manifest["labels"], training)
