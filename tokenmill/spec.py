"""What a preprocessing job is asked to do."""

import codecs
import dataclasses
import io
from typing import Any

from tokenmill.errors import InputError
from tokenmill.options import option

# Each task is the module of that name in `transforms` and in `trainer`, each format one in `io`.
TASKS = ("classify", "regress")
FORMATS = ("csv", "tsv", "jsonl", "parquet", "tfrecord")
SPLITS = ("train", "valid", "test")


@dataclasses.dataclass(kw_only=True)
class ReadSpec:
    """How input files are read."""

    text: tuple[str, ...] = option(
        (), "A text column. Repeat it for pairs, or more segments.", metavar="COLUMN"
    )
    keep: tuple[str, ...] = option(
        (), "A column to carry along as text, such as an id. Repeatable.", metavar="COLUMN"
    )
    format: str | None = option(None, "The format, if the file names do not say.", choices=FORMATS)
    encoding: str = option("utf-8", "The encoding of text files.")
    no_header: bool = option(False, "The first line is data; the columns are then 0, 1, 2, ...")
    quoting: str = option(
        "auto",
        "Whether double quotes wrap fields (csv) or are plain text (none).",
        choices=("auto", "csv", "none"),
    )

    def __post_init__(self) -> None:
        self.text, self.keep = _names(self.text), _names(self.keep)
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise InputError(
                f'--encoding "{self.encoding}" is unknown. Try utf-8, utf-16, cp1252 or latin-1.'
            ) from None
        self.encoding = codecs.lookup(self.encoding).name.removesuffix("-sig")


@dataclasses.dataclass(kw_only=True)
class PreprocessSpec(ReadSpec):
    """The options of `preprocess`, less its inputs and the runner's."""

    output: str = option(dataclasses.MISSING, "The folder for the dataset.", metavar="DATA")
    tokenizer: str = option(
        dataclasses.MISSING, "A Hugging Face name, a checkpoint folder or a vocab.txt.", metavar="T"
    )
    task: str = option("classify", "What the model is to learn.", choices=TASKS)
    label: str = option("", "The label column.", metavar="COLUMN")
    labels: Any = option(
        None,
        "Fixes the label ids: a JSON list of names, or an object of name to id.",
        metavar="FILE.json",
    )
    valid_fraction: float = option(
        0.1, "The share held out for validation, without --valid.", least=0, most=0.99
    )
    seed: int = option(123, "Seeds the split and the shuffle.", least=0, most=2**63 - 1)
    max_length: int = option(128, "The most ids in a record.", least=1, most=65536)
    pad: bool = option(False, "Pad records to --max-length.")
    no_special_tokens: bool = option(False, "Join the segments without [CLS] and [SEP].")
    train_shards: int | None = option(None, "How many training files.", least=1, most=99999)
    valid_shards: int | None = option(None, "How many validation files.", least=1, most=99999)
    max_rejected: float = option(
        0.01, "Fail when a larger share of an input's rows is rejected.", least=0, most=1
    )
    overwrite: bool = option(False, "Replace a finished dataset in the output folder.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.output, self.tokenizer = str(self.output), str(self.tokenizer)
        self.label = str(self.label)

    @property
    def columns(self) -> list[str]:
        """The input columns that the job needs, each once."""
        return list(dict.fromkeys([*self.text, self.label, *self.keep]))


def _names(value: Any) -> tuple[str, ...]:
    return (str(value),) if isinstance(value, str | int) else tuple(map(str, value))
