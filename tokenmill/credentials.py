"""Keeps credentials out of messages and logs, where Beam and HTTP libraries would repeat them."""

import contextlib
import logging
import os
import re
import traceback
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

_NAME = re.compile(
    r"(?i)(secret|passw(or)?d|(^|[_-])token|(access|api|account)[_-]?key(_id)?|connection_string)$"
)
_IN_ADDRESS = re.compile(
    r"(?<=://)[^/\s:@]*:[^/\s]*(?=@)|(?i:(?<=[?&]sig=)|(?<=signature=))[^&\s]+"
)
_SHORTEST = 8  # A shorter value, such as "true", would strike ordinary words.
_from_options: set[str] = set()


def note_options(*groups: Mapping[str, Any] | Iterable[str]) -> None:
    """Takes options by name, or as the words of a command line."""
    for group in groups:
        if isinstance(group, Mapping):
            _from_options.update(_secret_values(group.items()))
        else:
            words = [part for word in group for part in word.split("=", word.startswith("-"))]
            pairs = zip(words, words[1:], strict=False)
            _from_options.update(_secret_values(p for p in pairs if p[0].startswith("-")))


def hide(text: str) -> str:
    for value in sorted({*_from_options, *_secret_values(os.environ.items())}, key=len)[::-1]:
        text = text.replace(value, "***")
    return _IN_ADDRESS.sub("***", text)


@contextlib.contextmanager
def hidden_in_logs() -> Iterator[None]:
    """A record is rewritten as it is made, for no filter sees those of every logger and handler."""
    make = logging.getLogRecordFactory()

    def make_hidden(*arguments: Any, **keywords: Any) -> logging.LogRecord:
        record = make(*arguments, **keywords)
        with contextlib.suppress(TypeError, ValueError):  # Logging reports a wrong format itself.
            if (hidden := hide(message := record.getMessage())) != message:
                record.msg, record.args = hidden, ()
        if record.exc_info and record.exc_info[1]:
            record.exc_text = hide("".join(traceback.format_exception(record.exc_info[1])))
        return record

    logging.setLogRecordFactory(make_hidden)
    try:
        yield
    finally:
        logging.setLogRecordFactory(make)


def _secret_values(named: Iterable[tuple[str, Any]]) -> Iterator[str]:
    for name, value in named:
        if isinstance(value, str) and len(value) >= _SHORTEST and _NAME.search(name):
            yield value
