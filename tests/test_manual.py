"""Runs the commands of the README and docs/, each page in order in a folder of its own.

A block that cannot run here says why in a comment above it. BERT-base gives way to a small BERT.
"""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from samples import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SMALL_BERT = "google/bert_uncased_L-2_H-128_A-2"
TICKETS = f"tokenmill preprocess examples/tickets.csv --tokenizer {SMALL_BERT} --output data"
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page):
    return [
        (language, code.replace("google-bert/bert-base-cased", SMALL_BERT))
        for excuse, language, code in BLOCK.findall(page.read_text())
        if not excuse
    ]


def write_inputs(folder):
    """The files that the pages speak of, made from the example tickets."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    rows = pd.read_csv(ROOT / "examples/tickets.csv").sample(frac=1, random_state=0)
    rows = rows.assign(premise=rows.text, hypothesis=rows.text.values[::-1], gold=rows.label)
    for name, part in {
        "reviews": rows,
        "train": rows[20:],
        "dev": rows[:20],
        "new": rows[:40],
    }.items():
        part.to_csv(folder / f"{name}.csv", index=False)
    texts = list(rows.text)
    (folder / "corpus.txt").write_text("\n".join(texts * 5))
    tagged = ["".join(f"{w} {'B-PER' if w.istitle() else 'O'}\n" for w in t.split()) for t in texts]
    (folder / "eng.train").write_text("\n".join(tagged[8:40]))
    (folder / "eng.testa").write_text("\n".join(tagged[:8]))
    question = {"id": "q", "question": "What comes first?"}
    paragraphs = [
        {
            "context": text,
            "qas": [question | {"answers": [{"text": text.split()[0], "answer_start": 0}]}],
        }
        for text in texts[:40]
    ]
    (folder / "train-v2.0.json").write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))
    (folder / "questions.jsonl").write_text(json.dumps(question | {"context": texts[0]}))
    for name, lines in {"train": texts[:4], "val": texts[4:6]}.items():
        for language in ("en", "de"):
            (folder / f"{name}.{language}.gz").write_bytes(gzip.compress("\n".join(lines).encode()))


@pytest.mark.manual
@pages
def test_the_commands_run(page, tmp_path):
    def run(*command):
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "stdin": subprocess.DEVNULL}
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert result.returncode == 0, f"{command[-1]}\n{result.stderr[-3000:]}"

    found = [
        (language, code)
        for language, code in blocks(page)
        if language not in ("text", "json", "toml")
    ]
    if not found:
        pytest.skip("the page has no command that can run here")
    write_inputs(tmp_path)
    everything = "\n".join(code for _, code in found)

    def takes_for_granted(name):
        is_used = re.search(rf"""[ "']{name}([ "'/]|$)""", everything, re.MULTILINE)
        return is_used and not re.search(rf"""output[ =]"?{name}(?![\w-])""", everything)

    if takes_for_granted("data") or takes_for_granted("model"):
        run("bash", "-c", f"{TICKETS} --test examples/tickets.csv")
    if takes_for_granted("model"):
        run("bash", "-c", "tokenmill train data --output model --max-steps 1")
    for language, code in found:
        if language == "console":
            code = "\n".join(re.findall(r"^\$ ((?:.*\\\n)*.*)", code, re.MULTILINE))
        run(
            *([sys.executable] if language == "python" else ["bash", "-eo", "pipefail"]), "-c", code
        )


@pages
def test_each_block_names_its_language_and_each_link_leads_somewhere(page):
    assert {language for language, _ in blocks(page)} <= {
        "sh",
        "console",
        "python",
        "text",
        "json",
        "toml",
    }
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
