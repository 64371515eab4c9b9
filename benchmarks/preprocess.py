"""Preprocessing beside its peers, each as a whole process on all cores. Prints a Markdown table.

Each peer's settings are tried on a small input, and the fastest go on to the large ones.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import measure
import pairs
from huggingface_hub import hf_hub_download

CHECKPOINT = "google-bert/bert-base-cased"
API = "import sys, tokenmill; tokenmill.preprocess(sys.argv[1], output=sys.argv[2], tokenizer=sys.argv[3])"


def contenders(work: Path) -> dict[str, dict]:
    """For each contender and each of its settings, the command for a source and an output."""
    python, uv = sys.executable, measure.ROOT / ".uv/bin/uv"
    # transformers pins an older tokenizers, so the newer one gets a folder of its own.
    measure.run(
        uv,
        "pip",
        "install",
        "--python",
        python,
        "--no-deps",
        "--target",
        work / "new",
        "tokenizers>=1,<2",
    )
    vocabulary = hf_hub_download(CHECKPOINT, "tokenizer.json")

    def peer(script, *modes):
        return {
            mode: lambda source, output, mode=mode: [
                python,
                measure.PEERS / script,
                source,
                output,
                CHECKPOINT,
                mode,
            ]
            for mode in modes
        }

    by_hand = ["env", f"PYTHONPATH={work / 'new'}", python, measure.PEERS / "arrow_tokenizers.py"]
    ours = [python, "-m", "tokenmill", "preprocess", "--tokenizer", CHECKPOINT]
    return {
        "tokenmill": {"command line": lambda source, output: [*ours, source, "--output", output]},
        "tokenmill.preprocess": {"Python": lambda *paths: [python, "-c", API, *paths, CHECKPOINT]},
        "stock tf.Transform": peer(
            "stock_transform.py", "multi_threading", "multi_processing", "multi_processing+reread"
        ),
        "datasets.map": peer("datasets_map.py", "threads", "processes"),
        "Arrow and tokenizers 1.0": {"processes": lambda *paths: [*by_hand, *paths, vocabulary]},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--skip", nargs="*", default=[], help="contenders to leave out, or `large`")
    arguments = parser.parse_args()
    rows = arguments.rows
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)

        def timed(command, source):
            result = measure.run(*command(source, work / "output"))
            shutil.rmtree(work / "output")
            return result

        mrpc = pairs.write_mrpc(work / "mrpc.tsv")
        trial, once, twice = (
            pairs.write(work / f"{n}.tsv", n) for n in (rows // 4, rows, 2 * rows)
        )
        measure.header(
            "", "setting", "MRPC, s", f"{rows:,} pairs, s", f"next {rows:,}, s", "peak GB"
        )
        everyone = contenders(work)
        for name, settings in everyone.items():
            if name in arguments.skip:
                continue
            small = min(timed(command, mrpc).seconds for command in settings.values())
            best = next(iter(settings))
            if len(settings) > 1:
                best = min(settings, key=lambda mode: timed(settings[mode], trial).seconds)
            first, second = timed(settings[best], once), timed(settings[best], twice)
            figures = (small, first.seconds, second.seconds - first.seconds)
            measure.row(
                name, best, *(f"{figure:.1f}" for figure in figures), f"{first.peak_gb:.2f}"
            )
        if "large" in arguments.skip:
            return
        large = timed(
            everyone["tokenmill"]["command line"], pairs.write(work / "large.tsv", 10 * rows)
        )
        print(f"\ntokenmill on {10 * rows:,} pairs: {large.seconds:.1f} s, {large.peak_gb:.2f} GB")


if __name__ == "__main__":
    main()
