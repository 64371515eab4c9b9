"""Preprocessing for each task, format, tokenizer kind and script, beside `datasets.map`."""

import argparse
import functools
import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import measure
import rows
from measure import TOKENMILL

BERT, MULTILINGUAL = "google-bert/bert-base-cased", "google-bert/bert-base-multilingual-cased"
XLM_R, T5 = "FacebookAI/xlm-roberta-base", "google-t5/t5-small"
API = "import json, sys, tokenmill; tokenmill.preprocess(sys.argv[1], **json.loads(sys.argv[2]))"
SMALL_ROWS = 5000


class Case(NamedTuple):
    rows: Callable[[], rows.Rows]
    suffix: str = ".jsonl"
    tokenizer: str = BERT  # Or a kind of vocabulary, which is learned first.
    task: str = "classify"
    max_length: int = 128


CASES = {
    "TSV": Case(rows.english, ".tsv"),
    "quoted CSV": Case(rows.english, ".csv"),
    "quoted CSV, gzip": Case(rows.english, ".csv.gz"),
    "JSON Lines": Case(rows.english),
    "Parquet": Case(rows.english, ".parquet"),
    "TFRecords": Case(rows.english, ".tfrecord"),
    "regress": Case(rows.scored, ".parquet", task="regress"),
    "tag": Case(rows.tagged, task="tag"),
    "tag, CoNLL": Case(rows.tagged, ".conll", task="tag"),
    "qa": Case(rows.questions, task="qa", max_length=384),
    "seq2seq, aligned files, T5": Case(rows.translations, ".en", T5, "seq2seq"),
    "unigram (XLM-R)": Case(rows.english, ".parquet", XLM_R),
    "BPE": Case(rows.english, ".parquet", "bpe"),
    "word": Case(rows.english, ".parquet", "word"),
    "char": Case(rows.english, ".parquet", "char", max_length=512),
    "Chinese (mBERT)": Case(functools.partial(rows.unspaced, "zh"), tokenizer=MULTILINGUAL),
    "Thai (XLM-R)": Case(functools.partial(rows.unspaced, "th"), tokenizer=XLM_R),
    "long documents": Case(rows.documents, ".csv", max_length=512),
    "short queries": Case(rows.queries, ".csv"),
}


def compare(case: Case, data: list[dict], work: Path) -> tuple[measure.Run, ...]:
    """Through the command line, through Python, and by the peer."""
    source, output = rows.write(work / f"rows{case.suffix}", data), work / "output"
    options = {"tokenizer": case.tokenizer, "task": case.task, "max_length": case.max_length}
    options |= {"target": str(work / "rows.de")} if case.suffix == ".en" else {}
    options["output"] = str(output)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    # The peer gets the same rows as Parquet where it has no reader for the format.
    is_foreign = case.suffix in (".tfrecord", ".conll", ".en")
    theirs = rows.write(work / "peer.parquet", data) if is_foreign else source
    peer = [sys.executable, measure.PEERS / "datasets_map_tasks.py", case.task, theirs, output]
    runs = []
    for command in (
        [*TOKENMILL, "preprocess", source, *flags],
        [sys.executable, "-c", API, source, json.dumps(options)],
        [*peer, case.tokenizer, case.max_length],
    ):
        runs.append(measure.run(*command))
        shutil.rmtree(output)
    return tuple(runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=100)
    parser.add_argument("--only", nargs="*", default=list(CASES), choices=CASES)
    arguments = parser.parse_args()
    ours = ("tokenmill", "from Python")
    measure.header("", *ours, "peer", "large: rows", *ours, "peer", "ratio", "peak GB", "peer's")
    for name in arguments.only:
        case = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            work, data = Path(folder), rows.take(case.rows(), arguments.megabytes)
            if "/" not in case.tokenizer:
                sample = rows.write(work / "sample.parquet", data[:100_000])
                learn = ["--kind", case.tokenizer, "--size", 16000, "--output", work / "vocab"]
                measure.run(*TOKENMILL, "vocab", sample, *learn)
                case = case._replace(tokenizer=str(work / "vocab"))
            small, large = compare(case, data[:SMALL_ROWS], work), compare(case, data, work)
        measure.row(
            name,
            *(f"{run.seconds:.1f}" for run in small),
            f"{len(data):,}",
            *(f"{run.seconds:.1f}" for run in large),
            f"{large[2].seconds / large[0].seconds:.1f}",
            *(f"{run.peak_gb:.2f}" for run in large[::2]),
        )


if __name__ == "__main__":
    main()
