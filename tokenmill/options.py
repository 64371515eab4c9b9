"""Options are declared once, as dataclass fields, for the command line and for Python alike."""

import dataclasses
import numbers
import typing
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from tokenmill.errors import InputError, did_you_mean, listed

Spec = TypeVar("Spec")


class Paths(list[str]):
    """A list that is known to hold paths or globs, where a plain one might hold texts."""


def option(
    default: Any,
    help: str,
    *,
    metavar: str | None = None,
    choices: Collection[str] = (),
    least: float | None = None,
    most: float | None = None,
) -> Any:
    """Declares a field with its help text and the values that it takes."""
    rules = {"help": help, "metavar": metavar, "choices": choices, "least": least, "most": most}
    return dataclasses.field(default=default, metadata=rules)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def build(kind: type[Spec], options: Mapping[str, Any]) -> Spec:
    """Makes a spec from keyword options, and refuses unknown names and values out of range."""
    fields = {field.name: field for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    for name, value in options.items():
        if name not in fields:
            raise InputError(f'There is no option "{name}".{did_you_mean(name, fields)}')
        if value is not None:
            _check_type(flag(name), value, fields[name].type)
            _check(flag(name), value, fields[name].metadata)
    for name, field in fields.items():
        if field.default is dataclasses.MISSING and options.get(name) is None:
            raise InputError(f"{flag(name)} is missing. {field.metadata['help']}")
    return kind(**{name: value for name, value in options.items() if value is not None})


def _check_type(name: str, value: Any, declared: Any) -> None:
    """A file or a program may give any value, where the command line gives the declared type."""
    kinds = typing.get_args(declared) or [declared]
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    for kind, fits, wanted in (
        (int, is_number and isinstance(value, numbers.Integral), "a whole number"),
        (float, is_number, "a number"),
        (bool, not isinstance(value, Collection), "true or false"),
    ):
        if kind in kinds and not fits:
            raise InputError(f"{name} is {value!r}. It must be {wanted}.")


def _check(name: str, value: Any, rules: Mapping[str, Any]) -> None:
    if rules["choices"] and value not in rules["choices"]:
        raise InputError(f'{name} is "{value}". Choose one of: {listed(rules["choices"])}.')
    if rules["least"] is not None and not value >= rules["least"]:
        raise InputError(f"{name} is {value}. It must be at least {rules['least']}.")
    if rules["most"] is not None and not value <= rules["most"]:
        raise InputError(f"{name} is {value}. It must be at most {rules['most']}.")
