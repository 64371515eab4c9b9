"""report.html: one offline page on a dataset, or on a model."""

import importlib.resources
from collections.abc import Mapping
from typing import Any

import jinja2

from tokenmill import charts, inspection, manifest, summary
from tokenmill.options import flag

FILENAME = "report.html"
_SAMPLE_ROWS = 10


def of_dataset(
    folder: str, contents: manifest.Manifest, statistics: Mapping[str, Any], problem: str
) -> bytes:
    """`problem` is why the job failed, if it did."""
    rows = inspection.sample_rows(folder, contents, "train", _SAMPLE_ROWS)
    return render("dataset", manifest=contents, statistics=statistics, rows=rows, problem=problem)


def render(page: str, **values: Any) -> bytes:
    templates = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read_template),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": summary.as_percent, "number": _number, "flag": flag}
    html = templates.get_template(page).render(charts=charts, summary=summary, **values)
    return html.encode(errors="backslashreplace")


def _read_template(name: str) -> str:
    return (importlib.resources.files("tokenmill") / f"report_{name}.jinja").read_text("utf-8")


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:,.4g}"
