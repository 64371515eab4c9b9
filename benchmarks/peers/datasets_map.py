"""Hugging Face datasets with the fast tokenizer. Its Arrow cache is its output: no copy is timed."""

import csv
import os
import sys

import datasets
from transformers import AutoTokenizer

source, output, checkpoint, mode = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(checkpoint)
rows = datasets.Dataset.from_csv(source, sep="\t", quoting=csv.QUOTE_NONE, cache_dir=output)
rows.map(
    lambda batch: tokenizer(
        batch["sentence1"], batch["sentence2"], truncation=True, max_length=128
    ),
    batched=True,
    remove_columns=["sentence1", "sentence2"],
    num_proc=os.cpu_count() if mode == "processes" else None,
)
