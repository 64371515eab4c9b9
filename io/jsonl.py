"""JSON Lines: an object to a line."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from tokenmill.errors import InputError
from tokenmill.io import lines, values
from tokenmill.io.lines import Block, LineReader
from tokenmill.io.reader import Rows

# Numbers stay as they are spelled. Arrow would respell a fraction, so it is given none.
_ARROW_TYPES = {int: pa.int64(), bool: pa.bool_()}
_decode = json.JSONDecoder(parse_int=str, parse_float=str).decode


class Reader(LineReader):
    def _read_head(self, lines: list[bytes], expected: Sequence[str]) -> None:
        filled = [line.strip() for line in lines[:1000] if line.strip()]
        rows = [row for row in map(_parse_line, filled) if isinstance(row, dict)]
        if filled and (not rows or filled[0].startswith(b"[")):
            if len(lines) == 1 and filled[0].startswith(b"{") and self.file.size > len(lines[0]):
                self.columns = list(expected)  # The first row is longer than the head.
                return
            raise InputError(
                f"{self.file.name} is not JSON Lines: each line must be one whole JSON object. "
                "For a JSON array, `jq -c '.[]'` writes that; for another format, pass --format."
            )
        self.columns = list(dict.fromkeys(key for row in rows for key in row))

    def read(self, span: range, columns: Sequence[str]) -> Iterator[Rows]:
        for block in self._blocks(span):
            block.drop(pc.match_substring_regex(block.records, r"\A\s*\z").to_numpy(False))
            table = self._parse_uniform(block.records, columns)
            if table is None:
                table = _parse_each(block, columns)
            yield Rows(table, block.lines, block.last_line, block.rejects)

    def _parse_uniform(self, records: pa.Array, columns: Sequence[str]) -> pa.Table | None:
        """Arrow reads a block in which each line is an object with the first line's types."""
        if not pc.all(pc.match_substring_regex(records, r"\A\s*\{.*\}\s*\z")).as_py():
            return None
        try:
            first, data = json.loads(records[0].as_py()), lines.joined(records)
            types = {n: _ARROW_TYPES.get(type(first.get(n)), pa.large_string()) for n in columns}
            table = pyarrow.json.read_json(
                pa.BufferReader(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data)),
                pyarrow.json.ParseOptions(pa.schema(types), unexpected_field_behavior="ignore"),
            )
        except (ValueError, RecursionError):
            return None
        if len(table) != len(records):
            return None
        return values.table_as_text(table, columns, self.file.name)


def _parse_each(block: Block, columns: Sequence[str]) -> pa.Table:
    rows = [_parse_line(line, columns) for line in block.records.to_pylist()]
    is_bad = np.array([isinstance(row, str) for row in rows], bool)
    block.drop(is_bad, [row for row in rows if isinstance(row, str)])
    return values.dicts_as_text((row for row in rows if isinstance(row, dict)), columns)


def _parse_line(line: bytes, columns: Sequence[str] = ()) -> dict[str, Any] | str:
    """Returns the line's object, or the reason why it cannot be used."""
    try:
        row = _decode(line.decode(errors="surrogateescape"))
    except (ValueError, RecursionError) as error:
        return f"not JSON: {getattr(error, 'msg', 'nested too deeply')}"
    if not isinstance(row, dict):
        return "not a JSON object"
    for name in columns:
        if isinstance(row.get(name), list | dict):
            return f'a list or an object in "{name}", where one text or number is expected'
    return row
