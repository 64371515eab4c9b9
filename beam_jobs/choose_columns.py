"""Which columns a dataset is made from: those that the user names, or else the task's obvious ones."""

import dataclasses
from collections.abc import Mapping

from tokenmill.errors import InputError
from tokenmill.io import columns, inputs
from tokenmill.io.reader import Reader
from tokenmill.spec import PreprocessSpec
from tokenmill.transforms import features, task


def expected_columns(spec: PreprocessSpec) -> list[str]:
    """The names by which a header can be known."""
    own = task.load(spec)
    obvious = (name for names in own.OBVIOUS_TEXT or columns.OBVIOUS_TEXT for name in names)
    labels = [spec.label] if spec.label else own.OBVIOUS_LABELS
    return [*(spec.text or obvious), *labels, *_label_columns(spec, labels[0]), *spec.keep]


def choose_columns(spec: PreprocessSpec, readers: Mapping[str, list[Reader]]) -> PreprocessSpec:
    """Takes each split's first files. A PCollection has none."""
    own, text, label, keep = task.load(spec), spec.text, spec.label, spec.keep
    texts, labels = own.OBVIOUS_TEXT or columns.OBVIOUS_TEXT, own.OBVIOUS_LABELS
    for first in readers["train"][:1]:
        inputs.match_columns(first, text)
        text = text or columns.obvious(texts, first.columns, first.file.name, "text")
        found = [name for name in labels if inputs.has_columns(first, _label_columns(spec, name))]
        if not label and len(found) != 1:
            raise columns.unnamed(own.LABEL_OPTION, first.columns, first.file.name)
        label = label or found[0]
    every = [reader for opened in readers.values() for reader in opened]
    if all(readers.values()) and all(inputs.has_columns(r, own.OBVIOUS_KEEP) for r in every):
        keep = tuple(dict.fromkeys([*own.OBVIOUS_KEEP, *keep]))
    spec = dataclasses.replace(spec, text=text or texts[0], label=label or labels[0], keep=keep)
    if columns.comparable(spec.label) in map(columns.comparable, spec.text):
        role = own.LABEL_OPTION
        raise InputError(
            f'"{spec.label}" is both a text and the {role}. Check --text and --{role}.'
        )
    for name in {*features.SEQUENCES, features.TOKENS_CUT, *own.FEATURES}.intersection(keep):
        raise InputError(f'--keep "{name}" would replace the feature of that name. Rename it.')
    return spec


def _label_columns(spec: PreprocessSpec, label: str) -> list[str]:
    return task.load(dataclasses.replace(spec, label=label)).label_columns
