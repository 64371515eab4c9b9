"""Whether --target names a column of the input, or files that are aligned with it line by line."""

import dataclasses
from collections.abc import Mapping

from tokenmill.errors import InputError
from tokenmill.io import aligned, corpus, inputs, text
from tokenmill.io.reader import File
from tokenmill.options import flag
from tokenmill.spec import PreprocessSpec

_OPTIONS = {"train": "target", "valid": "valid_target", "test": "test_target"}


def attach(
    spec: PreprocessSpec, found: Mapping[str, list[File]]
) -> tuple[PreprocessSpec, dict[str, list[File]], list[File]]:
    """Returns the spec with the targets' column as its label, each split's files, and the targets'."""
    named = {split: getattr(spec, option) for split, option in _OPTIONS.items()}
    if not (spec.target and found["train"] and _is_plain_text(found["train"][0], spec)):
        if named["valid"] or named["test"] or len(spec.target) > 1:
            raise InputError(
                "Files of targets go with files of plain text, and need --target FILE for the "
                "training split. For a table, name its one column with --target."
            )
        label = spec.target[0] if spec.target else spec.label
        return dataclasses.replace(spec, label=label), dict(found), []
    paired, every = {}, []
    for split, option in ((split, flag(name)) for split, name in _OPTIONS.items()):
        if named[split] and not found.get(split):
            raise InputError(f"{option} has no sources. Give their file with --{split}.")
        if split == "valid" and found.get(split) and not named[split]:
            raise InputError("--valid has no targets. Give their file with --valid-target.")
        every += (targets := inputs.list_files(named[split]) if named[split] else [])
        if split in found:
            paired[split] = aligned.pair(found[split], targets, option)
    return dataclasses.replace(spec, text=(aligned.SOURCE,), label=aligned.TARGET), paired, every


def _is_plain_text(file: File, spec: PreprocessSpec) -> bool:
    # A manifest's spec names the one column that plain text has.
    unnamed = dataclasses.replace(spec, text=()) if spec.text == (aligned.SOURCE,) else spec
    return isinstance(corpus.open_text_or_table(file, unnamed, spec.target), text.Reader)
