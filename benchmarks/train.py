"""Training on MiniLM-L6 beside transformers, in float32 at batch size 32. Prints tables."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

import measure
import pairs
import transformers
from measure import TOKENMILL
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

CHECKPOINT = "sentence-transformers/all-MiniLM-L6-v2"
# Five times the default, so that one epoch gets far enough for accuracies to be compared.
LEARNING_RATE = 1e-4


def train_ours(work: Path, epochs: float, seed: int) -> tuple[float, float, float]:
    # The head that the Trainer draws for this seed: after one epoch, much depends on that draw.
    transformers.set_seed(seed)
    start = transformers.AutoModelForSequenceClassification.from_pretrained(CHECKPOINT)
    start.save_pretrained(work / "start")
    options = ["--epochs", epochs, "--seed", seed, "--learning-rate", LEARNING_RATE, "--overwrite"]
    options += ["--model", work / "start"]
    run = measure.run(*TOKENMILL, "train", work / "data", "--output", work / "model", *options)
    steps = (
        EventAccumulator(str(work / "model/logs"), {"tensors": 0}).Reload().Tensors("train/loss")
    )
    # The first step builds the graph; the whole process's time has that.
    seconds = (steps[-1].wall_time - steps[0].wall_time) * len(steps) / (len(steps) - 1)
    last = json.loads((work / "model/metrics.json").read_text())["history"][-1]
    return len(pairs.mrpc("train")) * epochs / seconds, run.seconds, last["valid"]["accuracy"]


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


def watch_memory(work: Path) -> None:
    """The same updates on a small and a large dataset, with a model too small to hide the data."""
    for rows in (20_000, 1_000_000):
        source, options = pairs.write(work / "pairs.tsv", rows), ["--overwrite", "--output"]
        valid = ["--valid", work / "dev.tsv", "--tokenizer", "google/bert_uncased_L-2_H-128_A-2"]
        measure.run(*TOKENMILL, "preprocess", source, *valid, *options, work / "data")
        run = measure.run(
            *TOKENMILL, "train", work / "data", "--max-steps", 200, *options, work / "model"
        )
        print(f"Training on {rows:,} pairs peaks at {run.peak_gb:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=float, default=1)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        train, valid = (
            pairs.write_mrpc(work / "train.tsv"),
            pairs.write_mrpc(work / "dev.tsv", split="dev"),
        )
        options = ["--tokenizer", CHECKPOINT, "--output", work / "data"]
        measure.run(*TOKENMILL, "preprocess", train, "--valid", valid, *options)
        compare_training(work, arguments.epochs, arguments.seeds)
        print()
        watch_memory(work)


if __name__ == "__main__":
    main()
