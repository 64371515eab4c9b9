"""What is sent to Dataflow, as a stub of its API receives it."""

import json
import random
import shlex
import subprocess
import sys
import time
import zipfile

import pytest
import stored_graph
from samples import PIECES, ROOT

import tokenmill
from tokenmill import files

pytest_plugins = ["cloud"]
TICKETS = ROOT / "examples/tickets.csv"


@pytest.fixture
def options(cloud):
    cloud.jobs.clear()
    cloud.job_state, cloud.job_error = "JOB_STATE_RUNNING", None
    return [
        *("--runner=DataflowRunner", "--project=project", "--region=europe-west4"),
        *("--temp_location=gs://mill/temp", f"--dataflow_endpoint={cloud.address}"),
    ]


@pytest.fixture(scope="module")
def source(cloud):
    return cloud.put("tickets.csv", TICKETS.read_bytes())


def settings_of(job):
    return job["environment"]["sdkPipelineOptions"]["options"]


def images_of(job):
    (pool,) = job["environment"]["workerPools"]
    return [image["containerImage"] for image in pool["sdkHarnessContainerImages"]]


def packages_of(job):
    (pool,) = job["environment"]["workerPools"]
    places = {package["name"]: package["location"] for package in pool.get("packages", [])}
    return {name: place.partition("/mill/")[2] for name, place in places.items()}


def wait_for_job(cloud, launcher):
    while not cloud.jobs:
        assert not launcher.done(), launcher.result()
        time.sleep(0.05)
    return cloud.jobs[0]


def test_the_submitted_graph_and_wheel_alone_write_the_dataset(cloud, options, source, tmp_path):
    vocab = tmp_path / "vocab.txt"
    vocab.write_text("\n".join([*PIECES, "my"]))
    launcher = cloud.client.submit(
        tokenmill.preprocess,
        source,
        tokenizer=vocab,
        output="gs://mill/data",
        min_coverage=0,
        beam_options=[*options, "--max_num_workers=7"],
    )
    job = wait_for_job(cloud, launcher)
    settings, packages = settings_of(job), packages_of(job)
    assert (settings["project"], settings["region"]) == ("project", "europe-west4")
    assert settings["max_num_workers"] == 7
    assert "use_runner_v2" in job["environment"]["experiments"]
    assert [image.rpartition("/")[2][:24] for image in images_of(job)] == [
        "beam_python3.11_sdk:2.79"
    ]
    graph = settings["pipelineUrl"]
    assert "manifest.json" not in cloud.names("data")

    (wheel,) = cloud.get(packages["extra_packages.txt"]).decode().split()
    (tmp_path / wheel).write_bytes(cloud.get(packages[wheel]))
    metadata = zipfile.ZipFile(tmp_path / wheel).read(f"{wheel[:-17]}.dist-info/METADATA").decode()
    assert "Requires-Dist: apache-beam[gcp]==2.79" in metadata and "fasttext" not in metadata
    install = ["pip", "install", "--python", sys.executable, "--no-deps", "--target", "site", wheel]
    subprocess.run([ROOT / ".uv/bin/uv", *install], check=True, cwd=tmp_path)
    vocab.rename(tmp_path / "moved.txt")
    worker = subprocess.run(
        [sys.executable, stored_graph.__file__, graph],
        capture_output=True,
        env=cloud.environment | {"PYTHONPATH": str(tmp_path / "site")},
    )
    assert worker.returncode == 0, worker.stderr.decode()
    assert worker.stdout.decode().startswith(str(tmp_path / "site"))
    cloud.job_state = "JOB_STATE_DONE"
    local = tokenmill.preprocess(
        TICKETS, tokenizer=tmp_path / "moved.txt", output=tmp_path / "data", min_coverage=0
    )
    assert launcher.result()["splits"] == local["splits"]
    assert not any("unfinished" in name for name in cloud.names("data"))


def test_the_graph_does_not_grow_with_the_vocabulary(cloud, options, source, tmp_path):
    sizes, draw = [], random.Random(0)
    for count in (0, 10_000):  # Pieces that cannot be compressed to under 40 kB.
        pieces = [*PIECES, *(draw.randbytes(4).hex() for _ in range(count))]
        (vocab := tmp_path / "vocab.txt").write_text("\n".join(pieces))
        names = {"tokenizer": vocab, "output": "gs://mill/sized", "beam_options": options}
        cloud.call(tokenmill.preprocess, source, template_location="gs://mill/job", **names)
        sizes.append(len(cloud.get(settings_of(json.loads(cloud.get("job")))["pipelineUrl"])))
    assert sizes[1] - sizes[0] < 10_000 and sizes[1] < 1_000_000


def test_a_workers_input_error_comes_back_as_itself(cloud, options, source, vocab):
    cloud.job_state = "JOB_STATE_FAILED"
    cloud.job_error = "Traceback:\ntokenmill.errors.InputError: Mend it. [while running 'Read']\n"
    with pytest.raises(tokenmill.InputError, match=r"^Mend it\.$"):
        output = "gs://mill/failed"
        cloud.call(
            tokenmill.preprocess, source, tokenizer=vocab, output=output, beam_options=options
        )
    assert cloud.names("failed") == []


def test_the_templates_launcher_stores_the_job_and_does_not_wait(cloud, options, source, tmp_path):
    words = ["vocab", source, "--output", "gs://mill/a, b", "--kind", "bpe", "--size", "400"]
    done = subprocess.run(
        [
            *(sys.executable, ROOT / "deploy/dataflow/launcher.py", *options),
            f"--command={shlex.join(words)}",
            *("--template_location=gs://mill/launch/job_object", "--labels=team=text"),
            "--sdk_container_image=example.test/tokenmill:1",
        ],
        capture_output=True,
        text=True,
        env=cloud.environment,
    )
    assert done.returncode == 0, done.stderr
    job = json.loads(cloud.get("launch/job_object"))
    assert cloud.jobs == [] and job["labels"] == {"team": "text"}
    assert images_of(job) == ["example.test/tokenmill:1"]
    assert "extra_packages.txt" not in packages_of(job)
    assert "manifest.json" not in cloud.names("a, b")
    cloud.call(stored_graph.run, settings_of(job)["pipelineUrl"])
    tokenmill.learn_vocab(TICKETS, output=tmp_path, kind="bpe", size=400)
    assert cloud.names("a, b") == files.walk(str(tmp_path))
    assert cloud.get("a, b/sentencepiece.model") == (tmp_path / "sentencepiece.model").read_bytes()


def test_learning_the_vocabulary_is_part_of_the_one_graph(cloud, options, source, tmp_path):
    learn = {"learn_vocab": "wordpiece", "vocab_size": 300}
    stored = {"template_location": "gs://mill/template", "output": "gs://mill/learned"}
    assert cloud.call(tokenmill.preprocess, source, **learn, **stored, beam_options=options) == {}
    cloud.call(stored_graph.run, settings_of(json.loads(cloud.get("template")))["pipelineUrl"])
    local = tokenmill.preprocess(TICKETS, **learn, output=tmp_path)
    assert json.loads(cloud.get("learned/manifest.json"))["splits"] == local["splits"]
    assert (
        cloud.get("learned/tokenizer/vocab.txt") == (tmp_path / "tokenizer/vocab.txt").read_bytes()
    )
    assert cloud.names("learned") == files.walk(str(tmp_path))


@pytest.mark.parametrize("local", ["train", "valid", "output", "temp_location"])
def test_a_local_path_is_refused_before_submitting(cloud, options, source, vocab, tmp_path, local):
    paths = {"train": source, "valid": source, "output": "gs://mill/out", local: f"{tmp_path}/x"}
    with pytest.raises(tokenmill.InputError, match="/x is on this machine.*Give a gs:// path"):
        cloud.call(tokenmill.preprocess, tokenizer=vocab, beam_options=options, **paths)
    assert cloud.jobs == cloud.names("out") == list(tmp_path.iterdir()) == []


def test_a_local_file_of_targets_is_refused_before_submitting(cloud, options, vocab, tmp_path):
    source, target = cloud.put("text.en", b"a cat\n"), tmp_path / "text.de"
    target.write_text("eine Katze\n")
    given = {"task": "seq2seq", "target": target, "tokenizer": vocab, "output": "gs://mill/out"}
    with pytest.raises(tokenmill.InputError, match="text.de is on this machine.*Give a gs://"):
        cloud.call(tokenmill.preprocess, source, beam_options=options, **given)
    assert cloud.jobs == cloud.names("out") == []
