import collections
import hashlib
import json
import math
import shutil

import apache_beam as beam
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from samples import (
    CASED,
    DATA,
    UNCASED,
    command,
    needs_data,
    random_texts,
    records,
    rejects,
    write_csv,
)
from tfx_bsl.public import tfxio
from transformers import AutoTokenizer

import tokenmill

REVIEWS = [("good film", "pos"), ("bad films", "neg"), ("a film", "neg")]


def column(folder, name, split="train"):
    return [row[name][0] for row in records(folder, split)]


def checksums(manifest):
    return [file["sha256"] for split in manifest["splits"].values() for file in split["files"]]


def expected_features(checkpoint, firsts, seconds, **options):
    tokenizer = AutoTokenizer.from_pretrained(checkpoint, split_special_tokens=True)
    encoded = tokenizer(list(firsts), list(seconds), truncation=True, **options)
    return list(
        zip(*map(encoded.get, ["input_ids", "token_type_ids", "attention_mask"]), strict=True)
    )


def stored_features(rows):
    return [(row["input_word_ids"], row["segment_ids"], row["input_mask"]) for row in rows]


@needs_data
def test_mrpc_from_the_command_line(tmp_path):
    train, valid = DATA / "mrpc/train.tsv", DATA / "mrpc/dev.tsv"
    columns = ["--text", "#1 String", "--text", "#2 String", "--label", "Quality"]
    done = command(
        "preprocess", train, "--valid", valid, *columns, "--tokenizer", CASED, "--output", tmp_path
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "3,668" in done.stdout
    for split, path in (("train", train), ("valid", valid)):
        labels, _, _, firsts, seconds = zip(
            *(line.split("\t") for line in path.read_text().splitlines()[1:]), strict=True
        )
        rows, order = records(tmp_path, split), sorted if split == "train" else list
        expected = zip(
            expected_features(CASED, firsts, seconds, max_length=128), labels, strict=True
        )
        stored = zip(stored_features(rows), (str(row["label"][0]) for row in rows), strict=True)
        assert order(stored) == order(expected)


@pytest.mark.parametrize("pad", [False, True])
def test_records_and_the_moved_graph_both_equal_transformers(tmp_path, pad):
    firsts, seconds = (["x" + text for text in random_texts(300, seed)] for seed in (4, 5))
    table = pa.table({"#1 A": firsts, "b": seconds, "label": [0, 1] * 150})
    manifest = tokenmill.preprocess(
        table,
        valid=table,
        text=["#1 A", "b"],
        tokenizer=UNCASED,
        max_length=24,
        pad=pad,
        min_coverage=0,
        output=tmp_path / "made",
    )
    folder = shutil.move(tmp_path / "made", tmp_path / "moved")
    padding = "max_length" if pad else False
    expected = expected_features(UNCASED, firsts, seconds, max_length=24, padding=padding)
    assert stored_features(records(folder, "valid")) == expected
    whole = expected_features(UNCASED, firsts, seconds, max_length=9999)
    assert manifest["splits"]["valid"]["truncated"] == sum(len(row[0]) > 24 for row in whole) > 0

    graph = tft.TFTransformOutput(str(folder))
    assert set(graph.raw_feature_spec()) == {"#1 A", "b", "label"}
    assert graph.vocabulary_by_name("labels") == [b"0", b"1"]
    assert graph.vocabulary_size_by_name("vocab") == 30522
    served = graph.transform_features_layer()(
        {"#1 A": tf.constant(firsts), "b": tf.constant(seconds)}
    )
    stored = next(iter(tf.data.TFRecordDataset(str(folder / "valid-00000-of-00001")).batch(300)))
    for features in (served, tf.io.parse_example(stored, graph.transformed_feature_spec())):
        assert [row.numpy().tolist() for row in features["input_word_ids"]] == [
            e[0] for e in expected
        ]
    if pad:
        assert graph.transformed_feature_spec()["input_mask"] == tf.io.FixedLenFeature(
            [24], tf.int64
        )
        source = tfxio.TFExampleRecord(
            str(folder / "train-*"), schema=graph.transformed_metadata.schema
        )
        options = tfxio.TensorFlowDatasetOptions(batch_size=8, label_key="label")
        features, labels = next(iter(source.TensorFlowDataset(options)))
        assert (features["input_word_ids"].shape, labels.shape) == ((8, 24), (8,))


def test_shards_are_mixed_complete_and_the_same_on_any_workers(tmp_path, vocab, small_sizes):
    rows = [(f"good\nfilm {n % 3500}", f"class {n // 400}", n) for n in range(4000)]
    source = write_csv(tmp_path / "sorted.csv", rows, ("text", "label", "id"))

    def run(name, **options):
        return tokenmill.preprocess(
            source, tokenizer=vocab, keep="id", min_coverage=0, output=tmp_path / name, **options
        )

    manifest = run("one", direct_num_workers=1)
    train, valid = (list(map(int, column(tmp_path / "one", "id", s))) for s in ("train", "valid"))
    assert sorted(train + valid) == list(range(4000))
    assert valid == sorted(valid) and 300 < len(valid) < 500
    assert not {n % 3500 for n in train} & {n % 3500 for n in valid}
    for start in range(0, len(train) - 300, 100):
        counts = collections.Counter(n // 400 for n in train[start : start + 300])
        assert len(counts) == 10 and max(counts.values()) < 55
    files = manifest["splits"]["train"]["files"]
    assert len(files) > 1
    for file in files:
        assert (
            hashlib.sha256((tmp_path / "one" / file["name"]).read_bytes()).hexdigest()
            == file["sha256"]
        )

    processes = run("three", direct_num_workers=3, direct_running_mode="multi_processing")
    assert checksums(processes) == checksums(manifest)
    for name in ("stats/statistics.json", "stats/Split-train/FeatureStats.pb", "report.html"):
        assert (tmp_path / "three" / name).read_bytes() == (tmp_path / "one" / name).read_bytes()
    run("reseeded", seed=5, train_shards=7)
    assert list(map(int, column(tmp_path / "reseeded", "id", "valid"))) != valid
    assert (tmp_path / "reseeded" / "train-00006-of-00007").exists()


def test_bad_rows_are_rejected_with_their_file_and_line(tmp_path, vocab, small_sizes):
    train = tmp_path / "train.csv"
    train.write_bytes(
        b"text,label\n" + b'"good\nfilm",pos\n' * 900 + b"a,b,c\n,pos\nbad,\n\xff,neg\nbad,neg\n"
    )
    valid = write_csv(tmp_path / "valid.csv", [*REVIEWS * 100, ("good", "POS"), ("bad", "meh")])
    manifest = tokenmill.preprocess(train, valid=valid, tokenizer=vocab, output=tmp_path / "data")
    counts = {
        name: (split["examples"], split["rejected"]) for name, split in manifest["splits"].items()
    }
    assert counts == {"train": (901, 4), "valid": (301, 1)}
    found = rejects(tmp_path / "data")
    assert [(entry["file"], entry["line"]) for entry in found] == [
        *((str(train), line) for line in range(1802, 1806)),
        (valid, 303),
    ]
    assert found[0]["row"] == "a,b,c"
    assert (found[-1]["reason"], found[-1]["row"]) == (
        "a label that training never saw",
        {"text": "bad", "label": "meh"},
    )
    assert column(tmp_path / "data", "label", "valid")[-4:] == [1, 0, 0, 1]


def test_too_many_rejects_fail_and_the_next_run_replaces_what_is_left(tmp_path, vocab):
    source = write_csv(tmp_path / "rows.csv", [*REVIEWS, ("", "pos"), (" ", "neg")])
    output = tmp_path / "data"
    options = ["--tokenizer", vocab, "--output", output, "--valid-fraction", "0"]
    done = command("preprocess", source, *options, "--direct_running_mode", "multi_processing")
    assert done.returncode == 2
    assert "--max-rejected" in done.stderr and '2 x empty text in "text"' in done.stderr
    assert "Traceback" not in done.stderr
    assert len(rejects(output)) == 2 and not (output / "manifest.json").exists()

    write_csv(source, REVIEWS)
    tokenmill.preprocess(source, tokenizer=vocab, output=output, valid_fraction=0, train_shards=5)
    assert rejects(output) == [] and len(records(output)) == 3
    (output / "notes.txt").write_text("mine")
    with pytest.raises(tokenmill.InputError, match="--overwrite"):
        tokenmill.preprocess(source, tokenizer=vocab, output=output)
    tokenmill.preprocess(source, tokenizer=vocab, output=output, valid_fraction=0, overwrite=True)
    assert sorted(path.name for path in output.iterdir() if path.is_file()) == [
        "manifest.json",
        "notes.txt",
        "report.html",
        "train-00000-of-00001",
    ]
    assert not (output / "_tokenmill_unfinished").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train": "absent.csv"}, "No file matches absent.csv"),
        ({"train": "empty.csv"}, "empty.csv is empty"),
        ({"train": "header.csv"}, "no rows"),
        ({"label": "lable"}, 'Its columns are: text, label. Did you mean "label"'),
        ({"label": "text"}, "both a text and the label"),
        ({"keep": "label"}, "would replace the feature"),
        ({"max_length": 2}, "Make it 3 or more"),
        ({"task": "rank"}, "Choose one of: classify"),
        ({"max_lenght": 9}, 'Did you mean "max_length"'),
        ({"labels": {"neg": 1, "pos": 2}}, "ids 0 to n-1"),
        ({"output": "theirs"}, "did not write .notes.txt"),
        ({"output": "theirs", "overwrite": True}, "did not write"),
        ({"output": "."}, "holds the input"),
    ],
)
def test_a_wrong_request_touches_nothing(tmp_path, vocab, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    write_csv("rows.csv", REVIEWS)
    write_csv("header.csv", [])
    (tmp_path / "empty.csv").touch()
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/notes.txt").touch()
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(tokenmill.InputError, match=message):
        tokenmill.preprocess(
            **{"train": "rows.csv", "tokenizer": vocab, "output": "data", **options}
        )
    assert sorted(tmp_path.rglob("*")) == before


def test_given_labels_bare_segments_and_a_test_split_without_labels(tmp_path, vocab):
    frame = pd.DataFrame(
        {"a": ["good"] * 2, "b": ["bad films"] * 2, "c": ["a"] * 2, "y": ["pos", "neg"]}
    )
    (tmp_path / "labels.json").write_text(json.dumps({"neg": 2, "meh": 1, "pos": 0}))
    manifest = tokenmill.preprocess(
        frame,
        valid=frame,
        test=frame.drop(columns="y"),
        text=["a", "b", "c"],
        label="y",
        labels=tmp_path / "labels.json",
        no_special_tokens=True,
        tokenizer=vocab,
        output=tmp_path / "data",
    )
    assert manifest["labels"] == ["pos", "meh", "neg"]
    assert records(tmp_path / "data", "valid")[1] == {
        "input_word_ids": [5, 6, 7, 8, 9],
        "input_mask": [1] * 5,
        "segment_ids": [0, 1, 1, 1, 2],
        "label": [2],
    }
    assert column(tmp_path / "data", "label", "test") == [-1, -1]
    assert not manifest["splits"]["test"]["labelled"]


def test_regression_takes_scores_and_rejects_the_rest(tmp_path, vocab):
    scores = ["4.25", " -1 ", "2,5", "1e1", "high", "nan", "1e99", "1,234", ""]
    source = write_csv(
        tmp_path / "rows.csv", [("good", score) for score in scores], ("text", "score")
    )
    test = write_csv(tmp_path / "test.csv", [("good", "-1")] * 2, ("text", "score"))
    manifest = tokenmill.preprocess(
        source,
        valid=source,
        test=test,
        task="regress",
        max_rejected=0.6,
        tokenizer=vocab,
        output=tmp_path / "data",
    )
    assert column(tmp_path / "data", "label", "valid") == [4.25, -1, 2.5, 10]
    assert manifest["splits"]["valid"]["rejected"] == 5 and manifest["labels"] is None
    assert [math.isnan(score) for score in column(tmp_path / "data", "label", "test")] == [True] * 2


def test_a_pcollection_gives_the_same_shards_however_it_is_batched(tmp_path, vocab, small_sizes):
    rows = [{"text": f"good {n}", "label": n % 11, "id": n} for n in range(900)]
    batches = [pa.RecordBatch.from_pylist(rows[::-1][at : at + 70]) for at in range(0, 900, 70)]
    options = {"tokenizer": vocab, "keep": "id", "min_coverage": 0}
    with beam.Pipeline(FnApiRunner()) as pipeline:
        pipeline | beam.Create(rows) | tokenmill.Preprocess(output=tmp_path / "dicts", **options)
    with beam.Pipeline(FnApiRunner()) as pipeline:
        inputs = {"train": pipeline | beam.Create(batches)}
        inputs | tokenmill.Preprocess(output=tmp_path / "batches", **options)
    first, second = (
        json.loads((tmp_path / n / "manifest.json").read_text()) for n in ("dicts", "batches")
    )
    assert checksums(first) == checksums(second)
    stored = records(tmp_path / "dicts") + records(tmp_path / "dicts", "valid")
    assert sorted((int(row["id"][0]), row["label"][0]) for row in stored) == [
        (n, n % 11) for n in range(900)
    ]
