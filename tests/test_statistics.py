"""The figures beside those of transformers and pandas, and the constraints on them."""

import collections
import json
import random

import numpy as np
import pandas as pd
import pytest
import tensorflow_transform as tft
from samples import CASED, DATA, PIECES, command, needs_data, write_csv
from tensorflow_metadata.proto.v0 import anomalies_pb2, statistics_pb2
from transformers import AutoTokenizer

import tokenmill
from tokenmill.beam_jobs import job
from tokenmill.transforms import segments

WORDS = ["the", "film", "unaffable", "Zürich", "[SEP]", "[PAD]", ",", "good", "was", "a"] * 3
LOST = ["😀", "ภาษาไทย"]


def pairs(count, seed, labels):
    draw = random.Random(seed)

    def texts():
        return [" ".join(draw.choices(WORDS + LOST, k=draw.randint(1, 6))) for _ in range(count)]

    return pd.DataFrame({"a": texts(), "b": texts(), "label": draw.choices(labels, k=count)})


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("statistics")
    train, valid = pairs(600, 0, "xyz"), pairs(90, 1, "xy")
    frames = {"train": pd.concat([train, train[:25]]), "valid": pd.concat([valid, train[:1]] * 2)}
    frames["valid"]["label"] = frames["valid"].label.replace("z", "x")
    blank = pd.DataFrame({"a": ["", "a"], "b": [" ", "b"], "label": ["x", ""]})
    options = {"text": ["a", "b"], "tokenizer": CASED, "max_length": 20, "pad": True}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "SIZES", job.Sizes(span=9000, part=9000))
        given = pd.concat([frames["train"], blank])
        tokenmill.preprocess(given, valid=frames["valid"], output=folder, **options)
    return folder, frames, json.loads((folder / "stats/statistics.json").read_text())


def read_proto(folder, kind, name):
    return kind.FromString((folder / "stats" / name).read_bytes())


def reasons(folder, split):
    found = read_proto(folder, anomalies_pb2.Anomalies, f"Split-{split}/SchemaDiff.pb")
    return {
        (name, info.Type.Name(reason.type))
        for name, info in found.anomaly_info.items()
        for reason in info.reason
    }


def histogram(numbers):
    return collections.Counter(map(str, numbers))


@pytest.mark.parametrize("split", ["train", "valid"])
def test_the_figures_equal_those_of_transformers(made, split):
    folder, frames, statistics = made
    frame, found = frames[split], statistics["splits"][split]
    reference = AutoTokenizer.from_pretrained(CASED, split_special_tokens=True)
    whole, kept = (
        reference(list(frame.a), list(frame.b), truncation=True, max_length=limit)["input_ids"]
        for limit in (999, 20)
    )
    pieces = [piece for row in kept for piece in reference.convert_ids_to_tokens(row)]
    known = [piece for piece in pieces if piece not in reference.all_special_tokens]
    ids, unknown = found["sequences"]["input_word_ids"], pieces.count("[UNK]")
    assert ids["lengths"]["histogram"] == histogram(map(len, kept))
    assert ids["whole_lengths"]["histogram"] == histogram(map(len, whole))
    assert ids["truncated"] == sum(len(row) > 20 for row in whole) > 0
    assert ids["tokens_lost"] == sum(map(len, whole)) - len(pieces)
    fit = [np.mean([len(row) <= ids["limit_for_99_percent"] - n for row in whole]) for n in (0, 1)]
    assert fit[0] >= 0.99 > fit[1]
    assert ids["coverage"] == len(known) / (len(known) + unknown) < 1
    assert ids["average_token_length"] == pytest.approx(np.mean(list(map(len, known))))
    assert ids["commonest_tokens"] == collections.Counter(known)
    specials = ids["special_tokens"]
    assert specials["[SEP]"] == {"total": 2 * len(frame), "min": 2, "mean": 2, "max": 2}
    assert specials["[PAD]"]["max"] == 20 - min(map(len, kept))
    assert specials["[UNK]"]["max"] == max(row.count(100) for row in kept)
    rows = zip(frame.a + " " + frame.b, kept, strict=True)
    words = " ".join(text for text, row in rows if 100 in row).split()
    assert found["unknown_words"] == {
        "estimated": False,
        "words": {w: words.count(w) for w in LOST},
    }

    name = f"Split-{split}/FeatureStats.pb"
    (stored,) = read_proto(folder, statistics_pb2.DatasetFeatureStatisticsList, name).datasets
    features = {feature.path.step[0]: feature for feature in stored.features}
    language = statistics_pb2.NaturalLanguageStatistics()
    assert features["input_word_ids"].custom_stats[0].any.Unpack(language)
    assert (stored.num_examples, language.feature_coverage) == (len(frame), ids["coverage"])
    assert features["input_mask"].num_stats.mean == len(pieces) / (20 * len(frame))
    assert reasons(folder, split) == set()


def test_the_raw_figures_equal_those_of_pandas(made):
    _, frames, statistics = made
    train, valid = (statistics["splits"][name] for name in frames)
    assert (train["rows"], train["examples"]) == (627, 625)
    assert train["rejected"] == {'empty text in "a"': 1, "missing label": 1}
    assert [column["empty"] for column in train["columns"].values()] == [1, 1, 1]
    assert train["columns"]["b"]["characters"]["histogram"] == histogram(
        frames["train"].b.str.len()
    )
    assert valid["labels"] == {**frames["valid"].label.value_counts(), "z": 0}
    texts = {name: frame.a + "|" + frame.b for name, frame in frames.items()}
    assert valid["duplicates"] == {
        "estimated": False,
        "within": texts["valid"].duplicated().sum(),
        "shared_with": {"train": texts["valid"].isin(texts["train"]).sum()},
    }
    assert train["duplicates"]["within"] == texts["train"].duplicated().sum()


def test_the_summary_points_out_cuts_a_missing_class_and_shared_text(made):
    cut, absent, shared = json.loads((made[0] / "manifest.json").read_text())["warnings"]
    assert cut.startswith("--max-length 20 cuts") and cut.endswith("would keep 99% whole.")
    assert absent == "The valid split has no example of z."
    assert "of the valid split's 182 texts are in the training split too" in shared


def test_the_stored_schema_has_the_rules_of_a_bert_pair(made):
    graph = tft.TFTransformOutput(str(made[0]))
    features = {feature.name: feature for feature in graph.transformed_metadata.schema.feature}
    domain = features["input_word_ids"].natural_language_domain
    assert graph.vocabulary_size_by_name(domain.vocabulary) == 28996
    assert domain.coverage.min_coverage == pytest.approx(0.9)
    assert {
        rule.string_value: (rule.min_per_sequence, rule.max_per_sequence)
        for rule in domain.token_constraints
    } == {"[CLS]": (1, 1), "[SEP]": (2, 2), "[PAD]": (0, 17), "[UNK]": (0, 16)}


@needs_data
def test_thai_through_an_english_vocabulary_fails_and_leaves_its_report(tmp_path):
    source = DATA / "xquad/xquad.th.json"
    done = command("preprocess", source, "--task", "qa", "--tokenizer", CASED, "--output", tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    for part in (
        "under the minimum of 90%",
        "lost: และ",
        "--learn-vocab",
        f"{tmp_path}/report.html",
    ):
        assert part in done.stderr
    assert not (tmp_path / "manifest.json").exists() and not list(tmp_path.glob("train-*"))
    assert "The job failed" in (tmp_path / "report.html").read_text()
    assert reasons(tmp_path, "train") == {("input_word_ids", "FEATURE_COVERAGE_TOO_LOW")}


def test_strict_limits_and_a_schema_of_ones_own_fail_the_job(tmp_path, vocab):
    rows = [("good film", 1), ("bad bad films", 7.5), ("good odd film", 2)] * 9
    (tmp_path / "own.pbtxt").write_text("""
        feature { name: "label" float_domain { min: 0 max: 5 } }
        feature { name: "input_word_ids" natural_language_domain {
          token_constraints { string_value: "bad" max_per_sequence: 1 }
          token_constraints { int_value: 5 min_fraction_of_sequences: 0.7 }
          token_constraints { string_value: "film" min_per_sequence: 1 }
          sequence_length_constraints { min_sequence_length: 5 }
        } }""")
    options = {"task": "regress", "tokenizer": vocab, "valid_fraction": 0, "pad": True}
    options |= {"min_coverage": 1.0, "min_avg_token_length": 4, "schema": tmp_path / "own.pbtxt"}
    with pytest.raises(tokenmill.InputError) as caught:
        tokenmill.preprocess(write_csv(tmp_path / "r.csv", rows), output=tmp_path / "d", **options)
    assert [line.partition("split, ")[2] for line in str(caught.value).splitlines()[:6]] == [
        "9 tokens are unknown: a coverage of 88.9%, under the minimum of 100%.",
        "tokens average 3.62 characters, under the minimum of 4.",
        "9 of 27 sequences have under 5 ids.",
        "9 of 27 sequences have over 1 bad.",
        "66.7% of the sequences have good, where at least 70.0% should.",
        "9 of 27 values are over 5.",
    ]
    assert len(reasons(tmp_path / "d", "train")) == 6


def test_a_broken_template_fails_the_job(tmp_path, vocab, monkeypatch):
    combine = segments.combine_segments
    monkeypatch.setattr(
        segments,
        "combine_segments",
        lambda parts, template, kept: combine(parts, template._replace(between=()), kept),
    )
    rows = pd.DataFrame({"a": ["good"] * 40 + ["x y z"], "b": "x", "label": "l"})
    rows.loc[:39, "b"] = "a film"
    options = {"text": ["a", "b"], "tokenizer": vocab, "valid_fraction": 0, "max_length": 7}
    with pytest.raises(tokenmill.InputError, match=r"41 of 41 sequences have under 2 \[SEP\]"):
        tokenmill.preprocess(rows, output=tmp_path, **options)
    assert {kind for _, kind in reasons(tmp_path, "train")} == {
        "SEQUENCE_VALUE_TOO_FEW_OCCURRENCES",
        "SEQUENCE_VALUE_TOO_MANY_OCCURRENCES",  # The last row is all unknown.
    }


def test_targets_are_measured_and_a_poorly_covered_valid_split_only_warns(tmp_path, vocab):
    train = pd.DataFrame({"source": ["good film"] * 4, "target": ["bad", "a bad bad film"] * 2})
    options = {"task": "seq2seq", "tokenizer": vocab, "max_target_length": 4, "pad": True}
    manifest = tokenmill.preprocess(
        train,
        valid=train.assign(source="odd film"),
        test=train[["source"]],
        output=tmp_path,
        **options,
    )
    assert "a coverage of 50.0%" in manifest["warnings"][0]
    assert "--max-target-length 5 would keep 99% whole" in manifest["warnings"][1]
    found = tokenmill.inspect(tmp_path, split="valid", rows=1)
    assert found["rows"][0]["features"] == {"target": "bad [SEP]"}
    targets = {n: s["sequences"]["target_ids"] for n, s in found["statistics"]["splits"].items()}
    assert targets["train"]["lengths"]["histogram"] == {"2": 2, "4": 2}
    assert targets["train"]["special_tokens"]["[SEP]"]["total"] == 2
    assert (targets["test"]["tokens"], targets["test"]["coverage"]) == (0, None)
    assert targets["train"]["commonest_tokens"] == {PIECES[6]: 6, "film": 2, "a": 2}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ("feature {", "cannot be read as a Schema"),
        ('feature { name: "label" string_domain { value: "a" } }', "does not check"),
    ],
)
def test_a_schema_that_cannot_be_kept_is_refused(tmp_path, vocab, schema, message):
    (tmp_path / "own.pbtxt").write_text(schema)
    source = write_csv(tmp_path / "rows.csv", [("good", "pos")])
    with pytest.raises(tokenmill.InputError, match=message):
        tokenmill.preprocess(
            source, tokenizer=vocab, schema=tmp_path / "own.pbtxt", output=tmp_path / "data"
        )
    assert not (tmp_path / "data").exists()
