"""What every input format provides: a file's columns, and its rows as Arrow batches of text."""

import abc
import codecs
import contextlib
import dataclasses
import posixpath
from collections.abc import Collection, Iterator, Sequence
from typing import Any, BinaryIO, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from tokenmill import files
from tokenmill.errors import InputError
from tokenmill.spec import ReadSpec

CODECS = {".gz": "gzip", ".gzip": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd"}


class Reject(NamedTuple):
    """A row that cannot be used. `row` is its raw text or, once parsed, its needed columns."""

    line: int
    reason: str
    row: Any
    remark: str = ""  # What is particular to this row. Rejects are counted by their reason alone.


@dataclasses.dataclass
class Rows:
    """A batch. Lines count from 1 at the start of the span that was read."""

    table: pa.Table  # Nullable binary columns: nothing is parsed, not even as UTF-8.
    lines: np.ndarray  # The line on which each row starts.
    last_line: int
    rejects: list[Reject] = dataclasses.field(default_factory=list)

    @classmethod
    def after(cls, line: int, table: pa.Table) -> "Rows":
        """Numbers the rows of a format that has no lines."""
        return cls(table, np.arange(line + 1, line + len(table) + 1), line + len(table))


@dataclasses.dataclass(frozen=True)
class File:
    path: str
    size: int
    name: str  # What messages and rejects call it.
    format: str | None = None
    is_pipe: ClassVar[bool] = False

    @property
    def codec(self) -> str | None:
        return CODECS.get(posixpath.splitext(self.path)[1].lower())

    @contextlib.contextmanager
    def open(self, encoding: str = "utf-8", only_head: bool = False) -> Iterator[BinaryIO]:
        """Opens the decompressed bytes, as UTF-8. Bytes that are not text stay as they are."""
        with self.naming_damage(), files.open_bytes(self.path) as raw:
            stream: Any = pa.input_stream(raw, compression=self.codec) if self.codec else raw
            if encoding != "utf-8":
                stream = codecs.EncodedFile(stream, "utf-8", encoding, "surrogateescape")
            yield stream

    @contextlib.contextmanager
    def naming_damage(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError as error:
            raise InputError(
                f"{self.name} is not in the given encoding ({error}). Change --encoding."
            ) from error
        except (OSError, pa.ArrowException) as error:
            raise self.damaged(error) from error

    def damaged(self, cause: object) -> InputError:
        first_line = str(cause).partition("\n")[0]
        return InputError(
            f"{self.name} cannot be read ({first_line}). If it is whole, check its extension or "
            "--format; if not, fetch or export it again."
        )

    def stamp(self) -> object:
        """What changes when the file does. Refuses a file that has changed since it was listed."""
        try:
            size, version = files.stamp(self.path)
        except FileNotFoundError as error:
            raise self.changed() from error
        if size != self.size:
            raise self.changed()
        return version

    def changed(self) -> InputError:
        return InputError(
            f"{self.name} changed while it was being read. Run again once nothing writes to it."
        )


class Reader(abc.ABC):
    """One file. Making one reads only the file's head."""

    columns: list[str]
    is_empty = False  # Known, from its head alone, to have no rows.
    has_loose_keys = False  # Its rows name their own columns, so its head may not show them all.

    def __init__(self, file: File, spec: ReadSpec, expected: Sequence[str]) -> None:
        """`expected` are column names to look for, which tell a header from a title."""
        self.file, self.spec, self._stamp = file, spec, file.stamp()

    @contextlib.contextmanager
    def unchanged(self) -> Iterator[None]:
        """Goes around a read. Spans are read at different times, and must be of one file."""
        try:
            yield
        except Exception:  # Whatever went wrong, a change is the better explanation.
            self._refuse_change()
            raise
        self._refuse_change()

    def _refuse_change(self) -> None:
        if self.file.stamp() != self._stamp:
            raise self.file.changed()

    def whole(self) -> range:
        """The file as one span."""
        return self.spans(self.file.size)[0]

    def spans(self, span_bytes: int) -> list[range]:
        """Cuts the file into byte ranges that workers can read apart."""
        return [range(self.file.size)]

    @abc.abstractmethod
    def read(
        self, span: range, columns: Sequence[str], listed: Collection[str] = ()
    ) -> Iterator[Rows]:
        """Yields the rows that belong to one of the spans, in order.

        `listed` are the columns that may hold lists, which come as `tokenmill.lists` joins them.
        """

    def _even_spans(self, span_bytes: int) -> list[range]:
        return [range(at, at + span_bytes) for at in range(0, self.file.size, span_bytes)]
