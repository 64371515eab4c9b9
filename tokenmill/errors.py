"""The errors that are shown without a traceback, and the wording that their messages share."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A problem with the user's files or options. The message names the cause and the remedy."""


class TrainingError(RuntimeError):
    """Training went wrong in a way that the message explains."""


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """Returns ' Did you mean "label"?' for "lable", and nothing where no choice is close."""
    close = difflib.get_close_matches(name, list(choices), n=1)
    return f' Did you mean "{close[0]}"?' if close else ""


def listed(names: Iterable[object], most: int = 20) -> str:
    """Joins names with commas, cut short so that a message stays readable."""
    shown = [str(name)[:60] for name in names]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more
