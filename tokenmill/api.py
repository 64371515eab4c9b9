"""The commands as Python functions. Each takes its command's options, by the same names."""

from collections.abc import Iterator
from typing import Any

from tokenmill import console, inspection
from tokenmill.options import build
from tokenmill.spec import EmbedSpec, EvaluateSpec, InspectSpec, PredictSpec, TrainSpec


def preprocess(
    train: Any, *, valid: Any = None, test: Any = None, verbose: bool = False, **options: Any
) -> dict[str, Any]:
    """Writes a dataset, and returns its manifest.

    preprocess("reviews.csv", output="data", tokenizer="google-bert/bert-base-cased")

    An input is a path, a glob, a folder, a list of those, a DataFrame or an Arrow table. The
    options are the fields of `tokenmill.spec.PreprocessSpec`. Beam's options go by their own names
    (`runner="FlinkRunner"`), or together in `beam_options`.
    """
    given = {"train": train, "valid": valid, "test": test, **options}
    return _launch("preprocess", "Preprocess", given, verbose)


def learn_vocab(input: Any, *, verbose: bool = False, **options: Any) -> dict[str, Any]:
    """Learns a vocabulary from a corpus, writes its folder, and returns its manifest.

    learn_vocab("corpus.txt", output="vocab", kind="bpe", size=8000)["size"]

    The input and Beam's options are as for `preprocess`, and plain text has a text to a line. The
    other options are the fields of `tokenmill.spec.VocabSpec`.
    """
    return _launch("vocabulary", "LearnVocabulary", {"input": input, **options}, verbose)


def embed(input: Any = None, *, verbose: bool = False, **options: Any) -> dict[str, Any]:
    """Writes fastText vectors for a tokenizer's pieces, and returns their manifest.

    embed("corpus.txt", tokenizer="vocab", output="vectors")

    The options are the fields of `tokenmill.spec.EmbedSpec`. `PieceVectors.load` opens the result.
    """
    spec = build(EmbedSpec, options)
    with console.quiet(verbose):
        return console.import_quietly("tokenmill.fasttext_vectors", verbose).embed(input, spec)


def inspect(data: Any, **options: Any) -> dict[str, Any]:
    """Returns a dataset's `manifest`, its `statistics` and its first `rows`, decoded.

    inspect("data", rows=1)["rows"][0]["text"]  ->  "[CLS] Where is my parcel ? [SEP]"

    The options are the fields of `tokenmill.spec.InspectSpec`.
    """
    return inspection.inspect(str(data), build(InspectSpec, options))


def train(data: Any, *, verbose: bool = False, **options: Any) -> dict[str, Any]:
    """Fine-tunes a checkpoint on a dataset, writes the model, and returns its metrics.json.

    train("data", output="model", epochs=3)

    The options are the fields of `tokenmill.spec.TrainSpec`. The same call resumes a broken run.
    """
    spec = build(TrainSpec, options)
    with console.quiet(verbose):
        return console.import_quietly("tokenmill.trainer.train", verbose).train(data, spec)


def evaluate(model: Any, data: Any, *, verbose: bool = False, **options: Any) -> dict[str, Any]:
    """Scores a model on a dataset's split.

    evaluate("model", "data", split="test")["accuracy"]
    """
    spec = build(EvaluateSpec, options)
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
    spec = build(PredictSpec, options)
    with console.quiet(verbose):
        module = console.import_quietly("tokenmill.trainer.predict", verbose)
        return module.predict(model, input, spec)


def _launch(module: str, transform: str, options: dict[str, Any], verbose: bool) -> dict[str, Any]:
    with console.quiet(verbose):
        kind = getattr(console.import_quietly(f"tokenmill.beam_jobs.{module}", verbose), transform)
        return console.import_quietly("tokenmill.beam_jobs.launch", verbose).launch(kind, options)
