"""JSON rows that are not a line each: one array of objects, or indented objects one after another.

A row's line is its number from 1, since all may stand on one line.
"""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from tokenmill.errors import InputError
from tokenmill.io import objects, reader
from tokenmill.io.json_stream import JsonStream
from tokenmill.io.reader import File, Rows
from tokenmill.spec import ReadSpec


def starts(head: bytes) -> bool:
    """JSON Lines may start alike, with a bad row, but then an object follows without a comma."""
    is_alike = re.match(rb"(\xef\xbb\xbf)?\s*(\[|\{[ \t]*[\r\n])", head)
    return bool(is_alike) and not re.search(rb'[^,\[\s]\s*[\r\n]\{ *"', head)


class Reader(reader.Reader):
    has_loose_keys = True

    def __init__(self, file: File, spec: ReadSpec, expected: Sequence[str]) -> None:
        super().__init__(file, spec, expected)
        first = list(map(objects.outline, itertools.islice(self._values(), objects.HEAD_ROWS)))
        self.is_empty, self.columns = not first, objects.columns_of(first, expected)
        if first and not any(isinstance(row, dict) for row in first):
            raise InputError(
                f'{file.name} holds no JSON objects. Write each row as one, like {{"text": "Fine."}}; '
                "for another format, pass --format."
            )

    def read(
        self, span: range, columns: Sequence[str], listed: Collection[str] = ()
    ) -> Iterator[Rows]:
        return objects.as_batches(enumerate(self._values(), 1), columns, listed)

    def _values(self) -> Iterator[Any]:
        with self.file.open(self.spec.encoding) as source:
            stream = JsonStream(source, self.file.name)
            while start := stream.peek():
                for _ in stream.items() if start == "[" else [None]:
                    yield stream.value()
