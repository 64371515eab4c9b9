"""Delimited text. We find where records end, strictly; Arrow then parses their fields.

Lenient parsers let a stray quote swallow the lines after it. Here a line whose quote is not closed
at the end of a field is rejected alone, so rows are never merged.
"""

import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tokenmill.errors import InputError
from tokenmill.io import dialect, limits, lines
from tokenmill.io.columns import comparable
from tokenmill.io.lines import Block, LineReader
from tokenmill.io.reader import Rows

_BAD_QUOTING = "bad quoting: a quote opens a field and does not close it (see --quoting)"
_TO_CLOSING_QUOTE = re.compile(rb'(?:[^"]++|"")*+"')


class Reader(LineReader):
    usual_separator = ","

    def _read_head(self, lines: list[bytes], expected: Sequence[str]) -> None:
        if self.spec.no_header:
            header = dialect.number_columns(lines, self.usual_separator)
        else:
            header = dialect.find_header(lines, self.usual_separator, expected)
        self.separator, self.columns = header.separator.encode(), header.columns
        self.lines_above_data = header.lines
        self.data_start += sum(len(line) + 1 for line in lines[: header.lines])
        self.header = lines[header.lines - 1].rstrip(b"\r") if header.lines else b""
        self.header_is_quoted = self.header.startswith(b'"')
        # Only between tabs are quotes in doubt.
        is_tabbed = self.separator == b"\t"
        self.is_judged = self.spec.quoting != "auto" or not is_tabbed
        quoted_by_default = not is_tabbed or self.header_is_quoted
        self.is_quoted = {"auto": quoted_by_default, "csv": True, "none": False}[self.spec.quoting]
        # R's write.table quotes the header, escapes with a backslash, and leaves out the name of
        # its first column, which numbers the rows.
        self.escapes_with_backslash = False
        rows = [row for row in lines[header.lines :][:2] if row]
        self.first_rows = rows
        self.repeats_header_width = all(
            r.count(self.separator) + 1 == len(self.columns) for r in rows
        )
        if is_tabbed and self.header_is_quoted and rows and all(map(self._has_row_name, rows)):
            self.columns = ["", *self.columns]
        # A file that was typed may have a space after each separator, before any quote.
        self.is_spaced = not is_tabbed and all(
            self.separator + b" " in line for line in (self.header, *rows)
        )
        self.spare_fields = dialect.count_spare_fields(lines[header.lines :], header)

    def starts_as_table(self, expected: Sequence[str]) -> bool:
        """Prose has commas and may have any word in it, but seldom tabs."""
        return b"\t" in self.header or (self.names_any(expected) and self.lines_above_data == 1)

    def names_any(self, expected: Sequence[str]) -> bool:
        return not set(map(comparable, self.columns)).isdisjoint(map(comparable, expected))

    def has_lists(self, expected: Sequence[str]) -> bool:
        """Whether it is a table of sentences, where a header above a token to a line looks alike."""
        has_spaces = any(b" " in row.strip() or b"[" in row for row in self.first_rows)
        return (
            self.names_any(expected)
            and len(self.columns) > 1
            and (has_spaces or self.separator != b"\t")
        )

    def _has_row_name(self, row: bytes) -> bool:
        return bool(re.match(rb'"\d+"\t', row)) and row.count(b"\t") == len(self.columns)

    def _first_quotes(self) -> bytes:
        """Lines from around the file's first quote, however far down that is."""
        with self.file.open(self.spec.encoding) as stream:
            before = stream.read(self.data_start)[self.data_start :] if self.data_start else b""
            while (block := stream.read(lines.HEAD_BYTES)) and b'"' not in before + block:
                before = self._clean_line_ends(before + block).rpartition(b"\n")[2]
                if len(before) > limits.MAX_ROW_BYTES:
                    return b""  # Reading will refuse this line.
            sample = self._clean_line_ends(before + block + stream.read(lines.HEAD_BYTES))
            return sample[: sample.rfind(b"\n") + 1] if stream.read(1) else sample + b"\n"

    def _judge_quoting(self, sample: bytes) -> None:
        self.is_judged = True
        if self.header_is_quoted:
            doubled = re.search(rb'[^\\"\t\n]""[^\t\r\n]', sample)
            self.escapes_with_backslash = not doubled
        elif b'"' in sample:
            quoted = dialect.tabs_are_quoted(sample, len(self.columns))
            if quoted is None:
                raise InputError(
                    f"The quoting of {self.file.name} is unclear: its double quotes may wrap "
                    "fields or be plain text. Pass --quoting csv if pandas, R or Excel wrote it, "
                    "or else --quoting none."
                )
            self.is_quoted = quoted

    def spans(self, span_bytes: int) -> list[range]:
        if len(self.columns) > limits.MAX_COLUMNS:
            raise InputError(
                f"{self.file.name} has {len(self.columns):,} columns, and {limits.MAX_COLUMNS:,} is "
                "the most there may be. Check --format, or export only the columns that you need."
            )
        # Settled once here, the quoting travels with the reader to each span's worker.
        if not self.is_judged and not self.file.is_pipe:
            self._judge_quoting(self._first_quotes())
        return super().spans(span_bytes)

    def _clean(self, data: bytes) -> bytes:
        data = super()._clean(data)
        if not self.is_judged and b'"' in data[: data.rfind(b"\n")]:  # A pipe has no look-ahead.
            self._judge_quoting(data)
        return data.replace(b'\\"', b'""') if self.escapes_with_backslash else data

    def _first_record_in(self, window: bytes, limit: int, is_last: bool) -> int | None:
        """A line cannot be inside a quoted field if the next lone quote could not close one."""
        start = super()._first_record_in(window, limit, is_last)
        while start and self.is_quoted:
            quote = window.find(b'"', start)
            closing = _TO_CLOSING_QUOTE.match(window, quote) if quote >= 0 else None
            if not closing:
                return start if is_last or len(window) - start >= limits.MAX_ROW_BYTES else None
            if window[closing.end() : closing.end() + 1] not in self.separator + b"\r\n":
                break
            start = window.find(b"\n", closing.end(), limit) + 1 or None
        return start

    def _frame(self, data: bytes, bounds: np.ndarray, is_last: bool) -> tuple[np.ndarray, Block]:
        starts, block = super()._frame(data, bounds, is_last)
        if not self.is_quoted or b'"' not in data:
            return starts, block
        separator = re.escape(self.separator)
        field = rb'(?:%s|[^"%s\n][^%s\n]*+|)' % (dialect.QUOTED_FIELD, separator, separator)
        # The cap on fields keeps a file of unclosed quotes from taking quadratic time.
        fields = rb"(?:%s%s){0,%d}+" % (field, separator, 2 * len(self.columns) + 8)
        record = re.compile(fields + field + rb"\r*\n")
        unfinished = re.compile(fields + rb'"(?:[^"]++|"")*+\Z')
        whole = rb"\A(?:%s%s)*%s\r*\n\z" % (field, separator, field)
        is_whole = _matches(block.records, whole.replace(b"++", b"+").replace(b"*+", b"*"))

        is_start, is_broken = np.ones(len(bounds), bool), np.zeros(len(bounds), bool)
        for line in np.flatnonzero(~is_whole).tolist():
            if not is_start[line]:
                continue
            start = int(bounds[line])
            end = min(int(bounds[-1]), start + limits.MAX_ROW_BYTES)
            if match := record.match(data, start, end):
                is_start[line + 1 : bounds.searchsorted(match.end())] = False
            elif not is_last and end == bounds[-1] and unfinished.match(data, start, end):
                is_start[line + 1 :] = False  # The next block starts with this line.
                break
            else:
                is_broken[line] = True
        starts = np.flatnonzero(is_start)
        block = Block(lines.slices(data, bounds[starts]), starts[:-1], 0, [])
        block.drop(is_broken[starts[:-1]], [_BAD_QUOTING] * int(is_broken.sum()))
        return starts, block

    def read(
        self, span: range, columns: Sequence[str], listed: Collection[str] = ()
    ) -> Iterator[Rows]:
        # Rows of only separators hold no example, nor does the header of a file that was appended.
        no_row = rb"\A\s*\z"
        if len(self.columns) > 1:
            patterns = re.escape(self.separator), re.escape(self.header)
            no_row = rb'\A(?:(?:[\s%s]|"")*|(?:\xef\xbb\xbf)?%s\s*)\z' % patterns
        for block in self._blocks(span):
            block.drop(_matches(block.records, no_row))
            if self.is_spaced:
                block.records = self._without_spaces(block.records)
            try:
                table = self._parse(block.records, columns)
            except pa.ArrowInvalid:
                table = None
            if table is None or len(table) != len(block.records):
                self._drop_misshapen(block)
                table = self._parse(block.records, columns)
            yield Rows(table, block.lines, block.last_line, block.rejects)

    def _without_spaces(self, records: pa.Array) -> pa.Array:
        separator = re.escape(self.separator)
        quoted = rb"%s(?=[%s\r\n])" % (dialect.QUOTED_FIELD, separator)
        # A quote that wraps only part of a field keeps its space, and so stays plain text.
        field = re.compile(rb'(\A|%s) *(%s|(?![ "]))' % (separator, quoted))
        return pa.array([field.sub(rb"\1\2", row) for row in records.to_pylist()], records.type)

    def _parse(self, records: pa.Array, columns: Sequence[str]) -> pa.Table:
        types = {str(self.columns.index(name)): pa.large_binary() for name in columns}
        if not len(records):
            return pa.schema(types).empty_table().rename_columns(list(columns))
        data = lines.joined(records)
        names = list(map(str, range(len(self.columns))))
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data)),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator.decode(),
                quote_char='"' if self.is_quoted else False,
                newlines_in_values=True,
            ),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types)),
        ).rename_columns(list(columns))

    def _drop_misshapen(self, block: Block) -> None:
        """Rejects records of the wrong width, and keeps a lone CR from ending a record."""
        bare = block.records
        if self.is_quoted:
            quoted = rb'(^|%s)"(?:[^"]|"")*"' % re.escape(self.separator)
            bare = pc.replace_substring_regex(bare, quoted, rb"\1")
        widths = pc.count_substring(bare, self.separator).to_numpy() + 1
        has_cr = _matches(bare, rb"\r[^\r\n]")
        if has_cr.any():
            spaced = pc.replace_substring_regex(block.records, rb"\r+([^\r\n])", rb" \1")
            block.records = pc.if_else(has_cr, spaced, block.records)
        wrong = (widths != len(self.columns)) & ~self._mend_empty_ends(block, widths)
        hint = "" if self.is_quoted else " (quotes are read as plain text; see --quoting)"
        reasons = [
            f"wrong field count: {width} in place of {len(self.columns)}{hint if quote else ''}"
            for width, quote in zip(widths[wrong], _matches(bare, b'"')[wrong], strict=True)
        ]
        block.drop(wrong, reasons)

    def _mend_empty_ends(self, block: Block, widths: np.ndarray) -> np.ndarray:
        """Where only the header, or only the rows, end in empty columns. Marks the rows mended."""
        if not (spare := self.spare_fields):
            return np.zeros(len(widths), bool)
        end = re.escape(self.separator) * spare + rb"[ \r]*\n\z"
        is_mended = (widths == len(self.columns) + spare) & _matches(block.records, end)
        mended = pc.replace_substring_regex(
            block.records, end, self.separator * -spare + b"\n", max_replacements=1
        )
        block.records = pc.if_else(is_mended, mended, block.records)
        return is_mended


def _matches(records: pa.Array, pattern: bytes) -> np.ndarray:
    return pc.match_substring_regex(records, pattern).to_numpy(zero_copy_only=False)
