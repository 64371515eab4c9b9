"""Jobs on the cluster that `make flink-up` starts. `make flink-test` runs these."""

import contextlib
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import flink_cluster as cluster
import psutil
import pytest
from samples import ROOT, command, rejects, write_csv

import tokenmill

pytestmark = pytest.mark.flink
# These differ between two runs on one machine: they hold names of temporary files.
UNSTABLE = ("transform_fn/saved_model.pb", "transform_fn/fingerprint.pb", "manifest.json")


@pytest.fixture(autouse=True)
def whole_cluster():
    """Replaces what an earlier test killed, as Kubernetes would."""
    assert cluster.pid_of("job-manager"), "Run `make flink-up` first."
    cluster.up()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    draw, words = random.Random(0), ["good", "bad", "film", "films", "a", ",", "naïve", "\n"]
    rows = [
        (f"{n} {' '.join(draw.choices(words, k=8))}", draw.choice(["pos", "neg", "so-so"]))
        for n in range(12_000)
    ]
    rows[777], rows[9000] = ("", "pos"), ("good", "")
    return write_csv(tmp_path_factory.mktemp("source") / "reviews.csv", rows)


@pytest.fixture
def many_parts(monkeypatch):
    from tokenmill.beam_jobs import job

    monkeypatch.setattr(job, "SIZES", job.Sizes(span=60_000, part=4000, shard=200_000))


def contents(folder):
    """Every file's bytes, and every folder."""
    paths = {str(path.relative_to(folder)): path for path in Path(folder).rglob("*")}
    return {
        name: path.is_file() and name not in UNSTABLE and path.read_bytes()
        for name, path in paths.items()
    }


def assert_same_as_local(run, folder, manifest):
    local = run(output=folder.with_name("local"))
    assert contents(folder) == contents(folder.with_name("local"))
    assert manifest | {"spec": None} == local | {"spec": None}


def last_job():
    job = max(cluster.ask("jobs/overview")["jobs"], key=lambda job: job["start-time"])
    return f"jobs/{job['jid']}"


def managers_that_ran(step):
    """The task managers on which a step of the last job took in any elements."""
    job = last_job()
    vertices = [v["id"] for v in cluster.ask(job)["vertices"] if step in v["name"]]
    tasks = [t for v in vertices for t in cluster.ask(f"{job}/vertices/{v}")["subtasks"]]
    return {task["taskmanager-id"] for task in tasks if task["metrics"]["write-records"]}


def test_the_workers_run_the_wheel_and_not_the_checkout():
    for number in cluster.MANAGERS:
        pool = psutil.Process(cluster.pid_of(f"worker-pool-{number}"))
        probe = [*pool.cmdline()[:2], "-c", "import tokenmill; print(tokenmill.__file__)"]
        found = psutil.Popen(probe, cwd=pool.cwd(), stdout=-1, text=True).communicate()[0]
        assert Path(found.strip()).is_relative_to(cluster.HOME / "venv")


def test_both_task_managers_write_the_local_runs_dataset(tmp_path, source, vocab, many_parts):
    def run(**options):
        return tokenmill.preprocess(source, tokenizer=vocab, min_coverage=0, **options)

    manifest = run(output=tmp_path / "data", beam_options=cluster.runner_options())
    assert len(managers_that_ran("TransformPart")) == 2
    assert len(manifest["splits"]["train"]["files"]) > 1 and len(rejects(tmp_path / "data")) == 2
    assert_same_as_local(run, tmp_path / "data", manifest)


def test_both_task_managers_learn_the_local_runs_vocabulary(tmp_path, source, many_parts):
    def run(**options):
        return tokenmill.learn_vocab(source, kind="bpe", size=400, **options)

    manifest = run(output=tmp_path / "vocab", beam_options=cluster.runner_options())
    assert len(managers_that_ran("Map(_count)")) == 2
    assert_same_as_local(run, tmp_path / "vocab", manifest)


@pytest.mark.parametrize("task", ["tag", "qa"])
def test_the_other_tasks_write_the_local_runs_dataset(tmp_path, vocab, many_parts, task):
    def row(n):
        if task == "tag":
            return {"tokens": [str(n), "good", "films"], "tags": ["O", f"B-{'XY'[n % 2]}", "O"]}
        answers = {"text": ["good"], "answer_start": [0]}
        return {"id": str(n), "question": "a film", "context": f"good film {n}", "answers": answers}

    source = tmp_path / "rows.jsonl"
    source.write_text("".join(json.dumps(row(n)) + "\n" for n in range(300)))

    def run(**options):
        return tokenmill.preprocess(source, task=task, tokenizer=vocab, min_coverage=0, **options)

    manifest = run(output=tmp_path / "data", beam_options=cluster.runner_options())
    assert sum(split["examples"] for split in manifest["splits"].values()) == 300
    assert_same_as_local(run, tmp_path / "data", manifest)


def test_aligned_files_write_the_local_runs_dataset(tmp_path, vocab, many_parts):
    for name, word in (("sources.txt", "good"), ("targets.txt", "bad")):
        (tmp_path / name).write_text("".join(f"{word}{' film' * (n % 40)}\n" for n in range(300)))

    def run(**options):
        given = {"task": "seq2seq", "target": tmp_path / "targets.txt", "tokenizer": vocab}
        return tokenmill.preprocess(tmp_path / "sources.txt", **given, **options)

    manifest = run(output=tmp_path / "data", beam_options=cluster.runner_options())
    assert sum(split["examples"] for split in manifest["splits"].values()) == 300
    assert_same_as_local(run, tmp_path / "data", manifest)


def test_a_function_with_analyzers_writes_the_local_runs_dataset(tmp_path, vocab):
    def run(**options):
        function = f"{ROOT}/examples/products.py:with_own_ids"
        given = {"preprocessing_fn": function, "tokenizer": vocab, "min_coverage": 0}
        return tokenmill.preprocess(ROOT / "examples/products.csv", **given, **options)

    manifest = run(output=tmp_path / "data", beam_options=cluster.runner_options())
    assert manifest["own_features"] == ["category_id", "price_z"]
    assert_same_as_local(run, tmp_path / "data", manifest)


def freeze_a_worker_in_mid_write(job):
    """Returns a stopped worker that has written half a part, and the number of its pool."""
    pools = {n: psutil.Process(cluster.pid_of(f"worker-pool-{n}")) for n in cluster.MANAGERS}

    def is_writing(worker):
        return any("/parts/" in file.path for file in worker.open_files())

    while not job.done():
        for number, pool in pools.items():
            with contextlib.suppress(psutil.Error, OSError):
                for worker in filter(is_writing, pool.children(recursive=True)):
                    worker.suspend()
                    while worker.status() != psutil.STATUS_STOPPED:
                        time.sleep(0.001)
                    if is_writing(worker):
                        return worker, number
                    worker.resume()
        time.sleep(0.02)
    pytest.fail(f"The job ended first: {job.result()}")


@pytest.mark.parametrize(("victim", "learns"), [("worker", False), ("task manager", True)])
def test_a_kill_in_mid_job_loses_and_doubles_nothing(
    tmp_path, source, vocab, many_parts, victim, learns
):
    tokens = {"learn_vocab": "wordpiece", "vocab_size": 300} if learns else {"tokenizer": vocab}

    def run(**options):
        return tokenmill.preprocess(source, **tokens, min_coverage=0, **options)

    with ThreadPoolExecutor() as background:
        options = cluster.runner_options()
        job = background.submit(run, output=tmp_path / "data", beam_options=options)
        worker, number = freeze_a_worker_in_mid_write(job)
        if victim == "worker":
            worker.kill()
        else:
            psutil.Process(cluster.pid_of(f"task-manager-{number}")).kill()
            worker.resume()
        manifest = job.result()
    assert cluster.ask(f"{last_job()}/exceptions")["exceptionHistory"]["entries"]
    assert_same_as_local(run, tmp_path / "data", manifest)


def test_a_bad_input_ends_the_job_with_its_own_message(tmp_path, vocab):
    source = write_csv(tmp_path / "in.csv", [("good", "pos"), ("", "neg")])
    output = ["--output", tmp_path / "data"]
    done = command("preprocess", source, *output, "--tokenizer", vocab, *cluster.runner_options())
    assert done.returncode == 2, done.stderr
    assert "error: 1 of the train input's 2 rows" in done.stderr
    assert done.stderr.endswith(f"The rows are in {tmp_path}/data/rejects.\n")
    assert [entry["line"] for entry in rejects(tmp_path / "data")] == [3]
    assert cluster.ask(last_job())["state"] == "CANCELED"
