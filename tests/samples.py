"""Inputs for tests, and readers of a dataset that share no code with tokenmill."""

import csv
import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("TOKENMILL_DATA", ROOT.parent / "shared" / "data"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="TOKENMILL_DATA has no public data sets")

CASED = "google-bert/bert-base-cased"
UNCASED = "google-bert/bert-base-uncased"
MULTILINGUAL = "google-bert/bert-base-multilingual-cased"
PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "film", "##s", "a", ","]


def write_csv(path, rows, header=("text", "label"), **dialect):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([header, *rows])
    return str(path)


def records(folder, split="train"):
    import tensorflow as tf

    shards = sorted(map(str, Path(folder).glob(f"{split}-*")))
    examples = map(tf.train.Example.FromString, tf.data.TFRecordDataset(shards).as_numpy_iterator())
    return [
        {
            name: list(getattr(f, f.WhichOneof("kind")).value)
            for name, f in e.features.feature.items()
        }
        for e in examples
    ]


def rejects(folder):
    lines = (line for path in Path(folder).glob("rejects/*.jsonl") for line in path.open())
    return sorted(map(json.loads, lines), key=lambda entry: (entry["file"], entry["line"] or 0))


def command(*words, **options):
    return subprocess.run(
        [sys.executable, "-m", "tokenmill", *map(str, words)],
        capture_output=True,
        text=True,
        **options,
    )


def random_texts(count, seed):
    """Words from all over Unicode, with the characters that tokenizers get wrong."""
    draw = random.Random(seed)
    blocks = [(0x20, 0x7F)] * 4 + [(0, 0x250), (0x300, 0x530), (0x600, 0xF00), (0x1100, 0x1200)]
    blocks += [(0x2000, 0x3100), (0x4E00, 0x4F00), (0xAC00, 0xAD00), (0xE000, 0x10000)]
    blocks += [(0x1F300, 0x1F700), (0x2B800, 0x2B930), (0x10000, 0x110000)]
    odd = [
        "[SEP]",
        "[UNK]",
        "##",
        "##s",
        "İ",
        "ΟΔΟΣ",
        "ß",
        "e\u0301",
        "\u200b",
        "\t",
        "\r\n",
        "\x0b",
    ]
    odd += [c * n for c in "aé한я" for n in (33, 34, 99, 100, 101, 450)] + ["the", "Playing", "  "]

    def word():
        if draw.random() < 0.3:
            return draw.choice(odd)
        block = draw.choice(blocks)
        return "".join(chr(draw.randrange(*block)) for _ in range(draw.randint(1, 6)))

    return [
        "".join(word() + draw.choice(["", " ", " "]) for _ in range(draw.randint(0, 12)))
        for _ in range(count)
    ]


def public_texts():
    """Yields the name and the texts of each public data file."""
    import gzip

    for path in sorted(p for p in DATA.glob("*/*") if p.is_file()):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        text = data.decode("latin-1" if path.name.startswith("esp") else "utf-8")
        if path.suffix == ".json":
            parts = [p for article in json.loads(text)["data"] for p in article["paragraphs"]]
            texts = [p["context"] for p in parts] + [q["question"] for p in parts for q in p["qas"]]
        elif "conll" in str(path) or path.suffix == ".bmes":
            sentences = text.split("\n\n")
            texts = [" ".join(row.split(" ")[0] for row in s.split("\n")) for s in sentences]
        else:
            texts = text.split("\n")
        yield f"{path.parent.name}/{path.name}", texts
