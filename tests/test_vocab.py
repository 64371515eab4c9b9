import collections
import gzip
import json
import random

import pandas as pd
import pyarrow as pa
import pytest
import sentencepiece
import tensorflow_transform as tft
from samples import ROOT, command, random_texts, records, rejects
from transformers import AutoTokenizer

import tokenmill
from tokenmill import InputError, Tokenizer
from tokenmill.spec import VOCABULARY_KINDS
from tokenmill.transforms import word_counts
from tokenmill.transforms.learners import Learner
from tokenmill.transforms.word_counts import Room, WordCounts

TICKETS = pd.read_csv(ROOT / "examples/tickets.csv")
UNSPACED = ["我们的包裹还没有到。" * 30, "พัสดุของฉันยังมาไม่ถึง", "Café ▁x ## Ａ [PAD] <s>"]
TEXTS = [*TICKETS.text, *UNSPACED]


def write(path, lines):
    path.write_text("".join(line + "\n" for line in lines))
    return path


def contents(folder):
    return {p.name: p.read_bytes() for p in folder.iterdir() if p.name != "manifest.json"}


@pytest.mark.parametrize("kind", VOCABULARY_KINDS)
def test_each_kind_loads_elsewhere_and_ignores_order(tmp_path, kind, monkeypatch, request):
    options = {"kind": kind, "size": 400, "lowercase": True, "reserved": ["[URL]"]}
    # With so little room the tail is pruned, which must not depend on how the rows fall.
    monkeypatch.setattr(Learner, "room", Room(250, 4000, kind not in ("word", "char")))
    folder, source = tmp_path / "a", write(tmp_path / "corpus.txt", TEXTS * 3)
    manifest = tokenmill.learn_vocab(source, output=folder, direct_num_workers=1, **options)
    request.getfixturevalue("small_sizes")
    shuffled = pa.table({"text": random.Random(0).sample(TEXTS * 3, 3 * len(TEXTS))})
    shuffled.to_pandas().to_json(tmp_path / "rows.jsonl", orient="records", lines=True)
    tokenmill.learn_vocab(tmp_path / "rows.jsonl", output=tmp_path / "b", **options)
    assert contents(folder) == contents(tmp_path / "b")

    tokenizer = Tokenizer.load(folder)
    assert manifest["size"] == len(tokenizer) <= 400 and manifest["rows"] == 3 * len(TEXTS)
    assert (tokenizer.pad_id, tokenizer.unk_id) == (0, 1) and tokenizer[
        "[URL]"
    ] in tokenizer.special_ids
    assert tokenizer.encode("MY PARCEL") == tokenizer.encode("my parcel") != [1, 1]
    texts = (
        TEXTS + ["[URL] Ж  b "] + ([] if kind in ("unigram", "bpe") else random_texts(300, seed=6))
    )
    found = tokenizer.encode(texts, special_tokens=True)
    assert found == AutoTokenizer.from_pretrained(folder)(texts)["input_ids"]
    if kind in ("unigram", "bpe"):
        library = sentencepiece.SentencePieceProcessor(str(folder / "sentencepiece.model"))
        assert found == library.encode(texts, add_bos=True, add_eos=True)
        assert (library.pad_id(), library.unk_id()) == (0, 1)
        assert len((folder / "sentencepiece.vocab").read_text().splitlines()) == len(library)
    if kind != "word":
        assert not any(1 in ids for ids in tokenizer.encode(TEXTS))
    main_file = folder / tokenizer.vocabulary.vocabulary_file
    assert Tokenizer.load(main_file).vocabulary == tokenizer.vocabulary


def test_words_and_characters_stand_by_falling_count(tmp_path):
    source = write(tmp_path / "corpus.txt", ["b a, B", "", "c a b\ta"])

    def learned(**options):
        tokenmill.learn_vocab(source, output=tmp_path / "v", overwrite=True, **options)
        return (tmp_path / "v/vocab.txt").read_text().split()

    assert learned(kind="word") == ["[PAD]", "[UNK]", "a", "b", ",", "B", "c"]
    assert learned(kind="word", size=3) == ["[PAD]", "[UNK]", "a"]
    assert learned(kind="word", lowercase=True, min_count=3) == ["[PAD]", "[UNK]", "a", "b"]
    assert learned(kind="char", min_count=2) == ["[PAD]", "[UNK]", "▁", "a", "b"]


def test_a_word_that_is_rare_everywhere_can_be_the_commonest(tmp_path, small_sizes):
    lines = (f"{f'w{n} ' * 3 * 100}{'all ' * 20}" for n in range(40))
    tokenmill.learn_vocab(
        write(tmp_path / "c.txt", lines), output=tmp_path / "v", kind="word", size=3
    )
    assert list(Tokenizer.load(tmp_path / "v"))[2:] == ["all"]


def test_a_sample_weighs_what_the_corpus_weighs():
    blank, room = Learner("bpe", 100).blank(), Room(2000, 1 << 20, samples=True)
    words = [f"{n}x" for n in range(1, 30_000) for _ in range(3000 // n + 1)]
    table = word_counts.count_batch(blank, [pa.array(words)])
    halves = [WordCounts.of(half, room) for half in (table[:9000], table[9000:])]
    counts = WordCounts.merge(halves, room)
    assert counts == WordCounts.of(table, room)
    assert counts.characters == collections.Counter("".join(words))
    kept, weights = counts.weighted(room)
    assert len(kept) == 2000 and weights[kept.index("1x")] == 3001
    assert weights.sum() == pytest.approx(len(words), rel=0.05)


@pytest.mark.parametrize(
    ("kind", "least"), [("char", 6), ("wordpiece", 10), ("unigram", 8), ("bpe", 8)]
)
def test_the_least_size_is_named_and_works(tmp_path, kind, least):
    table = pa.table({"text": ["abc ab ac"]})
    with pytest.raises(InputError, match=f"at least {least},"):
        tokenmill.learn_vocab(table, output=tmp_path, kind=kind, size=least - 1)
    assert tokenmill.learn_vocab(table, output=tmp_path, kind=kind, size=least)["size"] == least


def test_the_command_reports_the_real_size_and_the_rejects(tmp_path):
    (tmp_path / "c.gz").write_bytes(gzip.compress(b"one, two\r\n" * 150 + b"\xff\r\ntwo"))
    done = command("vocab", tmp_path / "c.gz", "--output", tmp_path / "v", "--kind", "word")
    assert done.returncode == 0, done.stderr
    assert "151 rows, with 5 entries (the corpus gives no more; 30,000" in done.stdout
    assert [entry["line"] for entry in rejects(tmp_path / "v")] == [151]
    with pytest.raises(InputError, match="over --max-rejected 0"):
        tokenmill.learn_vocab(tmp_path / "c.gz", output=tmp_path / "w", max_rejected=0)
    assert not (tmp_path / "w/manifest.json").exists()


@pytest.mark.parametrize("kind", VOCABULARY_KINDS)
def test_preprocess_learns_from_the_training_split_alone(tmp_path, kind, small_sizes):
    valid = pd.DataFrame({"text": ["Жук жук жук", "My parcel is late"], "label": "delivery"})
    data, alone = tmp_path / "data", tmp_path / "alone"
    manifest = tokenmill.preprocess(
        TICKETS, valid=valid, learn_vocab=kind, vocab_size=200, output=data
    )
    tokenmill.learn_vocab(TICKETS, kind=kind, size=200, output=alone)
    assert contents(data / "tokenizer") == contents(alone)
    tokenizer, graph = Tokenizer.load(alone), tft.TFTransformOutput(str(data))
    expected = tokenizer.encode(list(valid.text), special_tokens=True)
    assert [row["input_word_ids"] for row in records(data, "valid")] == expected
    assert 1 in expected[0] and manifest["vocab_size"] == len(tokenizer)
    asset = graph.vocabulary_file_by_name("vocab")
    with open(asset, "rb") as file:
        assert file.read() == contents(alone)[tokenizer.vocabulary.vocabulary_file]
    assert json.loads((data / "manifest.json").read_text())["checkpoint"] is None


def test_one_source_of_tokens_is_required(tmp_path, vocab):
    for options in ({}, {"tokenizer": vocab, "learn_vocab": "bpe"}):
        with pytest.raises(InputError, match="either --tokenizer"):
            tokenmill.preprocess(TICKETS, output=tmp_path, **options)
