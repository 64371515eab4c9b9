"""How a delimited file is written: its separator, its header, and whether quotes wrap fields."""

import collections
import csv
import re
from collections.abc import Sequence
from typing import NamedTuple

from tokenmill.io.columns import comparable

QUOTED_FIELD = rb'"(?:[^"]++|"")*+"'
SEPARATORS = "\t,;|"
HEAD_LINES = 50


class Header(NamedTuple):
    separator: str
    columns: list[str]
    lines: int  # How many lines stand above the data.


def find_header(lines: list[bytes], usual: str, expected: Sequence[str]) -> Header:
    """Tries each of the first lines under each separator."""
    candidates = [
        Header(separator, cells, number)
        for number, line in enumerate(lines[:HEAD_LINES], 1)
        for separator in dict.fromkeys(usual + SEPARATORS)
        if not line.lower().lstrip(b'"').startswith(b"sep=")
        and any(cells := _cells(line, separator))
    ]
    return best_header(candidates, expected) if candidates else Header(usual, [], 0)


def best_header(candidates: Sequence[Header], expected: Sequence[str]) -> Header:
    """The first line that names the most expected columns."""

    def rank(header: Header) -> tuple[int, bool, int, int]:
        named = count_named(header, expected)
        if len(header.columns) == 1 and header.lines > candidates[0].lines:
            named = 0  # A lone word further down is a row's text, not a header.
        return named, bool(named) and len(header.columns) > 1, -header.lines, len(header.columns)

    return max(candidates, key=rank)


def count_named(header: Header, expected: Sequence[str]) -> int:
    return len(set(map(comparable, expected)).intersection(map(comparable, header.columns)))


def number_columns(lines: list[bytes], usual: str) -> Header:
    """Without a header, the separator is the one that gives the most lines one width."""
    filled = [line for line in lines[:200] if line.strip()]
    best, most = Header(usual, ["0"] if filled else [], 0), len(filled) // 2
    for separator in dict.fromkeys("\t" + usual + SEPARATORS):
        # Quotes may be plain text between tabs, and a text seldom holds a tab.
        rows = [
            line.split(b"\t") if separator == "\t" else _cells(line, separator) for line in filled
        ]
        for width, count in collections.Counter(map(len, rows)).most_common(1):
            if width > 1 and count > most:
                best, most = Header(separator, list(map(str, range(width))), 0), count
    return best


def count_spare_fields(rows: list[bytes], header: Header) -> int:
    """How many empty fields most rows have past the header's end; negative if it is the longer."""
    found = [_cells(row, header.separator) for row in rows[:HEAD_LINES] if row.strip()]
    for width, _ in collections.Counter(map(len, found)).most_common(1):
        shared = min(width, len(header.columns))
        fitting = sum(len(cells) == width and not any(cells[shared:]) for cells in found)
        if 2 * fitting > len(found) and not any(header.columns[shared:]):
            return width - len(header.columns)
    return 0


def _cells(line: bytes, separator: str) -> list[str]:
    text = line.decode(errors="replace").replace("\r", "")
    try:
        return [cell.strip() for cell in next(csv.reader([text], delimiter=separator))]
    except csv.Error:  # A field is longer than that module takes, so only their number matters.
        return [""] * (re.sub(QUOTED_FIELD, b"", line).count(separator.encode()) + 1)


def tabs_are_quoted(sample: bytes, width: int) -> bool | None:
    """Says whether quotes wrap the fields of tab-separated lines, or None if both readings fit.

    He said "no"<tab>1         plain: a writer that quotes leaves no quote bare
    "He said ""no"" "<tab>1    quoted: doubled quotes, or a tab or line break inside quotes
    "No, never"<tab>1          quoted only if the same is done to like fields, as Excel and R do
    """
    field = rb'(?:%s|[^"\t\n]*+)' % QUOTED_FIELD
    record = re.compile(rb"%s(?:\t%s)*+\r*\n" % (field, field))
    bare = needed = unclear = at = 0
    simple: list[list[bytes]] = []
    while end := sample.find(b"\n", at) + 1:
        if match := record.match(sample, at):
            lines = match[0].rstrip(b"\r\n").split(b"\n")
            fits_plain = all(line.count(b"\t") == width - 1 for line in lines)
            fits_quoted = re.sub(QUOTED_FIELD, b"", match[0]).count(b"\t") == width - 1
            inner = b"".join(quoted[1:-1] for quoted in re.findall(QUOTED_FIELD, match[0]))
            if fits_quoted and (b'"' in inner or not fits_plain):
                needed += 1
            elif fits_quoted and len(lines) > 1:
                unclear += 1
            elif fits_quoted:
                simple.append(lines[0].split(b"\t"))
            else:
                bare += fits_plain
            end = match.end() if fits_quoted else end
        else:
            bare += 1
        at = end
    if bare or needed:  # A few damaged rows do not decide for the file.
        return True if needed > 4 * bare else False if bare > 4 * needed else None
    if unclear:
        return None
    by_r = any(all(cell[:1] == b'"' for cell in column) for column in zip(*simple, strict=True))
    by_excel = all((cell[:1] == b'"') == (b"," in cell) for row in simple for cell in row)
    return by_r or by_excel
