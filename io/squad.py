"""SQuAD's nested JSON, streamed. A row is a question, and its line is its number from 1."""

import contextlib
import io
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from tokenmill.errors import InputError
from tokenmill.io import objects, reader
from tokenmill.io.json_stream import JsonStream
from tokenmill.io.reader import Rows


def is_nested(head: bytes) -> bool:
    with contextlib.suppress(InputError):
        return any(True for _ in _to_paragraphs(JsonStream(io.BytesIO(head), "")))
    return False


class Reader(reader.Reader):
    columns = ["id", "question", "context", "answers", "answers.text", "answers.answer_start"]

    def read(
        self, span: range, columns: Sequence[str], listed: Collection[str] = ()
    ) -> Iterator[Rows]:
        return objects.as_batches(enumerate(self._questions(), 1), columns, listed)

    def _questions(self) -> Iterator[Any]:
        with self.file.open(self.spec.encoding) as source:
            stream = JsonStream(source, self.file.name)
            for paragraph in (
                stream.value() for _ in _to_paragraphs(stream) for _ in stream.items()
            ):
                if not isinstance(paragraph, dict) or not isinstance(paragraph.get("qas"), list):
                    raise stream.fault("SQuAD's paragraphs each need a context and qas")
                for question in paragraph["qas"]:
                    if isinstance(question, dict):
                        question |= {"answers": []} if question.get("is_impossible") else {}
                        question["context"] = paragraph.get("context")
                    yield question


def _to_paragraphs(stream: JsonStream) -> Iterator[None]:
    """Stops before each article's array of paragraphs."""
    while stream.peek():
        for _ in _to_key(stream, "data"):
            for _ in stream.items():
                yield from _to_key(stream, "paragraphs")


def _to_key(stream: JsonStream, wanted: str) -> Iterator[None]:
    is_found = False
    for key in stream.keys():  # noqa: SIM118
        if key == wanted:
            is_found = True
            yield
        else:
            stream.value()
    if not is_found:
        raise stream.fault(f'SQuAD has "{wanted}" in the object that ends here')
