"""The reports as a browser shows them."""

import os
import shutil

import numpy as np
import pytest
from samples import command, write_csv
from selenium import webdriver

import tokenmill
from tokenmill import charts
from tokenmill.beam_jobs.tallies import Tally

SCRIPT = "</svg><script>document.title='run'</script>"
IMAGE = "<img/src=x/onerror=document.title='run'>"
FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking"
FLAGS += " disable-component-update disable-sync window-size=1200,900"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    options = webdriver.ChromeOptions()
    if not (shutil.which("chromium") and (driver := shutil.which("chromedriver"))):
        pytest.skip("chromium and chromedriver are not on the PATH")
    options.binary_location = shutil.which("chromium")
    flags = [*FLAGS.split(), f"user-data-dir={tmp_path_factory.mktemp('profile')}"]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Markup stands in a piece, a label, a kept column and a column's name."""
    folder = tmp_path_factory.mktemp("reports")
    rows = [("good film", SCRIPT, IMAGE), ("bad " * 9 + "odd", "b\x1b[2J", "x")] * 60
    rows += [(f"{SCRIPT} a", SCRIPT, "y")] * 60 + [("", SCRIPT, "z")]
    source = write_csv(folder / "rows.csv", rows, (IMAGE, "label", "id"))
    options = {"text": IMAGE, "keep": "id", "max_length": 10, "learn_vocab": "word"}
    valid = [*rows[:4], ("good unheard", "b\x1b[2J", "w"), ("bad " * 9, SCRIPT, IMAGE)]
    valid = write_csv(folder / "valid.csv", valid, (IMAGE, "label", "id"))
    tokenmill.preprocess(source, valid=valid, output=folder / "data", **options)
    return folder / "data"


def open_page(browser, folder):
    """Returns a function from a selector to its elements, once the page is seen to be inert."""
    browser.get((folder / "report.html").as_uri())

    def select(selector):
        return browser.find_elements("css selector", selector)

    assert browser.title != "run" and not select("script, img, link, [src], [href]")
    # The page's policy would log anything that it had to block.
    assert browser.get_log("browser") == []
    assert browser.execute_script("return document.body.scrollWidth <= window.innerWidth")
    return select


def test_the_datasets_report_draws_its_figures_and_keeps_text_as_text(browser, data):
    select = open_page(browser, data)
    page = select("body")[0].text
    assert SCRIPT in page and IMAGE in page and "would keep 99% whole" in page
    assert len(select(".rows tr")) == 10
    short, at_limit, long, limit = (bar.rect for bar in select(".lengths .histbar rect"))
    assert short["x"] < at_limit["x"] < limit["x"] < long["x"]
    labels = [text.text for text in select("#labels .axis.y text")]
    assert labels[0] == r"b\x1b[2J" and labels[1].startswith(SCRIPT[:30])
    widths = [bar.rect["width"] for bar in select("#labels .serie-0 .bar rect")]
    assert widths[1] == pytest.approx(2 * widths[0], rel=0.02)
    assert [text.text for text in select("#unknown .axis.y text")] == ["unheard"]
    assert select("#rejects .axis.y text")[0].text.startswith('empty text in "<img')


def test_the_models_report_shows_its_curves_confusions_and_mistakes(browser, data, tmp_path):
    metrics = tokenmill.train(data, output=tmp_path, max_steps=24, eval_steps=8, learning_rate=3e-3)
    select = open_page(browser, tmp_path)
    assert len(select("#losses .serie-0 .dot")) == 24 and len(select("#losses .serie-1 .dot")) == 3
    cells = [int(cell.text) for cell in select(".matrix td")]
    assert cells == np.ravel(metrics["valid"]["confusion_matrix"]).tolist()
    assert select(".matrix th")[1].text == SCRIPT
    assert len(select(".rows tr")) == cells[1] + cells[2] > 0
    losses = [float(row.text.split()[-1]) for row in select(".rows tr")]
    assert losses == sorted(losses, reverse=True)
    (mislabelled,) = (row.text for row in select(".rows tr") if row.text.startswith("bad bad"))
    assert f"label {SCRIPT}\nid {IMAGE}\npredicted b" in mislabelled


def test_a_terminal_gets_no_control_characters(data):
    shown = command("inspect", data, "--rows", 20).stdout
    assert r"label: b\x1b[2J" in shown and "\x1b" not in shown


@pytest.mark.parametrize(
    "numbers", [[0], [3, 3], [0.5], [-3e38, 3e38], [1e-44, 0.0], [0, 7_000_000], [-1.5, 2.25]]
)
def test_any_numbers_can_be_drawn(numbers):
    described = Tally.of(
        np.float32(numbers) if isinstance(numbers[0], float) else numbers
    ).describe()
    drawn = [
        charts.histograms({"train": described}, "score"),
        charts.curves({"a": [(0, numbers[0])]}),
    ]
    if isinstance(numbers[0], int):
        drawn += [charts.lengths(described, 1), charts.bars({"train": {"": numbers[-1]}})]
    assert all('class="series' in chart for chart in drawn[:-1]) and "<svg" in drawn[-1]
