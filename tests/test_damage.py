"""A file that is cut short, damaged or changed fails by name. It never gives fewer rows."""

import bz2
import gzip
import io
import json
import os
import random
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from samples import write_csv
from saved_files import example, read, saved, workbook

import tokenmill
from tokenmill import InputError
from tokenmill.beam_jobs import spans
from tokenmill.io import inputs
from tokenmill.trainer import dataset as stored

ROWS = [(f"row {n}", str(n % 2)) for n in range(40)]
OBJECTS = [{"text": text, "label": label} for text, label in ROWS]
CSV = ("text,label\n" + "".join(f"{text},{label}\n" for text, label in ROWS)).encode()


def parquet(_):
    table, buffer = pa.Table.from_pylist(OBJECTS), io.BytesIO()
    pq.write_table(table, buffer, row_group_size=15, write_page_checksum=True)
    return buffer.getvalue()


def tfrecords(folder):
    with tf.io.TFRecordWriter(str(folder / "plain")) as writer:
        for text, label in ROWS:
            writer.write(example([text], label))
    return (folder / "plain").read_bytes()


WRITERS = {
    "rows.csv.gz": lambda _: gzip.compress(CSV),
    "rows.csv.bz2": lambda _: bz2.compress(CSV),
    "rows.csv.zst": lambda _: pa.compress(CSV, "zstd", asbytes=True),
    "rows.json": lambda _: json.dumps(OBJECTS).encode(),
    "rows.parquet": parquet,
    "rows.tfrecord.gz": lambda folder: gzip.compress(tfrecords(folder)),
    "rows.xlsx": lambda _: workbook(Data=[("text", "label"), *ROWS]),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_cut_anywhere_is_refused(tmp_path, name):
    data = WRITERS[name](tmp_path)
    assert read(saved(tmp_path, name, data))[0] == ROWS
    for length in [0, len(data) - 1, *random.Random(0).sample(range(len(data)), 60)]:
        with pytest.raises(InputError, match=name):
            read(saved(tmp_path, name, data[:length]))


# The other formats carry no checksum, by which a changed letter could be known.
@pytest.mark.parametrize(
    "name", ["rows.csv.gz", "rows.csv.bz2", "rows.parquet", "rows.tfrecord", "rows.xlsx"]
)
def test_a_flipped_bit_is_refused_or_harmless(tmp_path, name):
    data, draw, refused = WRITERS.get(name, tfrecords)(tmp_path), random.Random(0), 0
    for _ in range(150):
        damaged = bytearray(data)
        damaged[draw.randrange(len(data))] ^= 1 << draw.randrange(8)
        try:
            rows, _, rejects = read(saved(tmp_path, name, bytes(damaged)), span_bytes=500)
        except InputError as error:
            assert name in str(error)
            refused += 1
        else:
            assert (rows, rejects) == (ROWS, [])
    assert refused > 30


def rewrite(path):
    status = os.stat(path)
    path.write_bytes(path.read_bytes().replace(b"row", b"ROW"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns + 10**9))


@pytest.mark.parametrize(
    "change",
    [rewrite, os.remove, lambda p: os.truncate(p, 99), lambda p: p.write_bytes(CSV + b"more,1\n")],
    ids=["rewritten", "removed", "cut", "appended"],
)
def test_a_file_that_changes_between_spans_is_refused(tmp_path, change):
    (file,) = inputs.list_files(path := saved(tmp_path, "rows.csv", CSV))
    reader = inputs.open_file(file, tokenmill.spec.ReadSpec(), ["text"])
    first, second, *_ = reader.spans(120)
    assert sum(len(rows.table) for rows in inputs.read_columns(reader, first, ["text"])) == 14
    change(path)
    with pytest.raises(InputError, match="rows.csv changed while it was being read"):
        list(inputs.read_columns(reader, second, ["text"]))


def test_a_job_whose_input_shrinks_after_its_launch_fails(tmp_path, vocab, monkeypatch):
    source, expand = write_csv(tmp_path / "rows.csv", ROWS), spans.ListTasks.expand

    def shrink_and_expand(*arguments):
        write_csv(source, ROWS[:20])
        return expand(*arguments)

    monkeypatch.setattr(spans.ListTasks, "expand", shrink_and_expand)
    with pytest.raises(InputError, match="rows.csv changed"):
        tokenmill.preprocess(source, tokenizer=vocab, output=tmp_path / "data")
    assert not (tmp_path / "data/manifest.json").exists()


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("damage", [flip_a_bit, os.remove, lambda path: os.truncate(path, 9)])
@pytest.mark.parametrize("name", ["train-00001-of-00003", "valid-00000-of-00001"])
def test_a_damaged_shard_stops_training_by_name(tmp_path, dataset, name, damage):
    damage(shutil.copytree(dataset, tmp_path / "data") / name)
    with pytest.raises(InputError, match=f"data/{name} is missing or damaged"):
        tokenmill.train(tmp_path / "data", output=tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_damage_in_a_split_too_large_to_check_first_is_named_too(tmp_path, dataset, monkeypatch):
    monkeypatch.setattr(stored, "_MOST_BYTES_READ_TWICE", 0)
    flip_a_bit(shutil.copytree(dataset, tmp_path / "data") / "train-00001-of-00003")
    with pytest.raises(InputError, match="train-00001-of-00003 is missing or damaged"):
        tokenmill.train(tmp_path / "data", output=tmp_path / "model")


def test_a_dataset_without_its_graph_is_refused_before_training(tmp_path, dataset):
    (shutil.copytree(dataset, tmp_path / "data") / "transform_fn/saved_model.pb").unlink()
    with pytest.raises(InputError, match="saved_model.pb is missing"):
        tokenmill.train(tmp_path / "data", output=tmp_path / "model")
    assert not (tmp_path / "model").exists()
