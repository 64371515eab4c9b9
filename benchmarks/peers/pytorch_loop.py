"""Trains in PyTorch on a dataset's records, padded per batch. Prints the examples a second."""

import itertools
import sys
import time

import torch
import transformers

import tokenmill

task, checkpoint, data, steps = sys.argv[1:]
kind, options, targets = {
    "regress": ("SequenceClassification", {"num_labels": 1}, {"labels": "label"}),
    "tag": ("TokenClassification", {"num_labels": 9}, {"labels": "tags"}),
    "qa": ("QuestionAnswering", {}, {f"{s}_positions": f"{s}_position" for s in ("start", "end")}),
    "seq2seq": ("Seq2SeqLM", {}, {"labels": "target_ids"}),
}[task]
model = getattr(transformers, f"AutoModelFor{kind}").from_pretrained(checkpoint, **options).train()
optimizer = torch.optim.AdamW(model.parameters(), 2e-5, fused=True)
names = {"input_ids": "input_word_ids", "attention_mask": "input_mask", **targets}
records, times = tokenmill.read_records(data), []
for _ in range(int(steps)):
    rows = list(itertools.islice(records, 32))
    batch = {
        theirs: torch.nn.utils.rnn.pad_sequence(
            [torch.tensor(row[ours]) for row in rows], True, -100 if theirs in targets else 0
        )
        for theirs, ours in names.items()
    }
    model(**batch).loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    optimizer.zero_grad()
    times.append(time.perf_counter())
print(32 * (len(times) - 1) / (times[-1] - times[0]))
