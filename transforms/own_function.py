"""The user's preprocessing_fn, and how its outputs join a task's.

a text column's name, as strings   is tokenized in that column's place
label, as strings                  is the label, as the column would have held it
label, as numbers                  is the score, or an id among --labels
input_word_ids                     replaces the task's; input_mask, segment_ids and tokens_cut may too
any other name                     is stored beside the task's features
"""

import contextlib
import dataclasses
import functools
import inspect
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import tensorflow as tf

from tokenmill import files
from tokenmill.errors import InputError, did_you_mean
from tokenmill.transforms import encode, features
from tokenmill.transforms.features import IDS, LABEL, MASK, SEGMENT_IDS, TOKENS_CUT, Tensors
from tokenmill.transforms.task import Task
from tokenmill.transforms.vocabulary import Vocabulary

WITH_IDS = (*features.SEQUENCES, TOKENS_CUT)


@dataclasses.dataclass(frozen=True)
class OwnFunction:
    """A file travels to the workers as its text, so they need no copy of it."""

    name: str  # FILE.py:NAME
    code: str | Callable[..., Any]
    offered: tuple[str, ...] = ()  # The keys of its `inputs`.
    gives_ids: bool = False

    @classmethod
    def load(cls, given: Any) -> "OwnFunction":
        if callable(given):
            return cls(f"{given.__module__}:{getattr(given, '__name__', 'function')}", given)
        path, _, name = str(given).rpartition(":")
        if not name.isidentifier() or not path:
            raise InputError(f"--preprocessing-fn {given} names no function. Write FILE.py:NAME.")
        try:
            return cls(str(given), files.read(files.absolute(path)).decode("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"--preprocessing-fn {path} cannot be read: {error}.") from error

    @property
    def path(self) -> str:
        return self.name.rpartition(":")[0]

    def function(self) -> Callable[..., Any]:
        if callable(self.code):
            return self.code
        with self._explaining_errors():
            defined, name = _run(self.path, self.code), self.name.rpartition(":")[2]
        if not callable(defined.get(name)):
            raise InputError(f'{self.path} has no function "{name}".{did_you_mean(name, defined)}')
        return defined[name]

    def call(self, inputs: Tensors, tokenizer: Vocabulary, max_length: int) -> dict[str, Any]:
        """Gives the outputs in the types that records hold."""
        offers = {"tokenizer": tokenizer, "max_length": max_length}
        function = self.function()
        taken = {n: offers[n] for n in offers if n in inspect.signature(function).parameters}
        with self._explaining_errors():
            outputs = function(inputs, **taken)
        if not isinstance(outputs, Mapping) or not outputs:
            raise InputError(
                f"{self.name} must return a dict of tensors, and gave {outputs!r:.80}."
            )
        return {name: self._for_records(name, value) for name, value in outputs.items()}

    def apply(self, task: Task, inputs: Tensors, tokenizer: Vocabulary) -> tuple[Tensors, Tensors]:
        """Returns the inputs as the task is to see them, and the function's other outputs."""
        # Columns that nothing depends on are not read, yet the function may still name them.
        unread = tf.zeros_like(inputs[task.spec.text[0]])
        offered = {name: inputs.get(name, unread) for name in self.offered}
        own = self.call(dict(offered), tokenizer, task.spec.max_length)
        rewritten = {column: own.pop(name) for name, column in find_rewrites(task, own).items()}
        return {**inputs, **rewritten}, own

    def _for_records(self, name: str, value: Any) -> tf.Tensor | tf.RaggedTensor:
        if isinstance(value, tf.SparseTensor) and value.shape.rank == 2:
            value = tf.RaggedTensor.from_sparse(value)
        if isinstance(value, tf.RaggedTensor) and value.shape.rank == 2:
            value = value.with_row_splits_dtype(tf.int64)
        elif not (
            isinstance(value, tf.Tensor) and value.shape.rank and value.shape[1:].is_fully_defined()
        ):
            raise InputError(
                f'{self.name} gives "{name}" as {value!r:.100}. Give a value for each row, a fixed '
                "shape for each row (see tf.ensure_shape), or a ragged list for each row."
            )
        if value.dtype == tf.string:
            return value
        return tf.cast(value, tf.float32 if value.dtype.is_floating else tf.int64)

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f", line {frame.lineno}" for frame in frames if frame.filename == self.path]
            message = str(error).strip().split("\n")[0][:400]
            place = self.path + lines[-1] if lines else self.name
            raise InputError(f"{place}: {type(error).__name__}: {message}") from error


@functools.lru_cache(4)
def _run(path: str, source: str) -> dict[str, Any]:
    module = types.ModuleType("tokenmill_preprocessing_fn")
    module.__file__ = path
    with tf.init_scope():  # What the file makes at its top must outlast any one trace.
        exec(compile(source, path, "exec"), vars(module))
    return vars(module)


def find_rewrites(task: Task, own: Mapping[str, Any]) -> dict[str, str]:
    """The outputs that stand in for one of the task's columns, each with that column."""
    columns = {name: name for name in (*task.spec.text, *task.label_columns)}
    columns |= {LABEL: task.spec.label} if LABEL in task.FEATURES else {}
    return {n: column for n, column in columns.items() if n in own and own[n].dtype == tf.string}


def join(task: Task, inputs: Tensors, own: Tensors, tokenizer: Vocabulary, folder: str) -> Tensors:
    own = dict(own)
    if IDS in own:  # The task is asked only for its label.
        blank = {name: tf.zeros_like(inputs[name]) for name in task.spec.text}
        outputs = dict(task.preprocessing_fn({**inputs, **blank}, tokenizer, folder))
        built = _complete_ids(
            {n: own.pop(n) for n in WITH_IDS if n in own}, inputs, task, tokenizer
        )
        outputs |= {name: built[name] for name in built if name in outputs}
    else:
        outputs = dict(task.preprocessing_fn(inputs, tokenizer, folder))
    if LABEL in own and LABEL in task.FEATURES:
        own[LABEL] = task.take_label(own[LABEL])
    if features.ROW in task.FEATURES:
        own = {name: tf.gather(value, outputs[features.ROW]) for name, value in own.items()}
    return outputs | own


def _complete_ids(own: Tensors, inputs: Tensors, task: Task, tokenizer: Vocabulary) -> Tensors:
    """Records are unpadded, or padded by --pad, whichever way the function gave them."""
    spec, ids = task.spec, own[IDS]
    if isinstance(ids, tf.RaggedTensor):
        lengths = ids.row_lengths()
    else:
        mask = own[MASK] if MASK in own else features.target_mask(ids, tokenizer.pad_id)
        lengths = tf.reduce_sum(mask, axis=1)

    def ragged(rows: Any) -> tf.RaggedTensor:
        is_ragged = isinstance(rows, tf.RaggedTensor)
        return rows if is_ragged else tf.RaggedTensor.from_tensor(rows, lengths)

    ids = ragged(ids)
    segment_ids = ragged(own[SEGMENT_IDS]) if SEGMENT_IDS in own else tf.zeros_like(ids)
    cut = own.get(TOKENS_CUT, tf.zeros_like(lengths))
    cut += tf.maximum(lengths - spec.max_length, 0) * int(spec.pad)
    return encode.complete(encode.sequences(ids, segment_ids), cut, inputs, spec, tokenizer)
