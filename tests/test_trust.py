"""What is loaded runs no code, a hub that is away costs seconds, and credentials stay unwritten."""

import json
import os
import pickle
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
from samples import PIECES, ROOT, command

import tokenmill
from tokenmill import InputError, credentials, manifest

FETCH = """
from tokenmill import InputError, checkpoint
from tokenmill.checkpoint import Checkpoint
checkpoint._HUB_PATIENCE_SECONDS = 0.5
print(open(Checkpoint("mill/cached", ["vocab.txt"]).path("vocab.txt")).read())
try:
    Checkpoint("mill/other", ["vocab.txt"])
except InputError as error:
    print(error)
"""


@pytest.mark.parametrize("is_silent", [False, True], ids=["refusing", "silent"])
def test_without_the_hub_cached_checkpoints_work_and_others_fail(tmp_path, is_silent):
    cached, commit = tmp_path / "models--mill--cached", "a" * 40
    for name, text in {"refs/main": commit, f"snapshots/{commit}/vocab.txt": "pieces"}.items():
        (cached / name).parent.mkdir(parents=True)
        (cached / name).write_text(text)
    with socket.socket() as hub:
        hub.bind(("127.0.0.1", 0))
        if is_silent:
            hub.listen()
        where = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.getsockname()[1]}", "NO_PROXY": "127.0.0.1"}
        done = subprocess.run(
            [sys.executable, "-c", FETCH],
            env=os.environ | where | {"HF_HUB_CACHE": str(tmp_path), "no_proxy": "127.0.0.1"},
            capture_output=True,
            text=True,
            timeout=60,
        )
    assert done.stdout.startswith('pieces\n"mill/other" is not a file or folder'), done.stderr


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_nothing_that_is_loaded_is_unpickled_or_run(tmp_path, checkpoint, dataset):
    sprung = tmp_path / "sprung"
    model, data = (shutil.copytree(f, tmp_path / f.name) for f in (checkpoint, dataset))
    for folder in (model, data, data / "tokenizer"):
        (folder / "own.py").write_text(f"import os; os.mkdir({str(sprung)!r})")
        for name in ("pytorch_model.bin", "tokenizer.pkl"):
            (folder / name).write_bytes(pickle.dumps(Trap(sprung)))
    for path in (model / "config.json", *tmp_path.rglob("tokenizer_config.json")):
        classes = {"AutoModel": "own.Model", "AutoTokenizer": ["own.Tokenizer", None]}
        path.write_text(json.dumps(json.loads(path.read_text()) | {"auto_map": classes}))
    assert list(tokenmill.Tokenizer.load(model)) == PIECES
    assert sum(len(batch["label"]) for batch in tokenmill.load_dataset(data)) == 49
    (model / "model.safetensors").unlink()
    with pytest.raises(InputError, match="lacks config.json or model.safetensors"):
        tokenmill.train(data, model=model, output=tmp_path / "out")
    manifest.write(str(model), {"format": 1, "kind": "embedding"})
    np.save(model / "vectors.npy", np.array([Trap(sprung)]))
    with pytest.raises(InputError, match="vectors.npy is missing or damaged"):
        tokenmill.PieceVectors.load(model)
    assert not sprung.exists()
    pickle.loads((model / "tokenizer.pkl").read_bytes())
    assert sprung.exists()


def test_messages_hide_credentials_and_nothing_else(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "from-the-environment")
    monkeypatch.setenv("TOKENIZERS_CACHE", "/no/secret/here")
    credentials.note_options(
        ["--s3_secret_access_key", "spaced-value", "--db_password=joined=value"],
        {"azure_connection_string": "keyword-value", "tokenizer": "bert-base-cased"},
    )
    said = "from-the-environment spaced-value joined=value keyword-value s3://me:pw@b/c?sig=1&d"
    assert str(InputError(said)) == "*** *** *** *** s3://***@b/c?sig=***&d"
    plain = "bert-base-cased /no/secret/here http://localhost:8081/a@b gs://bucket/a:b@c"
    assert str(InputError(plain)) == plain


@pytest.mark.faults
def test_no_file_or_log_holds_a_credential(tmp_path, vocab):
    done = command(
        *("preprocess", ROOT / "examples/tickets.csv", "--tokenizer", vocab, "--output", tmp_path),
        *(
            "--verbose",
            "--min-coverage",
            0,
            "--direct_running_mode",
            "multi_processing",
            "--direct_num_workers",
            1,
        ),
        *(
            "--s3_secret_access_key",
            "hush-option",
            "--runner=DirectRunner",
            "--db_password=hush-own",
        ),
        env=os.environ
        | {
            "HF_TOKEN": "hush-variable",
            "TOKENMILL_BEAM_OPTIONS": "--s3_session_token hush-standing",
        },
    )
    assert done.returncode == 0 and "***" in done.stderr, done.stderr
    assert "hush-" not in done.stdout + done.stderr
    assert not [p for p in tmp_path.rglob("*") if p.is_file() and b"hush-" in p.read_bytes()]
