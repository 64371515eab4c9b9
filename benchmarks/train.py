"""Training on MiniLM-L6 beside transformers, in float32 at batch size 32. Prints tables."""

import argparse
import itertools
import json
import math
import statistics
import sys
import tempfile
from pathlib import Path

import measure
import pairs
import rows
import transformers
from measure import TOKENMILL
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

CHECKPOINT = "sentence-transformers/all-MiniLM-L6-v2"
# Five times the default, which is too low for so small a model to get far on MRPC.
LEARNING_RATE = 1e-4


TASKS = {
    "regress": (CHECKPOINT, rows.scored),
    "tag": (CHECKPOINT, rows.tagged),
    "qa": (CHECKPOINT, rows.questions),
    "seq2seq": ("google-t5/t5-small", rows.translations),
}


def seconds_per_step(model: Path) -> float:
    """Without the first step, which builds the graph."""
    steps = EventAccumulator(str(model / "logs"), {"tensors": 0}).Reload().Tensors("train/loss")
    return (steps[-1].wall_time - steps[0].wall_time) / (len(steps) - 1)


def train_ours(work: Path, epochs: float, seed: int) -> tuple[float, float, float]:
    # The head that the Trainer draws for this seed, since much depends on that draw.
    transformers.set_seed(seed)
    start = transformers.AutoModelForSequenceClassification.from_pretrained(CHECKPOINT)
    start.save_pretrained(work / "start")
    options = ["--epochs", epochs, "--seed", seed, "--learning-rate", LEARNING_RATE, "--overwrite"]
    options += ["--model", work / "start"]
    run = measure.run(*TOKENMILL, "train", work / "data", "--output", work / "model", *options)
    examples = len(pairs.mrpc("train"))
    speed = examples / math.ceil(examples / 32) / seconds_per_step(work / "model")
    last = json.loads((work / "model/metrics.json").read_text())["history"][-1]
    return speed, run.seconds, last["valid"]["accuracy"]


def train_theirs(work: Path, epochs: float, seed: int, batching: str) -> tuple[float, float, float]:
    script = measure.PEERS / "transformers_trainer.py"
    run = measure.run(
        sys.executable, script, CHECKPOINT, work / "theirs", batching, epochs, LEARNING_RATE, seed
    )
    result = json.loads(run.output.splitlines()[-1])
    return result["examples_per_second"], run.seconds, result["accuracy"]


def compare_training(work: Path, epochs: float, seeds: int) -> None:
    measure.header("", "examples/s", "whole process, s", "accuracy by seed", "mean")
    for name, train in {
        "tokenmill": lambda seed: train_ours(work, epochs, seed),
        "Trainer, padded per batch": lambda seed: train_theirs(work, epochs, seed, "random"),
        "Trainer, grouped by length": lambda seed: train_theirs(
            work, epochs, seed, "group_by_length"
        ),
    }.items():
        # Accuracy is compared with the ungrouped Trainer's; the grouped one is here for its speed.
        runs = map(train, range(1, 2 if "grouped" in name else seeds + 1))
        speeds, seconds, accuracies = zip(*runs, strict=True)
        each = ", ".join(f"{100 * accuracy:.1f}" for accuracy in accuracies)
        means = [f"{statistics.mean(figures):.1f}" for figures in (speeds, seconds)]
        measure.row(name, *means, each, f"{100 * statistics.mean(accuracies):.1f}")


def compare_tasks(work: Path, steps: int) -> None:
    """The same batches, in a PyTorch loop that has none of the Trainer's other work."""
    measure.header("", "", "tokenmill, examples/s", "PyTorch", "ratio")
    for task, (checkpoint, make) in TASKS.items():
        source = rows.write(work / "rows.jsonl", list(itertools.islice(make(), 32 * steps)))
        data, model = work / f"{task}-data", work / f"{task}-model"
        options = ["--task", task, "--tokenizer", checkpoint, "--valid-fraction", 0]
        measure.run(*TOKENMILL, "preprocess", source, *options, "--output", data)
        measure.run(*TOKENMILL, "train", data, "--max-steps", steps, "--output", model)
        ours, script = 32 / seconds_per_step(model), measure.PEERS / "pytorch_loop.py"
        theirs = float(measure.run(sys.executable, script, task, checkpoint, data, steps).output)
        measure.row(f"`{task}`", checkpoint, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.1f}")


def watch_memory(work: Path) -> None:
    """The same updates on a small and a large dataset, with a model too small to hide the data."""
    for count in (20_000, 1_000_000):
        source, options = pairs.write(work / "pairs.tsv", count), ["--overwrite", "--output"]
        valid = ["--valid", work / "dev.tsv", "--tokenizer", "google/bert_uncased_L-2_H-128_A-2"]
        measure.run(*TOKENMILL, "preprocess", source, *valid, *options, work / "data")
        run = measure.run(
            *TOKENMILL, "train", work / "data", "--max-steps", 200, *options, work / "model"
        )
        print(f"Training on {count:,} pairs peaks at {run.peak_gb:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=float, default=3)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--only", nargs="*", choices=("mrpc", "tasks", "memory"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        train, valid = (
            pairs.write_mrpc(work / "train.tsv"),
            pairs.write_mrpc(work / "dev.tsv", split="dev"),
        )
        options = ["--tokenizer", CHECKPOINT, "--output", work / "data"]
        measure.run(*TOKENMILL, "preprocess", train, "--valid", valid, *options)
        parts = {
            "mrpc": lambda: compare_training(work, arguments.epochs, arguments.seeds),
            "tasks": lambda: compare_tasks(work, arguments.steps),
            "memory": lambda: watch_memory(work),
        }
        for name in arguments.only or parts:
            parts[name]()
            print()


if __name__ == "__main__":
    main()
