"""What holds for any table, over seeded random ones, through the whole job."""

import csv
import gzip
import io
import json
import random

import pytest
import tensorflow as tf
import tensorflow_transform as tft
from samples import random_texts, records, rejects
from saved_files import parquet_bytes, saved, workbook

import tokenmill
from tokenmill.beam_jobs import job

LABELS = {"pos": 1, " pos ": 1, "POS": 1, "neg": 0, "": None, "other": None}


def random_rows(draw, count):
    """Each has an id of its own. Some lack a text or a known label."""
    texts = random_texts(count, draw.random())
    marks = ["", "", '"', ",", ";", "|", "\n", '",\n"', "\\"]
    return [
        {
            "id": f"<{number}>",
            "text": " " if draw.random() < 0.05 else f"{draw.choice(marks)}good {text}",
            "label": draw.choices(list(LABELS), [9, 1, 1, 9, 1, 1])[0],
        }
        for number, text in enumerate(texts)
    ]


def delimited(rows, draw):
    names = draw.sample(list(rows[0]), 3)
    dialect = {"delimiter": draw.choice(",;|\t"), "quoting": csv.QUOTE_ALL}
    writer = csv.DictWriter(text := io.StringIO(), names, **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def sheet(rows, draw):
    for row in rows:  # A workbook cannot hold control characters.
        row["text"] = "".join(filter(str.isprintable, row["text"]))
    return workbook(Rows=[list(rows[0]), *(list(row.values()) for row in rows)])


WRITERS = {
    "csv": delimited,
    "CSV.gz": lambda rows, draw: gzip.compress(delimited(rows, draw)),
    "jsonl": lambda rows, _: "\n".join(json.dumps(row, ensure_ascii=False) for row in rows),
    "json": lambda rows, draw: json.dumps(rows, indent=draw.choice([None, 1])),
    "parquet": lambda rows, _: parquet_bytes(**{n: [row[n] for row in rows] for n in rows[0]}),
    "xlsx": sheet,
}


@pytest.mark.parametrize("seed", range(3))
def test_each_row_is_stored_as_served_or_else_rejected_once(tmp_path, vocab, monkeypatch, seed):
    draw = random.Random(seed)
    monkeypatch.setattr(job, "SIZES", job.Sizes(draw.randint(50, 3000), draw.randint(9000, 40000)))
    rows, kinds = random_rows(draw, 400), [*WRITERS, "csv", "csv"]
    cuts = [0, *sorted(draw.sample(range(1, 400), len(kinds) - 1)), 400]
    (tmp_path / "in").mkdir()
    for kind, start, stop in zip(kinds, cuts, cuts[1:], strict=False):
        saved(tmp_path / "in", f"{start}.{kind}", WRITERS[kind](rows[start:stop], draw))
    output = tmp_path / "data"
    splits = tokenmill.preprocess(
        tmp_path / "in",
        output=output,
        **({"learn_vocab": "char"} if seed % 3 == 2 else {"tokenizer": vocab}),
        keep="id",
        labels=["neg", "pos"],
        max_length=draw.randint(4, 60),
        max_rejected=1,
        min_coverage=0,
        train_shards=draw.randint(1, 4),
    )["splits"].values()

    stored = sorted(records(output) + records(output, "valid"), key=lambda r: int(r["id"][0][1:-1]))
    good = [row for row in rows if row["text"].strip() and LABELS[row["label"]] is not None]
    bad = [row["id"] for row in rows if row not in good]
    assert [(r["id"][0].decode(), r["label"][0]) for r in stored] == [
        (row["id"], LABELS[row["label"]]) for row in good
    ]
    assert sorted(entry["row"]["id"] for entry in rejects(output)) == sorted(bad)
    assert [sum(s[n] for s in splits) for n in ("examples", "rejected")] == [len(good), len(bad)]

    graph = tft.TFTransformOutput(str(output)).transform_features_layer()
    served = graph({"text": tf.constant([row["text"] for row in good])})
    for name in ("input_word_ids", "input_mask", "segment_ids"):
        assert served[name].to_list() == [record[name] for record in stored]


@pytest.mark.parametrize("seed", range(3))
def test_offsets_slice_the_raw_text(tmp_path, seed):
    """Over a vocabulary of single letters, each piece's slice is its letter as it was written."""
    draw, letters = random.Random(seed), "aeßяωก語"
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *letters, *(f"##{letter}" for letter in letters)]
    tokenizer = tokenmill.Tokenizer.load(saved(tmp_path, "vocab.txt", "\n".join(pieces)))
    others = [" ", "  ", "\t", "\n", "\u00a0", "\u200b", "\x00", "\ufffd"]
    texts = ["".join(draw.choices([*letters, *others], k=30)) for _ in range(100)]
    for text, tokens in zip(texts, tokenizer.tokens(texts), strict=True):
        written = [(at, at + 1, letter) for at, letter in enumerate(text) if letter in letters]
        assert [(t.start, t.end, t.piece.removeprefix("##")) for t in tokens] == written
