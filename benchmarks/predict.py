"""`predict` and one served request for each task, and the quick commands, beside transformers."""

import argparse
import json
import random
import statistics
import sys
import tempfile
from pathlib import Path

import measure
import pairs
import rows
import sacrebleu
from measure import TOKENMILL

MODELS = {
    "classify": "sentence-transformers/all-MiniLM-L6-v2",
    "tag": "dslim/bert-base-NER",
    "qa": "distilbert/distilbert-base-cased-distilled-squad",
    "seq2seq": "google-t5/t5-small",
}
PREFIX = "translate English to German: "
API = """import json, sys, tokenmill
for row in tokenmill.predict(*sys.argv[1:3], **json.loads(sys.argv[3])): print(json.dumps(row))"""
REQUESTS = {
    "classify": ["The company said profits rose.", "Profits went up, the company said."],
    "tag": ["Angela Merkel visited Paris on Monday."],
    "qa": ["Who wrote it?", "The first program was written by Ada Lovelace in 1843."],
    "seq2seq": ["A man in an orange hat is looking at something."],
}


def inputs(task: str, work: Path) -> dict[str, Path]:
    if task == "classify":
        return {
            "MRPC pairs": pairs.write_mrpc(work / "long.tsv", 10_000),
            "pairs of BANKING77 queries": pairs.write_queries(work / "short.tsv", 10_000),
        }
    if task == "seq2seq":
        sides = (rows.multi30k(f"test_2016_flickr.{language}") for language in ("en", "de"))
        test = [{"source": en, "target": de} for en, de in zip(*sides, strict=True)]
        return {"Multi30k test, 4 beams": rows.write(work / "rows.jsonl", test)}
    name, pool, count = {
        "tag": ("CoNLL-2003 sentences", rows.conll, 3000),
        "qa": ("SQuAD questions", rows.squad, 600),
    }[task]
    return {name: rows.write(work / "rows.jsonl", random.Random(0).sample(pool(), count))}


def wrap(task: str, source: Path, work: Path) -> Path:
    options = ["--task", task, "--tokenizer", MODELS[task], "--valid-fraction", 0]
    options += ["--prefix", PREFIX] * (task == "seq2seq")
    measure.run(*TOKENMILL, "preprocess", source, *options, "--output", work / "data")
    steps = ["--max-steps", 1] if task == "classify" else ["--epochs", 0]
    measure.run(*TOKENMILL, "train", work / "data", *steps, "--output", work / "model")
    return work / "model"


def compare(task: str, name: str, model: Path, source: Path) -> list[str]:
    """Also returns what is to be said of the results."""
    options = {"beams": 4} if task == "seq2seq" else {}
    flags = [f"--{key}={value}" for key, value in options.items()]
    runs = [
        measure.run(*TOKENMILL, "predict", model, source, *flags),
        measure.run(sys.executable, "-c", API, model, source, json.dumps(options)),
        measure.run(
            sys.executable,
            measure.PEERS / "transformers_tasks.py",
            task,
            model / "huggingface",
            source,
        ),
    ]
    ours, through_api, theirs = ([*map(json.loads, run.output.splitlines())] for run in runs)
    assert len(ours) == len(through_api) == len(theirs)
    seconds, ratio = (f"{run.seconds:.1f}" for run in runs), runs[2].seconds / runs[0].seconds
    peaks = (f"{run.peak_gb:.2f}" for run in runs[::2])
    measure.row(f"`{task}`", name, f"{len(ours):,}", *seconds, f"{ratio:.1f}", *peaks)
    if task == "qa":
        equal = sum(a["answer"] == b["answer"] for a, b in zip(ours, theirs, strict=True))
        return [f"Equal answers: {equal:,}"]
    if task != "seq2seq":
        return []
    targets = [[json.loads(line)["target"] for line in source.open()]]
    scores = (sacrebleu.corpus_bleu([r["text"] for r in side], targets) for side in (ours, theirs))
    return ["BLEU: " + " against ".join(f"{bleu.score:.2f}" for bleu in scores)]


def time_request(task: str, model: Path) -> str:
    script = measure.PEERS / "one_request.py"
    ours, theirs = (
        float(measure.run(sys.executable, script, side, task, model, *REQUESTS[task]).output)
        for side in ("tokenmill", "transformers")
    )
    return f"One `{task}` request: {ours:.1f} ms against {theirs:.1f} ms"


def time_quick_commands(data: Path) -> list[str]:
    commands = {
        "--help": ["--help"],
        "A usage error": ["train", "--lr"],
        "inspect": ["inspect", data],
    }
    times = {
        name: [measure.run(*TOKENMILL, *words, may_fail=True).seconds for _ in range(3)]
        for name, words in commands.items()
    }
    return [f"{name}: {statistics.median(seconds):.1f} s" for name, seconds in times.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", default=list(MODELS), choices=MODELS)
    parser.add_argument("--requests-only", action="store_true")
    arguments, notes = parser.parse_args(), []
    measure.header(
        "", "", "rows", "tokenmill, s", "from Python", "transformers", "ratio", "peak GB", "theirs"
    )
    for task in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            sources = inputs(task, work := Path(folder))
            model = wrap(task, next(iter(sources.values())), work)
            for name, source in () if arguments.requests_only else sources.items():
                notes += compare(task, name, model, source)
            notes.append(time_request(task, model))
            notes += time_quick_commands(work / "data") if task == "classify" else []
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
