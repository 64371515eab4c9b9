"""The command line. It imports TensorFlow only once a command runs."""

import importlib.metadata
import json
import os
import sys
import traceback
from typing import Annotated, Any

import typer

from tokenmill import api, console, inspection, spare, summary
from tokenmill.cli_options import prepare_job, refuse_spilled_globs, with_options
from tokenmill.errors import InputError, RunError
from tokenmill.options import Paths, build
from tokenmill.spec import (
    EmbedSpec,
    EvaluateSpec,
    InspectSpec,
    PredictSpec,
    PreprocessSpec,
    TokenizeSpec,
    TrainSpec,
    VocabSpec,
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Verbose = Annotated[bool, typer.Option("--verbose", help="Show the libraries' logs.")]
Data = Annotated[str, typer.Argument(metavar="DATA", help="The output of `preprocess`.")]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="The output of `train`.")]
_CORPUS_HELP = "Files, globs or folders: tables, or plain text with a text to a line."


def _show_version(wanted: bool) -> None:
    if wanted:
        print(importlib.metadata.version("tokenmill"))
        raise typer.Exit()


@app.callback()
def tokenmill(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Labelled text to training data at any scale, and that to a served model."""


@app.command(context_settings={"ignore_unknown_options": True})
@with_options(PreprocessSpec)
def preprocess(
    context: typer.Context,
    train: Annotated[
        list[str] | None, typer.Argument(metavar="TRAIN...", help="Files, globs or folders.")
    ] = None,
    valid: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="The validation split. Repeatable.")
    ] = None,
    test: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="The test split; labels are optional.")
    ] = None,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Turn labelled text into TFRecords and a transform graph.

    Any Beam option, such as --runner or --project, is passed on to Beam.
    """
    if not options.get("preprocessing_fn"):
        spare.extras()
    options |= prepare_job("train", context, verbose)
    refuse_spilled_globs(sys.argv, options.get("train") or [])
    manifest = api.preprocess(valid=valid, test=test, verbose=verbose, **options)
    if manifest:  # A Dataflow template has yet to run.
        folder = manifest["spec"]["output"]
        print(summary.describe_dataset(folder, manifest, inspection.read_statistics(folder)))


@app.command("inspect")
@with_options(InspectSpec)
def inspect_dataset(
    data: Data,
    as_json: Annotated[bool, typer.Option("--json", help="Write one JSON object.")] = False,
    **options: Any,
) -> None:
    """Show a dataset's summary and its first rows, decoded."""
    found = api.inspect(data, **options)
    print(json.dumps(found) if as_json else summary.describe_inspection(data, found))


@app.command(context_settings={"ignore_unknown_options": True})
@with_options(VocabSpec)
def vocab(
    context: typer.Context,
    input: Annotated[
        list[str] | None, typer.Argument(metavar="INPUT...", help=_CORPUS_HELP)
    ] = None,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Learn a vocabulary from a corpus.

    Any Beam option, such as --runner or --project, is passed on to Beam.
    """
    spare.extras()
    options |= prepare_job("input", context, verbose)
    if manifest := api.learn_vocab(verbose=verbose, **options):
        print(summary.describe_vocabulary(options["output"], manifest))


@app.command()
@with_options(TokenizeSpec)
def tokenize(
    tokenizer: Annotated[str, typer.Argument(metavar="T", help="What --tokenizer takes.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="By default, standard input.")] = "-",
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Write a JSON array of ids for each line of text."""
    spec = build(TokenizeSpec, options)
    spare.training_tools()
    spare.extras()
    with console.quiet(verbose):
        module = console.import_quietly("tokenmill.tokenize_lines", verbose)
        for block in module.tokenize_lines(tokenizer, file, spec):
            print(block, end="", flush=True)


@app.command()
@with_options(EmbedSpec)
def embed(
    input: Annotated[
        list[str] | None, typer.Argument(metavar="INPUT...", help=_CORPUS_HELP)
    ] = None,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Write fastText vectors for a vocabulary's pieces, trained on a corpus or taken from a model."""
    spare.training_tools()
    spare.extras()
    manifest = api.embed(input or None, verbose=verbose, **options)
    print(summary.describe_vectors(options["output"], manifest))


@app.command()
@with_options(TrainSpec)
def train(data: Data, verbose: Verbose = False, **options: Any) -> None:
    """Fine-tune a checkpoint on a dataset. The same command resumes a broken run."""
    metrics = api.train(data, verbose=verbose, **options)
    print(summary.describe_model(options["output"], metrics))


@app.command()
@with_options(EvaluateSpec)
def evaluate(model: Model, data: Data, verbose: Verbose = False, **options: Any) -> None:
    """Score a model on a dataset's split, as one JSON object."""
    print(json.dumps(api.evaluate(model, data, verbose=verbose, **options), ensure_ascii=False))


@app.command()
@with_options(PredictSpec)
def predict(
    model: Model,
    input: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="INPUT...", help="Files, globs or folders. By default, standard input."
        ),
    ] = None,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Write a line of JSON for each input row, in order."""
    spare.extras()
    source = "-" if not input or input == ["-"] else Paths(input)
    for result in api.predict(model, source, verbose=verbose, **options):
        print(json.dumps(result, ensure_ascii=False), flush=source == "-")


def main() -> None:
    """Exits with 0 when done, 2 for the user's input or options, and 1 for anything else."""
    try:
        app()
    except SystemExit as exit:
        status = exit.code if isinstance(exit.code, int) else 1
    except (InputError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        status = 2 if isinstance(error, InputError) else 1
    except Exception as error:
        if "--verbose" in sys.argv:
            traceback.print_exc()
        last_line = (str(error).strip().splitlines() or [""])[-1]
        print(f"error: {type(error).__name__}: {last_line}", file=sys.stderr)
        print("Run again with --verbose for the whole story.", file=sys.stderr)
        status = 1
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)  # Tearing TensorFlow down takes a second, and all files are closed.
