import gzip
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import transformers
from checkpoints import reference_logits, reviews
from samples import DATA, command, needs_data, records
from sklearn import metrics

import tokenmill

ROWS = reviews(21, seed=1)
SERVE = """
import json, os, sys
os.environ.pop("TF_USE_LEGACY_KERAS", None)
for name in ("tokenmill", "tensorflow_transform", "apache_beam", "keras_hub", "tf_keras"):
    sys.modules[name] = None
import tensorflow as tf, tensorflow_text
signatures, rows = tf.saved_model.load(sys.argv[1]).signatures, json.load(sys.stdin)
examples = [tf.train.Example() for _ in rows["text"]]
for name, texts in rows.items():
    for example, text in zip(examples, texts):
        example.features.feature[name].bytes_list.value.append(text.encode())
served = [
    signatures["serving_default"](examples=tf.constant([e.SerializeToString() for e in examples])),
    signatures["serve_text"](text=tf.constant(rows["text"]), text_2=tf.constant(rows["more"])),
]
print(json.dumps([[s["label"].numpy().astype(str).tolist(), s["scores"].numpy().tolist()] for s in served]))
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory, dataset):
    """Half trained, so that it makes mistakes; then moved, with its dataset deleted."""
    folder = tmp_path_factory.mktemp("serving")
    shutil.copytree(dataset, folder / "data")
    tokenmill.train(
        folder / "data",
        output=folder / "made",
        max_steps=40,
        learning_rate=5e-3,
        class_weights="balanced",
    )
    shutil.rmtree(folder / "data")
    return shutil.move(folder / "made", folder / "moved")


@pytest.fixture(scope="module")
def expected(model):
    scores = reference_logits(model / "huggingface", ROWS.text, ROWS.more).softmax(1).numpy()
    return np.array(["neg", "pos"])[scores.argmax(1)].tolist(), scores


def test_the_saved_model_serves_with_tensorflow_alone(model, expected):
    rows = json.dumps(ROWS[["text", "more"]].to_dict("list"))
    done = subprocess.run(
        [sys.executable, "-c", SERVE, model / "saved_model"],
        input=rows,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    for labels, scores in json.loads(done.stdout):
        assert labels == expected[0] and np.abs(scores - expected[1]).max() < 1e-4


def test_the_exported_tokenizer_gives_the_stored_ids(model, dataset):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model / "huggingface")
    ids = tokenizer(list(ROWS.text), list(ROWS.more), truncation=True)["input_ids"]
    assert ids == [row["input_word_ids"] for row in records(dataset, "valid")]
    assert tokenizer("[SEP]")["input_ids"] == [2, 1, 1, 1, 3]


def test_evaluate_scores_what_is_served(model, dataset, expected):
    done = command("evaluate", model, dataset, "--batch-size", 4)
    scores, predicted = json.loads(done.stdout), expected[0]
    assert done.stderr == "" and scores["examples"] == 21 and len(set(predicted)) == 2
    assert scores["confusion_matrix"] == metrics.confusion_matrix(ROWS.label, predicted).tolist()
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(ROWS.label, predicted))
    assert scores["f1"] == pytest.approx(metrics.f1_score(ROWS.label, predicted, pos_label="pos"))
    assert scores["f1_macro"] == pytest.approx(
        metrics.f1_score(ROWS.label, predicted, average="macro")
    )
    assert scores["mcc"] == pytest.approx(metrics.matthews_corrcoef(ROWS.label, predicted))


def test_predict_keeps_the_order_of_any_input(tmp_path, model, expected):
    rows = ROWS.drop(columns="label")
    rows.to_parquet(tmp_path / "rows.parquet")
    (tmp_path / "rows.tsv.gz").write_bytes(gzip.compress(rows.to_csv(sep="\t").encode()))
    for source in (
        rows,
        rows.to_dict("records"),
        tmp_path / "rows.parquet",
        [tmp_path / "rows.tsv.gz"],
    ):
        results = list(tokenmill.predict(model, source, batch_size=4))
        assert [row["id"] for row in results] == list(map(str, range(21)))
        assert np.abs([list(row["scores"].values()) for row in results] - expected[1]).max() < 1e-4


def test_predict_answers_standard_input_line_by_line(model):
    words = [sys.executable, "-m", "tokenmill", "predict", model, "-"]
    with subprocess.Popen(
        words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:

        def ask(lines):
            print(lines, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        assert ask("id\ttext\tmore\na\tgood\tfilm")["id"] == "a"
        assert ask("b\t \tfilm") == {
            "id": "b",
            "error": 'empty text in "text"',
            "file": "standard input",
            "line": 3,
        }
        assert ask("too few")["error"].startswith("wrong field count")
        assert ask('"c""d"\tbad\tfilm')["id"] == 'c"d'
        process.stdin.close()
        assert process.stdout.read() == "" and process.wait() == 0


def test_bad_rows_get_their_place_among_the_results(tmp_path, model):
    good = json.dumps({"text": "good", "more": "film"})
    (tmp_path / "rows.jsonl").write_text("\n".join(["{", good, '{"text": "a"}', good, "[]"]))
    results = tokenmill.predict(model, tmp_path / "rows.jsonl")
    assert [row.get("line") for row in results] == [1, None, 3, None, 5]
    with pytest.raises(tokenmill.InputError, match='no column "more"'):
        tokenmill.predict(model, ROWS[["text"]])


@needs_data
def test_a_wrapped_checkpoint_scores_what_transformers_scores(tmp_path):
    name, source = (
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        DATA / "sst2/dev.tsv",
    )
    lines = source.read_text().splitlines()[:201]
    (tmp_path / "dev.tsv").write_text("\n".join(lines))
    texts, labels = zip(*(line.split("\t") for line in lines[1:]), strict=True)
    (tmp_path / "dev.txt").write_text("\n".join(texts))
    tokenmill.preprocess(
        tmp_path / "dev.tsv", valid=tmp_path / "dev.tsv", tokenizer=name, output=tmp_path / "data"
    )
    scores = tokenmill.train(tmp_path / "data", epochs=0, output=tmp_path / "model")["valid"]
    expected = list(map(str, reference_logits(name, texts).argmax(1).tolist()))
    assert [
        row["label"] for row in tokenmill.predict(tmp_path / "model", tmp_path / "dev.txt")
    ] == expected
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(labels, expected))
