import gzip
import json
import random
import shutil
import subprocess
import sys
import types

import numpy as np
import pandas as pd
import pytest
import sacrebleu
import tensorflow as tf
import torch
import transformers
from checkpoints import distance, exported_weights
from samples import command, records, rejects

import tokenmill
from tokenmill.spec import TrainSpec
from tokenmill.trainer.network import Mode
from tokenmill.trainer.t5_start import T5Start
from tokenmill.transforms import tokenizers

T5, PREFIX = "google-t5/t5-small", "translate English to German: "
NUMBERS = dict(zip(["one", "two", "three", "four"], ["eins", "zwei", "drei", "fünf"], strict=True))


def sentences(count, seed):
    draw = random.Random(seed)
    words = [draw.sample(list(NUMBERS), draw.randint(1, 4)) for _ in range(count)]
    return [" ".join(w) for w in words], [" ".join(map(NUMBERS.get, w)) + "!" for w in words]


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    """A dataset with a vocabulary from both sides, and a model from scratch."""
    folder = tmp_path_factory.mktemp("seq2seq")
    train, valid = (
        pd.DataFrame(dict(zip(("en", "de"), sentences(n, n), strict=True))) for n in (600, 45)
    )
    tokenmill.preprocess(
        train, valid=valid, task="seq2seq", text="en", target="de", prefix="say: ",
        learn_vocab="bpe", vocab_size=60, max_length=24, output=folder / "data",
    )  # fmt: skip
    tokenmill.train(
        folder / "data",
        output=folder / "model",
        max_steps=150,
        eval_steps=150,
        beams=2,
        length_penalty=0,
    )
    return folder


def test_aligned_files_give_transformers_ids_and_a_reject_shifts_nothing(tmp_path):
    sources = ["A dog.", "", "Two naïve cats sleep.", "Lost", "Bad", "A man rides a very red bike."]
    targets = [
        "Ein Hund.",
        "Leer",
        "Zwei Katzen.",
        " ",
        "\udcff",
        "Ein Mann fährt ein sehr rotes Rad.",
    ]
    for name, texts in {"en": sources, "de": targets}.items():
        data = "\n".join(texts).encode(errors="surrogateescape")
        for split in ("train", "valid"):
            (tmp_path / f"{split}.{name}.gz").write_bytes(gzip.compress(data))
    (tmp_path / "test.en").write_text("A dog.\n")
    run = command(
        *("preprocess", "train.en.gz", "--target", "train.de.gz", "--test", "test.en"),
        *("--valid", "valid.en.gz", "--valid-target", "valid.de.gz", "--task", "seq2seq"),
        *("--max-target-length", 6, "--max-rejected", 1),
        *("--tokenizer", T5, "--prefix", PREFIX, "--output", "data"),
        cwd=tmp_path,
    )
    assert "2 targets were cut" in run.stdout, run.stderr
    reference, stored = (
        transformers.AutoTokenizer.from_pretrained(T5),
        records(tmp_path / "data", "valid"),
    )
    assert [(r["input_word_ids"], r["target_ids"]) for r in stored] == [
        (reference(PREFIX + sources[n])["input_ids"], reference(targets[n])["input_ids"][:6])
        for n in (0, 2, 5)
    ]
    assert [r["target_ids"][-1] == 1 for r in stored] == [True, True, False]
    assert [r["line"] for r in rejects(tmp_path / "data")] == [2, 4, 5] * 2
    assert records(tmp_path / "data", "test")[0]["target_ids"] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "b.de", "valid": "b.de"}, "--valid has no targets"),
        ({"target": "c.de"}, "No file matches c.de"),
        ({"target": ["a.en"]}, "both a source and a target"),
        ({"target": "b.de", "task": "classify"}, "takes no --target"),
        ({"target": "b.de", "prefix": "a " * 9, "max_length": 9}, "--prefix fills --max-length 9"),
    ],
)
def test_options_that_do_not_fit_are_refused(tmp_path, monkeypatch, vocab, options, message):
    monkeypatch.chdir(tmp_path)
    for name in ("a.en", "b.de"):
        (tmp_path / name).write_text("good film\n")
    with pytest.raises(tokenmill.InputError, match=message):
        tokenmill.preprocess(
            "a.en", **{"task": "seq2seq", **options}, tokenizer=vocab, output="data"
        )


@pytest.mark.parametrize("name", [T5, "google/flan-t5-small"])
def test_logits_equal_transformers_and_the_export_loads(name, tmp_path):
    dataset = types.SimpleNamespace(task=None, tokenizer=tokenizers.load(name))
    model = T5Start(TrainSpec(output="", model=name), dataset).build()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    # Long enough for every bucket of relative positions.
    sides = [["A dog runs.", "The old man and the sea. " * 22], ["Ein Hund läuft. " * 30, "Ja."]]
    source, target = (tokenizer(side, padding=True, return_tensors="pt") for side in sides)
    reference = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    with torch.no_grad():
        expected = reference(**source, labels=target["input_ids"]).logits
    names = ("input_word_ids", "input_mask", "target_ids", "target_mask")
    batch = dict(zip(names, map(tf.constant, (*source.values(), *target.values())), strict=True))
    found = model.token_logits(batch, Mode()).numpy()
    assert np.abs(found - expected[target["attention_mask"].bool()].numpy()).max() < 1e-3
    exported, state = model.export(), reference.state_dict()
    assert all(np.array_equal(array, state[key]) for key, array in exported.arrays.items())
    config = transformers.T5Config(
        **{k: v for k, v in exported.config.items() if k != "model_type"}
    )
    assert config.scale_decoder_outputs == reference.config.scale_decoder_outputs


def test_a_model_from_scratch_learns_and_evaluate_scores_what_predict_writes(learned):
    sources, targets = sentences(45, 45)
    assert tokenmill.evaluate(learned / "model", learned / "data")["exact_match"] > 0.8
    options = {"max_new_tokens": 5}  # Short enough to make mistakes.
    scores = tokenmill.evaluate(learned / "model", learned / "data", batch_size=1, **options)
    texts = [row["text"] for row in tokenmill.predict(learned / "model", sources, **options)]
    assert 0 < scores["exact_match"] == np.mean(np.array(texts) == targets) < 1
    assert scores["bleu"] == pytest.approx(sacrebleu.corpus_bleu(texts, [targets]).score / 100)
    assert scores["chrf"] == pytest.approx(sacrebleu.corpus_chrf(texts, [targets]).score / 100)


def test_transformers_writes_the_same_from_the_export(learned):
    folder, (sources, targets) = learned / "model/huggingface", sentences(45, 45)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model, loading = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        folder, output_loading_info=True
    )
    assert not loading["missing_keys"] and not loading["unexpected_keys"]
    batch = tokenizer(["say: " + text for text in sources], padding=True, return_tensors="pt")
    theirs = model.generate(**batch, output_scores=True, return_dict_in_generate=True)
    ours = list(tokenmill.predict(learned / "model", sources))
    assert [r["text"] for r in ours] == tokenizer.batch_decode(
        theirs.sequences, skip_special_tokens=True
    )
    assert [r["log_prob"] for r in ours] == pytest.approx(
        theirs.sequences_scores.tolist(), abs=1e-4
    )
    labels = tokenizer(targets, add_special_tokens=False)["input_ids"]
    labels = torch.tensor([(ids + [tokenizer.eos_token_id] + [-100] * 24)[:24] for ids in labels])
    valid = json.loads((learned / "model/metrics.json").read_text())["valid"]
    assert valid["loss"] == pytest.approx(model(**batch, labels=labels).loss.item(), abs=1e-5)


def test_decoding_options_reach_the_graph(learned):
    def predict(sources, **options):
        return list(tokenmill.predict(learned / "model", sources, **options))

    sources = sentences(12, 1)[0]
    for row in predict(sources, beams=4, n_best=3, length_penalty=0):
        log_probs = [result["log_prob"] for result in row["n_best"]]
        assert len(log_probs) == 3 and log_probs == sorted(log_probs, reverse=True)
        assert row["n_best"][0] == {"text": row["text"], "log_prob": row["log_prob"]}
    plain = "".join(row["text"] for row in predict(sources, allowed_characters="alphanumeric"))
    assert "ü" in plain and "!" not in plain
    sampling = {"temperature": 4, "beams": 1}
    drawn = [row["text"] for row in predict(sources, **sampling, seed=1)]
    assert [r["text"] for r in predict(sources[::-1], **sampling, seed=1, batch_size=5)] == drawn[
        ::-1
    ]
    assert [row["text"] for row in predict(sources, **sampling, seed=2)] != drawn
    with pytest.raises(tokenmill.InputError, match="--n-best 3 needs as many --beams"):
        predict(sources, n_best=3)


@pytest.mark.parametrize(
    ("options", "what"), [({"prefix": "say: ", "lowercase": True}, "casing"), ({}, "--prefix")]
)
def test_evaluate_refuses_data_that_serving_would_tokenize_otherwise(
    learned, tmp_path, options, what
):
    rows = pd.DataFrame({"source": ["two"], "target": ["zwei!"]})
    tokenizer = learned / "data/tokenizer"
    tokenmill.preprocess(
        rows, valid=rows, task="seq2seq", tokenizer=tokenizer, output=tmp_path, **options
    )
    with pytest.raises(tokenmill.InputError, match=f"The {what} of .* does not fit"):
        tokenmill.evaluate(learned / "model", tmp_path)


def test_the_saved_model_writes_without_tokenmill(learned, tmp_path):
    shutil.copytree(learned / "model/saved_model", tmp_path / "1")
    script = """
import json, sys, tensorflow as tf, tensorflow_text
sys.modules["tokenmill"] = None
served = (model := tf.saved_model.load("1")).signatures
example = tf.train.Example(features={"feature": {"en": {"bytes_list": {"value": [b"two one"]}}}})
results = [
    served["serve_text"](text=tf.constant(["two one"])),
    served["serving_default"](examples=tf.constant([example.SerializeToString()])),
    served["serve_text"](text=tf.constant([], tf.string)),
]
print(json.dumps([[text.decode() for text in result["text"].numpy()] for result in results]))
"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.stdout and json.loads(run.stdout) == [["zwei eins!"], ["zwei eins!"], []], run.stderr


def test_replicas_and_pytorch_make_the_same_updates(learned, tmp_path):
    """Batches of 3 on 4 replicas: one is empty, and the others hold unequal counts of tokens."""
    start = learned / "model/huggingface"
    run = command(
        "train", learned / "data", "--model", start, "--output", tmp_path / "model", "--replicas", 4,
        "--batch-size", 3, "--max-steps", 3, "--dropout", 0, "--warmup", 0, "--learning-rate", 1e-4,
    )  # fmt: skip
    assert run.returncode == 0, run.stderr
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(start).eval()
    model.lm_head.weight = model.shared.weight
    named = dict(model.named_parameters())
    optimizer = torch.optim.AdamW(
        {"params": [p], "weight_decay": 0 if "norm" in n or "bias" in n else 0.01}
        for n, p in named.items()
    )
    batches = tokenmill.load_dataset(learned / "data", batch_size=3, seed=(123 << 20) + 1)
    for step, batch in enumerate(batches.take(3).as_numpy_iterator()):
        labels = np.where(batch["target_mask"], batch["target_ids"], -100)
        ids, mask = (torch.tensor(batch[name]) for name in ("input_word_ids", "input_mask"))
        model(ids, mask, labels=torch.tensor(labels)).loss.backward()
        torch.nn.utils.clip_grad_norm_(named.values(), 1)
        for group in optimizer.param_groups:
            group["lr"] = 1e-4 * (3 - step) / 3
        optimizer.step()
        optimizer.zero_grad()
    ours = exported_weights(tmp_path / "model")
    theirs = {name: model.state_dict()[name].numpy() for name in ours}
    assert (
        distance(ours, theirs) < 1e-5 < 1e-4 < distance(ours, exported_weights(learned / "model"))
    )
