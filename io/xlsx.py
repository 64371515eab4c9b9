"""A sheet of an Excel workbook, streamed. A row's line is its number in the sheet."""

import contextlib
import datetime
import itertools
import zipfile
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from tokenmill import files
from tokenmill.errors import InputError, did_you_mean, listed
from tokenmill.io import columns as column_names
from tokenmill.io import dialect, limits, objects, reader
from tokenmill.io.reader import File, Rows
from tokenmill.spec import ReadSpec


class Reader(reader.Reader):
    def __init__(self, file: File, spec: ReadSpec, expected: Sequence[str]) -> None:
        super().__init__(file, spec, expected)
        with self._open() as book:
            sheets = [s for s in book.worksheets if spec.sheet or s.sheet_state == "visible"]
            heads = {s.title: list(itertools.islice(_rows(s), dialect.HEAD_LINES)) for s in sheets}
        headers = {title: self._find_header(head, expected) for title, head in heads.items()}
        self._sheet = self._choose_sheet(headers, expected)
        _, self.columns, self._lines_above = headers[self._sheet]
        self.is_empty = all(line <= self._lines_above for line, _ in heads[self._sheet])

    def read(
        self, span: range, columns: Sequence[str], listed: Collection[str] = ()
    ) -> Iterator[Rows]:
        with self._open() as book:
            rows = (
                (line, dict(zip(self.columns, cells, strict=False)))
                for line, cells in _rows(book[self._sheet])
                if line > self._lines_above and not self._repeats_header(cells)
            )
            yield from objects.as_batches(rows, columns, listed)

    def _repeats_header(self, cells: list[str]) -> bool:
        return self._lines_above > 0 and len(cells) > 1 and cells == self.columns

    def _find_header(
        self, head: list[tuple[int, list[str]]], expected: Sequence[str]
    ) -> dialect.Header:
        if self.spec.no_header or not head:
            width = max((len(cells) for _, cells in head), default=0)
            return dialect.Header("", list(map(str, range(width))), 0)
        rows = [dialect.Header("", list(map(str.strip, cells)), line) for line, cells in head]
        return dialect.best_header(rows, expected)

    def _choose_sheet(self, headers: dict[str, dialect.Header], expected: Sequence[str]) -> str:
        """The named sheet, or else the one that has rows, or the one with wanted columns."""
        name = self.file.name
        if self.spec.sheet:
            if found := column_names.find(self.spec.sheet, list(headers), name):
                return found
            raise InputError(
                f'{name} has no sheet "{self.spec.sheet}". Its sheets are: {listed(headers)}.'
                f"{did_you_mean(self.spec.sheet, headers)}"
            )
        filled = [title for title, header in headers.items() if header.columns]
        wanted = [title for title in filled if dialect.count_named(headers[title], expected)]
        choices = wanted or filled or list(headers)[:1]
        if len(choices) != 1:
            raise InputError(f"{name} has the sheets {listed(choices)}. Name one with --sheet.")
        return choices[0]

    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        try:
            with files.open_bytes(self.file.path) as stream:
                unpacked = sum(part.file_size for part in zipfile.ZipFile(stream).infolist())
                if unpacked > limits.MAX_UNPACKED_BYTES:
                    raise limits.too_large_unpacked(self.file.name, "Save the sheet as CSV.")
                yield openpyxl.load_workbook(stream, True, data_only=True, keep_links=False)
        except (InputError, MemoryError):
            raise
        except Exception as error:  # Damage shows as any error of zipfile's, XML's or openpyxl's.
            raise self.file.damaged(error) from error


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold something, each with its number and without its empty end."""
    sheet.reset_dimensions()  # Some writers state too few rows, which would be all that is read.
    for line, row in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = list(map(_as_text, row))
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield line, cells


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"  # The digits that Excel shows.
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else unescape(str(value))
