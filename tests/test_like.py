import shutil

import pytest
import scipy.stats
from checkpoints import reviews
from samples import ROOT, command, records, rejects

import tokenmill


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    options = {"learn_vocab": "bpe", "vocab_size": 40, "max_length": 24, "valid_fraction": 0}
    tokenmill.preprocess(reviews(600), output=folder, **options)
    return folder


def test_the_graph_is_applied_unchanged_and_only_real_drift_is_reported(original, tmp_path):
    same, before = reviews(200, seed=1), reviews(600)
    other = same.assign(text=same.text + " , , , ж ж", label=["new", *["pos"] * 199])
    manifest = tokenmill.preprocess(other, valid=same, like=original, output=tmp_path)
    for name in ("transform_fn/saved_model.pb", "tokenizer/sentencepiece.model"):
        assert (tmp_path / name).read_bytes() == (original / name).read_bytes()
    assert (manifest["labels"], manifest["columns"]["analysis"]) == (["neg", "pos"], [])
    assert [entry["reason"] for entry in rejects(tmp_path)] == ["a label that training never saw"]
    tokenizer = tokenmill.Tokenizer.load(original / "tokenizer")
    expected = tokenizer.encode(list(same.text), special_tokens=True, max_pieces=24)
    assert [row["input_word_ids"] for row in records(tmp_path, "valid")] == expected

    drift = tokenmill.inspect(tmp_path)["statistics"]["drift"]
    assert [entry["drifted"] for entry in drift["valid"]] == [False] * 4
    found = {entry["of"]: entry["distance"] for entry in drift["train"] if entry["drifted"]}
    assert list(found) == ["labels", "lengths", "coverage", "tokens"]
    assert found["labels"] == pytest.approx((before.label == "neg").mean())
    lengths = (list(map(len, tokenizer.encode(list(rows.text)))) for rows in (before, other[1:]))
    assert found["lengths"] == pytest.approx(scipy.stats.ks_2samp(*lengths).statistic)
    assert sum("has drifted" in warning for warning in manifest["warnings"]) == 1
    assert "Drift from" in (tmp_path / "report.html").read_text()


def test_new_files_need_no_labels(original, tmp_path):
    reviews(50, seed=2)[["text"]].to_csv(tmp_path / "new.csv")
    done = command(
        "preprocess", tmp_path / "new.csv", "--like", original, "--output", tmp_path / "d"
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("no labels") == 2 and "train lengths" in done.stdout
    assert {row["label"][0] for row in records(tmp_path / "d")} == {-1}
    with pytest.raises(tokenmill.InputError, match="no labels to train on"):
        tokenmill.train(tmp_path / "d", output=tmp_path / "model")


def test_a_dataset_without_statistics_lends_its_graph(tmp_path):
    shutil.unpack_archive(ROOT / "tests/stored/format_1.tar.xz", tmp_path, filter="data")
    rows = tmp_path / "rows.csv"
    manifest = tokenmill.preprocess(
        rows, valid=rows, like=tmp_path / "data", output=tmp_path / "new"
    )
    assert records(tmp_path / "new", "valid") == records(tmp_path / "data", "valid")
    assert "has no statistics" in manifest["warnings"][-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_length": 30}, "--max-length is 30, and the graph .* has 24 built in"),
        ({"text": "more"}, "Give the files its column names"),
        ({"like": "absent"}, "holds no finished dataset"),
    ],
)
def test_what_the_graph_cannot_do_is_refused(original, tmp_path, options, message):
    with pytest.raises(tokenmill.InputError, match=message):
        tokenmill.preprocess(reviews(3), output=tmp_path, **{"like": original} | options)
    assert list(tmp_path.iterdir()) == []
