import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_transform as tft
from checkpoints import reviews
from samples import CASED, ROOT, command, records, write_csv
from transformers import AutoTokenizer

import tokenmill
from tokenmill import blocks

PRODUCTS = ROOT / "examples/products.csv"


def test_the_example_runs_in_worker_processes_and_is_reapplied_by_like(tmp_path):
    frame = pd.read_csv(PRODUCTS)
    new = frame.assign(price=frame.price * 2, category=["toys", *frame.category[1:]])
    new.to_csv(tmp_path / "new.csv")
    script = shutil.copy(ROOT / "examples/products.py", tmp_path)
    done = command(
        *["preprocess", PRODUCTS, "--valid", tmp_path / "new.csv", "--tokenizer", CASED],
        *["--preprocessing-fn", f"{script}:beside_the_text", "--output", tmp_path / "data"],
        *["--direct_running_mode", "multi_processing", "--direct_num_workers", "1"],
    )
    assert done.returncode == 0, done.stderr
    manifest = json.loads((tmp_path / "data/manifest.json").read_text())
    assert manifest["columns"] == {
        "analysis": ["label", "price", "category"],
        "transform": ["text", "label", "price", "category"],
    }
    stored = records(tmp_path / "data", "valid")
    expected = ((new.price - frame.price.mean()) / frame.price.std(ddof=0)).fillna(0)
    assert [row["price_z"][0] for row in stored] == pytest.approx(list(expected), abs=1e-5)
    names = [
        *tft.TFTransformOutput(str(tmp_path / "data")).vocabulary_by_name("categories"),
        b"toys",
    ]
    assert [names[row["category_id"][0]].decode() for row in stored] == list(new.category)
    ids = AutoTokenizer.from_pretrained(CASED)(list(new.text))["input_ids"]
    assert [row["input_word_ids"] for row in stored] == ids

    (tmp_path / "products.py").unlink()
    tokenmill.preprocess(new, valid=new, like=tmp_path / "data", output=tmp_path / "again")
    assert records(tmp_path / "again", "valid") == stored


def test_each_pass_reads_its_columns_and_serving_only_the_models(tmp_path, checkpoint):
    def function(inputs, tokenizer, max_length):
        _ = inputs["id"]
        parts = [tokenizer.tokenize(inputs[name]) for name in ("more", "text")]
        ids, segment_ids = blocks.combine_segments(
            blocks.trim(parts, max_length - 3), tokenizer.template
        )
        return {
            "input_word_ids": blocks.pad(ids, max_length, tokenizer.pad_id),
            "segment_ids": segment_ids,
            "label": tf.strings.upper(inputs["verdict"]),
            "gap": blocks.to_number(inputs["size"]) - tft.max(blocks.to_number(inputs["peak"])),
        }

    rows = reviews(30).rename(columns={"label": "verdict"}).assign(size=2, peak=range(30))
    manifest = tokenmill.preprocess(
        rows,
        valid=rows.drop(columns=["peak", "id"]),
        preprocessing_fn=function,
        tokenizer=checkpoint,
        max_length=12,
        output=tmp_path / "data",
    )
    assert manifest["columns"] == {
        "analysis": ["verdict", "peak"],
        "transform": ["text", "more", "verdict", "size"],
    }
    assert (manifest["labels"], manifest["own_features"]) == (["NEG", "POS"], ["gap"])
    expected = AutoTokenizer.from_pretrained(checkpoint)(
        list(rows.more), list(rows.text), truncation=True, max_length=12
    )
    stored = records(tmp_path / "data", "valid")
    assert [row["input_word_ids"] for row in stored] == expected["input_ids"]
    assert [row["segment_ids"] for row in stored] == expected["token_type_ids"]
    assert {row["gap"][0] for row in stored} == {-27}

    assert set(next(iter(tokenmill.load_dataset(tmp_path / "data")))["gap"].numpy()) == {-27}

    scores = tokenmill.train(tmp_path / "data", epochs=0, output=tmp_path / "model")["valid"]
    served = tf.saved_model.load(str(tmp_path / "model/saved_model")).signatures["serve_text"]
    assert set(served.structured_input_signature[1]) == {"text", "text_2"}
    results = tokenmill.predict(tmp_path / "model", rows[["more", "text"]])
    right = [result["label"].lower() for result in results] == rows.verdict
    assert np.mean(right) == pytest.approx(scores["accuracy"])


def test_without_an_analyzer_nothing_is_spooled_for_one(tmp_path, vocab, monkeypatch):
    def function(inputs):
        return inputs | {"words": tf.strings.split(inputs["note"])}

    from tokenmill.io.spool import Chunk

    written, write = [], Chunk.write
    monkeypatch.setattr(Chunk, "write", lambda path, t: written.append(path) or write(path, t))
    rows = pd.DataFrame({"tokens": [["good"] * 5], "tags": [["O"] * 5], "note": "p q"})
    options = {"task": "tag", "labels": ["O"], "max_length": 5, "valid_fraction": 0}
    manifest = tokenmill.preprocess(
        rows, preprocessing_fn=function, tokenizer=vocab, output=tmp_path, **options
    )
    assert manifest["columns"]["analysis"] == [] and len(written) == 1
    found = [(row["window"], row["note"], row["words"]) for row in records(tmp_path)]
    assert found == [([n], [b"p q"], [b"p", b"q"]) for n in range(2)]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return {", r"own.py:f: SyntaxError: .*line 3"),
        ("return 1 / 0", "own.py, line 3: ZeroDivisionError"),
        ("return inputs['text']", "must return a dict"),
        ("return {'x': inputs['prise']}", 'no column "prise".*Did you mean "price"'),
        ("return {'x': tf.size(inputs['text'])}", "Give a value for each row"),
        ("return {'label': tf.strings.length(inputs['label'])}", "names no class"),
        ("return {'input_mask': tf.strings.length(inputs['text'])}", "give input_word_ids too"),
        (
            "return {'text': inputs['price'] + inputs['text']}",
            "from text, price, and --text is text",
        ),
        (
            "return {'x': tft.scale_to_0_1(tf.strings.to_number(inputs['price']))}",
            "on a row: .* n/a",
        ),
        ("return {'x': inputs['price'][:1]}", "differ in their rows"),
    ],
)
def test_a_wrong_function_is_explained(tmp_path, vocab, body, message):
    imports = "import tensorflow as tf, tensorflow_transform as tft"
    (tmp_path / "own.py").write_text(f"{imports}\ndef f(inputs):\n    {body}\n")
    rows = [("good", "1", "pos"), ("bad", "n/a", "neg")]
    source = write_csv(tmp_path / "rows.csv", rows, ("text", "price", "label"))
    options = {"tokenizer": vocab, "output": tmp_path / "data", "valid_fraction": 0}
    with pytest.raises(tokenmill.InputError, match=message):
        tokenmill.preprocess(source, preprocessing_fn=f"{tmp_path}/own.py:f", **options)
    assert not (tmp_path / "data/manifest.json").exists()


def test_only_an_analyzer_of_tokens_must_wait_for_a_learned_vocabulary(tmp_path):
    def of_tokens(inputs, tokenizer):
        return {"size": tft.scale_to_0_1(tokenizer.tokenize(inputs["text"]).row_lengths())}

    options = {"learn_vocab": "wordpiece", "valid": PRODUCTS, "output": tmp_path}
    with pytest.raises(tokenmill.InputError, match="analyzes tokens"):
        tokenmill.preprocess(PRODUCTS, preprocessing_fn=of_tokens, **options)
    function = f"{ROOT}/examples/products.py:with_own_ids"
    tokenmill.preprocess(PRODUCTS, preprocessing_fn=function, **options)
    (row,) = tokenmill.inspect(tmp_path, split="valid", rows=1)["rows"]
    assert row["text"].startswith("[CLS] kitchen [SEP] boils fast [SEP] The kettle is quiet")


def test_the_blocks_by_hand():
    segments = [tf.ragged.constant(rows) for rows in ([[1, 2, 3], []], [[4], [5]], [[6, 7], [8]])]
    ids, segment_ids = blocks.concatenate_segments(blocks.trim(segments, 5))
    assert ids.to_list() == [[1, 2, 4, 6, 7], [5, 8]]
    assert blocks.pad(segment_ids, 6, -1).numpy().tolist() == [
        [0, 0, 1, 2, 2, -1],
        [1, 2, -1, -1, -1, -1],
    ]
    numbers = blocks.to_number(tf.constant([" -1.5", "2e1", "", "n/a", "1e99"]), default=7)
    assert numbers.numpy().tolist() == [-1.5, 20, 7, 7, 7]
