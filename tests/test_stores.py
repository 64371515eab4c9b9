"""gs:// paths against an emulator, and the stores that are refused."""

import json

import pytest
from samples import ROOT

import tokenmill
from tokenmill import files

pytest_plugins = ["cloud"]
TICKETS = ROOT / "examples/tickets.csv"
DATA = "gs://mill/my data"


def label_ids(data):
    return [int(n) for batch in tokenmill.load_dataset(data) for n in batch["label"]]


def predictions(model, source):
    return list(tokenmill.predict(model, source))


def write_and_fail(path):
    with files.create(path) as stream:
        stream.write(b"half")
        raise KeyError


@pytest.fixture(scope="module")
def stored(cloud, checkpoint):
    """The manifest of a dataset whose input, tokenizer and output are all in the store."""
    for path in checkpoint.iterdir():
        cloud.put(f"checkpoint/{path.name}", path.read_bytes())
    cloud.put("input/tickets.csv", TICKETS.read_bytes() + b",billing\n")
    options = {
        "tokenizer": "gs://mill/checkpoint",
        "output": DATA,
        "train_shards": 2,
        "min_coverage": 0,
    }
    return cloud.call(tokenmill.preprocess, "gs://mill/input/*.csv", **options)


def test_the_stored_dataset_is_the_local_one(cloud, stored, checkpoint, tmp_path):
    source, local = tmp_path / "tickets.csv", tmp_path / "data"
    source.write_bytes(cloud.get("input/tickets.csv"))
    manifest = tokenmill.preprocess(
        source, tokenizer=checkpoint, output=local, train_shards=2, min_coverage=0
    )
    assert stored["splits"] == manifest["splits"]
    assert cloud.names("my data") == files.walk(str(local))
    assert (
        cloud.get(f"{DATA}/train-00001-of-00002") == (local / "train-00001-of-00002").read_bytes()
    )
    reject = json.loads(cloud.get(f"{DATA}/rejects/train-0-0.jsonl"))
    assert (reject["file"], reject["line"]) == ("gs://mill/input/tickets.csv", 122)
    assert cloud.call(label_ids, DATA) == label_ids(local)


def test_a_model_is_trained_in_the_store_and_read_from_there(cloud, stored):
    model = "gs://mill/model"
    metrics = cloud.call(tokenmill.train, DATA, output=model, max_steps=4, eval_steps=2)
    names = cloud.names("model")
    assert {"manifest.json", "huggingface/model.safetensors", "checkpoints/checkpoint"} < {*names}
    assert any(name.startswith("logs/events") and cloud.get(f"model/{name}") for name in names)
    scores = cloud.call(tokenmill.evaluate, model, DATA)
    assert scores["loss"] == pytest.approx(metrics["valid"]["loss"], abs=1e-5)
    results = cloud.call(predictions, model, "gs://mill/input")
    assert [result.get("label") in stored["labels"] for result in results] == [True] * 120 + [False]


@pytest.mark.faults
def test_a_model_in_the_store_is_replaced_but_for_the_users_files(cloud, stored):
    def train(steps):
        options = {"output": "gs://mill/replaced", "max_steps": steps, "overwrite": True}
        cloud.call(tokenmill.train, DATA, **options)
        return json.loads(cloud.get("replaced/manifest.json"))["files"]

    assert "checkpoints/ckpt-1.index" in train(1)
    cloud.put("replaced/huggingface/README.md", b"mine")
    listed = train(2)
    assert "checkpoints/ckpt-1.index" not in listed
    names = [name for name in cloud.names("replaced") if not name.endswith("/")]
    assert names == sorted([*listed, "huggingface/README.md", "manifest.json"])


def test_a_small_read_is_one_request_for_those_bytes(cloud):
    path = cloud.put("digits", b"0123456789")
    cloud.requests.clear()
    assert cloud.call(files.read, path, 3, 4) == b"3456"
    assert [byte_range for _, _, byte_range in cloud.requests] == ["bytes=3-6"]


def test_a_failed_write_leaves_no_object(cloud):
    with pytest.raises(KeyError):
        cloud.call(write_and_fail, "gs://mill/broken/file")
    assert cloud.names("broken") == []


@pytest.mark.parametrize(
    ("source", "output", "message"),
    [
        (TICKETS, "s3://mill/out", "no file system for s3://. Give a gs:// path"),
        (TICKETS, "gs://absent/out", "The bucket of gs://absent/out does not exist"),
        (TICKETS, "gs://locked/out", "refused .403.. Sign in"),
        (TICKETS, "gs://", "names no bucket"),
        (TICKETS, "gs://mill/out/[1]", "takes for a glob"),
        (TICKETS, DATA, "Pass --overwrite"),
        ("gs://mill/absent.csv", "gs://mill/out", "No file matches gs://mill/absent.csv"),
        ("ftp://host/in.csv", "gs://mill/out", "file system that is unknown"),
    ],
)
def test_a_wrong_path_is_refused_with_the_remedy(cloud, stored, vocab, source, output, message):
    with pytest.raises(tokenmill.InputError, match=message):
        cloud.call(tokenmill.preprocess, source, tokenizer=vocab, output=output)
    assert cloud.names("out") == []
