"""Rows that a parser gives one by one, as dicts: their columns, and their batches."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tokenmill.io import lines, values
from tokenmill.io.reader import Reject, Rows

HEAD_ROWS = 1000


def outline(value: Any) -> Any:
    """A value's keys without its texts, so that a head of long rows takes no room."""
    if isinstance(value, dict):
        return {key: outline(inner) for key, inner in value.items()}
    return [outline(item) for item in value[:1]] if isinstance(value, list) else None


def columns_of(head: Iterable[Any], expected: Sequence[str]) -> list[str]:
    found = values.names_in_rows(head)
    # The head's lists may all be empty, and so not show their fields.
    fields = (name for name in expected if "." in name and name.partition(".")[0] in found)
    return list(dict.fromkeys([*found, *fields]))


def find_fault(row: Any, columns: Sequence[str], listed: Collection[str]) -> str | None:
    """The reason why a row cannot be used, if there is one."""
    if not isinstance(row, dict):
        return "not a JSON object"
    for name in columns:
        value = values.value_at(row, name)
        items = value if name in listed and isinstance(value, list) else [value]
        if any(isinstance(item, list | dict) for item in items):
            return f'a list or an object in "{name}", where one text or number is expected'
    return None


def as_batches(
    numbered: Iterable[tuple[int, Any]], columns: Sequence[str], listed: Collection[str]
) -> Iterator[Rows]:
    """Takes each row with its line."""
    waiting: dict[int, list[bytes | None]] = {}
    rejects: list[Reject] = []
    line = size = 0

    def batch() -> Rows:
        table = pa.table(
            [pa.array([row[at] for row in waiting.values()], pa.large_binary()) for at in places],
            list(columns),
        )
        return Rows(table, np.array(list(waiting), np.int64), line, rejects)

    places = range(len(columns))
    for line, row in numbered:
        if reason := find_fault(row, columns, listed):
            rejects.append(Reject(line, reason, shown := json.dumps(row, ensure_ascii=False)))
            size += len(shown)
        else:
            waiting[line] = [values.as_text(values.value_at(row, n), n in listed) for n in columns]
            size += sum(map(len, filter(None, waiting[line])))
        size += 64  # About what Python spends on a row.
        if size >= lines.BLOCK_BYTES:
            yield batch()
            waiting, rejects, size = {}, [], 0
    yield batch()
