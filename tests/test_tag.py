import collections
import json
import random
import types

import numpy as np
import pandas as pd
import pytest
import seqeval.metrics
import tensorflow as tf
import torch
import transformers
from checkpoints import save_checkpoint
from samples import CASED, records, rejects
from test_sentencepiece import T5

import tokenmill
from tokenmill.trainer.tag import Tag

SCHEMES = {"IOB2": "BIIB", "BIOES": "BIES", "BMES": "BMES", "BILOU": "BILU", "IOB1": "IIII"}


def spell(spans, scheme):
    """Takes runs of (type or None, length)."""
    first, middle, last, single = SCHEMES[scheme]
    tags, previous = [], None
    for kind, size in spans:
        prefixes = [single] if size == 1 else [first, *middle * (size - 2), last]
        prefixes[0] = "B" if scheme == "IOB1" and kind == previous else prefixes[0]
        tags += [f"{prefix}-{kind}" if kind else "O" for prefix in prefixes]
        previous = kind
    return tags


def sentences(count, scheme="IOB2"):
    """A run of "good" is a GOOD, and "films" is a FILM."""
    draw, rows = random.Random(0), []
    for _ in range(count):
        spans, words = [], []
        for _ in range(draw.randint(1, 4)):
            kind, size = draw.choice([("GOOD", 1), ("GOOD", 2), ("FILM", 1)])
            spans += [(kind, size), (None, 1)]
            words += ["good" if kind == "GOOD" else "films"] * size + [draw.choice("a,")]
        rows.append({"tokens": words, "tags": spell(spans, scheme)})
    return pd.DataFrame(rows)


@pytest.mark.parametrize(("name", "pad"), [(CASED, False), (T5, True)])
def test_every_word_is_tagged_once_as_transformers_aligns_it(tmp_path, name, pad):
    draw = random.Random(1)
    words = ["Zürich", "U.S.", "unaffable", "a", "東京", "\u200b", "", "New York", "x-" * 20]
    rows = pd.DataFrame({"tokens": [draw.choices(words, k=draw.randint(1, 30)) for _ in range(40)]})
    rows["tags"], rows["id"] = [draw.choices("012", k=len(t)) for t in rows.tokens], range(40)
    options = {"task": "tag", "tokenizer": name, "max_length": 16, "pad": pad, "keep": "id"}
    options["min_coverage"] = 0
    counts = tokenmill.preprocess(rows, valid=rows, output=tmp_path, **options)["splits"]["valid"]
    stored, reference = records(tmp_path, "valid"), transformers.AutoTokenizer.from_pretrained(name)
    assert counts["examples"] == 40 < counts["records"] == len(stored)
    before = reference("")["input_ids"][:-1]
    room, expected = 15 - len(before), []
    for row in rows.itertuples():
        windows = [([], [])]
        for word, tag in zip(row.tokens, row.tags, strict=True):
            ids = reference(word, add_special_tokens=False)["input_ids"][:room] or [
                reference.unk_token_id
            ]
            windows += [([], [])] * (len(windows[-1][0]) + len(ids) > room)
            windows[-1][0].extend(ids)
            windows[-1][1].extend([int(tag)] + [-100] * (len(ids) - 1))
        for number, (ids, tags) in enumerate(windows):
            padding = (room - len(ids)) * pad
            ids = before + ids + reference("")["input_ids"][-1:] + [0] * padding
            tags = [-100] * len(before) + tags + [-100] * (1 + padding)
            expected.append((ids, tags, [number], [str(row.id).encode()]))
    assert [(r["input_word_ids"], r["tags"], r["window"], r["id"]) for r in stored] == expected


def test_a_word_vocabulary_gives_sentences_and_trains_from_scratch(tmp_path):
    rows, data = sentences(200), tmp_path / "data"
    rows.at[0, "tokens"], rows.at[0, "tags"] = ["U.S.", "good"], ["O", "B-GOOD"]
    rows.to_csv(tmp_path / "rows.csv")
    (tmp_path / "bad.jsonl").write_text('{"tokens": ["a"], "tags": ["O", "O"]}\n')
    (tmp_path / "test.conll").write_text("U.S.\nunseen\n")
    tokenmill.preprocess(
        [tmp_path / "rows.csv", tmp_path / "bad.jsonl"],
        valid=rows[:20],
        test=tmp_path / "test.conll",
        task="tag",
        learn_vocab="word",
        train_shards=3,
        output=data,
    )
    words = (data / "tokenizer/vocab.txt").read_text().split()
    tags = json.loads((data / "tags.json").read_text())
    assert tags == {"O": 0, "B-FILM": 1, "B-GOOD": 2, "I-GOOD": 3}
    found = sorted(([words[i] for i in r["sentence"]], r["tags"]) for r in records(data))
    assert found == sorted((r.tokens, [tags[t] for t in r.tags]) for r in rows.itertuples())
    assert records(data, "test") == [
        {"sentence": [words.index("U.S."), 1], "tags": [-1, -1], "window": [0]}
    ]
    assert [entry["reason"] for entry in rejects(data)] == ["more or fewer tags than tokens"]
    shown = tokenmill.inspect(data, split="valid", rows=1)
    assert shown["rows"][0]["text"] == "U.S. [good](B-GOOD)"
    assert shown["statistics"]["splits"]["train"]["labels"] == collections.Counter(rows.tags.sum())
    assert shown["statistics"]["splits"]["test"]["unknown_words"]["words"] == {"unseen": 1}
    assert tokenmill.train(data, output=tmp_path / "model", epochs=20)["valid"]["f1"] > 0.9
    assert next(tokenmill.predict(tmp_path / "model", tmp_path / "rows.csv"))["tokens"] == [
        "U.S.",
        "good",
    ]
    assert '<table id="types">' in (tmp_path / "model/report.html").read_text()
    (result,) = tokenmill.predict(tmp_path / "model", [" films,  good good a"])
    assert result["tags"] == ["B-FILM", "O", "B-GOOD", "I-GOOD", "O"]
    entities = [(e["text"], e["type"], e["start"], e["end"]) for e in result["entities"]]
    assert entities == [("films", "FILM", 1, 6), ("good good", "GOOD", 9, 18)]


def test_a_table_with_a_token_to_a_row_is_refused(tmp_path, vocab):
    (tmp_path / "rows.csv").write_text("tokens,tags\n" + "good,B-X\nfilm,O\n" * 20)
    with pytest.raises(tokenmill.InputError, match="Every sentence has one token"):
        tokenmill.preprocess(
            tmp_path / "rows.csv", task="tag", tokenizer=vocab, output=tmp_path / "d"
        )


def test_a_head_keeps_its_own_scheme_in_every_export(tmp_path):
    labels = ["O", "B-GOOD", "I-GOOD", "B-FILM", "I-FILM"]
    source = save_checkpoint(tmp_path / "source", "distilbert", labels, head="TokenClassification")
    rows, model = sentences(60, "BIOES"), tmp_path / "model"
    tokenmill.preprocess(
        rows, valid=rows, task="tag", tokenizer=source, max_length=9, output=tmp_path / "d"
    )
    tokenmill.train(tmp_path / "d", output=model, max_steps=12, learning_rate=1e-2)
    results = list(tokenmill.predict(model, [*rows.tokens, ["a", "", "b c"] * 200]))
    predicted = [result["tags"] for result in results[:-1]]
    assert results[-1]["tokens"] == ["a", "", "b c"] * 200 and len(results[-1]["tags"]) == 600
    scores = tokenmill.evaluate(model, tmp_path / "d", batch_size=3)
    assert 0 < scores["f1"] == pytest.approx(seqeval.metrics.f1_score(list(rows.tags), predicted))
    assert scores["f1"] < 1 and (scores["scheme"], scores["examples"]) == ("BIOES", 60)

    exported = transformers.AutoModelForTokenClassification.from_pretrained(model / "huggingface")
    assert list(exported.config.id2label.values()) == labels
    shares = exported(torch.tensor([[2, 5, 7, 8, 10, 3]])).logits[0, [1, 2, 4]].softmax(1)
    example = tf.train.Example()
    example.features.feature["tokens"].bytes_list.value.extend([b"good", b"films", b","])
    signatures = tf.saved_model.load(model / "saved_model").signatures
    for served in (
        signatures["serving_default"](examples=tf.constant([example.SerializeToString()])),
        signatures["serve_text"](text=tf.constant(["Good films,", ""])),
    ):
        assert served["tags"][0].numpy().astype(str).tolist() == [
            labels[i] for i in shares.argmax(1)
        ]
        assert (
            np.abs(served["token_scores"][0] - shares.max(1).values.detach().numpy()).max() < 1e-4
        )


def score(true, predicted):
    stored, model = (
        Tag(sorted({t for row in rows for t in row}), {}) for rows in (true, predicted)
    )
    # Windows of three words part many entities.
    cuts = [(n, at) for n, row in enumerate(true) for at in range(0, len(row), 3)]

    def ids(rows, task):
        windows = [[task.labels.index(tag) for tag in rows[n][at : at + 3]] for n, at in cuts]
        return tf.ragged.constant(windows, tf.int64).to_tensor(-100)

    batch = {"tags": ids(true, stored), "window": tf.constant([at for _, at in cuts])}
    return model.score([(tf.one_hot(ids(predicted, model), len(model.labels)), batch)], stored)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_scores_equal_seqevals_in_any_scheme(scheme):
    draw = random.Random(2)
    spans = [
        [(draw.choice(["A", "B-B", None]), draw.randint(1, 4)) for _ in range(4)] for _ in range(80)
    ]
    true = [spell(row, scheme) for row in spans]
    for theirs in (scheme, "IOB2"):
        clean = [spell(row, theirs) for row in spans]
        assert score(true, clean)["f1"] == 1
        pool = [tag for row in clean for tag in row]
        noisy = [
            [draw.choice(pool) if draw.random() < 0.2 else tag for tag in row] for row in clean
        ]
        found = score(true, noisy)
        known = str.maketrans("MLU", "IES")  # seqeval's default reading knows only these.
        renamed = ([[t.translate(known) for t in row] for row in rows] for rows in (true, noisy))
        report = seqeval.metrics.classification_report(*renamed, output_dict=True)
        assert found["scheme"] == scheme
        for name, ours in {"micro avg": found, **found["by_type"]}.items():
            expected = [report[name][key] for key in ("precision", "recall", "f1-score")]
            assert [ours["precision"], ours["recall"], ours["f1"]] == pytest.approx(expected)
    assert score(true, [spell(row, "BIOES") for row in spans])["accuracy"] == 1


def test_bare_tags_mark_words_and_other_tags_count_per_word():
    found = score([list("BMESBE")], [list("BMESSS")])
    assert (found["scheme"], found["precision"], found["recall"]) == ("segmentation", 2 / 4, 2 / 3)
    found = score([["NN", "NN", "IN", "I"]], [["NN", "IN", "IN", "I"]])
    assert (found["scheme"], found["f1"], found["accuracy"]) == ("per word", 0.75, 0.75)

    task = Tag(list("BEMS"), {"examples": 9, "of_single_characters": 9})
    logits = tf.one_hot([[0, 1, 3, 0, 2, 1]], 4)
    served = task.serve(
        [tf.constant(["北京是 abc"])], lambda _: ({"word_starts": tf.ones([1, 6])}, logits)
    )
    (row,) = task.as_rows(
        {name: value.numpy() for name, value in served.items()}, types.SimpleNamespace()
    )
    assert row["words"] == ["北京", "是", "abc"]
