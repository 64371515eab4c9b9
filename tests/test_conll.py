import gzip
import json
import random
import re

import pandas as pd
import pyarrow as pa
import pytest
from samples import DATA, needs_data

from tokenmill import InputError, lists
from tokenmill.io import check, corpus, inputs, limits, lines
from tokenmill.spec import ReadSpec

SENTENCES = [(["#", "1", "Jo"], ["O", "O", "B-PER"]), (["#tag", '"', "é"], ["B-X", "O", "O"])]
CLEAN = '# SYM O\n1 CD O\nJo NNP B-PER\n\n#tag NN B-X\n" " O\né FW O\n'
UNIVERSAL = "".join(
    "# sent_id = 1\n# text = x\n1-2\tx" + "\t_" * 8 + "\n"
    + "".join(f"{n}\t{w}\t_\t{t}" + "\t_" * 6 + "\n" for n, (w, t) in enumerate(zip(*s, strict=True), 1))
    + "3.1\tx" + "\t_" * 8 + "\n\n"
    for s in SENTENCES
)  # fmt: skip
ROWS = [{"tokens": words, "tags": tags} for words, tags in SENTENCES]
FORMS = {
    "clean.train": CLEAN,
    "unended.txt": CLEAN.rstrip(),
    "tabs.tsv": CLEAN.replace(" ", "\t").replace("\n\n", "\n\t\t\n"),
    "windows.CONLL": "\ufeff" + CLEAN.replace("\n", " \r\n"),
    "cr.conll": CLEAN.replace("\n", "\r"),
    "aligned.conll": "\n\n" + CLEAN.replace(" ", "   ").replace("\n\n", "\n \n\n"),
    "documents": "-DOCSTART- -X- O\n\n" + CLEAN.replace("\n\n", "\n-DOCSTART- -X- O\n"),
    "header.tsv": "Word\tPOS\tTag\n" + CLEAN.replace(" ", "\t"),
    "comments.conll": "# id 7\n" + CLEAN.replace("\n\n", "\n\n# the second of two\n"),
    "excel.txt": CLEAN.replace(" ", "\t").replace('"', '""""'),
    "quoted.txt": re.sub(r"[^ \n]+", r'"\g<0>"', CLEAN.replace('"', '""')),
    "title.txt": "Entities, March\n\n" + CLEAN,
    "long_title.conll": "Entities that were tagged in March\n" + CLEAN,
    "titled_header.tsv": "Entities\t\t\nWord\tPOS\tTag\n" + CLEAN.replace(" ", "\t"),
    "commas.txt": CLEAN.replace('"', '""""').replace(" ", ",").replace("SYM", '","'),
    "semicolons.csv": "sep=;\ntokens;pos;tags\n"
    + CLEAN.replace('"', '""""').replace(" ", ";").replace("\n\n", "\n;;\n"),
    "universal.conllu": UNIVERSAL,
    "packed.gz": gzip.compress(CLEAN.encode()),
    "rows.jsonl": "\n".join(map(json.dumps, ROWS)),
    "mixed.jsonl": "\n".join(map(json.dumps, ROWS)).replace('"1"', "1"),
    "rows.parquet": pd.DataFrame(ROWS).to_parquet(),
}


def read(path, span_bytes=1 << 20, names=("tokens", "tags"), **options):
    """Returns the sentences, their lines, and the rejects."""
    (file,) = inputs.list_files(path)
    reader = inputs.open_file(file, ReadSpec(**options), names, "conll")
    sentences, numbers, rejects, above = [], [], [], 0
    for span in reader.spans(span_bytes):
        last = 0
        for rows in inputs.read_columns(reader, span, names, listed=names):
            check.check_text(rows, ())
            sentences += [tuple(check.show(row).values()) for row in rows.table.to_pylist()]
            numbers += (rows.lines + above).tolist()
            rejects += [(r.line + above, r.reason, r.row) for r in rows.rejects]
            last = rows.last_line
        above += last
    return sentences, numbers, rejects


@pytest.mark.parametrize("span_bytes", [7, 1 << 20])
@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_sentences(tmp_path, name, span_bytes):
    data = FORMS[name]
    (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    sentences, _, rejects = read(tmp_path / name, span_bytes)
    assert (sentences, rejects) == (SENTENCES, [])


def test_columns_go_by_number_and_a_bad_line_rejects_its_sentence(tmp_path):
    (tmp_path / "f").write_text(CLEAN + "\nNew York NNP B-LOC\nis VB O\n\nNew York\tNNP\tB-LOC\n")
    sentences, numbers, rejects = read(tmp_path / "f", names=("0", "1"))
    assert sentences[::2] == [(["#", "1", "Jo"], ["SYM", "CD", "NNP"]), (["New York"], ["NNP"])]
    assert numbers == [1, 5, 12]
    assert rejects == [(9, "wrong field count: 4 in place of 3", "New York NNP B-LOC\nis VB O")]


@pytest.mark.parametrize("first", ["Jo", "Jo NNP", "New York NNP B-LOC"])
def test_a_damaged_first_token_is_no_title(tmp_path, first):
    (tmp_path / "f").write_text(f"{first}\nis VB O\n\n{CLEAN}")
    sentences, _, rejects = read(tmp_path / "f")
    assert (sentences, [row for _, _, row in rejects]) == (SENTENCES, [f"{first}\nis VB O"])


@pytest.mark.parametrize("seed", range(8))
def test_any_sentences_survive_any_cutting_of_their_bytes(tmp_path, monkeypatch, seed):
    draw = random.Random(seed)
    monkeypatch.setattr(lines, "BLOCK_BYTES", draw.randint(5, 200))
    text, expected, numbers = "", [], []
    for _ in range(60):
        words = draw.choices(["a", "#", "語", "-", "\u3000", "long" * 9], k=draw.randint(1, 12))
        expected.append((words, draw.choices(["O", "B-X"], k=len(words))))
        numbers.append(text.count("\n") + 1)
        text += "".join(f"{w} {t}\n" for w, t in zip(*expected[-1], strict=True))
        text += draw.choice(["\n", "\n\n", " \n", "\n\r\n\n"])
    (tmp_path / "f").write_bytes(text.encode())
    assert read(tmp_path / "f", draw.randint(3, 400)) == (expected, numbers, [])


def test_a_file_without_sentence_ends_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROW_BYTES", 1000)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 300)
    (tmp_path / "f").write_text("a O\n" * 999)
    with pytest.raises(InputError, match="A blank line must end each sentence"):
        read(tmp_path / "f")


@pytest.mark.parametrize(
    ("data", "texts"),
    [
        (CLEAN, ["# 1 Jo", '#tag " é']),
        ("good film\n\nbad film\n", ["good film", "", "bad film"]),
        ("id\ttext\n" + "1\ta\n\n" * 20, ["a"] * 20),
    ],
)
def test_a_corpus_tells_columns_from_prose(tmp_path, data, texts):
    (tmp_path / "f.txt").write_text(data)
    (reader,) = corpus.open_all(tmp_path / "f.txt", ReadSpec())
    batches = corpus.read(reader, *reader.spans(1 << 20))
    assert [text for rows in batches for text in rows.table.column(0).to_pylist()] == texts


def test_lists_travel_as_text():
    rows = [[], [""], ["a", "", "b\x1fc"], None, ["é"]]
    joined = lists.join(pa.array([["x"], *rows])[1:])
    assert joined.is_null().to_pylist() == [row is None for row in rows]
    texts = pa.concat_arrays([joined.fill_null(b"").cast(pa.string()), pa.array(["bare"])])
    assert lists.split(texts).to_pylist() == [[], [""], ["a", "", "b c"], [], ["é"], ["bare"]]


@needs_data
@pytest.mark.parametrize(
    ("name", "sentences", "tokens"),
    [
        ("conll2003/eng.train", 14041, 203621),
        ("conll2003/eng.testa", 3250, 51362),
        ("conll2003/eng.testb", 3453, 46435),
        ("conll2002_es/esp.train", 8323, 264715),
        ("zh_resume/train.char.bmes", 3821, 124099),
    ],
)
def test_public_files_give_their_published_counts(name, sentences, tokens):
    found, _, rejects = read(DATA / name, 300_000, encoding="latin-1" if "esp" in name else "utf-8")
    assert (len(found), sum(len(words) for words, _ in found), rejects) == (sentences, tokens, [])
