"""transformers' `generate` on a file of sources. Prints a line of JSON for each."""

import gzip
import json
import sys

import torch
import transformers

checkpoint, source, prefix, beams, length_penalty = sys.argv[1:]
tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
model = transformers.AutoModelForSeq2SeqLM.from_pretrained(checkpoint)
with (gzip.open if source.endswith(".gz") else open)(source, "rt") as file:
    texts = [prefix + line.rstrip("\n") for line in file]
search = {"num_beams": int(beams), "length_penalty": float(length_penalty)} if beams != "1" else {}
for start in range(0, len(texts), 32):
    batch = tokenizer(texts[start : start + 32], padding=True, return_tensors="pt")
    with torch.inference_mode():
        ids = model.generate(**batch, max_new_tokens=128, **search)
    for text in tokenizer.batch_decode(ids, skip_special_tokens=True):
        print(json.dumps({"text": text}))
