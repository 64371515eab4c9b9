"""Each task's results from transformers, in batches of 32. Prints a line of JSON for each row.

transformers 5 has no pipeline for answers or translations, so those are their steps written out.
"""

import json
import sys

import torch
import transformers

PREFIX = "translate English to German: "


def classify(model):
    pipeline = transformers.pipeline("text-classification", model, top_k=None)
    return lambda rows: pipeline(
        [{"text": a, "text_pair": b} for a, b in rows], batch_size=32, truncation=True
    )


def tag(model):
    pipeline = transformers.pipeline("token-classification", model, aggregation_strategy="first")
    return lambda rows: pipeline([text for (text,) in rows], batch_size=32)


def qa(model):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    reader = transformers.AutoModelForQuestionAnswering.from_pretrained(model).eval()

    def answer(batch):
        encoded = tokenizer(
            *map(list, zip(*batch, strict=True)),
            truncation="only_second",
            max_length=384,
            stride=128,
            return_overflowing_tokens=True,
            padding=True,
            return_tensors="pt",
        )
        owners, best = encoded.pop("overflow_to_sample_mapping").tolist(), {}
        output = reader(**encoded)
        for number, window in enumerate(encoded.encodings):
            inside = torch.tensor([segment == 1 for segment in window.sequence_ids])
            scores = output.start_logits[number, :, None] + output.end_logits[number]
            allowed = (inside[:, None] & inside).triu().tril(29)
            score, place = scores.masked_fill(~allowed, -1e9).flatten().max(0)
            first, last = divmod(int(place), len(inside))
            span = (float(score), window.offsets[first][0], window.offsets[last][1])
            best[owners[number]] = max(span, best.get(owners[number], span))
        return [{"answer": batch[n][1][start:end]} for n, (_, start, end) in sorted(best.items())]

    return _in_batches(answer)


def seq2seq(model, beams=4):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    writer = transformers.AutoModelForSeq2SeqLM.from_pretrained(model)

    def translate(batch):
        encoded = tokenizer([PREFIX + text for (text,) in batch], padding=True, return_tensors="pt")
        ids = writer.generate(**encoded, num_beams=beams)
        return [{"text": text} for text in tokenizer.batch_decode(ids, skip_special_tokens=True)]

    return _in_batches(translate)


def _in_batches(work):
    @torch.inference_mode()
    def run(rows):
        return [result for at in range(0, len(rows), 32) for result in work(rows[at : at + 32])]

    return run


def _texts(task, line):
    if task == "classify":
        return line.split("\t")[:2]
    row = json.loads(line)
    if task == "qa":
        return row["question"], row["context"]
    return [" ".join(row["tokens"]) if task == "tag" else row["source"]]


if __name__ == "__main__":
    task, model, source = sys.argv[1:]
    with open(source) as lines:
        rows = [_texts(task, line) for line in lines][task == "classify" :]
    for result in globals()[task](model)(rows):
        print(json.dumps(result, default=float))
