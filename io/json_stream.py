"""A JSON document that is too large to load, taken a value at a time. `json` parses the values."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from tokenmill.errors import InputError
from tokenmill.io import limits

# Numbers stay as they are spelled.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str)
TOO_DEEP = f"JSON nested over {limits.MAX_JSON_DEPTH} levels deep"
_FIRST_READ = 64 << 10
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_NOT_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++')


def is_too_deep(text: str) -> bool:
    if text.count("[") + text.count("{") <= limits.MAX_JSON_DEPTH:
        return False
    brackets = np.frombuffer(_NOT_BRACKETS.sub("", text).encode(), np.uint8)
    steps = np.where(np.isin(brackets, list(b"[{")), np.int8(1), np.int8(-1))
    return steps.cumsum(dtype=np.int32).max(initial=0) > limits.MAX_JSON_DEPTH


class JsonStream:
    """`items` and `keys` step through an array and an object. At each step, take what stands there.

    for _ in stream.items():        [{"a": 1}, {"a": 2}]
        stream.value()              {"a": "1"}, and then {"a": "2"}
    """

    def __init__(self, stream: BinaryIO, name: str) -> None:
        self._stream, self._name = stream, name
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("surrogateescape")
        self._text, self._at, self._lines_dropped = "", 0, 0

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while not (found := _NOT_SPACE.search(self._text, self._at)):
            if not self._read_more():
                return ""
        self._at = found.start()
        return found[0]

    def items(self) -> Iterator[None]:
        return self._members("[", "]")

    def keys(self) -> Iterator[Any]:
        for _ in self._members("{", "}"):
            key = self.value()
            self._take(":")
            yield key

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                is_near_end = len(self._text) - error.pos < 16 or "Unterminated" in error.msg
                if is_near_end and self._read_more():
                    continue
                raise self.fault(error.msg.removesuffix(" at"), error.pos) from error
            except RecursionError:
                raise self._too_deep() from None
            if len(self._text) - end > 2 or not self._read_more():  # A number may go on.
                break
        if is_too_deep(self._text[self._at : end]):
            raise self._too_deep()
        self._at = end
        return value

    def fault(self, problem: str, at: int | None = None) -> InputError:
        return InputError(
            f"{self._place(at)}, is not whole JSON ({problem}). Mend it there or, if the file is "
            "cut short, fetch it again."
        )

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self._take(",")
        self._take(closing)

    def _take(self, mark: str) -> None:
        if self.peek() != mark:
            raise self.fault(f"Expecting {mark!r}")
        self._at += 1

    def _read_more(self) -> bool:
        """Changes nothing at the end of the file."""
        waiting = len(self._text) - self._at
        if waiting > limits.MAX_ROW_BYTES:
            remedy = "If the rows are within an object, take their array out of it."
            raise limits.row_too_long(self._place(), remedy)
        if not (data := self._stream.read(max(_FIRST_READ, waiting))):
            return False
        self._lines_dropped += self._text.count("\n", 0, self._at)
        self._text, self._at = self._text[self._at :] + self._decoder.decode(data), 0
        return True

    def _place(self, at: int | None = None) -> str:
        above = self._text.count("\n", 0, self._at if at is None else at)
        return f"{self._name}, line {self._lines_dropped + above + 1}"

    def _too_deep(self) -> InputError:
        return InputError(f"{self._place()}, has {TOO_DEEP}, the most there may be. Flatten it.")
