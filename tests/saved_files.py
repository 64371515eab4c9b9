"""Files of each format, written by other libraries, and what tokenmill's readers make of them."""

import io

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

from tokenmill.io import check, inputs
from tokenmill.spec import ReadSpec


def read(path, names=("text", "label"), span_bytes=1 << 20, **options):
    """Returns the good rows, their lines, and each reject's line and reason."""
    (file,) = inputs.list_files(path)
    (reader,) = inputs.first_with_rows([inputs.open_file(file, ReadSpec(**options), names)], 1)
    rows, numbers, rejects, above = [], [], [], 0
    for span in reader.spans(span_bytes):
        last = 0
        for batch in inputs.read_columns(reader, span, names):
            check.check_text(batch, names[:1])
            rows += [tuple(row.values()) for row in batch.table.to_pylist()]
            numbers += (batch.lines + above).tolist()
            rejects += [(reject.line + above, reject.reason) for reject in batch.rejects]
            last = batch.last_line
        above += last
    return rows, numbers, sorted(rejects)


def saved(tmp_path, name, data):
    (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return tmp_path / name


def example(text, label):
    record = tf.train.Example()
    record.features.feature["text"].bytes_list.value.extend(t.encode() for t in text)
    record.features.feature["label"].int64_list.value.append(int(label))
    return record.SerializeToString()


def parquet_bytes(**columns):
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()
