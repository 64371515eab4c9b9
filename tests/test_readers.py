import bz2
import csv
import gzip
import json
import random

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from samples import DATA, needs_data, write_csv
from saved_files import example, parquet_bytes, read, saved, workbook

from tokenmill import InputError
from tokenmill.io import corpus, inputs, lines
from tokenmill.spec import ReadSpec

ROWS = [("NA", "1"), ("null", "0"), ("007", "1"), ("1e5", "0"), ('say "hi", café', "1")]
CLEAN = 'text,label\nNA,1\nnull,0\n007,1\n1e5,0\n"say ""hi"", café",1\n'
PLAIN = "text\tlabel\n" + "".join(f"{text}\t{label}\n" for text, label in ROWS)


OBJECTS = [{"label": int(y), "text": text, "more": {"score": float("nan")}} for text, y in ROWS]
SAVED_FORMS = {
    "clean.csv": CLEAN,
    "mark.csv": "\ufeff" + CLEAN,
    "crlf.CSV": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "cr_cr_lf.csv": CLEAN.replace("\n", "\r\r\n"),
    "unended.csv": CLEAN.rstrip(),
    "blank_rows.csv": "\n" + CLEAN.replace("007", "\n,\n \n007") + "\n\n",
    "appended.csv": CLEAN.replace("007", "\ufefftext,label\r\n007"),
    "title.csv": "Reviews, March,\n,\n" + CLEAN,
    "header_case.csv": CLEAN.replace("text,label", " Text , LABEL"),
    "semicolons.csv": "sep=;\n" + CLEAN.replace(",1", ";1").replace(",0", ";0").replace(",l", ";l"),
    "pipes.txt": PLAIN.replace("\t", "|"),
    "tabs.csv": PLAIN,
    "plain [1] é.tsv": PLAIN,
    "pandas.tsv": pd.DataFrame(ROWS, columns=["text", "label"]).to_csv(sep="\t"),
    "r.tsv": '"text"\t"label"\n'
    + "".join(
        f'"{n}"\t{json.dumps(t, ensure_ascii=False)}\t{y}\n' for n, (t, y) in enumerate(ROWS)
    ),
    "all_quoted.tsv": pd.DataFrame(ROWS, columns=["text", "label"]).to_csv(
        sep="\t", index=False, quoting=csv.QUOTE_ALL
    ),
    "row_ends.csv": CLEAN.replace(",1\n", ",1,,\r\n").replace("1e5,0", "1e5,0,,"),
    "header_end.csv": CLEAN.replace("label", "label,,"),
    "all_ends.tsv": PLAIN.replace("\n", "\t\t\n"),
    "wide.csv": CLEAN.replace("\n", "," * 99 + "\n"),
    "typed.csv": "id, text, label\n"
    + "".join(f"7, {row[:-2]}, {row[-1]}\n" for row in CLEAN.splitlines()[1:]),
    "twice_unused.csv": "".join(f"x,x,{row}\n" for row in CLEAN.splitlines()),
    "array.json": json.dumps(OBJECTS),
    "array.JSON.gz": gzip.compress(b"\xef\xbb\xbf" + json.dumps(OBJECTS, indent=2).encode()),
    "indented.json": "\r\n".join(json.dumps(row, indent=2) for row in OBJECTS),
    "rows.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "rows.xlsx": workbook(Sheet1=[("text", "label"), *((t, float(y)) for t, y in ROWS)]),
    "report.XLSX": workbook(
        Notes=[("Read me",)],
        Empty=[],
        Data=[("March",), (), (None, " Label", "TEXT"), (), *((7, y, t, " ") for t, y in ROWS)],
    ),
    "types.parquet": parquet_bytes(
        text=pa.array([text for text, _ in ROWS], pa.large_string()).dictionary_encode(),
        label=[float(label) for _, label in ROWS],
        nothing=pa.nulls(5),
    ),
    "rows.csv.gz": gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()),
    "rows.tsv.bz2": bz2.compress(PLAIN.encode()),
    "rows.jsonl": "".join(json.dumps({"text": t, "label": int(y)}) + "\n" for t, y in ROWS),
    "mixed.jsonl": "\ufeff"
    + "\r\n\r\n".join(json.dumps({"Label": y if y == "1" else 0, "text": t}) for t, y in ROWS),
}


@pytest.mark.parametrize("name", SAVED_FORMS)
@pytest.mark.parametrize("span_bytes", [7, 1 << 20])
def test_files_as_people_save_them_give_the_clean_rows(tmp_path, name, span_bytes):
    rows, _, rejects = read(saved(tmp_path, name, SAVED_FORMS[name]), span_bytes=span_bytes)
    assert (rows, rejects) == (ROWS, [])


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_need_the_option(tmp_path, encoding):
    path = saved(tmp_path, "rows.csv", CLEAN.encode(encoding))
    assert read(path, encoding=encoding)[0] == ROWS
    try:
        ((_, message),) = read(path)[2]
    except InputError as error:
        message = str(error)
    assert "--encoding" in message


@pytest.mark.parametrize("seed", range(40))
def test_any_table_survives_any_cutting_of_its_bytes(tmp_path, monkeypatch, seed):
    draw = random.Random(seed)
    monkeypatch.setattr(lines, "BLOCK_BYTES", draw.choice([5, 64, 4096]))
    parts = ['"', '""', ",", "\t", "\n", "\r\n", '",', '"\n', "é", "word ", "a,1\n"]
    rows = [
        (
            "".join([*draw.choices(parts, k=draw.randrange(6)), "x", *draw.choices(parts, k=2)]),
            str(n),
        )
        for n in range(60)
    ]
    path = write_csv(
        tmp_path / "rows.csv",
        rows,
        delimiter=draw.choice(",\t;"),
        quoting=draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    starts = [2 + n + sum(text.count("\n") for text, _ in rows[:n]) for n in range(60)]
    assert read(path, span_bytes=draw.choice([3, 17, 200])) == (rows, starts, [])


@pytest.mark.parametrize("span_bytes", [5, 1 << 20])
def test_a_bad_row_is_rejected_alone_with_its_line(tmp_path, span_bytes):
    data = b'text,label\n"open,1\n5" disk,0\na,b,c\n ,1\n\xff,1\n"two\nlines",0\nlone\rcr,1\n"end,0'
    rows, numbers, rejects = read(saved(tmp_path, "rows.csv", data), span_bytes=span_bytes)
    assert (rows, numbers) == ([('5" disk', "0"), ("two\nlines", "0"), ("lone cr", "1")], [3, 7, 9])
    assert [(line, reason.split()[0]) for line, reason in rejects] == [
        (2, "bad"),
        (4, "wrong"),
        (5, "empty"),
        (6, "bytes"),
        (10, "bad"),
    ]


@pytest.mark.parametrize(
    ("body", "texts"),
    [
        (
            '"Hi" he said\t1\n"open\t0\nshut"\t1\nand "so"\t1\n',
            ['"Hi" he said', '"open', 'shut"', 'and "so"'],
        ),
        ('"Hi"\t1\nthere\t0\n', ['"Hi"', "there"]),
        ('"Hi, you"\t1\nthere\t0\n', ["Hi, you", "there"]),
        ('"Hi, you"\t1\nthere, too\t0\n', ['"Hi, you"', "there, too"]),
        ('"two\nlines"\t1\n"a\ttab"\t0\n', ["two\nlines", "a\ttab"]),
    ],
)
def test_tab_separated_quotes_are_read_as_they_were_written(tmp_path, body, texts):
    rows, _, rejects = read(saved(tmp_path, "rows.tsv", "text\tlabel\n" + body))
    assert ([text for text, _ in rows], rejects) == (texts, [])


def test_quoting_is_judged_at_the_first_quote_however_late(tmp_path):
    path = saved(tmp_path, "rows.tsv", "text\tlabel\n" + "plain\t0\n" * 99999 + '"a ""b"""\t1\n')
    assert read(path, span_bytes=200_000)[0][-1] == ('a "b"', "1")


def test_rows_that_might_merge_stop_the_job(tmp_path):
    path = saved(tmp_path, "rows.tsv", 'text\tlabel\n"open\t0\nshut"\t1\n')
    with pytest.raises(InputError, match="quoting"):
        read(path)
    assert read(path, quoting="none")[0] == [('"open', "0"), ('shut"', "1")]
    assert read(path, quoting="csv")[0] == [("open\t0\nshut", "1")]


def test_bad_json_lines_are_rejected_alone(tmp_path):
    good = '{"text": "a", "label": 1}'
    data = "\n".join(
        [good, '{"text": ', "[1]", good + good, '{"text": ["a"]}', '{"label": 1}', good]
    )
    rows, numbers, rejects = read(saved(tmp_path, "rows.jsonl", data))
    assert (rows, numbers, [line for line, _ in rejects]) == (
        [("a", "1")] * 2,
        [1, 7],
        [2, 3, 4, 5, 6],
    )


@pytest.mark.parametrize("first", ["[1]", "{", '["a", 1'])
def test_a_bad_first_line_does_not_make_json_lines_an_array(tmp_path, first):
    rows, _, rejects = read(saved(tmp_path, "rows.jsonl", first + '\n{"text": "a", "label": 1}'))
    assert (rows, [line for line, _ in rejects]) == ([("a", "1")], [1])


def test_a_comma_in_a_text_is_not_taken_for_an_empty_last_column(tmp_path):
    for end in ("", ","):
        data = f"text,label\na,1{end}\nb,0{end}\nc,1{end}\nHi, you,{'1' if end else ''}\n"
        rows, _, rejects = read(saved(tmp_path, "rows.csv", data))
        assert (len(rows), rejects) == (3, [(5, "wrong field count: 3 in place of 2")])


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.json"])
def test_a_key_may_be_missing_from_the_first_thousands_of_rows(tmp_path, name):
    rows = [*[{"text": "a"}] * 3000, {"text": "b", "label": 1}]
    data = "\n".join(map(json.dumps, rows)) if name == "rows.jsonl" else json.dumps(rows)
    assert read(path := saved(tmp_path, name, data))[0][-2:] == [("a", ""), ("b", "1")]
    with pytest.raises(InputError, match='no column "lable"'):
        read(path, ["text", "lable"])
    reader = inputs.open_file(*inputs.list_files(path), ReadSpec(), ["text"])
    batches = inputs.read_columns(reader, reader.whole(), ["text", "label"], optional=["label"])
    assert pa.concat_tables(rows.table for rows in batches)["label"][-1].as_py() == b"1"


def test_bad_items_of_an_array_are_rejected_alone(tmp_path):
    good = {"user": {"text": "a"}, "label": True}
    data = json.dumps([{"label": 1}, good, None, {"user": {"text": ["a"]}}, good])
    rows, numbers, rejects = read(saved(tmp_path, "rows.json", data), ["user.text", "label"])
    assert (rows, numbers) == ([("a", "true")] * 2, [2, 5])
    assert [line for line, _ in rejects] == [1, 3, 4]


def test_sheets_that_could_each_be_meant_need_the_option(tmp_path):
    sheets = {name: [("text", "label"), (), (f"{name}_x000D_", True)] for name in ("Old", "New")}
    path = saved(tmp_path, "book.xlsx", workbook(**sheets))
    with pytest.raises(InputError, match="Old, New. Name one with --sheet"):
        read(path)
    with pytest.raises(InputError, match='Did you mean "New"'):
        read(path, sheet="News")
    assert read(path, sheet="new") == ([("New\r", "true")], [3], [])
    assert read(path, ["0"], sheet="Old", no_header=True)[0] == [("text",), ("Old\r",)]


@pytest.mark.parametrize("pattern", ["", "/*", "/**", "/p[a-z]rt*"])
def test_a_folder_of_parts_gives_its_data_alone(tmp_path, monkeypatch, pattern):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / ("parts" if "[" in pattern else "é parts [1]")).mkdir()
    for name in ("part-0.csv", "part-1.csv", "_SUCCESS", ".part-0.csv.crc", "~$part.xlsx"):
        saved(folder, name, CLEAN)
    found = inputs.list_files(folder.name + pattern)
    assert [file.path for file in found] == [f"{folder}/part-{n}.csv" for n in range(2)]


def test_a_linked_folder_is_read_once(tmp_path):
    for name in ("all", "march"):
        (tmp_path / name).mkdir()
    saved(tmp_path / "march", "rows.csv", CLEAN)
    for name in ("latest", "march"):
        (tmp_path / "all" / name).symlink_to(tmp_path / "march")
    assert [file.name for file in inputs.list_files(tmp_path / "all")] == [
        f"{tmp_path}/all/latest/rows.csv"
    ]


def test_json_numbers_keep_their_spelling(tmp_path):
    path = saved(tmp_path, "rows.jsonl", '{"text": 1e5, "label": 0.50}')
    assert read(path)[0] == [("1e5", "0.50")]


def test_an_empty_text_in_a_lone_column_is_a_row(tmp_path):
    path = saved(tmp_path, "rows.csv", 'text\na\n""\n\nb\n')
    assert read(path, ["text"]) == ([("a",), ("b",)], [2, 5], [(3, 'empty text in "text"')])


@pytest.mark.parametrize(
    ("data", "texts"),
    [("Hi, you\r\nmy, text, here\n", ["Hi, you", "my, text, here"]), ("id,text\n1,Hi\n", ["Hi"])],
)
def test_plain_lines_are_told_from_a_table(tmp_path, data, texts):
    (file,) = inputs.list_files(saved(tmp_path, "rows.txt", data))
    reader = corpus.open_text_or_table(file, ReadSpec(), ["text"])
    batches = inputs.read_columns(reader, reader.spans(1 << 20)[0], ["text"])
    assert [text.decode() for rows in batches for text in rows.table["text"].to_pylist()] == texts


def test_parquet_is_split_by_row_group(tmp_path):
    texts = pa.array([f"row {n}" for n in range(500)], pa.large_string())
    table = pa.table({"label": pa.array(["x", "y"] * 250).dictionary_encode(), "text": texts})
    pq.write_table(table, tmp_path / "part-0.gz.parquet", row_group_size=30)
    rows, numbers, _ = read(tmp_path / "part-0.gz.parquet", span_bytes=700)
    assert rows == [(f"row {n}", "xy"[n % 2]) for n in range(500)]
    assert numbers == list(range(1, 501))


@pytest.mark.parametrize(
    ("name", "codec"), [("a.tfrecord", ""), ("data_tfrecord-0-of-1.gz", "GZIP")]
)
def test_tfrecords_are_read(tmp_path, name, codec):
    with tf.io.TFRecordWriter(str(tmp_path / name), codec) as writer:
        for record in [example([text], label) for text, label in ROWS] + [
            example("ab", 1),
            b"\xff",
        ]:
            writer.write(record)
    rows, _, rejects = read(tmp_path / name)
    assert (rows, [line for line, _ in rejects]) == (ROWS, [6, 7])


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("cut.csv.gz", gzip.compress(CLEAN.encode() * 99)[:-20], "cut.csv.gz cannot be read"),
        ("cut.parquet", parquet_bytes(text=["a"], label=[1])[:-9], "cut.parquet cannot be read"),
        ("cut.tfrecord", b"not records at all", "cut.tfrecord is damaged"),
        (
            "long.csv",
            b"text,label\n" + b"x" * (9 << 20),
            "long.csv, line 2, starts a row of over 8 MB",
        ),
        ("texts.json", '["a", "b"]', "holds no JSON objects"),
        ("frame.json", pd.DataFrame(OBJECTS).to_json(), 'a whole column.*orient="records"'),
        ("prose.json", "Hello\n", "not JSON Lines"),
        ("gap.json", '[{"text": "a", "label": 1}\n\n{}]', "gap.json, line 3, is not whole JSON"),
        ("old.xls", b"\xd0\xcf", "Save it as .xlsx"),
        ("fake.xlsx", CLEAN, "fake.xlsx cannot be read"),
        ("none.csv.gz", b"", "none.csv.gz cannot be read"),
        ("typo.csv", "text,lable\na,1\n", 'no column "label".*Did you mean "lable"'),
        ("twice.csv", "text,label,text\na,1,b\n", '2 columns named "text"'),
        ("blank.csv", "\n\n", "blank.csv is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) and "." in value[-9:] else "",
)
def test_a_file_that_cannot_be_read_is_refused_by_name(tmp_path, name, data, message):
    with pytest.raises(InputError, match=message):
        read(saved(tmp_path, name, data))


@needs_data
@pytest.mark.parametrize(
    ("name", "names", "count"),
    [
        ("mrpc/train.tsv", ("#1 String", "Quality"), 3668),
        ("mrpc/dev.tsv", ("#2 String", "Quality"), 408),
        ("stsb/train.tsv", ("sentence1", "score"), 5749),
        ("stsb/dev.tsv", ("sentence2", "score"), 1500),
        ("sst2/train.tsv", ("sentence", "label"), 67349),
        ("sick/SICK_train.txt", ("sentence_A", "relatedness_score"), 4500),
        ("banking77/train.csv", ("text", "category"), 10003),
        ("cola/train.tsv", ("3", "1"), 8551),
        ("cola/dev.tsv", ("3", "1"), 1043),
    ],
)
def test_public_files_give_their_published_counts(name, names, count):
    rows, _, rejects = read(DATA / name, names, span_bytes=50_000, no_header="cola" in name)
    assert (len(rows), rejects) == (count, [])
