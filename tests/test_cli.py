import json
import os
import subprocess
import sys

import pytest
from samples import command, records, write_csv

import tokenmill


def test_help_does_not_import_tensorflow():
    words = [sys.executable, "-X", "importtime", "-m", "tokenmill", "preprocess", "--help"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 0 and "--max-rejected" in done.stdout
    assert "tokenmill.cli" in done.stderr
    assert "tensorflow" not in done.stderr and "apache_beam" not in done.stderr


def test_beam_options_may_stand_anywhere(tmp_path, vocab):
    source = write_csv(tmp_path / "rows.csv", [("good", "1"), ("bad", "0")])
    done = command(
        *["preprocess", "--runner", "DirectRunner", source, "--direct_num_workers=1"],
        *["--valid", source, "--tokenizer", vocab, "--output", tmp_path / "data"],
    )
    assert done.returncode == 0, done.stderr
    casing, overlap = done.stderr.splitlines()
    assert "does not state its casing" in casing and "is training data too" in overlap
    assert [row["input_word_ids"] for row in records(tmp_path / "data", "valid")] == [
        [2, 5, 3],
        [2, 6, 3],
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--lable", "y"], 'Did you mean "--label"'),
        (["--max_length=9"], 'Did you mean "--max-length"'),
        (["--seed", "x"], "--seed"),
        (["--task", "rank"], "Choose one of: classify"),
        (["--config", "absent.toml"], "absent.toml cannot be read as TOML"),
        (["--valid", "a.csv", "b.csv"], "b.csv follows --valid"),
    ],
)
def test_a_wrong_option_is_the_users_error(words, message):
    words = ["preprocess", "rows.csv", "--tokenizer", "t", "--output", "data", *words]
    done = command(*words, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr
    assert "tokenmill.cli" in done.stderr and "apache_beam" not in done.stderr


def test_options_come_from_a_file_and_a_manifest_is_one(tmp_path, vocab):
    source = write_csv(tmp_path / "rows.csv", [("good film", "a"), ("bad", "b")], ("body", "y"))
    (tmp_path / "job.toml").write_text(
        f'train = "{source}"\ntext = "body"\nlabel = "y"\nlabels = ["b", "a"]\nmax-length = 3\n'
        f'tokenizer = "{vocab}"\nvalid_fraction = 0\npad = true\noverwrite = true\nseed = 1\n'
    )
    first = tokenmill.preprocess(config=tmp_path / "job.toml", output=tmp_path / "first", seed=2)
    assert (first["labels"], first["spec"]["max_length"], first["spec"]["seed"]) == (
        ["b", "a"],
        3,
        2,
    )
    words = ["--config", tmp_path / "first/manifest.json", "--direct_num_workers", "1"]
    done = command("preprocess", *words, "--output", tmp_path / "second", "--seed", "123")
    assert done.returncode == 0, done.stderr
    second = json.loads((tmp_path / "second/manifest.json").read_text())
    changed = {"output": str(tmp_path / "second"), "seed": 123, "overwrite": False}
    assert second["spec"] == first["spec"] | changed
    (tmp_path / "wrong.json").write_text('{"max_length": "64"}')
    with pytest.raises(tokenmill.InputError, match="--max-length is '64'. It must be a whole"):
        tokenmill.preprocess(source, config=tmp_path / "wrong.json", tokenizer=vocab, output="d")
