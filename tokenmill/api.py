"""The commands as Python functions. Each takes its command's options, by the same names.

`config` names a file of options, which those of the call overrule.
"""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Any

from tokenmill import config, console, inspection
from tokenmill.errors import InputError
from tokenmill.options import build
from tokenmill.spec import (
    EmbedSpec,
    EvaluateSpec,
    InspectSpec,
    PredictSpec,
    PreprocessSpec,
    TrainSpec,
    VocabSpec,
)


def preprocess(
    train: Any = None, *, valid: Any = None, test: Any = None, verbose: bool = False, **options: Any
) -> dict[str, Any]:
    """Writes a dataset, and returns its manifest.

    preprocess("reviews.csv", output="data", tokenizer="google-bert/bert-base-cased")

    An input is a path, a glob, a folder, a list of those, a DataFrame or an Arrow table. The
    options are the fields of `tokenmill.spec.PreprocessSpec`. Beam's options go by their own names
    (`runner="FlinkRunner"`), or together in `beam_options`.
    """
    given = _for_job(PreprocessSpec, "train", dict(train=train, valid=valid, test=test, **options))
    with _blaming(given.get("preprocessing_fn"), verbose):
        return _launch("preprocess", "Preprocess", given, verbose)


def learn_vocab(input: Any = None, *, verbose: bool = False, **options: Any) -> dict[str, Any]:
    """Learns a vocabulary from a corpus, writes its folder, and returns its manifest.

    learn_vocab("corpus.txt", output="vocab", kind="bpe", size=8000)["size"]

    The input and Beam's options are as for `preprocess`, and plain text has a text to a line. The
    other options are the fields of `tokenmill.spec.VocabSpec`.
    """
    given = _for_job(VocabSpec, "input", {"input": input, **options})
    return _launch("vocabulary", "LearnVocabulary", given, verbose)


def embed(input: Any = None, *, verbose: bool = False, **options: Any) -> dict[str, Any]:
    """Writes fastText vectors for a tokenizer's pieces, and returns their manifest.

    embed("corpus.txt", tokenizer="vocab", output="vectors")

    The options are the fields of `tokenmill.spec.EmbedSpec`. `PieceVectors.load` opens the result.
    """
    spec = build(EmbedSpec, config.merge(options))
    with console.quiet(verbose):
        return console.import_quietly("tokenmill.fasttext_vectors", verbose).embed(input, spec)


def inspect(data: Any, **options: Any) -> dict[str, Any]:
    """Returns a dataset's `manifest`, its `statistics` and its first `rows`, decoded.

    inspect("data", rows=1)["rows"][0]["text"]  ->  "[CLS] Where is my parcel ? [SEP]"

    The options are the fields of `tokenmill.spec.InspectSpec`.
    """
    return inspection.inspect(str(data), build(InspectSpec, config.merge(options)))


def train(data: Any, *, verbose: bool = False, **options: Any) -> dict[str, Any]:
    """Fine-tunes a checkpoint on a dataset, writes the model, and returns its metrics.json.

    train("data", output="model", epochs=3)

    The options are the fields of `tokenmill.spec.TrainSpec`. The same call resumes a broken run.
    """
    spec = build(TrainSpec, config.merge(options))
    with console.quiet(verbose):
        return console.import_quietly("tokenmill.trainer.train", verbose).train(data, spec)


def evaluate(model: Any, data: Any, *, verbose: bool = False, **options: Any) -> dict[str, Any]:
    """Scores a model on a dataset's split.

    evaluate("model", "data", split="test")["accuracy"]
    """
    spec = build(EvaluateSpec, config.merge(options))
    with console.quiet(verbose):
        module = console.import_quietly("tokenmill.trainer.evaluate", verbose)
        return module.evaluate(model, data, spec)


def predict(
    model: Any, input: Any, *, verbose: bool = False, **options: Any
) -> Iterator[dict[str, Any]]:
    """Yields a result for each row of the input, in order. A bad row's result has an `error`.

    next(predict("model", ["Where is my parcel?"]))  ->  {"label": "delivery", "scores": {...}}

    The input is what `preprocess` takes, "-" for standard input, or a list of texts, of tuples of
    texts or of dicts. The options are the fields of `tokenmill.spec.PredictSpec`.
    """
    spec = build(PredictSpec, config.merge(options))
    with console.quiet(verbose):
        module = console.import_quietly("tokenmill.trainer.predict", verbose)
        return module.predict(model, input, spec)


def _for_job(kind: Any, source: str, options: dict[str, Any]) -> dict[str, Any]:
    """Finds a wrong value before the libraries are imported. Only Beam knows its own options."""
    given, own = config.merge(options), {field.name for field in dataclasses.fields(kind)}
    if source not in given:
        raise InputError("The input is missing. Give a file, a glob or a folder.")
    build(kind, {name: value for name, value in given.items() if name in own})
    return given


def _blaming(function: Any, verbose: bool) -> contextlib.AbstractContextManager:
    if not function:
        return contextlib.nullcontext()
    with console.quiet(verbose):
        return console.import_quietly("tokenmill.beam_jobs.needs", verbose).blaming(function)


def _launch(module: str, transform: str, options: dict[str, Any], verbose: bool) -> dict[str, Any]:
    with console.quiet(verbose):
        kind = getattr(console.import_quietly(f"tokenmill.beam_jobs.{module}", verbose), transform)
        return console.import_quietly("tokenmill.beam_jobs.launch", verbose).launch(kind, options)
