import json
import shutil
import subprocess
import sys

import pytest
from checkpoints import reviews
from samples import ROOT, command, records

import tokenmill


def test_rows_are_decoded_without_importing_tensorflow(dataset):
    words = [sys.executable, "-X", "importtime", "-m", "tokenmill", "inspect", dataset]
    done = subprocess.run([*words, "--split=valid", "--rows=2"], capture_output=True, text=True)
    assert done.returncode == 0 and "tokenmill.inspection" in done.stderr
    assert not any(name in done.stderr for name in ("tensorflow", "apache_beam", "pyarrow"))
    row = reviews(21, seed=1).iloc[1]
    assert f"2. [CLS] {row.text} [SEP] {row.more} [SEP]\n   label: {row.label}\n" in done.stdout
    assert "3. " not in done.stdout and "coverage" in done.stdout


def test_records_equal_what_tensorflow_parses(dataset):
    found = json.loads(command("inspect", dataset, "--json", "--verify", "--rows", 99).stdout)
    assert (found["verified_shards"], len(found["rows"])) == (4, 49)
    assert found["statistics"]["splits"]["train"]["examples"] == 49
    expected = [row | {"id": [row["id"][0].decode()]} for row in records(dataset)]
    assert list(tokenmill.read_records(dataset)) == expected
    assert list(tokenmill.read_records(dataset, "train", 2, 5)) == expected[2::5]
    with pytest.raises(tokenmill.InputError, match='no split "test". It has: train, valid'):
        tokenmill.read_records(dataset, "test")


def test_verify_names_each_shard_that_is_not_as_written(dataset, tmp_path):
    copy = shutil.copytree(dataset, tmp_path / "copy")
    shard = copy / "train-00002-of-00003"
    shard.write_bytes(shard.read_bytes()[:-1] + bytes([shard.read_bytes()[-1] ^ 1]))
    with pytest.raises(tokenmill.InputError, match="train-00002-of-00003 is missing or damaged"):
        list(tokenmill.read_records(copy))
    (copy / "train-00001-of-00003").rename(copy / "train-00001-of-00009")
    done = command("inspect", copy, "--verify")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.splitlines()[1:] == [
        "  Missing: train-00001-of-00003",
        "  Changed: train-00002-of-00003",
        "  Not in the manifest: train-00001-of-00009",
    ]
    (copy / "train-00000-of-00003").write_bytes(b"\xff" * 40)
    with pytest.raises(tokenmill.InputError, match="train-00000-of-00003 is missing or damaged"):
        tokenmill.inspect(copy)


def test_a_dataset_without_statistics_opens(tmp_path):
    shutil.unpack_archive(ROOT / "tests/stored/format_1.tar.xz", tmp_path, filter="data")
    done = command("inspect", tmp_path / "data", "--verify")
    assert done.returncode == 0, done.stderr
    assert "5. [CLS] " in done.stdout and "Every shard matches" in done.stdout
