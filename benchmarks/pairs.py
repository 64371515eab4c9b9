"""Files of sentence pairs to time, made from public data."""

import csv
import itertools
import random
from pathlib import Path

from measure import DATA

FOREIGN = ["café", "Zürich", "naïve", "São Paulo", "“quoted”", "東京", "—", "Москва", "€5"]


def mrpc(split: str) -> list[tuple[str, str, str]]:
    lines = (DATA / "mrpc" / f"{split}.tsv").read_text().splitlines()[1:]
    return [(a, b, label) for label, _, _, a, b in (line.split("\t") for line in lines)]


def write(path: Path, rows: int) -> Path:
    """Pairs of about 260 bytes from MRPC's sentences, a tenth of them not ASCII."""
    pool = [text for pair in mrpc("train") for text in pair[:2] if text.isascii()]
    words = [word for text in pool for word in text.split()]
    draw = random.Random(0)
    with path.open("w") as file:
        file.write("sentence1\tsentence2\tlabel\n")
        for number in range(rows):
            # The added words keep rows distinct, so that no cache of whole texts can help.
            a, b = draw.choices(pool, k=2)
            x, y, z = draw.choices(words, k=3)
            z = draw.choice(FOREIGN) if number % 10 == 0 else z
            file.write(f"{a} {x} {y}\t{b} {z} {number % 9973}\t{number % 2}\n")
    return path


def write_mrpc(path: Path, rows: int | None = None, split: str = "train") -> Path:
    """The split itself, repeated if more rows are asked for."""
    real = mrpc(split)
    return _write_rows(path, itertools.islice(itertools.cycle(real), rows or len(real)))


def write_queries(path: Path, rows: int) -> Path:
    """Random pairs of customers' queries, whose lengths vary far more than MRPC's."""
    with (DATA / "banking77" / "train.csv").open(newline="") as file:
        queries = [" ".join(row["text"].split()) for row in csv.DictReader(file)]
    draw = random.Random(0)
    return _write_rows(path, ((*draw.choices(queries, k=2), "0") for _ in range(rows)))


def _write_rows(path: Path, rows) -> Path:
    lines = ("\t".join(row) + "\n" for row in [("sentence1", "sentence2", "label"), *rows])
    path.write_text("".join(lines))
    return path
