"""transformers' batched pipeline over a file of pairs, with a line of JSON for each."""

import json
import sys

import transformers

model, source = sys.argv[1:]
classify = transformers.pipeline("text-classification", model, top_k=None)
with open(source) as lines:
    next(lines)
    pairs = (dict(zip(("text", "text_pair"), line.split("\t"), strict=False)) for line in lines)
    for result in classify(pairs, batch_size=32, truncation=True):
        print(json.dumps(result))
