"""After a kill, a full disk or a dead worker the output is whole or has no manifest."""

import hashlib
import json
import random
import shutil
import signal
import time

import psutil
import pytest
from checkpoints import reviews
from forked import Command, Fault

from tokenmill.staging import UNFINISHED

pytestmark = pytest.mark.faults
KILL_POINTS = {"preprocess": 24, "vocab": 18, "train": 12}
PROCESSES = ["--direct_running_mode", "multi_processing", "--direct_num_workers", 2]


class Case:
    """A command, its result when nothing goes wrong, and another result for it to overwrite."""

    def __init__(self, folder, words, other):
        self.words, self.old, new = words, folder / "old", folder / "new"
        assert Command(*words, *other, "--output", self.old).wait().status == 0
        (self.old / "notes.txt").write_text("mine")
        self.changes = self.run(new).changes
        self.old_result, self.new_result = result(self.old), result(new)
        assert self.old_result != self.new_result is not None

    def run(self, output, overwrites=False, fault=None):
        words = [*self.words, "--output", output, *["--overwrite"] * overwrites]
        return Command(*words, fault=fault).wait()

    def check_recovery(self, output, overwrites):
        if overwrites or not result(output):
            ended = self.run(output, overwrites)
            assert ended.status == 0, ended.messages
            assert not (output / UNFINISHED).exists()
        assert result(output) == self.new_result
        assert not overwrites or (output / "notes.txt").read_text() == "mine"


def result(folder):
    """The checksums of what matters in a finished folder, which must hold its files and no others."""
    if not (folder / "manifest.json").exists():
        return None
    listed = json.loads((folder / "manifest.json").read_text())["files"]
    present = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    passing = (UNFINISHED, "checkpoints/best-", "notes.txt", "manifest.json")
    assert sorted(name for name in present if not name.startswith(passing)) == listed
    repeatable = (
        "train-",
        "valid-",
        "rejects/",
        "vocab.txt",
        "huggingface/",
        "metrics.json",
        "stats/",
    )
    return {
        name: hashlib.sha256((folder / name).read_bytes()).hexdigest()
        for name in listed
        if name.startswith(repeatable)
    }


@pytest.fixture(scope="module")
def cases(tmp_path_factory, checkpoint, dataset):
    source, made = tmp_path_factory.mktemp("input") / "rows.csv", {}
    source.write_text(reviews(2000).to_csv(index=False) + "a bad row\n")
    commands = {
        "preprocess": (
            [source, "--tokenizer", checkpoint, "--train-shards", 3],
            ["--train-shards", 4, "--max-length", 6],
        ),
        "vocab": ([source, "--kind", "word"], ["--size", 7]),
        "train": ([dataset, "--epochs", 2, "--checkpoint-steps", 1], ["--epochs", 0.5]),
    }

    def case(name):
        if name not in made:
            words, other = commands[name]
            made[name] = Case(tmp_path_factory.mktemp(name), [name, *words], other)
        return made[name]

    return case


@pytest.mark.parametrize(
    ("name", "seed"),
    [(name, seed) for name in KILL_POINTS for seed in range(KILL_POINTS[name] // 3)],
)
def test_three_kills_in_a_row_and_then_the_same_command(tmp_path, cases, name, seed):
    case, draw, output, overwrites = (
        cases(name),
        random.Random(seed),
        tmp_path / "out",
        seed % 2 == 1,
    )
    if overwrites:
        shutil.copytree(case.old, output)
    struck, room = 0, case.changes + overwrites * len(list(case.old.rglob("*")))
    while struck < 3:
        kind = draw.choice(["kill", "kill", "interrupt"])
        fault = Fault(kind, draw.randrange(room), draw.choice([0, draw.uniform(0, 0.3)]))
        ended = case.run(output, overwrites, fault)
        assert ended.status in (0, 130, -signal.SIGKILL), (fault, ended.messages)
        assert "Traceback" not in ended.messages, (fault, ended.messages)
        allowed = [None, case.new_result, *[case.old_result] * overwrites]
        assert result(output) in allowed, fault
        struck += ended.status != 0
        if not ended.status:  # A resumed run has fewer changes to make.
            room = max(1, min(room - 1, ended.changes))
        if result(output) and not overwrites and struck < 3:
            shutil.rmtree(output)
    case.check_recovery(output, overwrites)


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("preprocess", Fault(most_file_bytes=2_000)),
        ("preprocess", Fault(most_file_bytes=40_000)),
        ("preprocess", Fault("full", 8)),
        ("vocab", Fault("full", 1)),
        ("train", Fault(most_file_bytes=20_000)),
        ("train", Fault(most_file_bytes=300_000)),
    ],
    ids=str,
)
def test_a_full_disk_keeps_the_old_result_and_says_so(tmp_path, cases, name, fault):
    case = cases(name)
    output = shutil.copytree(case.old, tmp_path / "out")
    ended = case.run(output, True, fault)
    assert ended.status == 1 and "no room left to write" in ended.messages, ended.messages
    assert "Traceback" not in ended.messages and result(output) == case.old_result
    case.check_recovery(output, True)


@pytest.mark.parametrize("name", ["preprocess", "train"])
def test_a_second_run_into_the_folder_is_refused(tmp_path, cases, name):
    case, output = cases(name), tmp_path / "out"
    first = Command(*case.words, "--output", output, fault=Fault("stop"))
    try:
        wait_for(lambda: first.process.status() == psutil.STATUS_STOPPED)
        second = case.run(output, overwrites=True)
    finally:
        first.process.resume()
    assert second.status == 2 and "Another run is writing" in second.messages
    assert first.wait().status == 0 and result(output) == case.new_result


@pytest.mark.parametrize(
    ("victim", "sent", "is_under_way", "status"),
    [
        ("worker", signal.SIGKILL, False, 1),
        ("worker", signal.SIGKILL, True, 1),
        ("job", signal.SIGKILL, False, -signal.SIGKILL),
        ("job", signal.SIGINT, True, 130),
    ],
)
def test_workers_and_their_job_end_together(tmp_path, cases, victim, sent, is_under_way, status):
    case, output = cases("preprocess"), tmp_path / "out"
    command = Command(*case.words, *PROCESSES, "--output", output)
    wait_for(lambda: len(command.process.children()) == 2)
    if is_under_way:
        wait_for(lambda: any(output.glob(f"{UNFINISHED}/*/spool/*")))
    workers = command.process.children()
    (workers[-1] if victim == "worker" else command.process).send_signal(sent)
    ended = command.wait(most_seconds=60, also=workers)
    assert ended.status == status and "Traceback" not in ended.messages, ended.messages
    assert ("worker process died (signal 9)" in ended.messages) == (victim == "worker")
    assert result(output) is None
    case.check_recovery(output, False)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
