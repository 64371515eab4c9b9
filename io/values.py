"""Typed values as the text that a CSV file would hold, so that all formats read alike.

A field within a column goes by a dotted name, such as `answers.text`. Only the columns that are
named in `listed` may hold lists.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tokenmill import lists
from tokenmill.errors import InputError

_DEEPEST_NAME = 4
SEQUENCES = (list, tuple, np.ndarray)


def names_in_schema(fields: Iterable[pa.Field]) -> Iterator[str]:
    for field in fields:
        yield field.name
        kind = field.type.value_type if _is_list(field.type) else field.type
        if pa.types.is_struct(kind):
            yield from (f"{field.name}.{name}" for name in names_in_schema(kind))


def names_in_rows(rows: Iterable[Any], depth: int = _DEEPEST_NAME) -> list[str]:
    inner: dict[str, list[Any]] = {}
    for row in rows:
        for key, value in row.items() if isinstance(row, Mapping) and depth else ():
            inner.setdefault(str(key), []).extend(
                value[:1] if isinstance(value, SEQUENCES) else [value]
            )
    return [
        name
        for key, values in inner.items()
        for name in (key, *(f"{key}.{field}" for field in names_in_rows(values, depth - 1)))
    ]


def root_of(name: str, columns: Collection[str]) -> str:
    """The column that is the name, or holds the field of that name."""
    return name if name in columns else name.partition(".")[0]


def table_as_text(
    table: pa.Table | pa.RecordBatch,
    names: Sequence[str],
    source: str,
    listed: Collection[str] = (),
) -> pa.Table:
    def read(name: str) -> pa.Array:
        column = table[root := root_of(name, table.schema.names)]
        column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        for field in name.split(".")[1:] if root != name else ():
            column = _field(column, field)
        if name in listed and _is_list(column.type):
            return lists.join(_with_items(column, _column_as_text(column.flatten(), name, source)))
        return _column_as_text(column, name, source)

    return pa.table({name: read(name) for name in names})


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _field(column: pa.Array, name: str) -> pa.Array:
    if _is_list(column.type):
        return _with_items(column, _field(column.flatten(), name))
    return pc.struct_field(column, name) if pa.types.is_struct(column.type) else column


def _with_items(column: pa.Array, items: pa.Array) -> pa.Array:
    offsets = np.append(0, lists.lengths(column).cumsum())
    return pa.LargeListArray.from_arrays(offsets, items, mask=column.is_null())


def _column_as_text(column: pa.Array, name: str, source: str) -> pa.Array:
    """Casts a column to binary. Lists of at most one value, as TFXIO makes them, are unwrapped."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if _is_list(column.type):
        lengths = pc.list_value_length(column)
        if (pc.max(lengths).as_py() or 0) <= 1:
            column = pc.list_element(pc.if_else(pc.equal(lengths, 1), column, None), 0)
    if pa.types.is_nested(column.type):
        raise InputError(
            f'Column "{name}" of {source} holds {column.type}, where one text or number to a row '
            "is expected. Choose another column, or a field of this one as column.field."
        )
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    if not any(kind in str(column.type) for kind in ("binary", "string")):
        column = column.cast(pa.large_string())
    return column.cast(pa.large_binary())


def dicts_as_text(
    rows: Iterable[Mapping[str, Any]], names: Sequence[str], listed: Collection[str] = ()
) -> pa.Table:
    """Makes a table from rows whose values may differ in type. A missing key is a null."""
    rows = list(rows)

    def read(name: str) -> pa.Array:
        return objects_as_text((value_at(row, name) for row in rows), name in listed)

    return pa.table({name: read(name) for name in names})


def objects_as_text(values: Iterable[Any], may_be_lists: bool) -> pa.Array:
    return pa.array(map(_list_as_text if may_be_lists else _as_text, values), pa.large_binary())


def as_text(value: Any, may_be_list: bool) -> bytes | None:
    return _list_as_text(value) if may_be_list else _as_text(value)


def value_at(row: Mapping[str, Any], name: str) -> Any:
    if "." not in name or name in row:
        return row.get(name)
    root, _, rest = name.partition(".")
    return field_of(row.get(root), rest)


def field_of(value: Any, name: str) -> Any:
    """A list of objects has a list for each field."""
    if isinstance(value, SEQUENCES):
        return [field_of(item, name) for item in value]
    return value_at(value, name) if isinstance(value, Mapping) else None


def _list_as_text(value: Any) -> bytes | None:
    if not isinstance(value, SEQUENCES):
        return _as_text(value)
    separator = lists.SEPARATOR.encode()
    items = ((_as_text(item) or b"").replace(separator, b" ") for item in value)
    return separator.join([b"", *items, b""])


def _as_text(value: Any) -> bytes | None:
    if isinstance(value, str):
        return value.encode(errors="surrogatepass")
    if value is None or isinstance(value, bytes):
        return value
    if isinstance(value, (*SEQUENCES, dict)) or value != value:  # Not one value, or NaN.
        return None
    return (str(value).lower() if isinstance(value, bool) else str(value)).encode()
