"""`datasets.map` for each task, by the method of transformers' examples."""

import os
import sys

import datasets
from transformers import AutoTokenizer

task, source, output, checkpoint, max_length = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(checkpoint)
cut = {"truncation": True, "max_length": int(max_length)}
if source.endswith(".parquet"):
    rows = datasets.Dataset.from_parquet(source, cache_dir=output)
elif source.endswith(".jsonl"):
    rows = datasets.Dataset.from_json(source, cache_dir=output)
else:
    rows = datasets.Dataset.from_csv(
        source, sep="\t" if ".tsv" in source else ",", cache_dir=output
    )


def classify(batch):
    return {**tokenizer(batch["text"], **cut), "labels": batch["label"]}


def seq2seq(batch):
    return tokenizer(batch["source"], text_target=batch["target"], **cut)


def tag(batch):
    encoded = tokenizer(batch["tokens"], is_split_into_words=True, **cut)
    encoded["labels"] = []
    for row, tags in enumerate(batch["tags"]):
        words = encoded.word_ids(row)
        steps = zip([None, *words], words, strict=False)
        encoded["labels"].append([-100 if w in (None, last) else ids[tags[w]] for last, w in steps])
    return encoded


def qa(batch):
    encoded = tokenizer(
        batch["question"],
        batch["context"],
        truncation="only_second",
        max_length=int(max_length),
        stride=128,
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
    )
    owners, offsets = encoded.pop("overflow_to_sample_mapping"), encoded.pop("offset_mapping")
    encoded["start_positions"], encoded["end_positions"] = [], []
    for window, owner in enumerate(owners):
        answers, spans = batch["answers"][owner], offsets[window]
        start = answers["answer_start"][0]
        end = start + len(answers["text"][0])
        first, last = encoded.sequence_ids(window).index(1), len(spans) - 2
        if spans[first][0] <= start and end <= spans[last][1]:
            while spans[first][1] <= start:
                first += 1
            while spans[last][0] >= end:
                last -= 1
        else:
            first = last = 0
        encoded["start_positions"].append(first)
        encoded["end_positions"].append(last)
    return encoded


if task == "tag":
    names = rows.data["tags"].combine_chunks().flatten().unique().to_pylist()
    ids = {name: index for index, name in enumerate(sorted(names))}
function = {"classify": classify, "regress": classify, "tag": tag, "qa": qa, "seq2seq": seq2seq}[
    task
]
rows.map(function, batched=True, remove_columns=rows.column_names, num_proc=os.cpu_count())
