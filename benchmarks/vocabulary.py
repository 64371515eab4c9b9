"""Learning vocabularies and encoding with them, beside the libraries that users would pick."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import corpus
import measure
import pairs
import sentencepiece
import tokenizers
import transformers
from measure import TOKENMILL

import tokenmill

SIZE = 30_000
PEERS = {
    "wordpiece": {"tokenizers": "wordpiece"},
    "bpe": {"tokenizers": "bpe", "spm_train": "spm_bpe"},
    "unigram": {"spm_train": "spm_unigram"},
}
CHECKPOINTS = ("google-bert/bert-base-cased", "FacebookAI/xlm-roberta-base", "google-t5/t5-small")


def compare_learning(work: Path, megabytes: float, kinds: list[str]) -> None:
    source = corpus.write(work / "corpus.txt", megabytes)
    unseen = corpus.write(work / "unseen.txt", 3, seed=1).read_text().splitlines()
    words = sum(len(line.split()) for line in unseen)

    def report(kind, name, run, rows):
        per_word = sum(map(len, rows)) / words
        measure.row(kind, name, f"{run.seconds:.1f}", f"{run.peak_gb:.2f}", f"{per_word:.4f}")

    measure.header("", "", f"{megabytes:g} MB, s", "peak GB", "pieces per word")
    for kind in kinds:
        options = ["--kind", kind, "--size", SIZE, "--output", work / kind]
        run = measure.run(*TOKENMILL, "vocab", source, *options)
        report(kind, "tokenmill", run, tokenmill.Tokenizer.load(work / kind).encode(unseen))
        for name, mode in PEERS[kind].items():
            script, prefix = measure.PEERS / "vocabulary_trainer.py", work / "peer"
            run = measure.run(sys.executable, script, mode, source, prefix, SIZE)
            if name == "spm_train":
                rows = sentencepiece.SentencePieceProcessor(f"{prefix}.model").encode(unseen)
            else:
                peer = tokenizers.Tokenizer.from_file(f"{prefix}.json")
                rows = peer.encode_batch(unseen, add_special_tokens=False)
            report(kind, name, run, rows)


def compare_encoding(work: Path) -> None:
    lines = pairs.write(work / "pairs.tsv", 100_000).read_text().splitlines()
    texts = [text for line in lines[1:] for text in line.split("\t")[:2]]

    def seconds(encode, **options):
        encode(texts[:10], **options)
        start = time.perf_counter()
        encode(texts, **options)
        return f"{time.perf_counter() - start:.2f}"

    measure.header(f"{len(texts):,} sentences", "tokenmill, s", "transformers, s")
    only_ids = {"return_attention_mask": False, "return_token_type_ids": False}
    for name in CHECKPOINTS:
        ours = seconds(tokenmill.Tokenizer.load(name).encode, special_tokens=True)
        measure.row(
            name, ours, seconds(transformers.AutoTokenizer.from_pretrained(name), **only_ids)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=500)
    parser.add_argument("--kinds", nargs="*", default=list(PEERS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.kinds:
            compare_learning(Path(folder), arguments.megabytes, arguments.kinds)
        print()
        compare_encoding(Path(folder))


if __name__ == "__main__":
    main()
