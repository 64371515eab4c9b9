"""The command line. It imports TensorFlow only once a command runs."""

import argparse
import dataclasses
import difflib
import functools
import importlib.metadata
import inspect
import json
import os
import sys
import traceback
from collections.abc import Callable
from typing import Annotated, Any

import typer

from tokenmill import api, config, console, inspection, summary
from tokenmill.errors import InputError, RunError, did_you_mean
from tokenmill.options import Paths, build, flag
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
Config = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Options from a JSON or TOML file, or from a manifest.json."),
]
Data = Annotated[str, typer.Argument(metavar="DATA", help="The output of `preprocess`.")]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="The output of `train`.")]
Command = Callable[..., None]
_TARGETS = ("--target", "--valid-target", "--test-target")
_CORPUS_HELP = "Files, globs or folders: tables, or plain text with a text to a line."


def _with_options(spec: type) -> Callable[[Command], Command]:
    """Replaces a command's **options with the fields of a spec, which is where Typer looks.

    The command gets only the options that were typed, over those of --config.
    """

    def parameter(field: dataclasses.Field) -> inspect.Parameter:
        rules, kind, default = field.metadata, field.type, field.default
        is_required = default is dataclasses.MISSING
        if default == ():
            kind, default = list[str] | None, None
        option = typer.Option(
            flag(field.name),
            help=rules["help"] + " Required." * is_required,
            metavar=rules["metavar"] or "|".join(rules["choices"]) or None,
            show_default=not is_required and default not in (None, "", False),
        )
        annotation = Annotated[str | None if kind is Any else kind, option]  # type: ignore[valid-type]
        return keyword(field.name, annotation, None if is_required else default)

    def keyword(name: str, annotation: Any, default: Any = None) -> inspect.Parameter:
        kind = inspect.Parameter.KEYWORD_ONLY
        return inspect.Parameter(name, kind, default=default, annotation=annotation)

    def decorate(command: Command) -> Command:
        own = dict(list(inspect.signature(command).parameters.items())[:-1])
        fields = sorted(
            dataclasses.fields(spec), key=lambda f: f.default is not dataclasses.MISSING
        )

        @functools.wraps(command)
        def run(context: typer.Context, **values: Any) -> None:
            typed = {
                name: value
                for name, value in values.items()
                if getattr(context.get_parameter_source(name), "name", "") != "DEFAULT"
            }
            usual = {name: values.get(name, context) for name in own}
            command(**usual | config.merge(typed))

        more = [keyword("config", Config), keyword("context", typer.Context)]
        run.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [*own.values(), *map(parameter, fields), *more[: 1 if "context" in own else 2]]
        )
        return run

    return decorate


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
@_with_options(PreprocessSpec)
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
    options |= _prepare_job("train", context, verbose)
    _refuse_spilled_globs(sys.argv, options.get("train") or [])
    manifest = api.preprocess(valid=valid, test=test, verbose=verbose, **options)
    if manifest:  # A Dataflow template has yet to run.
        folder = manifest["spec"]["output"]
        print(summary.describe_dataset(folder, manifest, inspection.read_statistics(folder)))


@app.command("inspect")
@_with_options(InspectSpec)
def inspect_dataset(
    data: Data,
    as_json: Annotated[bool, typer.Option("--json", help="Write one JSON object.")] = False,
    **options: Any,
) -> None:
    """Show a dataset's summary and its first rows, decoded."""
    found = api.inspect(data, **options)
    print(json.dumps(found) if as_json else summary.describe_inspection(data, found))


@app.command(context_settings={"ignore_unknown_options": True})
@_with_options(VocabSpec)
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
    options |= _prepare_job("input", context, verbose)
    if manifest := api.learn_vocab(verbose=verbose, **options):
        print(summary.describe_vocabulary(options["output"], manifest))


@app.command()
@_with_options(TokenizeSpec)
def tokenize(
    tokenizer: Annotated[str, typer.Argument(metavar="T", help="What --tokenizer takes.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="By default, standard input.")] = "-",
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Write a JSON array of ids for each line of text."""
    spec = build(TokenizeSpec, options)
    console.spare_tensorflow()
    with console.quiet(verbose):
        module = console.import_quietly("tokenmill.tokenize_lines", verbose)
        for block in module.tokenize_lines(tokenizer, file, spec):
            print(block, end="", flush=True)


@app.command()
@_with_options(EmbedSpec)
def embed(
    input: Annotated[
        list[str] | None, typer.Argument(metavar="INPUT...", help=_CORPUS_HELP)
    ] = None,
    verbose: Verbose = False,
    **options: Any,
) -> None:
    """Write fastText vectors for a vocabulary's pieces, trained on a corpus or taken from a model."""
    console.spare_tensorflow()
    manifest = api.embed(input or None, verbose=verbose, **options)
    print(summary.describe_vectors(options["output"], manifest))


@app.command()
@_with_options(TrainSpec)
def train(data: Data, verbose: Verbose = False, **options: Any) -> None:
    """Fine-tune a checkpoint on a dataset. The same command resumes a broken run."""
    metrics = api.train(data, verbose=verbose, **options)
    print(summary.describe_model(options["output"], metrics))


@app.command()
@_with_options(EvaluateSpec)
def evaluate(model: Model, data: Data, verbose: Verbose = False, **options: Any) -> None:
    """Score a model on a dataset's split, as one JSON object."""
    print(json.dumps(api.evaluate(model, data, verbose=verbose, **options), ensure_ascii=False))


@app.command()
@_with_options(PredictSpec)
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
    source = "-" if not input or input == ["-"] else Paths(input)
    for result in api.predict(model, source, verbose=verbose, **options):
        print(json.dumps(result, ensure_ascii=False), flush=source == "-")


def _prepare_job(argument: str, context: typer.Context, verbose: bool) -> dict[str, Any]:
    """Beam's options stand among the inputs. If they stand alone, the inputs are in --config."""
    console.spare_tensorflow()
    with console.quiet(verbose):
        inputs, beam_options = _split_beam_options(list(context.params[argument] or []), context)
    typed = {argument: inputs or None, "beam_options": beam_options or None}
    return typed | {"config": context.params["config"]}


def _refuse_spilled_globs(words: list[str], train: list[str]) -> None:
    """The shell makes `--valid dev*` into `--valid dev1 dev2`, which would train on dev2."""
    for name, value, following in zip(words, words[1:], words[2:], strict=False):
        if name in ("--valid", "--test", *_TARGETS) and following in train and len(train) > 1:
            raise InputError(
                f"{following} follows {name} {value}, but would be read as training data. Quote "
                f"the glob, repeat {name} for each file, or put the training files first."
            )


def _split_beam_options(words: list[str], context: typer.Context) -> tuple[list[str], list[str]]:
    """Tells the inputs from Beam's options, and both from a slip of the finger."""
    if not any(word.startswith("-") for word in words):
        return words, []
    ours = [name for parameter in context.command.params for name in parameter.opts]
    for name in (word.split("=")[0] for word in words if word.startswith("--")):
        # Beam takes seconds to import. None of its options is this close to ours, and only a
        # cluster's may hold a hyphen.
        is_near = difflib.get_close_matches(name.replace("_", "-"), ours, cutoff=0.85)
        if is_near or ("-" in name[2:] and "--runner" not in " ".join(words)):
            raise InputError(f"There is no option {name}.{did_you_mean(name, is_near or ours)}")
    parser = console.import_quietly("tokenmill.beam_jobs.runners").option_parser()
    try:
        known, rest = parser.parse_known_args(words)
    except argparse.ArgumentError as error:
        raise InputError(f"{error}.") from error
    for word in rest:
        # A cluster's runner has options that only it knows, which are written --name=value.
        if word.startswith("-") and not (
            "=" in word and known.runner and not did_you_mean(word.split("=")[0], ours)
        ):
            name = word.split("=")[0]
            raise InputError(f"There is no option {name}.{did_you_mean(name, ours)}")
    inputs = [word for word in rest if not word.startswith("-")]
    return inputs, [word for word in words if word not in inputs]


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
