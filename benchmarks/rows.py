"""Endless rows of each task and script, drawn from public data, and files of them in each format.

A number or a word added to each row keeps any cache of whole texts from helping.
"""

import csv
import gzip
import itertools
import json
import random
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from measure import DATA

Rows = Iterator[dict]


def conll() -> list[dict]:
    blocks = (DATA / "conll2003/eng.train").read_text().strip().split("\n\n")
    found = ([line.split() for line in b.splitlines()] for b in blocks if "-DOCSTART-" not in b)
    return [{"tokens": [w[0] for w in words], "tags": [w[-1] for w in words]} for words in found]


def squad(name: str = "squad/dev-v1.1.json") -> list[dict]:
    return [
        {
            "question": question["question"],
            "context": paragraph["context"],
            "answers": {
                key: [a[key] for a in question["answers"]] for key in ("text", "answer_start")
            },
        }
        for article in json.loads((DATA / name).read_text())["data"]
        for paragraph in article["paragraphs"]
        for question in paragraph["qas"]
    ]


def multi30k(name: str) -> list[str]:
    return gzip.decompress((DATA / f"multi30k/{name}.gz").read_bytes()).decode().splitlines()


def _draws(pool: list) -> Iterator[tuple]:
    draw = random.Random(0)
    while True:
        yield draw.choice(pool), draw.randrange(99991)


def _paragraphs(name: str = "squad/dev-v1.1.json") -> list[str]:
    return sorted({" ".join(row["context"].split()) for row in squad(name)})


def _labelled(texts: list[str]) -> Rows:
    return ({"text": f"{text} {n}", "label": n % 3} for text, n in _draws(texts))


def english() -> Rows:
    return _labelled([s for p in _paragraphs() for s in re.split(r"(?<=\.) (?=[A-Z])", p)])


def scored() -> Rows:
    return (row | {"label": len(row["text"]) / 100} for row in english())


def queries() -> Rows:
    with (DATA / "banking77/train.csv").open(newline="") as file:
        return _labelled([row["text"] for row in csv.DictReader(file)])


def documents() -> Rows:
    draws = _draws(_paragraphs())
    while True:
        parts = [f"{text} {n}" for text, n in itertools.islice(draws, 12)]
        yield {"text": "\n".join(parts), "label": len(parts[0]) % 3}


def unspaced(language: str) -> Rows:
    """Runs of characters from anywhere in a paragraph, so that the same run seldom comes twice."""
    for text, n in _draws(_paragraphs(f"xquad/xquad.{language}.json")):
        start = n % max(1, len(text) - 40)
        yield {"text": f"{text[start : start + 40 + n % 97]} {n}", "label": n % 3}


def tagged() -> Rows:
    return (
        {"tokens": [*r["tokens"], str(n)], "tags": [*r["tags"], "O"]} for r, n in _draws(conll())
    )


def questions() -> Rows:
    return (row | {"context": f"{row['context']} {n}"} for row, n in _draws(squad()))


def translations() -> Rows:
    pairs = list(zip(multi30k("train.en"), multi30k("train.de"), strict=True))
    return ({"source": f"{en} {n}", "target": f"{de} {n}"} for (en, de), n in _draws(pairs))


def take(rows: Rows, megabytes: float) -> list[dict]:
    """About as many as fill that size as JSON Lines."""
    first = list(itertools.islice(rows, 1000))
    size = len(json.dumps(first, ensure_ascii=False).encode())
    return first + list(itertools.islice(rows, max(0, int(megabytes * 1e9 / size) - 1000)))


def write(path: Path, rows: list[dict]) -> Path:
    """In the format that the name says. Sources in a .en file get their targets in a .de file."""
    kind = path.suffixes[0]
    if kind == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=50_000)
    elif kind == ".tfrecord":
        _write_examples(path, rows)
    elif kind == ".en":
        _write_lines(path, (row["source"] for row in rows))
        _write_lines(path.with_suffix(".de"), (row["target"] for row in rows))
    elif kind == ".conll":
        _write_lines(path, ("".join(map("{} {}\n".format, *row.values())) for row in rows))
    elif kind == ".jsonl":
        _write_lines(path, (json.dumps(row, ensure_ascii=False) for row in rows))
    else:
        is_gzip = path.suffix == ".gz"
        with gzip.open(path, "wt", 1) if is_gzip else path.open("w", newline="") as file:
            dialect = {"delimiter": "\t"} if kind == ".tsv" else {"quoting": csv.QUOTE_NONNUMERIC}
            csv.writer(file, **dialect).writerows([rows[0], *map(dict.values, rows)])
    return path


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w") as file:
        file.writelines(line + "\n" for line in lines)


def _write_examples(path: Path, rows: list[dict]) -> None:
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(path)) as writer:
        for row in rows:
            example = tf.train.Example()
            example.features.feature["text"].bytes_list.value.append(row["text"].encode())
            example.features.feature["label"].int64_list.value.append(row["label"])
            writer.write(example.SerializeToString())
