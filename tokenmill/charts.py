"""The reports' charts, as SVG that needs no script and no network."""

import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import pygal
from markupsafe import Markup
from pygal.style import Style

from tokenmill.summary import printable

_COLORS = ("#2f6fb0", "#e08a2e", "#3d9970", "#8e6bb8", "#777777")
_OVER, _LIMIT = "#c8442f", "#222222"
_MOST_BINS = 48


def lengths(whole: Mapping[str, Any], limit: int) -> Markup:
    """Takes the distribution of lengths before any cut. The longest hundredth share the last bar."""
    top = max(min(whole["max"], whole["percentiles"]["99"] * 1.1), limit * 1.05)
    width = math.ceil(top / _MOST_BINS)
    bins: dict[int, int] = {}
    for value, count in whole["histogram"].items():
        step = math.ceil((min(float(value), top) - limit) / width)  # The limit is an edge.
        bins[step] = bins.get(step, 0) + count
    bars = {s: (n, max(0, limit + (s - 1) * width), limit + s * width) for s, n in bins.items()}
    chart = _new(pygal.Histogram, (_COLORS[0], _OVER, _LIMIT), x_title="ids", y_title="examples")
    chart.xrange = 0, top + width
    chart.add("fit", [bar for step, bar in bars.items() if step <= 0])
    chart.add("too long", [bar for step, bar in bars.items() if step > 0])
    chart.add(f"limit: {limit:,}", [(max(bins.values()), limit, limit + top / 400)])
    return _render(chart)


def bars(series: Mapping[str, Mapping[str, float]], form: str = "{:,.0f}") -> Markup:
    """A bar for each name in each series, with the first name on top."""
    names = list(dict.fromkeys(name for values in series.values() for name in values))[::-1]
    chart = _new(pygal.HorizontalBar, height=50 + len(names) * (12 + 6 * len(series)))
    chart.value_formatter, chart.truncate_label, chart.min_scale = form.format, 32, 2
    chart.max_scale, chart.order_min = 6, None if "%" in form else 0
    chart.x_labels = list(map(printable, names))
    for title, values in series.items():
        chart.add(title, [values.get(name, 0) for name in names])
    return _render(chart)


def histograms(series: Mapping[str, Mapping[str, Any]], unit: str) -> Markup:
    """Each distribution's shares, in the same bins."""
    low, high = min(d["min"] for d in series.values()), max(d["max"] for d in series.values())
    width = math.ceil((high - low + 1) / 20) if isinstance(high, int) else (high - low) / 20 or 1
    count = min(20, int((high - low) / width) + 1)
    chart = _new(pygal.Bar, x_title=unit, value_formatter="{:.0%}".format, x_label_rotation=45)
    chart.x_labels = [f"{low + step * width:.4g}" for step in range(count)]
    for title, distribution in series.items():
        shares = [0.0] * count
        for value, times in distribution["histogram"].items():
            step = min(max(int((float(value) - low) / width), 0), count - 1)
            shares[step] += times / distribution["count"]
        chart.add(title, shares)
    return _render(chart)


def curves(series: Mapping[str, Sequence[tuple[float, float]]]) -> Markup:
    chart = _new(pygal.XY, x_title="step", value_formatter="{:.3g}".format)
    chart.xrange = 0, max(step for points in series.values() for step, _ in points) or 1
    for title, points in series.items():
        chart.add(title, points, show_dots=len(points) < 30)
    return _render(chart)


def _new(kind: Any, colors: Sequence[str] = _COLORS, **settings: Any) -> Any:
    style = Style(
        background="transparent",
        plot_background="transparent",
        colors=colors,
        font_family="system-ui, sans-serif",
        label_font_size=12,
        major_label_font_size=12,
        legend_font_size=12,
        title_font_size=12,
        opacity=0.9,
        guide_stroke_color="#dddddd",
        major_guide_stroke_color="#dddddd",
    )
    usual = {"width": 560, "height": 270, "margin": 12, "max_scale": 8} | settings
    return kind(style=style, js=[], show_legend=False, x_value_formatter="{:,.6g}".format, **usual)


def _render(chart: Any) -> Markup:
    """pygal builds an XML tree, which escapes all text. Its script is only for tooltips."""

    def tidy(root: Any) -> Any:
        for parent in list(root.iter()):
            for child in list(parent):
                if not isinstance(child.tag, str) or child.tag in ("script", "desc"):
                    parent.remove(child)
        root.remove(root.find("title"))
        return root

    chart.add_xml_filter(tidy)
    # Its styles go by this id. With a random one no two runs would write the same page.
    chart.uuid = f"{zlib.crc32(repr([chart.config.style.colors, chart.raw_series]).encode()):x}"
    # pygal's own legend is cut off at the edge.
    titles = [settings["title"] for _, settings in chart.raw_series]
    key = Markup('<span style="color: {}">■</span> {} ')
    legend = Markup().join(
        key.format(*pair) for pair in zip(chart.config.style.colors, titles, strict=False)
    )
    svg = Markup(chart.render(disable_xml_declaration=True))
    return Markup("<figure>{}<figcaption>{}</figcaption></figure>").format(svg, legend)
