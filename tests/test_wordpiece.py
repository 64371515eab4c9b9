import json
import logging

import pytest
import tensorflow as tf
from samples import CASED, MULTILINGUAL, PIECES, UNCASED, needs_data, public_texts, random_texts
from transformers import AutoTokenizer

from tokenmill import InputError
from tokenmill.transforms import tokenizers


def ours(name, texts):
    ids = tokenizers.load(str(name)).tokenize(tf.constant(texts, tf.string))
    values, splits = ids.values.numpy().tolist(), ids.row_splits.numpy().tolist()
    return [values[start:stop] for start, stop in zip(splits, splits[1:], strict=False)]


def mismatches(name, texts):
    reference = AutoTokenizer.from_pretrained(name, split_special_tokens=True)
    expected = reference(texts, add_special_tokens=False)["input_ids"]
    return [t for t, a, b in zip(texts, ours(name, texts), expected, strict=True) if a != b][:5]


def checkpoint(folder, pieces, **config):
    (folder / "vocab.txt").write_bytes("\n".join(pieces).encode())
    config = {"tokenizer_class": "BertTokenizer", **config}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def test_a_case_worked_by_hand(vocab):
    texts = ["Good FILMS, bäd", "", "[SEP] a", "goods film2"]
    assert ours(vocab, texts) == [[5, 7, 8, 10, 6], [], [1, 1, 1, 9], [5, 8, 1]]


@pytest.mark.parametrize("name", [CASED, UNCASED, MULTILINGUAL])
def test_random_unicode_gets_the_checkpoints_ids(name):
    assert mismatches(name, random_texts(4000, seed=1)) == []


@pytest.mark.parametrize("name", [UNCASED, MULTILINGUAL])
def test_every_code_point_gets_the_checkpoints_ids(name):
    points = [point for point in range(0x110000) if not 0xD800 <= point < 0xE000]
    words = [f"a{chr(point)}a" for point in points]
    assert (
        mismatches(name, [" ".join(words[at : at + 64]) for at in range(0, len(words), 64)]) == []
    )


@needs_data
@pytest.mark.parametrize("name", [CASED, UNCASED, MULTILINGUAL])
def test_public_data_gets_the_checkpoints_ids(name):
    assert mismatches(name, [text for _, texts in public_texts() for text in texts]) == []


@pytest.mark.parametrize(
    "config",
    [
        {"do_lower_case": True, "strip_accents": False},
        {"do_lower_case": False, "strip_accents": True},
        {"do_lower_case": False, "tokenize_chinese_chars": False},
    ],
)
def test_the_checkpoints_settings_apply(tmp_path, config):
    texts = [*random_texts(300, seed=2), "中文 É é E e x\u2e43y"]
    characters = sorted({c for text in texts for c in text if not c.isspace()})
    pieces = [*PIECES, "中文", *characters, *("##" + c for c in characters)]
    assert mismatches(checkpoint(tmp_path, pieces, **config), texts) == []


def test_ids_are_line_numbers_whatever_a_line_holds(tmp_path):
    odd = ["", "x", "", "##", "y\u2028z", "p q", "c\rd", "x", "w\r", "\ue000", "\U000f0000", "end"]
    folder = checkpoint(tmp_path, PIECES + odd, do_lower_case=True)
    assert ours(folder, ["x w end"]) == [[18, 19, 22]]
    assert mismatches(folder, ["x w end p q ## \ue000 \u09fd " + "x" * 101]) == []


def test_a_bare_vocabulary_shows_its_casing(tmp_path, vocab, caplog):
    caplog.set_level(logging.INFO)
    (tmp_path / "vocab.txt").write_text("\n".join([*PIECES, "Good"]))
    assert ours(tmp_path / "vocab.txt", ["Good good"]) == [[11, 5]]
    assert "case is kept" in caplog.text
    assert ours(vocab, ["Good good"]) == [[5, 5]]
    assert "lower-cased" in caplog.text


def test_saved_files_load_as_the_same_tokenizer(tmp_path):
    tokenizer = tokenizers.load(CASED)
    for name, data in tokenizer.files().items():
        (tmp_path / name).write_bytes(data)
    assert tokenizers.load(str(tmp_path)) == tokenizer
    assert mismatches(tmp_path, random_texts(100, seed=3)) == []


def test_what_cannot_be_reproduced_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match="roberta-base .*byte-level BPE"):
        tokenizers.load("FacebookAI/roberta-base")
    reference = AutoTokenizer.from_pretrained(CASED)
    reference.add_tokens(["tokenmill"])
    reference.save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"added tokens \(tokenmill\)"):
        tokenizers.load(str(tmp_path))
    with pytest.raises(InputError, match="absent/vocab.txt"):
        tokenizers.load("absent/vocab.txt")
