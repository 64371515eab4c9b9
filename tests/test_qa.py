import collections
import itertools
import json
import random
import statistics

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import torch
import transformers
from checkpoints import save_checkpoint
from samples import CASED, DATA, MULTILINGUAL, needs_data, records, rejects
from test_sentencepiece import T5

import tokenmill
from tokenmill import InputError, summary
from tokenmill.transforms import answers


def flat(paths):
    return [
        {
            "id": question["id"],
            "question": question["question"],
            "context": paragraph["context"],
            "answers": {
                key: [a[key] for a in question["answers"]] for key in ("text", "answer_start")
            },
        }
        for path in paths
        for article in json.loads(path.read_text())["data"]
        for paragraph in article["paragraphs"]
        for question in paragraph["qas"]
    ]


def nested(path, rows):
    def question(row):
        answers = pd.DataFrame(row["answers"]).to_dict("records")
        return {"id": row["id"], "question": row["question"], "answers": answers}

    paragraphs = [{"qas": [question(row)], "context": row["context"]} for row in rows]
    path.write_text("\ufeff" + json.dumps({"data": [{"paragraphs": paragraphs}]}, indent=1))
    return path


def questions(count, words=("a", "film", "films", ",", "bad")):
    """The answer is "good film", which a fifth of the contexts lack."""
    draw, rows = random.Random(0), []
    for number in range(count):
        before, after = (" ".join(draw.choices(words, k=draw.randint(1, 14))) for _ in "ab")
        answers = {"text": ["good film"], "answer_start": [len(before) + 1]}
        context = f"{before} good film {after}"
        if number % 5 == 4:
            context, answers = after, {"text": [], "answer_start": []}
        question = " ".join(draw.choices(words, k=draw.randint(1, 2)))
        rows.append(
            {"id": f"q{number}", "question": question, "context": context, "answers": answers}
        )
    return rows


def assert_windows_equal_transformers(stored, rows, name, max_length, stride):
    encoded = transformers.AutoTokenizer.from_pretrained(name, split_special_tokens=True)(
        *([row[key] for row in rows] for key in ("question", "context")),
        truncation="only_second",
        max_length=max_length,
        stride=stride,
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
    )
    assert [record["input_word_ids"] for record in stored] == encoded["input_ids"]
    for record, window, owner in zip(
        stored, encoded.encodings, encoded["overflow_to_sample_mapping"], strict=True
    ):
        row, expected, spans = rows[owner], [0, 0], window.offsets
        inside = [n for n, segment in enumerate(window.sequence_ids) if segment == 1]
        for text, start in list(zip(*row["answers"].values(), strict=True))[:1]:
            start, end = start + len(text) - len(text.lstrip()), start + len(text.rstrip())
            if spans[inside[0]][0] <= start and end <= spans[inside[-1]][1]:
                touched = [n for n in inside if spans[n][1] > start and spans[n][0] < end]
                expected = [touched[0], touched[-1]]
        assert record["start_position"] + record["end_position"] == expected, row["id"]
        assert record["id"] == [row["id"].encode()]
        if name != T5:  # There, transformers counts the space before a word into its first piece.
            offsets = [(record["token_starts"][n], record["token_ends"][n]) for n in inside]
            assert offsets == [spans[n] for n in inside]


@pytest.mark.parametrize("name", [CASED, T5])
def test_windows_equal_transformers_from_every_format(tmp_path, name):
    rows = questions(60, ["Zürich", "naïve,", "unaffable", "(1996)", "the"])
    frame = pd.DataFrame(rows)
    frame[:20].to_parquet(tmp_path / "a.parquet")
    frame[20:40].to_json(tmp_path / "b.jsonl", orient="records", lines=True)
    sources = [tmp_path / "a.parquet", tmp_path / "b.jsonl", nested(tmp_path / "c.json", rows[40:])]
    options = {"task": "qa", "tokenizer": name, "max_length": 32, "stride": 5}
    manifest = tokenmill.preprocess(frame, valid=sources, output=tmp_path / "data", **options)
    assert_windows_equal_transformers(records(tmp_path / "data", "valid"), rows, name, 32, 5)
    found = tokenmill.inspect(tmp_path / "data", split="valid", rows=1000)
    uncut = transformers.AutoTokenizer.from_pretrained(name)(
        list(frame.question), list(frame.context)
    )
    whole = found["statistics"]["splits"]["valid"]["sequences"]["input_word_ids"]["whole_lengths"]
    assert whole["histogram"] == collections.Counter(str(len(ids)) for ids in uncut["input_ids"])
    shown = [row["text"].count(" [good film](answer)") for row in found["rows"]]
    assert shown == [r["end_position"] != [0] for r in records(tmp_path / "data", "valid")]
    counts = manifest["splits"]["train"]
    assert (counts["examples"], counts["unanswerable"]) == (60, 12) and counts["records"] > 80


@needs_data
def test_windows_equal_transformers_on_public_data(tmp_path):
    paths = [DATA / "squad/dev-v1.1.json", *sorted(DATA.glob("xquad/*.json"))]
    tokenmill.preprocess(paths[-1], valid=paths, task="qa", tokenizer=MULTILINGUAL, output=tmp_path)
    assert_windows_equal_transformers(
        records(tmp_path, "valid"), flat(paths), MULTILINGUAL, 384, 128
    )


def test_bad_and_odd_rows(tmp_path, vocab):
    def row(context, text, start, question="a"):
        answers = {"text": [text], "answer_start": [start]}
        return {"question": question, "context": context, "answers": answers}

    rows = [
        row("a good film", "good", 3),
        row("a good film", "ood", 3),
        row("good", "good", 0, "a " * 50),
    ]
    rows += [{"question": "a", "context": "bad"}, row("\u200b", "\u200b", 0, "\u200b")]
    rows += [row(f"film {n}", "film", 0, "a " * k) for n in range(30) for k in (1, 2)]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = {"task": "qa", "tokenizer": vocab, "max_length": 16, "output": tmp_path / "data"}
    with pytest.raises(InputError, match="Make it 133 or more, or lower --stride"):
        tokenmill.preprocess(tmp_path / "rows.jsonl", **options)
    options |= {"stride": 4, "max_rejected": 1, "valid_fraction": 0.5, "min_coverage": 0}
    test = pd.DataFrame(rows[:1]).drop(columns="answers")
    manifest = tokenmill.preprocess(tmp_path / "rows.jsonl", test=test, **options)
    assert [(entry["line"], entry["reason"]) for entry in rejects(tmp_path / "data")] == [
        (1, 'an answer is not at its offset: it is "good", and at 3 the context has "ood "'),
        (4, "missing label"),
    ]
    train, valid = (records(tmp_path / "data", split) for split in ("train", "valid"))
    assert {r["context"][0] for r in train}.isdisjoint(r["context"][0] for r in valid)
    by_context = {record["context"][0]: record for record in train + valid}
    assert (
        by_context[b"a good film"]["start_position"]
        == by_context[b"a good film"]["end_position"]
        == [4]
    )
    assert by_context[b"good"]["input_word_ids"] == [2, *[9] * 7, 3, 5, 3]
    assert "2 answers start or end inside a token" in summary.describe_dataset("data", manifest)
    assert records(tmp_path / "data", "test")[0]["start_position"] == [-1]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("qa"), pd.DataFrame(questions(240))
    options = {"task": "qa", "max_length": 20, "stride": 6, "output": folder / "data"}
    tokenmill.preprocess(
        rows[40:], valid=rows[:40], tokenizer=save_checkpoint(folder / "source"), **options
    )
    options = {"output": folder / "model", "epochs": 12, "eval_steps": 5, "learning_rate": 1e-2}
    return folder, rows[:40], tokenmill.train(folder / "data", **options)


def test_the_head_learns_and_is_scored_by_the_official_definition(trained):
    folder, rows, metrics = trained
    assert metrics["history"][0]["valid"]["f1"] < 0.5 < 0.8 < metrics["valid"]["f1"]
    results = list(tokenmill.predict(folder / "model", rows))
    assert [result["id"] for result in results] == list(rows.id)
    assert results[4]["answer"] == "" and results[4]["start"] is None
    # Other answers than those learned, so that the scores are partial.
    other = [
        {"text": [c[:9], c[-12:]], "answer_start": [0, max(0, len(c) - 12)]} for c in rows.context
    ]
    rows = rows.assign(answers=[*rows.answers[:10], *other[10:]])
    options = {"task": "qa", "max_length": 20, "stride": 6, "tokenizer": folder / "source"}
    tokenmill.preprocess(rows, valid=rows, output=folder / "other", **options)
    scores = tokenmill.evaluate(folder / "model", folder / "other", batch_size=3)

    def words(text):  # These texts have no other article, mark or case.
        return [word for word in text.replace(",", "").split() if word != "a"]

    def compare(gold, found):
        shared = sum(min(gold.count(word), found.count(word)) for word in set(gold))
        harmonic = (
            statistics.harmonic_mean([shared / len(gold), shared / len(found)]) if shared else 0
        )
        return gold == found, harmonic if gold else not found

    best = [
        np.max([compare(gold, words(result["answer"])) for gold in golds or [[]]], axis=0)
        for given, result in zip(rows.answers, results, strict=True)
        for golds in [list(filter(None, map(words, given["text"])))]
    ]
    assert [scores["exact_match"], scores["f1"]] == pytest.approx(np.mean(best, axis=0))
    assert 0 < scores["exact_match"] < scores["f1"] < 1
    assert answers.words("The  Eiffel-Tower, an apple!") == ["eiffeltower", "apple"]


def test_the_n_best_are_those_of_a_search_over_the_exported_model(trained):
    folder, _, _ = trained
    question, context = "films", "A  FILM, bäd " * 5 + "Good films, a good film " + "bad " * 9
    (result,) = tokenmill.predict(folder / "model", [(question, context)], n_best=8)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "model/huggingface")
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(folder / "model/huggingface")
    options = {"truncation": "only_second", "stride": 6, "return_overflowing_tokens": True}
    spans, nones = [], []
    for window in tokenizer(question, context, **options).encodings:
        output = model(torch.tensor([window.ids]), token_type_ids=torch.tensor([window.type_ids]))
        starts, ends = output.start_logits[0].tolist(), output.end_logits[0].tolist()
        inside = [n for n, segment in enumerate(window.sequence_ids) if segment == 1]
        nones.append(starts[0] + ends[0])
        for first, last in itertools.combinations_with_replacement(inside, 2):
            spans.append(
                (starts[first] + ends[last], window.offsets[first][0], window.offsets[last][1])
            )
    spans.append((min(nones), None, None))
    total, expected = np.logaddexp.reduce([span[0] for span in spans]), {}
    for score, start, end in sorted(spans, key=lambda span: -span[0]):
        expected.setdefault((start, end), np.exp(score - total))
    found = {(each["start"], each["end"]): each["score"] for each in result["n_best"]}
    assert list(found) == list(expected)[:8] and len(nones) > 2
    assert list(found.values()) == pytest.approx(list(expected.values())[:8], abs=1e-4)
    assert all(
        each["answer"] == context[each["start"] or 0 : each["end"] or 0]
        for each in result["n_best"]
    )
    serve = tf.saved_model.load(folder / "model/saved_model").signatures["serve_text"]
    served = serve(text=tf.constant([question, ""]), text_2=tf.constant([context, ""]))
    assert served["answer"].numpy().tolist() == [result["answer"].encode(), b""]
