"""Input up to a limit is read, and input past it is refused under a cap on memory and time."""

import gzip
import json
import os
import random

import pyarrow as pa
import pytest
import tensorflow as tf
from forked import Command
from samples import write_csv
from saved_files import example, parquet_bytes, read, saved, workbook

import tokenmill
from tokenmill import InputError
from tokenmill.io import inputs, limits
from tokenmill.spec import ReadSpec
from tokenmill.transforms import label_check

GB = 1 << 30


def with_text(folder, name, text):
    rows = [{"text": text, "label": "1"}, {"text": "short", "label": "0"}]
    if name.endswith("tfrecord"):
        with tf.io.TFRecordWriter(str(folder / name)) as writer:
            for row in rows:
                writer.write(example([row["text"]], row["label"]))
        return folder / name
    forms = {
        "csv": f'text,label\n"{text}",1\nshort,0\n',
        "tsv": f"text\tlabel\r{text}\t1\rshort\t0\r",
        "jsonl": "\n".join(map(json.dumps, rows)),
        "json": json.dumps(rows),
        "parquet": parquet_bytes(text=[text, "short"], label=[1, 0]),
    }
    return saved(folder, name, forms[name.rpartition(".")[2]])


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl", "a.json", "a.parquet", "a.tfrecord"])
def test_a_row_may_be_as_long_as_the_limit_in_any_format(tmp_path, name):
    text = "w" * (limits.MAX_ROW_BYTES - 100)
    assert read(with_text(tmp_path, name, text))[::2] == ([(text, "1"), ("short", "0")], [])
    with pytest.raises(InputError, match=rf"{name}, (line|row|record) [12], .* over 8 MB"):
        read(with_text(tmp_path, name, text + "w" * 200))


def test_a_long_row_in_a_later_span_is_named_by_its_line(tmp_path):
    data = "text,label\n" + "a,1\n" * 99_999 + "w" * (9 << 20)
    with pytest.raises(InputError, match="line 100001, "):
        read(saved(tmp_path, "rows.csv", data), span_bytes=300_000)


def test_a_long_text_that_parquet_stores_once_comes_in_small_batches(tmp_path):
    texts = pa.DictionaryArray.from_arrays([0] * 100, ["w" * 500_000])
    (file,) = inputs.list_files(saved(tmp_path, "a.parquet", parquet_bytes(text=texts.cast("str"))))
    reader = inputs.open_file(file, ReadSpec(), ["text"])
    sizes = [len(rows.table) for rows in inputs.read_columns(reader, reader.whole(), ["text"])]
    assert sum(sizes) == 100 and max(sizes) < 20


def test_columns(tmp_path):
    def table(width):
        others = [f"a feature that is numbered {n}" for n in range(width - 2)]
        return write_csv(tmp_path / "a.csv", [[*others, "a", 1]], [*others, "text", "label"])

    assert read(table(limits.MAX_COLUMNS))[0] == [("a", "1")]
    with pytest.raises(InputError, match="20,001 columns"):
        read(table(limits.MAX_COLUMNS + 1))


def test_json_depth(tmp_path):
    def row(depth):
        nest = "[" * (depth - 1) + "]" * (depth - 1)
        return f'{{"text": "{"[" * 200}", "label": 1, "more": {nest}}}'

    rows = [row(limits.MAX_JSON_DEPTH), row(limits.MAX_JSON_DEPTH + 1), row(100_000)]
    reason = "JSON nested over 100 levels deep"
    assert read(saved(tmp_path, "a.jsonl", "\n".join(rows)))[1:] == (
        [1],
        [(2, reason), (3, reason)],
    )
    assert read(saved(tmp_path, "a.json", f"[{rows[0]}]"))[1] == [1]
    for deep in rows[1:]:
        with pytest.raises(InputError, match=f"a.json, line 2, has {reason}"):
            read(saved(tmp_path, "a.json", f"[{rows[0]},\n{deep}]"))


def test_files_that_cannot_be_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 100)
    packed = {"a.xlsx": workbook(A=[["a"]]), "a.parquet.gz": gzip.compress(parquet_bytes(a=[1]))}
    for name, data in packed.items():
        with pytest.raises(InputError, match=f"{name} unpacks to over"):
            read(saved(tmp_path, name, data))


def test_a_column_of_texts_is_no_label(tmp_path, vocab):
    rows = [(f"Where is the card that I ordered {n} days ago?", n % 2) for n in range(200)]
    source = write_csv(tmp_path / "rows.csv", rows)
    with pytest.raises(InputError, match='"text" holds texts, not labels.*Check --label'):
        tokenmill.preprocess(
            source, text="label", label="text", tokenizer=vocab, output=tmp_path / "a"
        )


def test_many_labels_are_not_taken_for_texts():
    draw = random.Random(0)
    for name, count in (("label {}", 50_000), ("Home > Kitchen > Tools > Kind {}", 10_000)):
        distinct = {name.format(draw.randrange(count)) for _ in range(5000)}
        label_check.refuse_texts(distinct, 5000, label_check.ROWS_TO_JUDGE_A_BATCH, "label")
    with pytest.raises(InputError, match="holds texts"):
        label_check.refuse_texts(distinct, len(distinct), label_check.ROWS_TO_JUDGE_ALL, "label")


def long_line(start):
    def write(path):
        path.write_bytes(start)
        os.truncate(path, GB)  # Which takes no room on the disk.

    return write


def bomb(start, filling):
    member = filling * (16 << 20)
    return lambda path: path.write_bytes(gzip.compress(start) + gzip.compress(member) * 640)


HEAD = b"text,label\ngood film,1\n"
PAST_A_LIMIT = {
    "line.csv": (long_line(HEAD), "line 3, starts a row of over 8 MB"),
    "line.tsv": (long_line(HEAD.replace(b",", b"\t")), "line 3, starts a row of over 8 MB"),
    "only_line.txt": (long_line(b"one line without an end"), "line 1, starts a row of over 8 MB"),
    "quote.csv": (long_line(HEAD + b'"never closed'), "line 3, starts a row of over 8 MB"),
    "line.jsonl": (long_line(b'{"text": "a", "label": 1}\n{"text": "'), "line 2, starts a row"),
    "bomb.csv.gz": (bomb(HEAD, b"a"), "line 3, starts a row of over 8 MB"),
    "blank.csv.gz": (bomb(HEAD, b"\n"), "8 MB of blank lines"),
    "bomb.json.gz": (bomb(b'[{"text": "', b"a"), "line 1, starts a row of over 8 MB"),
    "deep.json.gz": (bomb(b'{"data": [{"paragraphs": ', b"["), "levels deep"),
    "bomb.parquet.gz": (bomb(b"", b"a"), "does not start as Parquet"),
    "swapped.csv": (
        lambda path: write_csv(
            path, ((n % 2, f"the text of row {n}, which is no label") for n in range(2_000_000))
        ),
        "Check --label",
    ),
}


@pytest.mark.faults
@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_past_a_limit_the_refusal_is_quick_and_small(tmp_path, vocab, name):
    write, message = PAST_A_LIMIT[name]
    write(source := tmp_path / name)
    task = ["--task", "qa"] * name.startswith("deep")
    command = Command(
        "preprocess", source, *task, "--tokenizer", vocab, "--output", tmp_path / "out"
    )
    ended = command.wait(most_seconds=120, most_bytes=1.5 * GB)
    assert ended.status == 2 and message in ended.messages, ended.messages
    assert ended.cpu_seconds < 15 and not (tmp_path / "out").exists()


@pytest.mark.faults
def test_an_unclosed_quote_in_a_large_file_costs_one_row(tmp_path):
    source = saved(tmp_path, "rows.csv", HEAD + b'"open,0\n' + b"a good film,1\n" * 1_500_000)
    command = Command("vocab", source, "--kind", "word", "--output", tmp_path / "out")
    ended = command.wait(most_seconds=120, most_bytes=1.5 * GB)
    contents = json.loads((tmp_path / "out/manifest.json").read_text())
    assert (contents["rows"], contents["rejected"]) == (1_500_001, 1) and ended.cpu_seconds < 30
