"""CoNLL columns and CoNLL-U: a token to a line, and a blank line after each sentence.

A row is a sentence, and each column a list. They go by their numbers, and by `tokens` and `tags`.
"""

import collections
import re
import statistics
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenmill import lists
from tokenmill.errors import InputError
from tokenmill.io import dialect, limits, lines
from tokenmill.io.lines import Block, LineReader
from tokenmill.io.reader import Reject, Rows

_UNIVERSAL = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_BLANK_LINE = re.compile(rb"\n[ \t\r]*\n")
_HEADER = re.compile(rb"(word|token)s?\s(.*\s)?(\w+_)?(tags?|labels?|ner)", re.IGNORECASE)
_COMMENT = r"^#\s*(id |[\w.]+ = )"
_TAG = re.compile(rb"O|[BIMESLU](-\S+)?")


class Reader(LineReader):
    def _read_head(self, lines: list[bytes], expected: Sequence[str]) -> None:
        self._separator = _find_separator(lines)
        lines = [self._clean(line) for line in lines[:2000]]
        self.lines_above_data = above = _count_lines_above(lines)
        self.data_start += sum(len(line) + 1 for line in lines[:above])
        header = _fields(lines[above - 1]) if above and _is_header(lines[above - 1]) else []
        named = [field.decode(errors="replace").strip('" ') for field in header]
        head = lines[above:]
        rows = _token_rows(head)
        widths = collections.Counter(map(len, rows))
        self.width = max(widths, key=widths.__getitem__, default=2)
        self.is_universal = self.width == len(_UNIVERSAL) and rows[0][0][:1].isdigit()
        named = list(_UNIVERSAL) if self.is_universal else named[: self.width]
        self._places = {"tokens": int(self.is_universal)}
        self._places |= (
            {"tags": 3 if self.is_universal else self.width - 1} if self.width > 1 else {}
        )
        self._places |= {str(place): place for place in range(self.width)}
        self._places |= {n.lower(): place for place, n in enumerate(named) if n.lower() != "words"}
        self.columns = list(self._places)

        # Spreadsheets and R write a quote as four, wrap a comma, or wrap every field.
        self.is_quoted = bool(self._separator) or any(
            b'""""' in row or b'","' in row or re.fullmatch(rb'"\w\S*"', row[-1]) for row in rows
        )
        is_even = len(rows) > 1 and widths[self.width] >= 0.9 * len(rows)
        has_tags = self.width > 1 and all(
            _TAG.fullmatch(r[-1]) for r in rows if len(r) == self.width
        )
        has_sentences = bool(_BLANK_LINE.search(b"\n".join(head).strip()))
        is_even &= has_sentences or not self._separator
        # Lines of prose differ in their number of words.
        self.is_evident = is_even and (has_tags or self.is_universal)
        self.is_likely = is_even and has_sentences and (len(rows) >= 20 or self.width == 1)
        # In a table with a sentence to a row, the tags are lists.
        is_single = not any(b" " in row[-1].strip() or b"[" in row[-1] for row in rows)
        self.is_saved_as_table = is_even and has_sentences and self.width > 1 and is_single

    def _clean(self, data: bytes) -> bytes:
        data = super()._clean(data)
        return _with_tabs(data, self._separator) if self._separator else data

    def _first_record_in(self, window: bytes, limit: int, is_last: bool) -> int | None:
        blank = _BLANK_LINE.search(window)
        return blank.end() if blank and blank.end() <= limit else None

    def _frame(self, data: bytes, bounds: np.ndarray, is_last: bool) -> tuple[np.ndarray, Block]:
        """The lines of the sentences that are whole."""
        end = len(bounds) - 1
        while not is_last and end and data[bounds[end - 1] : bounds[end]].strip():
            end -= 1
        if len(data) - bounds[end] > limits.MAX_ROW_BYTES:
            raise InputError(
                f"{self.file.name} has a sentence of over {limits.MAX_ROW_BYTES >> 20} MB, the most "
                "that a row may hold. A blank line must end each sentence."
            )
        return super()._frame(data, bounds[: end + 1], is_last)

    def read(
        self, span: range, columns: Sequence[str], listed: Collection[str] = ()
    ) -> Iterator[Rows]:
        if not set(columns) <= set(listed):
            raise InputError(
                f"{self.file.name} is a CoNLL file, of lists of tokens. See --task tag."
            )
        for block in self._blocks(span):
            yield self._parse(block, columns)

    def _parse(self, block: Block, columns: Sequence[str]) -> Rows:
        text = block.records
        fields, firsts, widths = _split_fields(text)
        is_end = (widths == 0) | _mask(pc.starts_with(text, "-DOCSTART-"))
        is_end |= self.is_quoted and _mask(pc.starts_with(text, '"-DOCSTART-'))
        tokens = np.flatnonzero(~is_end & ~self._skipped(text, widths))
        sentences = is_end.cumsum()[tokens]
        is_wrong = widths[tokens] != self.width
        rejects = []
        for sentence, first in zip(*np.unique(sentences[is_wrong], return_index=True), strict=True):
            line = tokens[is_wrong][first]
            own = tokens[slice(*np.searchsorted(sentences, [sentence, sentence + 1]))]
            shown = b"".join(text.take(own).to_pylist()).decode(errors="backslashreplace")
            reason = f"wrong field count: {widths[line]} in place of {self.width}"
            rejects.append(Reject(int(block.lines[line]), reason, shown.rstrip("\r\n")))
        if rejects:
            is_kept = ~np.isin(sentences, sentences[is_wrong])
            tokens, sentences = tokens[is_kept], sentences[is_kept]
        starts = np.flatnonzero(np.diff(sentences, prepend=-1))

        def column(name: str) -> pa.Array:
            items = fields.take(2 * (firsts[tokens] + self._places[name]))
            if self.is_quoted:
                bare = pc.replace_substring_regex(items, '^"(.+)"$', r"\1")
                items = pc.replace_substring(bare, '""', '"')
            return lists.join(pa.LargeListArray.from_arrays(np.append(starts, len(tokens)), items))

        table = pa.table({name: column(name) for name in columns})
        return Rows(table, block.lines[tokens[starts]], block.last_line, rejects)

    def _skipped(self, text: pa.Array, widths: np.ndarray) -> np.ndarray:
        """Comments, and CoNLL-U's lines for contractions and for words that are not there."""
        if self.is_universal:
            return _mask(pc.match_substring_regex(text, r"^(#|\d+[-.]\d)"))
        skipped = _mask(pc.starts_with(text, "#"))
        hashed = np.flatnonzero(skipped)
        is_comment = _mask(pc.match_substring_regex(text.take(hashed), _COMMENT))
        for line, reads_as_comment in zip(hashed.tolist(), is_comment, strict=True):
            is_above_sentence = not line or not widths[line - 1] or skipped[line - 1]
            skipped[line] = is_above_sentence and (reads_as_comment or widths[line] != self.width)
        return skipped


def _find_separator(lines: list[bytes]) -> bytes | None:
    """A spreadsheet parts the columns with commas or the like, in place of spaces or tabs."""
    filled = [line for line in lines[:2000] if line.strip() and not line.startswith(b"#")]
    for separator in (separator.encode() for separator in dialect.SEPARATORS):
        having = sum(separator in line for line in filled)
        if having > max(len(filled) / 2, sum(b" " in line.strip() for line in filled)):
            return None if separator == b"\t" else separator
    return None


def _with_tabs(data: bytes, separator: bytes) -> bytes:
    quoted = rb'((?<![^%s\n])"(?:[^"\n]++|"")*+"(?![^%s\r\n]))' % (2 * (re.escape(separator),))
    parts = re.split(quoted, data)
    parts[::2] = (part.replace(separator, b"\t") for part in parts[::2])
    return b"".join(parts)


def _token_rows(lines: list[bytes]) -> list[list[bytes]]:
    return [
        _fields(line) for line in lines if line.strip() and not line.startswith((b"#", b"-DOC"))
    ]


def _is_header(line: bytes) -> bool:
    return bool(_HEADER.fullmatch(line.replace(b'"', b"").strip()))


def _count_lines_above(lines: list[bytes]) -> int:
    """How many lines are a title or a header. A damaged first token is neither."""
    rows = _token_rows(lines)
    tags = collections.Counter(row[-1] for row in rows)
    width = statistics.mode(map(len, rows)) if rows else 0
    has_scheme = sum(n for tag, n in tags.items() if _TAG.fullmatch(tag)) > len(rows) / 2
    has_tabs = sum(b"\t" in line for line in lines) > len(rows) / 2

    def may_be_token(fields: list[bytes]) -> bool:
        ends_in_tag = tags[fields[-1]] > 1 or bool(_TAG.fullmatch(fields[-1].strip(b'"')))
        return ends_in_tag or width == 1 or (len(fields) == width and not has_scheme)

    above = 0
    for number, line in enumerate(lines[: dialect.HEAD_LINES], 1):
        fields = _fields(line)
        if _is_header(line):
            return number
        if not line.strip():
            above = number
        elif line.startswith((b"#", b"-DOC")) and len(fields) != width:
            continue
        elif line.startswith(b"#") or may_be_token(fields):
            return above
        elif len(fields) > width or (has_tabs and b" " in line.strip()) or b"sep=" in line:
            above = number
    return 0


def _fields(line: bytes) -> list[bytes]:
    return [field for field in line.strip(b"\r").split(b"\t" if b"\t" in line else b" ") if field]


def _split_fields(text: pa.Array) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """Returns the fields and the gaps between them in turn, each line's first field, and its count.

    Tabs part the fields of a line that has one, so a token there may hold a space.
    """
    data, bounds = np.frombuffer(lines.joined(text), np.uint8), lines.bounds_of(text)
    is_space, is_gap = data == ord(" "), data == ord("\t")
    if is_gap.any():
        is_filled = np.logical_or.reduceat(data > ord(" "), bounds[:-1])
        has_tab = np.logical_or.reduceat(is_gap, bounds[:-1])
        is_space &= np.repeat(~(has_tab & is_filled), np.diff(bounds))
    is_gap |= is_space | (data == ord("\n")) | (data == ord("\r"))
    edges = np.flatnonzero(np.diff(is_gap, prepend=True))
    firsts = np.searchsorted(edges[::2], bounds)
    return lines.slices(data, edges if len(edges) else np.zeros(1)), firsts[:-1], np.diff(firsts)


def _mask(array: pa.Array) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False, writable=True)
