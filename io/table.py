"""A DataFrame or an Arrow table, read as a file is."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa

from tokenmill.io import values
from tokenmill.io.reader import File, Reader, Rows
from tokenmill.spec import ReadSpec

_ROWS_PER_BATCH = 16384


class _InMemory(File):
    def stamp(self) -> None:
        return None


class TableReader(Reader):
    def __init__(self, table: Any, spec: ReadSpec, name: str) -> None:
        super().__init__(_InMemory(name, 1, name), spec, ())
        self.is_arrow, self.is_empty = isinstance(table, pa.Table | pa.RecordBatch), not len(table)
        self.table = table if self.is_arrow else table.rename(columns=str)
        if self.is_arrow:
            self.columns = list(values.names_in_schema(table.schema))
            return
        head = self.table.iloc[:1000].items()
        cells = ({n: value} for n, series in head if series.dtype == object for value in series)
        fields = (name for name in values.names_in_rows(cells) if name not in self.table.columns)
        self.columns = [*self.table.columns, *fields]

    def read(
        self, span: range, columns: Sequence[str], listed: Collection[str] = ()
    ) -> Iterator[Rows]:
        for start in range(0, len(self.table), _ROWS_PER_BATCH):
            batch = (self.table if self.is_arrow else self.table.iloc)[
                start : start + _ROWS_PER_BATCH
            ]
            yield Rows.after(start, pa.table({n: self._column(batch, n, listed) for n in columns}))

    def _column(self, batch: Any, name: str, listed: Collection[str]) -> pa.Array:
        if not self.is_arrow:
            series = batch[root := values.root_of(name, batch.columns)]
            if series.dtype == object:  # Its values may differ in type.
                found = series.where(series.notna(), None)
                if field := name[len(root) + 1 :]:
                    found = (values.field_of(value, field) for value in found)
                return values.objects_as_text(found, name in listed)
            batch = pa.table({root: pa.array(series, from_pandas=True)})
        return values.table_as_text(batch, [name], self.file.name, listed)[name]
