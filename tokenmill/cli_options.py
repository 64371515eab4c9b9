"""From a spec's fields to Typer's options, and from a command line's words to ours and Beam's."""

import argparse
import dataclasses
import difflib
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from tokenmill import config, console, spare
from tokenmill.errors import InputError, did_you_mean
from tokenmill.options import flag

Config = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Options from a JSON or TOML file, or from a manifest.json."),
]
Command = Callable[..., None]
_TARGETS = ("--target", "--valid-target", "--test-target")


def with_options(spec: type) -> Callable[[Command], Command]:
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


def prepare_job(argument: str, context: typer.Context, verbose: bool) -> dict[str, Any]:
    """Beam's options stand among the inputs. If they stand alone, the inputs are in --config."""
    spare.training_tools()
    with console.quiet(verbose):
        inputs, beam_options = _split_beam_options(list(context.params[argument] or []), context)
    typed = {argument: inputs or None, "beam_options": beam_options or None}
    return typed | {"config": context.params["config"]}


def refuse_spilled_globs(words: list[str], train: list[str]) -> None:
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
