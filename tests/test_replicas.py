"""Runs in processes of their own, because TensorFlow fixes its devices once."""

import json
import os
import socket
import subprocess
import sys
import time

import pytest
import safetensors.numpy
from checkpoints import distance, exported_weights

import tokenmill

OPTIONS = {
    "epochs": 2,
    "batch_size": 16,
    "learning_rate": 1e-3,
    "dropout": 0,
    "best_metric": "loss",
}


def start(dataset, output, options, **popen):
    words = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    words = [sys.executable, "-m", "tokenmill", "train", dataset, "--output", output, *words]
    return subprocess.Popen(
        words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **popen
    )


def finish(*processes):
    try:
        errors = [process.communicate(timeout=240)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert not any(process.returncode for process in processes), errors
    return errors


@pytest.fixture(scope="module")
def alone(tmp_path_factory, dataset, checkpoint):
    folder = tmp_path_factory.mktemp("alone")
    metrics = tokenmill.train(dataset, output=folder, **OPTIONS)
    untrained = safetensors.numpy.load_file(checkpoint / "model.safetensors")
    assert distance(exported_weights(folder), untrained) > 1e-3
    return exported_weights(folder), metrics["valid"]


def assert_same(folder, alone):
    weights, scores = alone
    assert distance(exported_weights(folder), weights) < 1e-5
    found = json.loads((folder / "metrics.json").read_text())["valid"]
    assert (found["examples"], found["confusion_matrix"]) == (21, scores["confusion_matrix"])
    assert found["loss"] == pytest.approx(scores["loss"], abs=1e-5)
    assert tokenmill.evaluate(folder, folder.parent / "data")["loss"] == pytest.approx(
        scores["loss"], abs=1e-5
    )


@pytest.fixture
def output(tmp_path, dataset):
    (tmp_path / "data").symlink_to(dataset)
    return tmp_path / "model"


@pytest.mark.parametrize(
    "options", [{"replicas": 2, "batch_size": 8, "accumulate": 2}, {"replicas": 4}]
)
def test_replicas_give_one_replicas_weights(dataset, output, alone, options):
    finish(start(dataset, output, OPTIONS | options))
    assert_same(output, alone)


def test_two_worker_processes_give_one_replicas_weights(dataset, output, alone):
    with socket.create_server(("localhost", 0)) as a, socket.create_server(("localhost", 0)) as b:
        cluster = {"worker": [f"localhost:{server.getsockname()[1]}" for server in (a, b)]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": index}} for index in (0, 1)]
    finish(
        *(
            start(dataset, output, OPTIONS, env=os.environ | {"TF_CONFIG": json.dumps(c)})
            for c in configs
        )
    )
    assert_same(output, alone)


def test_a_killed_run_resumes_to_the_same_weights(tmp_path, dataset):
    options = {
        "epochs": 6,
        "batch_size": 4,
        "learning_rate": 1e-2,
        "checkpoint_steps": 3,
        "best_metric": "loss",
    }
    finish(start(dataset, tmp_path / "unbroken", options))
    output = tmp_path / "broken"
    # Once in the second epoch, and once while the model is exported.
    for sign in ("checkpoints/ckpt-2[0-9].index", "saved_model"):
        process = start(dataset, output, options)
        while not list(output.glob(sign)) and process.poll() is None:
            time.sleep(0.002)
        process.kill()
        process.communicate()
        assert not (output / "manifest.json").exists()
    assert "Resuming after step 78" in finish(start(dataset, output, options))[0]
    assert distance(exported_weights(output), exported_weights(tmp_path / "unbroken")) == 0
    assert (output / "metrics.json").read_text() == (tmp_path / "unbroken/metrics.json").read_text()
