import subprocess
import sys

import pytest
from samples import command, records, write_csv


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
        (["--seed", "x"], "--seed"),
        (["--valid", "a.csv", "b.csv"], "b.csv follows --valid"),
    ],
)
def test_a_wrong_option_is_the_users_error(words, message):
    done = command("preprocess", "rows.csv", "--tokenizer", "t", "--output", "data", *words)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr
