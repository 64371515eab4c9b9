"""Typed values as the text that a CSV file would hold, so that all formats read alike."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tokenmill.errors import InputError


def column_as_text(column: pa.Array | pa.ChunkedArray, name: str, source: str) -> pa.Array:
    """Casts a column to binary. Lists of at most one value, as TFXIO makes them, are unwrapped."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_list(column.type) or pa.types.is_large_list(column.type):
        lengths = pc.list_value_length(column)
        if (pc.max(lengths).as_py() or 0) <= 1:
            column = pc.list_element(pc.if_else(pc.equal(lengths, 1), column, None), 0)
    if pa.types.is_nested(column.type):
        raise InputError(
            f'Column "{name}" of {source} holds {column.type}, where one text or number to a row '
            "is expected. Choose another column, or flatten this one."
        )
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    if not any(kind in str(column.type) for kind in ("binary", "string")):
        column = column.cast(pa.large_string())
    return column.cast(pa.large_binary())


def table_as_text(table: pa.Table | pa.RecordBatch, names: Sequence[str], source: str) -> pa.Table:
    return pa.table({name: column_as_text(table[name], name, source) for name in names})


def dicts_as_text(rows: Iterable[Mapping[str, Any]], names: Sequence[str]) -> pa.Table:
    """Makes a table from rows whose values may differ in type. A missing key is a null."""
    rows = list(rows)
    return pa.table({name: objects_as_text(row.get(name) for row in rows) for name in names})


def objects_as_text(values: Iterable[Any]) -> pa.Array:
    return pa.array(map(_as_text, values), pa.large_binary())


def _as_text(value: Any) -> bytes | None:
    if isinstance(value, str):
        return value.encode(errors="surrogatepass")
    if value is None or isinstance(value, bytes):
        return value
    if isinstance(value, list | tuple | dict) or value != value:  # Not one value, or NaN.
        return None
    return (str(value).lower() if isinstance(value, bool) else str(value)).encode()
