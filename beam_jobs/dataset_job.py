"""All that is checked and settled before the preprocessing pipeline starts."""

import dataclasses
import functools
import logging
import os
from collections.abc import Mapping
from typing import Any

import apache_beam as beam
import pyarrow as pa

from tokenmill import files
from tokenmill.beam_jobs import targets
from tokenmill.beam_jobs.choose_columns import choose_columns, expected_columns
from tokenmill.beam_jobs.constraints import read_schema
from tokenmill.beam_jobs.job import FILES_CHECKED_BEFORE_LAUNCH, Job
from tokenmill.beam_jobs.output import Output
from tokenmill.checkpoint import lasting_name
from tokenmill.errors import InputError, listed
from tokenmill.io import inputs
from tokenmill.io.reader import File, Reader
from tokenmill.io.table import TableReader
from tokenmill.spec import SPLITS, PreprocessSpec
from tokenmill.transforms import task, tokenizers
from tokenmill.transforms.learners import Learner
from tokenmill.transforms.vocabulary import Vocabulary

_log = logging.getLogger(__name__)
# Columns of the spool, beside the user's own.
SPAN, LINE = "tokenmill:span", "tokenmill:line"


@dataclasses.dataclass(frozen=True)
class DatasetJob(Job):
    spec: PreprocessSpec
    checkpoint: str | None  # What training starts from by default.
    own_schema: bytes = b""  # That of --schema, serialized.

    @property
    def task(self) -> task.Task:
        return task.load(self.spec)

    @property
    def holds_out(self) -> bool:
        return "valid" not in self.inputs and self.spec.valid_fraction > 0

    @property
    def splits(self) -> list[str]:
        return [s for s in SPLITS if s in self.inputs or (s == "valid" and self.holds_out)]

    @property
    def spool_schema(self) -> pa.Schema:
        texts = dict.fromkeys(self.task.columns, pa.large_string())
        return pa.schema({**texts, SPAN: pa.int64(), LINE: pa.int64()})

    @property
    def learner(self) -> Learner | None:
        spec = self.spec
        if not spec.learn_vocab:
            return None
        return Learner(
            spec.learn_vocab,
            spec.vocab_size,
            spec.min_count,
            spec.lowercase,
            spec.reserved,
            splits_words=not self.task.TAKES_WORDS,
        )

    def tokenizer(self) -> tuple[Vocabulary, str]:
        """Returns it and its folder. Workers read a staged copy: they need no hub.

        Until a vocabulary is learned, a blank one of its kind gives the graph its shape.
        """
        folder = self.output.staged("tokenizer")
        if self.learner and not files.exists(files.join(folder, "tokenizer_config.json")):
            folder = self.output.temp("blank")
        return _load_staged(folder), folder

    def column_kinds(self, split: str) -> tuple[list[str], list[str], list[str]]:
        """The columns to read, those of them that may be absent, and those that may hold lists."""
        task = self.task
        return task.columns, task.label_columns if split == "test" else [], task.list_columns

    def open(self, file: File, split: str) -> Reader:
        reader = inputs.open_file(file, self.spec, self.task.columns, self.task.FORMAT)
        if not reader.is_empty:
            inputs.match_columns(reader, *self.column_kinds(split)[:2])
        return reader

    def progress(self) -> tuple[str, float]:
        spooled = sum(entry.stat().st_size for entry in os.scandir(self.output.temp("spool")))
        if parts := len(files.walk(self.output.temp("parts"))):
            expected = spooled / self.sizes.part + len(self.splits)
            return "Tokenizing", 0.15 + 0.8 * min(1, parts / expected)
        return f"Read {spooled / 1e6:,.0f} MB", 0.15 * min(1, spooled / max(1, self.input_bytes))


@functools.lru_cache(2)
def _load_staged(folder: str) -> Vocabulary:
    return tokenizers.load(folder)


def prepare(
    spec: PreprocessSpec, sources: Mapping[str, Any]
) -> tuple[DatasetJob, dict[str, list[File]]]:
    """Returns the job and each split's files. What is refused here leaves nothing written."""
    if "train" not in sources or not set(sources) <= set(SPLITS):
        raise InputError(f"The inputs must be train, and may be valid and test: {listed(sources)}.")
    spec = task.load(spec).settle()
    found = {
        split: [] if _is_in_memory(source) else inputs.list_files(source)
        for split in SPLITS
        if (source := sources.get(split)) is not None
    }
    spec, found, target_files = targets.attach(spec, found)
    every_file = [file for split_files in (*found.values(), target_files) for file in split_files]
    output = Output.claim(
        spec.output, spec.overwrite, [file.path for file in every_file], "dataset"
    )
    readers = {split: _open(split, sources[split], found[split], spec) for split in found}
    spec = choose_columns(spec, readers)
    named = {s: None if _is_in_memory(sources[s]) else inputs.patterns(sources[s]) for s in found}
    size = sum(file.size for file in every_file)
    job = DatasetJob(spec, named, size, output, _name_checkpoint(spec), read_schema(spec.schema))
    for split, opened in readers.items():
        for reader in opened:
            inputs.match_columns(reader, *job.column_kinds(split)[:2])
    learner = job.learner
    tokenizer = learner.blank() if learner else tokenizers.load(spec.tokenizer, spec.lowercase)
    job.task.check_room(tokenizer)

    trained_on = {file.path for file in found["train"]}
    for split, file in ((s, f) for s in found if s != "train" for f in found[s]):
        if file.path in trained_on:
            _log.info("%s is training data too, so scores on %s will flatter.", file.name, split)

    output.start()
    tokenizer.save(output.temp("blank") if learner else output.staged("tokenizer"))
    for split, source in sources.items():
        if inputs.is_table(source):
            path = output.temp("tables", f"{split}.parquet")
            found[split] = [inputs.stage_table(readers[split][0], path, *job.column_kinds(split))]
    return job, found


def _name_checkpoint(spec: PreprocessSpec) -> str | None:
    if spec.learn_vocab or tokenizers.is_learned(spec.tokenizer):
        return None
    return lasting_name(spec.tokenizer)


def _is_in_memory(source: Any) -> bool:
    return isinstance(source, beam.PCollection) or inputs.is_table(source)


def _open(split: str, source: Any, found: list[File], spec: PreprocessSpec) -> list[Reader]:
    """Opens the first files that have rows. The workers check the rest."""
    if isinstance(source, beam.PCollection):
        return []
    if inputs.is_table(source):
        return inputs.first_with_rows([TableReader(source, spec, f"the {split} table")], 1)
    expected, usual = expected_columns(spec), task.load(spec).FORMAT
    readers = (inputs.open_file(file, spec, expected, usual) for file in found)
    return inputs.first_with_rows(readers, FILES_CHECKED_BEFORE_LAUNCH)
