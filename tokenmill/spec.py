"""What each command is asked to do."""

import codecs
import dataclasses
import io
import os
from typing import Any

from tokenmill.errors import InputError
from tokenmill.options import option

# Each task is the module of that name in `transforms` and in `trainer`, each format one in `io`.
TASKS = ("classify", "regress", "tag", "qa", "seq2seq")
FORMATS = ("csv", "tsv", "jsonl", "parquet", "tfrecord", "text", "conll", "squad", "xlsx")
VOCABULARY_KINDS = ("word", "char", "wordpiece", "unigram", "bpe")
SPLITS = ("train", "valid", "test")
N_BEST = 20
MOST_BEAMS = 64
MOST_NEW_TOKENS = 4096
_MOST_ENTRIES = 1_000_000
_TOKENIZER_HELP = (
    "A Hugging Face name, a checkpoint folder, a vocab.txt, a SentencePiece .model or the output "
    "of `vocab`."
)


@dataclasses.dataclass(kw_only=True)
class ReadSpec:
    """How input files are read."""

    text: tuple[str, ...] = option(
        (), "A text column. Repeat it for pairs, or more segments.", metavar="COLUMN"
    )
    format: str | None = option(None, "The format, if the file names do not say.", choices=FORMATS)
    encoding: str = option("utf-8", "The encoding of text files.")
    sheet: str | None = option(None, "Which sheet of a workbook to read.", metavar="NAME")
    no_header: bool = option(False, "The first line is data; the columns are then 0, 1, 2, ...")
    quoting: str = option(
        "auto",
        "Whether double quotes wrap fields (csv) or are plain text (none).",
        choices=("auto", "csv", "none"),
    )

    def __post_init__(self) -> None:
        self.text = _names(self.text)
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise InputError(
                f'--encoding "{self.encoding}" is unknown. Try utf-8, utf-16, cp1252 or latin-1.'
            ) from None
        self.encoding = codecs.lookup(self.encoding).name.removesuffix("-sig")


@dataclasses.dataclass(kw_only=True)
class RowSpec(ReadSpec):
    """How rows are read that each give a result."""

    keep: tuple[str, ...] = option(
        (), "A column to carry along as text, such as an id. Repeatable.", metavar="COLUMN"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.keep = _names(self.keep)


@dataclasses.dataclass(kw_only=True)
class JobSpec(ReadSpec):
    """What the commands that fill a folder from a corpus share."""

    output: str = option(dataclasses.MISSING, "The folder to write.", metavar="DIR")
    max_rejected: float = option(
        0.01, "Fail when a larger share of an input's rows is rejected.", least=0, most=1
    )
    overwrite: bool = option(False, "Replace a finished result in the output folder.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.output = str(self.output)


@dataclasses.dataclass(kw_only=True)
class LearnSpec(JobSpec):
    """How a vocabulary is learned, but for its kind and size."""

    lowercase: bool = option(False, "Lower-case text first. This is stored with the vocabulary.")
    min_count: int = option(
        1, "Leave rarer characters out of a learned vocabulary; for word, rarer words.", least=1
    )
    reserved: tuple[str, ...] = option(
        (), "A special token to add to a learned vocabulary. Repeatable.", metavar="TOKEN"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.reserved = tuple(dict.fromkeys(_names(self.reserved)))
        for token in self.reserved:
            if len(token) < 2 or token.split() != [token] or not token.isprintable():
                raise InputError(
                    f"--reserved {token!r} must be two or more characters, with no space: [URL], say."
                )


@dataclasses.dataclass(kw_only=True)
class VocabSpec(LearnSpec):
    """The options of `vocab`, less its input and the runner's."""

    kind: str = option("wordpiece", "The kind of vocabulary.", choices=VOCABULARY_KINDS)
    size: int = option(30000, "The most entries.", least=1, most=_MOST_ENTRIES)


@dataclasses.dataclass(kw_only=True)
class EmbedSpec(JobSpec):
    """The options of `embed`, less its input."""

    tokenizer: str = option(dataclasses.MISSING, _TOKENIZER_HELP, metavar="T")
    fasttext: str | None = option(
        None, "Take the vectors from this fastText model, and train none.", metavar="FILE.bin"
    )
    dimension: int = option(128, "Numbers in a vector.", least=1, most=4096)
    epochs: int = option(5, "Passes over the corpus.", least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.tokenizer, self.fasttext = str(self.tokenizer), self.fasttext and str(self.fasttext)


@dataclasses.dataclass(kw_only=True)
class TokenizeSpec:
    """The options of `tokenize`."""

    pieces: bool = option(False, "Write pieces in place of ids.")
    decode: bool = option(False, "Read JSON arrays of ids or pieces, and write text.")
    special_tokens: bool = option(False, "Add [CLS] and the like; with --decode, keep them.")
    max_pieces: int | None = option(None, "The most pieces on a line.", least=0)
    lowercase: bool = option(False, "Lower-case text first.")
    encoding: str = option("utf-8", "The encoding of the input.")


@dataclasses.dataclass(kw_only=True)
class PreprocessSpec(RowSpec, LearnSpec):
    """The options of `preprocess`, less its inputs and the runner's."""

    tokenizer: str = option("", _TOKENIZER_HELP, metavar="T")
    learn_vocab: str | None = option(
        None,
        "In place of --tokenizer, learn one from the training split.",
        choices=VOCABULARY_KINDS,
    )
    vocab_size: int = option(30000, "The most entries to learn.", least=1, most=_MOST_ENTRIES)
    like: str | None = option(
        None,
        "In place of --tokenizer, apply this dataset's graph, and report drift from it.",
        metavar="DATA",
    )
    preprocessing_fn: Any = option(
        None,
        "A tf.Transform function whose outputs join, or replace, the task's features.",
        metavar="FILE.py:NAME",
    )
    task: str = option("classify", "What the model is to learn.", choices=TASKS)
    label: str = option("", "The label column.", metavar="COLUMN")
    labels: Any = option(
        None,
        "Fixes the label ids: a JSON list of names, or an object of name to id.",
        metavar="FILE.json",
    )
    target: tuple[str, ...] = option(
        (),
        "For seq2seq, the target column; or a file with a line for each line of the input, repeated"
        " for each input file.",
        metavar="COLUMN_OR_FILE",
    )
    valid_target: tuple[str, ...] = option((), "The targets of --valid.", metavar="FILE")
    test_target: tuple[str, ...] = option((), "The targets of --test, if any.", metavar="FILE")
    prefix: str = option("", "For seq2seq, text to put before each source, in serving too.")
    max_target_length: int = option(
        None, "For seq2seq, the most ids in a target: by default --max-length.", least=1, most=65536
    )
    valid_fraction: float = option(
        0.1, "The share held out for validation, without --valid.", least=0, most=0.99
    )
    seed: int = option(123, "Seeds the split and the shuffle.", least=0, most=2**63 - 1)
    max_length: int = option(
        None, "The most ids in a record: by default 128, or 384 for qa.", least=1, most=65536
    )
    stride: int = option(
        None, "For qa, the tokens that a window shares with the last: by default 128.", least=0
    )
    pad: bool = option(False, "Pad records to --max-length.")
    no_special_tokens: bool = option(False, "Join the segments without [CLS] and [SEP].")
    train_shards: int | None = option(None, "How many training files.", least=1, most=99999)
    valid_shards: int | None = option(None, "How many validation files.", least=1, most=99999)
    min_coverage: float | None = option(
        None,
        "Fail when a smaller share of the training tokens is known: by default 0.9, or 0 for a"
        " learned vocabulary.",
        least=0,
        most=1,
    )
    min_avg_token_length: float | None = option(
        None, "Fail when the known training tokens have fewer characters: by default 1.", least=0
    )
    schema: str | None = option(
        None, "Constraints of your own, as a Schema in text format.", metavar="FILE"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.tokenizer, self.label = str(self.tokenizer), str(self.label)
        self.schema, self.like = self.schema and str(self.schema), self.like and str(self.like)
        self.target, self.valid_target, self.test_target = map(
            _names, (self.target, self.valid_target, self.test_target)
        )
        if bool(self.tokenizer) == bool(self.learn_vocab) and not self.like:
            raise InputError("Give either --tokenizer, to use one, or --learn-vocab, to learn one.")
        if self.tokenizer and (self.reserved or self.min_count > 1):
            raise InputError(
                "--reserved and --min-count shape a new vocabulary: see --learn-vocab."
            )


@dataclasses.dataclass(kw_only=True)
class InspectSpec:
    """The options of `inspect`."""

    rows: int = option(5, "How many records to decode.", least=0)
    split: str = option("train", "The split to take them from.", choices=SPLITS)
    verify: bool = option(False, "Check every shard against the manifest's checksum.")


@dataclasses.dataclass(kw_only=True)
class DecodeSpec:
    """How a seq2seq model writes. What `train` is given becomes the model's defaults."""

    beams: int | None = option(
        None,
        "For seq2seq, how many texts the search keeps: by default 1.",
        least=1,
        most=MOST_BEAMS,
    )
    per_node_beams: int | None = option(
        None, "The most ways to go on from one text: by default any.", least=1, most=MOST_BEAMS
    )
    max_new_tokens: int | None = option(
        None,
        "The most tokens to write, with the end token: by default --max-target-length.",
        least=1,
        most=MOST_NEW_TOKENS,
    )
    length_penalty: float | None = option(
        None,
        "Results rank by log_prob over their length to this power: by default 1.",
        least=-10,
        most=10,
    )
    top_p: float | None = option(
        None, "Sample, from the likeliest pieces that make up this share.", least=1e-6, most=1
    )
    temperature: float | None = option(
        None, "Sample: more evenly above 1, less so below. 0 does not sample.", least=0, most=100
    )
    allowed_characters: str | None = option(
        None, "Write only these characters, or those of `alphanumeric`.", metavar="CHARACTERS"
    )
    seed: int = option(123, "Seeds sampling.", least=0, most=2**32 - 1)

    @property
    def decoding(self) -> dict[str, Any]:
        """The options that were given, but for the seed."""
        names = (field.name for field in dataclasses.fields(DecodeSpec) if field.name != "seed")
        return {name: value for name in names if (value := getattr(self, name)) is not None}


@dataclasses.dataclass(kw_only=True)
class TrainSpec(DecodeSpec):
    """The options of `train`."""

    output: str = option(dataclasses.MISSING, "The folder for the model.", metavar="MODEL")
    model: str = option(
        "",
        "A Hugging Face name or a folder, or a size to train from scratch: tiny, mini, small or base."
        " By default the dataset's tokenizer, or tiny for a learned vocabulary.",
        metavar="CHECKPOINT",
    )
    embeddings: str | None = option(
        None, "The output of `embed`, for a model from scratch to start from.", metavar="DIR"
    )
    epochs: float = option(
        None,
        "Passes over the data: by default 3, or 10 from scratch. 0 wraps a fine-tuned checkpoint.",
        least=0,
    )
    max_steps: int | None = option(
        None, "Train for this many updates, in place of --epochs.", least=1
    )
    batch_size: int = option(32, "Rows in a pass, over all replicas together.", least=1)
    accumulate: int = option(1, "Passes whose gradients make one update.", least=1)
    learning_rate: float = option(
        None,
        "The peak rate: by default 2e-5, 1e-4 for T5, or from scratch one that suits the size.",
        least=0,
    )
    warmup: float = option(0.1, "The share of updates over which the rate rises.", least=0, most=1)
    weight_decay: float = option(0.01, "AdamW's decay. Biases and norms get none.", least=0)
    clip_norm: float = option(
        1.0, "The most that the gradient's norm may be. 0 is no limit.", least=0
    )
    dropout: float | None = option(None, "In place of the checkpoint's rates.", least=0, most=0.99)
    class_weights: str = option(
        "none", "Balanced makes each label count alike in the loss.", choices=("none", "balanced")
    )
    precision: str = option(
        "auto",
        "Auto is mixed precision on GPUs that gain from it.",
        choices=("auto", "float32", "bfloat16", "float16"),
    )
    replicas: int | None = option(
        None, "How many GPUs to use, by default all. Without a GPU, splits the CPU.", least=1
    )
    eval_steps: int | None = option(None, "Validate this often, in place of each epoch.", least=1)
    best_metric: str = option(
        "",
        "What picks the weights to export. By default accuracy, pearson, f1 or chrf.",
        metavar="NAME",
    )
    early_stopping: int | None = option(
        None, "Stop after this many validations without a better score.", least=1
    )
    checkpoint_steps: int | None = option(
        None, "Save this often, in place of every five minutes. Each validation saves too.", least=1
    )
    seed: int = option(123, "Seeds the head, the order and dropout.", least=0, most=2**32 - 1)
    overwrite: bool = option(False, "Replace another model in the output folder.")

    def __post_init__(self) -> None:
        self.output, self.model = str(self.output), str(self.model)
        self.embeddings = self.embeddings and str(self.embeddings)


@dataclasses.dataclass(kw_only=True)
class EvaluateSpec(DecodeSpec):
    """The options of `evaluate`."""

    split: str = option("valid", "The split to score.", choices=SPLITS)
    batch_size: int = option(32, "Rows at a time.", least=1)


@dataclasses.dataclass(kw_only=True)
class PredictSpec(DecodeSpec, RowSpec):
    """The options of `predict`. Columns default to those that the model was trained on."""

    batch_size: int = option(32, "Rows at a time.", least=1)
    n_best: int | None = option(
        None, "For qa and seq2seq, also give this many best results.", least=1, most=N_BEST
    )


def _names(value: Any) -> tuple[str, ...]:
    return (str(value),) if isinstance(value, str | int | os.PathLike) else tuple(map(str, value))
