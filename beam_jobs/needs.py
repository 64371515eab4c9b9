"""Which input columns each pass needs. For a user's function, that is found by tracing it."""

import contextlib
import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_transform import graph_tools, impl_helper

from tokenmill.errors import InputError, listed
from tokenmill.spec import PreprocessSpec
from tokenmill.transforms import own_function
from tokenmill.transforms.features import IDS, LABEL, ROW, SEQUENCES, TOKENS_CUT, Tensors
from tokenmill.transforms.own_function import OwnFunction
from tokenmill.transforms.task import Task
from tokenmill.transforms.vocabulary import Vocabulary

_MARK = "tokenmill_tokenizer"


class Needs(NamedTuple):
    analysis: list[str]
    transform: list[str]
    own_features: list[str]  # What the user's function adds to the records.

    @classmethod
    def of(cls, task: Task) -> "Needs":
        learned_from = task.text_columns if task.spec.learn_vocab else []
        return cls(_once([*task.analyzed_columns, *learned_from]), task.columns, [])


class _Offer(dict):
    """Takes note of a column that was not on offer: a nested one, or one of a PCollection."""

    def __missing__(self, name: str) -> tf.Tensor:
        self[name] = tf.identity(next(iter(self.values())))
        return self[name]


class _MarkedTokenizer:
    """Its ids depend on one more input, which shows whether an analyzer reads them."""

    def __init__(self, tokenizer: Vocabulary, mark: tf.Tensor) -> None:
        self._tokenizer, self._mark = tokenizer, tf.strings.reduce_join(mark)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._tokenizer, name)
        return (lambda texts: found(texts + self._mark)) if name.startswith("tokenize") else found


class Trace:
    """A user's function, and the columns that its analyzers and each of its outputs depend on."""

    def __init__(
        self,
        function: OwnFunction,
        columns: Sequence[str],
        tokenizer: Vocabulary,
        spec: PreprocessSpec,
    ) -> None:
        offered = _once(filter(None, columns)) or ["text"]

        @tf.autograph.experimental.do_not_convert
        def call(inputs: Tensors) -> Tensors:
            offer = _Offer({name: inputs[name] for name in offered})
            marked: Any = _MarkedTokenizer(tokenizer, inputs[_MARK])
            outputs = function.call(offer, marked, spec.max_length)
            offered.extend(name for name in offer if name not in offered and name not in outputs)
            self._unchanged = {name for name in outputs if outputs[name] is inputs.get(name)}
            return outputs

        specs: dict[str, Any] = {}
        while not specs.keys() >= {*offered}:
            specs = dict.fromkeys([*offered, _MARK], tf.TensorSpec([None], tf.string))
            graph, inputs, self._outputs = impl_helper.trace_preprocessing_function(
                call, specs, use_tf_compat_v1=False
            )
        self._sources = {
            name: graph_tools.get_dependent_inputs(graph, inputs, {name: output})
            for name, output in self._outputs.items()
        }
        analyzed = tft.get_analyze_input_columns(call, specs)
        self._analyzed = [column for column in offered if column in analyzed]
        if spec.learn_vocab and _MARK in analyzed:
            raise InputError(
                f"{function.name} analyzes tokens, which would come before --learn-vocab has its "
                "vocabulary. Learn that with `tokenmill vocab`, and pass it as --tokenizer."
            )
        gives_ids = IDS in self._outputs
        self.function = dataclasses.replace(function, offered=tuple(offered), gives_ids=gives_ids)

    def _behind(self, outputs: Iterable[str]) -> list[str]:
        needed = {column for name in outputs for column in self._sources.get(name, ())}
        return [column for column in self.function.offered if column in needed]

    def suggest(self, spec: PreprocessSpec) -> PreprocessSpec:
        """The columns behind the function's ids are the text, and the one behind its label the label."""
        text = spec.text or (tuple(self._behind(SEQUENCES)) if self.function.gives_ids else ())
        labels = [name for name in self._behind([LABEL]) if name not in text]
        return dataclasses.replace(spec, text=text, label=spec.label or next(iter(labels), ""))

    def needs(self, task: Task) -> Needs:
        """Also refuses outputs that do not fit the task."""
        usual, rewrites = Needs.of(task), own_function.find_rewrites(task, self._outputs)
        self._check(task, rewrites)
        analyzed = self._behind(name for name in rewrites if rewrites[name] in usual.analysis)
        analyzed += [name for name in usual.analysis if name not in rewrites.values()]
        known = {*rewrites, *own_function.WITH_IDS, *task.FEATURES, *task.spec.keep}
        return Needs(
            _once([*analyzed, *self._analyzed]),
            _once([*usual.transform, *self._behind(self._outputs)]),
            sorted(self._outputs.keys() - known),
        )

    def _check(self, task: Task, rewrites: dict[str, str]) -> None:
        spec, name, gives_ids = task.spec, self.function.name, self.function.gives_ids
        taken = {*own_function.WITH_IDS, *task.FEATURES, *rewrites} - self._unchanged
        if ROW not in task.FEATURES:  # Windows, offsets and tags go by the task's own tokens.
            taken -= {LABEL, *rewrites, *own_function.WITH_IDS * gives_ids}
        if clashes := sorted(taken.intersection(self._outputs)):
            raise InputError(
                f"{name} gives {listed(clashes)}, which --task {spec.task} makes itself. Rename that"
                + (f", or give {IDS} too." if {*clashes} <= {*SEQUENCES[1:], TOKENS_CUT} else ".")
            )
        if gives_ids and (self._outputs[IDS].dtype, self._outputs[IDS].shape.rank) != (tf.int64, 2):
            raise InputError(f"{name} must give {IDS} as a list of integers for each row.")
        if LABEL in self._outputs and LABEL in task.FEATURES and LABEL not in rewrites:
            task.take_label(tf.zeros([0], self._outputs[LABEL].dtype))
        # Serving and `predict` ask for the --text columns, and no others.
        behind = self._behind(SEQUENCES if gives_ids else spec.text)
        if {*behind} - {*spec.text} or (gives_ids and {*spec.text} - {*behind}):
            remedy = "Drop --text." if gives_ids else f"Give {IDS}, built with tokenmill.blocks."
            raise InputError(
                f"{name} makes the model's input from {listed(behind)}, and --text is "
                f"{listed(spec.text)}. {remedy}"
            )


@contextlib.contextmanager
def blaming(function: Any) -> Iterator[None]:
    """An op that refuses a value says so deep in a message, which may come from another process."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if not (found := re.search(r"^(.*)\n\s*\[\[\{*node ", str(error), re.MULTILINE)):
            raise
        raise InputError(
            f"{function} failed on a row: {found[1].strip()[:300]}. Mend the rows, or have the "
            "function allow for such values, as tokenmill.blocks.to_number does."
        ) from error


def _once(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))
