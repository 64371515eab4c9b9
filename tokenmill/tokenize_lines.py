"""`tokenmill tokenize`: a line out for each line in."""

import json
from collections.abc import Iterator
from typing import Any

from tokenmill import files
from tokenmill.errors import InputError
from tokenmill.io import check, inputs, pipe, text
from tokenmill.spec import ReadSpec, TokenizeSpec
from tokenmill.tokenizer import Tokenizer


def tokenize_lines(name: str, source: str, spec: TokenizeSpec) -> Iterator[str]:
    """Yields the output in blocks of whole lines, as the input arrives."""
    tokenizer = Tokenizer.load(name, spec.lowercase)
    reading = ReadSpec(format="text", encoding=spec.encoding)
    if (
        source != "-"
        and files.exists(source)
        and not files.is_folder(source)
        and not files.size(source)
    ):
        return
    for file in [pipe.standard_input(reading)] if source == "-" else inputs.list_files(source):
        reader = text.Reader(file, reading, ())
        for rows in inputs.read_columns(reader, reader.whole(), ["text"]):
            check.check_text(rows, ())
            for reject in rows.rejects:
                raise InputError(f"{file.name}, line {reject.line}, is not text. See --encoding.")
            lines = rows.table["text"].to_pylist()
            if spec.decode:
                places = (f"{file.name}, line {number}" for number in rows.lines)
                results = [
                    _decode(tokenizer, *line, spec) for line in zip(lines, places, strict=True)
                ]
            else:
                cut = tokenizer.pieces if spec.pieces else tokenizer.encode
                found = cut(lines, spec.special_tokens, spec.max_pieces)
                results = [json.dumps(row, ensure_ascii=False) for row in found]
            yield "".join(result + "\n" for result in results)


def _decode(tokenizer: Tokenizer, line: str, place: str, spec: TokenizeSpec) -> str:
    try:
        row: Any = json.loads(line.strip() or "[]")
        if not isinstance(row, list) or not all(type(item) in (int, str) for item in row):
            raise ValueError
        ids = [tokenizer.to_ids(item) if isinstance(item, str) else item for item in row]
        return tokenizer.decode(ids, spec.special_tokens).replace("\n", " ")
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}, is not a JSON array of ids or pieces, like [7, 42].") from error
    except IndexError as error:
        raise InputError(f"{place}: {error} Was it made with this tokenizer?") from error
