"""The errors that are shown without a traceback, and the wording that their messages share."""

import difflib
import errno
import os
from collections.abc import Iterable

from tokenmill import credentials


class InputError(ValueError):
    """A problem with the user's files or options. The message names the cause and the remedy."""

    def __init__(self, message: object = "") -> None:
        super().__init__(credentials.hide(str(message)))


class RunError(RuntimeError):
    """A run failed through no fault of its input, in a way that the message explains."""


class TrainingError(RunError):
    """The loss or its gradient stopped being a number."""


def is_out_of_room(error: BaseException) -> bool:
    """Goes by the text, which is all that TensorFlow and a worker process pass on."""
    codes = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return any(os.strerror(code) in str(error) for code in codes)


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    """Returns ' Did you mean "label"?' for "lable", and nothing where no choice is close."""
    close = difflib.get_close_matches(name, list(choices), n=1)
    return f' Did you mean "{close[0]}"?' if close else ""


def listed(names: Iterable[object], most: int = 20) -> str:
    """Joins names with commas, cut short so that a message stays readable."""
    shown = [str(name)[:60] for name in names]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more
