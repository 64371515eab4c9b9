import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
import torch
import transformers
from checkpoints import distance, exported_weights, reference_logits, reviews, save_checkpoint
from samples import PIECES, records
from scipy import stats

import tokenmill
from tokenmill.spec import TrainSpec
from tokenmill.trainer.classify import Classify
from tokenmill.trainer.dataset import Dataset
from tokenmill.trainer.encoder_start import EncoderStart
from tokenmill.trainer.steps import Steps


@pytest.mark.parametrize(("accumulate", "class_weights"), [(1, "none"), (3, "balanced")])
def test_updates_equal_pytorchs(tmp_path, dataset, checkpoint, accumulate, class_weights):
    # Each update takes all 49 rows, so the order of the data plays no part.
    tokenmill.train(
        dataset,
        output=tmp_path,
        max_steps=5,
        batch_size=-(-49 // accumulate),
        accumulate=accumulate,
        class_weights=class_weights,
        dropout=0,
        learning_rate=1e-2,
        warmup=0.4,
        weight_decay=0.5,
        clip_norm=0.1,
        eval_steps=5,
    )
    model = transformers.AutoModelForSequenceClassification.from_pretrained(checkpoint).eval()
    batch = {
        k: torch.tensor(v.numpy())
        for k, v in next(iter(tokenmill.load_dataset(dataset, batch_size=49))).items()
        if k != "id"
    }
    balance = 49 / 2 / batch["label"].bincount() if class_weights == "balanced" else None
    groups = [
        {"params": [weight], "weight_decay": 0.5 * (weight.dim() > 1)}
        for weight in model.parameters()
    ]
    optimizer = torch.optim.AdamW(groups)
    for rate in (0.5e-2, 1e-2, 1e-2, 2e-2 / 3, 1e-2 / 3):
        for group in optimizer.param_groups:
            group["lr"] = rate
        logits = model(batch["input_word_ids"], batch["input_mask"], batch["segment_ids"]).logits
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, batch["label"], balance).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
    # PyTorch moves the keys' bias, on which nothing depends, by rounding noise.
    expected = {n: w.detach().numpy() for n, w in model.named_parameters() if "key.bias" not in n}
    found = exported_weights(tmp_path)
    assert distance({name: found[name] for name in expected}, expected) < 2e-5


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_it_learns_and_exports_the_best_weights(tmp_path, dataset, precision):
    metrics = tokenmill.train(
        dataset,
        output=tmp_path,
        epochs=40,
        batch_size=16,
        learning_rate=2e-2,
        precision=precision,
        best_metric="accuracy",
        early_stopping=12,
    )
    assert metrics == json.loads((tmp_path / "metrics.json").read_text())
    assert (
        metrics["valid"]["accuracy"]
        == max(e["valid"]["accuracy"] for e in metrics["history"])
        > 0.9
    )
    assert metrics["steps"] < 160
    assert tokenmill.evaluate(tmp_path, dataset)["loss"] == pytest.approx(
        metrics["valid"]["loss"], abs=0.02
    )
    assert list((tmp_path / "logs").glob("events.*"))


def test_dropout_differs_by_step_and_by_share(dataset, checkpoint):
    data, strategy = Dataset(dataset), tf.distribute.get_strategy()
    spec = TrainSpec(output="", model=checkpoint, accumulate=2)
    steps = Steps(strategy, EncoderStart(spec, data).build(), data.task, spec, 9, None)
    row = next(iter(data.batches(data.records("train"), 1)))
    twice = {name: tf.concat([value, value], 0) for name, value in row.items()}
    # At a rate of zero only the masks can move the loss. Of `twice`, each share takes one row.
    first, again, later = (float(steps.train(row, step, 0.0)) for step in (0, 0, 1))
    assert first == again != later
    assert float(steps.train(twice, 0, 0.0)) != pytest.approx(first)


def test_an_earlier_step_is_exported_when_it_is_the_best(tmp_path, dataset):
    options = {
        "batch_size": 4,
        "learning_rate": 2,
        "warmup": 1,
        "best_metric": "loss",
        "eval_steps": 1,
    }
    metrics = tokenmill.train(dataset, output=tmp_path, max_steps=8, **options)
    losses = [entry["valid"]["loss"] for entry in metrics["history"]]
    assert metrics["best_step"] == np.argmin(losses) + 1 < 8
    assert tokenmill.evaluate(tmp_path, dataset)["loss"] == pytest.approx(min(losses), abs=1e-5)
    assert tokenmill.train(dataset, output=tmp_path, max_steps=8, **options) == metrics
    with pytest.raises(tokenmill.InputError, match=r"other settings \(--max-steps\)"):
        tokenmill.train(dataset, output=tmp_path, max_steps=9, **options)


@pytest.mark.parametrize("kind", ["bert", "distilbert"])
def test_a_head_is_kept_by_label_name(tmp_path, dataset, kind):
    source = save_checkpoint(tmp_path / "source", kind, labels=["POS", "NEG"])
    tokenmill.train(dataset, model=source, epochs=0, output=tmp_path / "model")
    rows = reviews(5).assign(text="good a", more="film")[["text", "more"]]
    rows.loc[0, "text"] = "bad films , bad"
    expected = reference_logits(source, rows.text, rows.more).softmax(1).flip(1).numpy()
    exported = reference_logits(tmp_path / "model/huggingface", rows.text, rows.more).softmax(1)
    predicted = [
        list(row["scores"].values()) for row in tokenmill.predict(tmp_path / "model", rows)
    ]
    assert np.abs(exported.numpy() - expected).max() < 1e-5 > np.abs(predicted - expected).max()


def test_integer_labels_match_a_head_by_id():
    assert Classify(["0", "1"], {}).match_head(["NEGATIVE", "POSITIVE"]) == [0, 1]
    assert Classify(["0", "1"], {}).match_head(["1", "0"]) == [1, 0]
    assert Classify(["1", "2"], {}).match_head(["NEGATIVE", "POSITIVE"]) is None
    assert Classify(["0", "1"], {}).match_head(["a", "b", "c"]) is None


def test_what_does_not_fit_is_refused(tmp_path, dataset):
    def refuses(message, data=dataset, **options):
        with pytest.raises(tokenmill.InputError, match=message):
            tokenmill.train(data, **{"output": tmp_path / "model", **options})
        assert not (tmp_path / "model").exists()

    refuses("do not match", model=save_checkpoint(tmp_path / "a", labels=["x", "y"]), epochs=0)
    refuses("no head", model=save_checkpoint(tmp_path / "b"), epochs=0)
    refuses("vocabulary", model=save_checkpoint(tmp_path / "c", pieces=PIECES[::-1]))
    refuses("Choose one of: accuracy", best_metric="pearson")
    refuses("no finished dataset", data=tmp_path)
    refuses("not a tokenmill model", output=tmp_path)
    refuses("holds the --model", model=tmp_path / "a", output=tmp_path / "a", overwrite=True)
    damaged = shutil.copytree(dataset, tmp_path / "damaged")
    (damaged / "train-00001-of-00003").write_bytes(b"")
    refuses("train-00001-of-00003 is missing or damaged", data=damaged)


def test_a_loss_that_is_not_finite_stops_the_run(tmp_path, dataset, capsys):
    other = save_checkpoint(tmp_path / "other", labels=["x", "y", "z"])
    with pytest.raises(tokenmill.TrainingError, match="not finite"):
        tokenmill.train(dataset, model=other, output=tmp_path / "model", learning_rate=1e30)
    assert "gets a new head" in capsys.readouterr().err
    assert not (tmp_path / "model/manifest.json").exists()


def test_regression_on_three_padded_segments(tmp_path):
    rows = reviews(40).assign(third="a film")
    rows["label"] = (rows.label == "pos") * 3 + rows.id / 40
    tokenmill.preprocess(
        rows,
        valid=rows,
        text=["text", "more", "third"],
        task="regress",
        pad=True,
        max_length=40,
        tokenizer=save_checkpoint(tmp_path / "source"),
        output=tmp_path / "data",
    )
    tokenmill.train(
        tmp_path / "data", output=tmp_path / "model", epochs=30, learning_rate=1e-2, eval_steps=60
    )
    predicted = [row["score"] for row in tokenmill.predict(tmp_path / "model", rows)]
    scores = tokenmill.evaluate(tmp_path / "model", tmp_path / "data")
    assert scores["pearson"] == pytest.approx(np.corrcoef(predicted, rows.label)[0, 1], abs=1e-5)
    assert scores["spearman"] == pytest.approx(
        stats.spearmanr(predicted, rows.label).statistic, abs=1e-3
    )
    assert scores["mse"] == pytest.approx(np.mean((predicted - rows.label) ** 2), abs=1e-4)
    assert scores["pearson"] > 0.8
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        tmp_path / "model/huggingface"
    )
    stored = records(tmp_path / "data", "valid")
    inputs = [
        torch.tensor([row[name] for row in stored])
        for name in ("input_word_ids", "input_mask", "segment_ids")
    ]
    assert model.config.type_vocab_size == 3
    assert np.abs(model(*inputs).logits[:, 0].detach().numpy() - predicted).max() < 1e-4


def test_load_dataset_pads_each_batch_to_its_longest_row(dataset):
    stored = records(dataset, "valid")
    batches = tokenmill.load_dataset(dataset, "valid", batch_size=2)
    assert len(batches) == 11
    for start, batch in zip(range(0, 21, 2), batches.as_numpy_iterator(), strict=True):
        rows = [row["input_word_ids"] for row in stored[start : start + 2]]
        longest = max(map(len, rows))
        assert batch["input_word_ids"].tolist() == [
            row + [0] * (longest - len(row)) for row in rows
        ]

    def ids(seed):
        return [
            int(n)
            for batch in tokenmill.load_dataset(dataset, seed=seed)
            for n in batch["id"].numpy()
        ]

    assert ids(1) == ids(1) != ids(2) and sorted(ids(2)) == list(range(49))
