"""What the preprocessing job has settled before its pipeline starts."""

import dataclasses
import functools
import os

import pyarrow as pa

from tokenmill import files
from tokenmill.beam_jobs.job import Job
from tokenmill.beam_jobs.needs import Needs
from tokenmill.io import inputs
from tokenmill.io.reader import File, Reader
from tokenmill.spec import SPLITS, PreprocessSpec
from tokenmill.transforms import task, tokenizers
from tokenmill.transforms.learners import Learner
from tokenmill.transforms.own_function import OwnFunction
from tokenmill.transforms.vocabulary import Vocabulary

# Columns of the spool, beside the user's own.
SPAN, LINE = "tokenmill:span", "tokenmill:line"


@dataclasses.dataclass(frozen=True)
class DatasetJob(Job):
    spec: PreprocessSpec
    checkpoint: str | None  # What training starts from by default.
    needs: Needs
    function: OwnFunction | None = None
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
        texts = dict.fromkeys(self.needs.transform, pa.large_string())
        return pa.schema({**texts, SPAN: pa.int64(), LINE: pa.int64()})

    @property
    def columns(self) -> list[str]:
        """Those of either pass."""
        return list(dict.fromkeys([*self.needs.transform, *self.needs.analysis]))

    def may_lack_labels(self, split: str) -> bool:
        """With no analysis, no input needs them."""
        return split == "test" or bool(self.spec.like)

    @property
    def learner(self) -> Learner | None:
        return choose_learner(self.task)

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
        optional = task.label_columns if self.may_lack_labels(split) else []
        if self.spec.like:
            optional += [name for name in self.spec.keep if name not in self.spec.text]
        names = self.columns if split == "train" else self.needs.transform
        return names, optional, task.list_columns

    def open(self, file: File, split: str) -> Reader:
        reader = inputs.open_file(file, self.spec, self.columns, self.task.FORMAT)
        if not reader.is_empty:
            inputs.match_columns(reader, *self.column_kinds(split)[:2])
        return reader

    def progress(self) -> tuple[str, float]:
        spooled = sum(entry.stat().st_size for entry in os.scandir(self.output.temp("spool")))
        if parts := len(files.walk(self.output.temp("parts"))):
            expected = spooled / self.sizes.part + len(self.splits)
            return "Tokenizing", 0.15 + 0.8 * min(1, parts / expected)
        return f"Read {spooled / 1e6:,.0f} MB", 0.15 * min(1, spooled / max(1, self.input_bytes))


def choose_learner(task: task.Task) -> Learner | None:
    spec = task.spec
    if not spec.learn_vocab or spec.like:
        return None
    settings = spec.vocab_size, spec.min_count, spec.lowercase, spec.reserved
    return Learner(spec.learn_vocab, *settings, splits_words=not task.TAKES_WORDS)


@functools.lru_cache(2)
def _load_staged(folder: str) -> Vocabulary:
    return tokenizers.load(folder)
