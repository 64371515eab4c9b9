"""The job on the cluster of `make flink-up`, beside the local run. Prints a Markdown table.

CPU time is the whole machine's, since the cluster's processes are not ours. Run nothing else.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import measure
import pairs
import psutil
from preprocess import CHECKPOINT


def busy_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    rows = parser.parse_args().rows
    flink = measure.run(sys.executable, measure.ROOT / "scripts/flink_cluster.py", "up").output
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        small, large = pairs.write(work / "small.tsv", 1000), pairs.write(work / "large.tsv", rows)

        def timed(source: Path, options: list[str]) -> tuple[float, float, dict]:
            before = busy_seconds()
            job = [sys.executable, "-m", "tokenmill", "preprocess", source, *options]
            run = measure.run(*job, "--tokenizer", CHECKPOINT, "--output", work / "output")
            cpu = busy_seconds() - before
            splits = json.loads((work / "output/manifest.json").read_text())["splits"]
            shutil.rmtree(work / "output")
            return run.seconds, cpu, splits

        measure.header("", "1,000 pairs, s", f"{rows:,}, s", "each million, s", "its CPU, s")
        datasets = []
        for name, options in {"local": [], "Flink": flink.split()}.items():
            timed(small, options)  # Warms the JVMs, and fetches the tokenizer.
            fixed, fixed_cpu, _ = timed(small, options)
            seconds, cpu, splits = timed(large, options)
            datasets.append(splits)
            rates = ((seconds - fixed) * 1e6 / rows, (cpu - fixed_cpu) * 1e6 / rows)
            measure.row(name, *(f"{figure:.1f}" for figure in (fixed, seconds, *rates)))
        if datasets[0] != datasets[1]:
            sys.exit("The two runs wrote different records.")


if __name__ == "__main__":
    main()
