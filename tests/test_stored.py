"""What earlier releases stored, with the results of the time."""

import json
import shutil

import pytest
from samples import ROOT

import tokenmill


def unpack(name, folder, monkeypatch):
    shutil.unpack_archive(ROOT / f"tests/stored/{name}.tar.xz", folder, filter="data")
    monkeypatch.chdir(folder)
    text = (folder / "results.json").read_text()
    return json.loads(text, parse_float=lambda number: pytest.approx(float(number), abs=1e-5))


def test_a_classifier_and_its_dataset_open_whole(tmp_path, monkeypatch):
    then = unpack("format_1", tmp_path, monkeypatch)
    tokenmill.train("data", model="model", epochs=0, output="again")
    for model in ("model", "again"):
        assert tokenmill.evaluate(model, "data") == then["evaluate"]
        assert list(tokenmill.predict(model, "rows.csv")) == then["predict"]
    assert sum(len(batch["id"]) for batch in tokenmill.load_dataset("data")) == 24


def test_taggers_readers_vocabularies_and_vectors_open_whole(tmp_path, monkeypatch):
    then = unpack("format_1_more", tmp_path, monkeypatch)
    for task in ("tag", "qa"):
        assert tokenmill.evaluate(f"{task}-model", f"{task}-data") == then[task]["evaluate"]
        assert list(tokenmill.predict(f"{task}-model", f"{task}.jsonl")) == then[task]["predict"]
        assert tokenmill.inspect(f"{task}-data", verify=True)["verified_shards"] == 2
    for kind in ("word", "char", "wordpiece", "bpe"):
        tokenizer = tokenmill.Tokenizer.load(kind)
        assert tokenizer.encode("Good films, BAD fox", special_tokens=True) == then[kind]
    assert tokenmill.PieceVectors.load("vectors").of_text("good film").tolist() == then["vectors"]


def test_a_translator_and_a_dataset_with_statistics_open_whole(tmp_path, monkeypatch):
    then = unpack("format_1_seq2seq", tmp_path, monkeypatch)
    tokenmill.preprocess("rows.jsonl", like="data", output="like")
    assert tokenmill.evaluate("model", "data") == then["evaluate"]
    assert list(tokenmill.predict("model", "rows.jsonl", beams=2)) == then["predict"]
    assert tokenmill.evaluate("model", "like", split="train")["chrf"] == then["evaluate"]["chrf"]
