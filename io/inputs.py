"""From what the user names (paths, globs, folders, tables in memory) to readers."""

import importlib
import itertools
import json
import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tokenmill import files
from tokenmill.errors import InputError
from tokenmill.io import columns, conll, csv, json_array, limits, lines, squad
from tokenmill.io.reader import File, Reader, Rows
from tokenmill.spec import ReadSpec

# Also matches names such as train.tfrecord-00000-of-00010.gz and part-0.snappy.parquet.
_FORMAT_IN_NAME = re.compile(
    r".*[._](?:(?P<csv>csv)|(?P<tsv>tsv|tab|txt)|(?P<jsonl>jsonl?|ndjson)|(?P<parquet>parquet|pq)"
    r"|(?P<tfrecord>tfrecords?|tfrec|tfr)|(?P<conll>(?<=\.)(?:conll[ul]?|bmes|bio|iob2?|bioes))"
    r"|(?P<xlsx>xls[xm])|(?P<spreadsheet>xlsb?|ods))(?![a-z])"
)
# What Spark and Excel leave beside the data, and hidden files.
_BESIDE_DATA = re.compile(r"(^|/)(\.|~\$|_(SUCCESS|committed|started|(common_)?metadata))[^/]*$")
_BYTES_TO_FIND_A_KEY = 64 << 20


def is_table(source: Any) -> bool:
    return isinstance(source, pa.Table | pa.RecordBatch) or hasattr(source, "iloc")


def patterns(source: Any) -> list[str]:
    sources = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(sources, Sequence) or not all(
        isinstance(s, str | os.PathLike) for s in sources
    ):
        raise InputError("An input must be a path, a list of paths, a DataFrame or an Arrow table.")
    return [os.path.expanduser(pattern) for pattern in sources]


def list_files(source: Any) -> list[File]:
    """Expands a path, a glob or a folder, or a list of them. A file named twice is read once."""
    found: dict[str, File] = {}
    for pattern in patterns(source):
        if not (sizes := _expand(pattern)):
            raise InputError(f"No file matches {pattern}. Check the path.")
        for name, size in sizes.items():
            found.setdefault(files.resolve(name), File(files.absolute(name), size, name))
    for file in (file for file in found.values() if not file.size):
        if files.is_local(file.path) and not os.path.isfile(file.path):
            raise InputError(
                f"{file.name} is a pipe or a device. Save it to a file, and give that."
            )
        if file.codec or format_in_name(file) in ("parquet", "xlsx"):
            raise file.damaged("it is empty, which no file of its kind is")
    if not any(file.size for file in found.values()):
        raise _emptiness(next((file.name for file in found.values()), "The list of files"))
    return [file for file in found.values() if file.size]


def _expand(pattern: str) -> dict[str, int]:
    """The size of each file that is named."""
    try:
        if files.is_folder(pattern):
            names = files.walk(pattern, follows_links=True)
            paths = [files.join(pattern, n) for n in names if not re.search(r"(^|/)([._]|~\$)", n)]
            return dict(zip(paths, files.each(files.size, paths, pattern), strict=True))
        if files.exists(pattern):
            return {pattern: files.size(pattern)}
    except OSError as error:
        raise InputError(f"{pattern} cannot be read ({error}). Mend or move that file.") from error
    # As in a whole name, a bracket is first taken for itself.
    sizes = files.match(pattern.replace("[", "[[]")) if "[" in pattern else {}
    matched = (sizes or files.match(pattern)).items()
    return {
        p: size for p, size in matched if _BESIDE_DATA.search(pattern) or not _BESIDE_DATA.search(p)
    }


def format_in_name(file: File) -> str | None:
    named = _FORMAT_IN_NAME.match(posixpath.basename(file.path).lower())
    return named.lastgroup if named else None


def open_file(
    file: File, spec: ReadSpec, expected: Sequence[str], usual: str | None = None
) -> Reader:
    """`usual` is the format of a text file that is not named as a table, nor has a table's header."""
    format = file.format or spec.format or format_in_name(file) or "csv"
    if format == "jsonl":
        format = _kind_of_json(file, spec, expected)
    if format == "spreadsheet":
        raise InputError(
            f"{file.name} is a kind of spreadsheet that is not read. Save it as .xlsx."
        )
    reader = _reader_of(format)(file, spec, expected)
    if not usual or file.format or spec.format or not isinstance(reader, csv.Reader):
        return reader
    if format_in_name(file) in (None, "tsv") and not reader.has_lists(expected):
        return _reader_of(usual)(file, spec, expected)
    if usual == "conll" and (sentences := conll.Reader(file, spec, expected)).is_saved_as_table:
        return sentences
    return reader


def _kind_of_json(file: File, spec: ReadSpec, expected: Sequence[str]) -> str:
    head = lines.read_head(file, spec)[0]
    for name in expected if b"\n{" not in head else ():
        if re.search(rb'"%s":\s*\{\s*"\d+":' % re.escape(name.encode()), head):
            raise InputError(
                f'{file.name} holds "{name}" as a whole column, as pandas writes by default. '
                'Write it a row at a time, with to_json(orient="records").'
            )
    if not spec.format and squad.is_nested(head):
        return "squad"
    return "json_array" if json_array.starts(head) else "jsonl"


def _reader_of(format: str) -> type[Reader]:
    return importlib.import_module(f"tokenmill.io.{format}").Reader


def first_with_rows(readers: Iterable[Reader], most: int) -> list[Reader]:
    """Passes over empty files, such as Spark leaves, but refuses an input that has only those."""
    first = next(readers := iter(readers))
    filled = (reader for reader in itertools.chain([first], readers) if not reader.is_empty)
    if found := list(itertools.islice(filled, most)):
        return found
    raise _emptiness(first.file.name)


def _emptiness(name: str) -> InputError:
    return InputError(f"{name} is empty: it has no rows. Give at least one.")


def read_columns(
    reader: Reader,
    span: range,
    names: Sequence[str],
    optional: Collection[str] = (),
    listed: Collection[str] = (),
) -> Iterator[Rows]:
    """Reads a span under the job's names for its columns. An absent optional one is null."""
    actual = match_columns(reader, names, optional)
    lists = [actual[name] for name in listed if name in actual]
    with reader.unchanged():
        for rows in reader.read(span, list(dict.fromkeys(actual.values())), lists):
            _refuse_long_rows(rows, reader.file.name)
            absent = pa.nulls(len(rows.table), pa.large_binary())
            rows.table = pa.table(
                {n: rows.table[actual[n]] if n in actual else absent for n in names}
            )
            yield rows


def _refuse_long_rows(rows: Rows, name: str) -> None:
    """For the formats whose library hands over a row of any length."""
    if rows.table.nbytes > limits.MAX_ROW_BYTES:
        sizes = sum(
            pc.binary_length(column).fill_null(0).to_numpy() for column in rows.table.columns
        )
        for line in rows.lines[np.greater(sizes, limits.MAX_ROW_BYTES)]:
            raise limits.row_too_long(f"{name}, row {line}")


def has_columns(reader: Reader, names: Iterable[str]) -> bool:
    return all(columns.find(name, reader.columns, reader.file.name) for name in names)


def match_columns(
    reader: Reader, names: Sequence[str], optional: Collection[str] = ()
) -> dict[str, str]:
    source, actual = reader.file.name, {}
    for name in names:
        if found := columns.find(name, reader.columns, source):
            actual[name] = found
        elif reader.has_loose_keys and (name in optional or _has_key_further_down(reader, name)):
            actual[name] = name
        elif name not in optional:
            columns.require(name, reader.columns, source)
    return actual


def _has_key_further_down(reader: Reader, name: str) -> bool:
    key = json.dumps(name.rpartition(".")[2], ensure_ascii=False).encode()
    with reader.file.open(reader.spec.encoding, only_head=True) as stream:
        if is_found := bool(
            re.search(re.escape(key) + rb"\s*:", stream.read(_BYTES_TO_FIND_A_KEY))
        ):
            reader.columns.append(name)  # So that each span's worker need not look again.
    return is_found


def stage_table(reader: Reader, path: str, names: Sequence[str], *kinds: Collection[str]) -> File:
    """Workers may be other machines, so a table goes to them as a file. See `read_columns`."""
    schema = pa.schema(dict.fromkeys(names, pa.large_binary()))
    with (
        files.create(path) as stream,
        pq.ParquetWriter(stream, schema, compression="none", use_dictionary=False) as writer,
    ):
        for rows in read_columns(reader, range(1), names, *kinds):
            writer.write_table(rows.table)
    return File(path, files.size(path), reader.file.name, format="parquet")
