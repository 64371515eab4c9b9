"""JSON Lines: an object to a line."""

import json
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from tokenmill.errors import InputError
from tokenmill.io import json_stream, limits, lines, objects, values
from tokenmill.io.lines import Block, LineReader
from tokenmill.io.reader import Rows

# Arrow would respell a fraction, so it is given none.
_ARROW_TYPES = {int: pa.int64(), bool: pa.bool_()}


class Reader(LineReader):
    has_loose_keys = True

    def _read_head(self, lines: list[bytes], expected: Sequence[str]) -> None:
        filled = [line for line in lines[: objects.HEAD_ROWS] if line.strip()]
        rows = [row for row in map(_parse_line, filled) if isinstance(row, dict)]
        if filled and not rows:
            raise InputError(
                f"{self.file.name} is not JSON Lines: each line must be one whole JSON object, and "
                f"its first is {_parse_line(filled[0])}. For another format, pass --format."
            )
        self.columns = objects.columns_of(rows, expected)

    def read(
        self, span: range, columns: Sequence[str], listed: Collection[str] = ()
    ) -> Iterator[Rows]:
        for block in self._blocks(span):
            block.drop(pc.match_substring_regex(block.records, r"\A\s*\z").to_numpy(False))
            _drop_too_deep(block)
            table = self._parse_uniform(block.records, columns, listed)
            if table is None:
                table = _parse_each(block, columns, listed)
            yield Rows(table, block.lines, block.last_line, block.rejects)

    def _parse_uniform(
        self, records: pa.Array, columns: Sequence[str], listed: Collection[str]
    ) -> pa.Table | None:
        """Arrow reads a block in which each line is an object with the first line's types."""
        if not pc.all(pc.match_substring_regex(records, r"\A\s*\{.*\}\s*\z")).as_py():
            return None
        try:
            first, data = json.loads(records[0].as_py()), lines.joined(records)
            if not (types := _arrow_types(first, columns, listed, data)):
                return None
            table = pyarrow.json.read_json(
                pa.BufferReader(data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(data)),
                pyarrow.json.ParseOptions(pa.schema(types), unexpected_field_behavior="ignore"),
            )
        except (ValueError, RecursionError):
            return None
        if len(table) != len(records):
            return None
        return values.table_as_text(table, columns, self.file.name, listed)


def _drop_too_deep(block: Block) -> None:
    if not len(block.records):
        return
    data, bounds = (
        np.frombuffer(lines.joined(block.records), np.uint8),
        lines.bounds_of(block.records),
    )
    openings = np.flatnonzero((data | 0x20) == ord("{"))  # [ and { differ in that bit.
    is_deep = np.diff(openings.searchsorted(bounds - bounds[0])) > limits.MAX_JSON_DEPTH
    suspects = block.records.filter(is_deep).to_pylist()
    is_deep[is_deep] = [json_stream.is_too_deep(line.decode("latin-1")) for line in suspects]
    block.drop(is_deep, [json_stream.TOO_DEEP] * int(is_deep.sum()))


def _arrow_types(
    first: dict[str, Any], columns: Sequence[str], listed: Collection[str], data: Any
) -> dict[str, pa.DataType] | None:
    """A dotted name must be a field of an object, and no line may have it as a key of its own."""
    types = {n: _arrow_type(first.get(n), n in listed) for n in columns if "." not in n}
    fields: dict[str, dict[str, pa.DataType]] = {}
    for name in (name for name in columns if "." in name):
        root, field = name.split(".", 1)
        is_field = isinstance(first.get(root), dict) and root not in types and "." not in field
        if not is_field or name.encode() in bytes(data) or not name.isascii():
            return None
        fields.setdefault(root, {})[field] = _arrow_type(first[root].get(field), name in listed)
    return types | {root: pa.struct(own) for root, own in fields.items()}


def _arrow_type(value: Any, may_be_list: bool) -> pa.DataType:
    if may_be_list and isinstance(value, list):
        return pa.list_(_arrow_type(next(iter(value), None), False))
    return _ARROW_TYPES.get(type(value), pa.large_string())


def _parse_each(block: Block, columns: Sequence[str], listed: Collection[str]) -> pa.Table:
    rows = [_parse_line(line, columns, listed) for line in block.records.to_pylist()]
    is_bad = np.array([isinstance(row, str) for row in rows], bool)
    block.drop(is_bad, [row for row in rows if isinstance(row, str)])
    return values.dicts_as_text((row for row in rows if isinstance(row, dict)), columns, listed)


def _parse_line(
    line: bytes, columns: Sequence[str] = (), listed: Collection[str] = ()
) -> dict[str, Any] | str:
    """Returns the line's object, or the reason why it cannot be used."""
    try:
        row = json_stream.DECODER.decode(line.decode(errors="surrogateescape"))
    except (ValueError, RecursionError) as error:
        return f"not JSON: {getattr(error, 'msg', 'nested too deeply')}"
    return objects.find_fault(row, columns, listed) or row
