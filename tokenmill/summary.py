"""What a command wrote, in a few lines of plain text."""

import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from tokenmill.errors import listed

Table = list[list[str]]  # The first row holds the headings.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def describe_reasons(reasons: Iterable[Mapping[str, Any]]) -> list[str]:
    return [
        f"  {entry['count']:,} x {entry['reason']}; first in {entry['file']}"
        + (f", line {entry['line']}" if entry["line"] else "")
        for entry in reasons
    ]


def describe_dataset(
    folder: str, manifest: Mapping[str, Any], statistics: Mapping[str, Any] | None = None
) -> str:
    lines = [f"Wrote {folder}", *_describe_contents(folder, manifest, statistics)]
    if manifest["splits"]["train"]["labelled"]:
        model = shlex.quote(folder.rstrip("/") + "-model")
        lines.append(f"Next: tokenmill train {shlex.quote(folder)} --output {model}")
    return _join(lines)


def describe_inspection(folder: str, found: Mapping[str, Any]) -> str:
    manifest, statistics = found["manifest"], found["statistics"]
    lines = [f"{folder}: {describe_settings(manifest)}"]
    lines += _describe_contents(folder, manifest, statistics)
    if statistics:
        lines += ["", *_align(tabulate_sequences(statistics))]
        if words := statistics["splits"]["train"]["unknown_words"]["words"]:
            lines.append(f"Commonest unknown words: {listed(list(words)[:10])}")
    for number, row in enumerate(found["rows"], 1):
        lines += ["", f"{number}. {row['text']}"]
        lines += [f"   {name}: {value}" for name, value in row["features"].items()]
    if count := found["verified_shards"]:
        lines += ["", f"Every shard matches the manifest ({count:,} checked)."]
    return _join(lines)


def describe_settings(manifest: Mapping[str, Any]) -> str:
    spec = manifest["spec"]
    tokenizer = spec["tokenizer"] or f"a learned {spec['learn_vocab']} vocabulary"
    return f"{manifest['task']} on {listed(spec['text'])}, with {tokenizer}"


def _describe_contents(
    folder: str, manifest: Mapping[str, Any], statistics: Mapping[str, Any] | None
) -> list[str]:
    lines = _align(tabulate_splits(manifest, statistics))
    if inexact := sum(split.get("inexact_answers", 0) for split in manifest["splits"].values()):
        lines.append(
            f"{inexact:,} answers start or end inside a token, so no span of tokens matches them."
        )
    if cut := sum(split.get("truncated_targets", 0) for split in manifest["splits"].values()):
        lines.append(f"{cut:,} targets were cut at --max-target-length, and so have no end token.")
    if labels := manifest["labels"]:
        lines.append(f"Labels ({len(labels):,}): {listed(labels, 8)}")
    if (spec := manifest["spec"]).get("learn_vocab"):
        lines.append(f"Vocabulary: {_describe_size(manifest['vocab_size'], spec['vocab_size'])}")
    lines += _describe_rejects(folder, manifest)
    if not statistics:
        return lines
    if "drift" in statistics:
        lines += [f"Drift from {spec['like']}:", *_align(tabulate_drift(statistics))]
    lines += [f"Warning: {warning}" for warning in statistics["warnings"]]
    return [*lines, f"Report: {folder.rstrip('/')}/report.html"]


def tabulate_splits(manifest: Mapping[str, Any], statistics: Mapping[str, Any] | None) -> Table:
    more = ["coverage", "duplicates"] if statistics else []
    table = [["split", "examples", "rejected", "truncated", *more, ""]]
    for name, split in manifest["splits"].items():
        row = [name, f"{split['examples']:,}", f"{split['rejected']:,}"]
        row.append(as_percent(split["truncated"] / max(split["examples"], 1)))
        if statistics:
            own = statistics["splits"][name]
            repeats = "about " * own["duplicates"]["estimated"] + f"{own['duplicates']['within']:,}"
            row += [as_percent(next(iter(own["sequences"].values()))["coverage"]), repeats]
        notes = [] if split["labelled"] else ["no labels"]
        notes += [f"in {split['records']:,} windows"] * (split["records"] > split["examples"])
        table.append([*row, ", ".join(notes)])
    return table


def tabulate_sequences(statistics: Mapping[str, Any]) -> Table:
    table = [["", "median", "99%", "longest", "tokens", "lost", "unknown", "characters a token"]]
    for name, split in statistics["splits"].items():
        for feature, figures in split["sequences"].items():
            counts = (f"{figures[key]:,}" for key in ("tokens", "tokens_lost", "unknown_tokens"))
            width = f"{figures['average_token_length'] or 0:.2f}"
            table.append([f"{name} {feature}", *_spread(figures["lengths"]), *counts, width])
    return table


def tabulate_columns(statistics: Mapping[str, Any]) -> Table:
    return [["", "empty", "median characters", "99%", "longest"]] + [
        [f"{name} {column}", f"{figures['empty']:,}", *_spread(figures.get("characters"))]
        for name, split in statistics["splits"].items()
        for column, figures in split["columns"].items()
    ]


def tabulate_drift(statistics: Mapping[str, Any]) -> Table:
    return [["", "distance", "threshold", ""]] + [
        [
            f"{name} {entry['of']}",
            f"{entry['distance']:.3f}",
            f"{entry['threshold']:.3f}",
            entry["change"],
        ]
        for name, entries in statistics["drift"].items()
        for entry in entries
    ]


def _spread(distribution: Mapping[str, Any] | None) -> list[str]:
    if not distribution:
        return ["-"] * 3
    percentiles = distribution["percentiles"]
    return [f"{value:,}" for value in (percentiles["50"], percentiles["99"], distribution["max"])]


def _align(table: Table) -> list[str]:
    """Columns without a heading hold words, and stand to the left."""
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    sides = ["<", *(">" if heading else "<" for heading in table[0][1:])]
    forms = [side + str(width or "") for side, width in zip(sides, widths, strict=True)]
    return ["  " + "   ".join(map(format, row, forms)).rstrip() for row in table]


def as_percent(share: float | None) -> str:
    """Never rounds to none or to all."""
    if share is None:
        return "-"
    return "<0.1%" if 0 < share < 0.0005 else ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def printable(text: str) -> str:
    """Spells out control characters, which a terminal would obey."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def _join(lines: Iterable[str]) -> str:
    return "\n".join(map(printable, lines))


def describe_model(folder: str, metrics: Mapping[str, Any]) -> str:
    lines = [
        f"Wrote {folder}, with the weights of step {metrics['best_step']:,} of {metrics['steps']:,}"
    ]
    if scores := metrics["valid"]:
        figures = (
            f"{name} {value:.4f}" for name, value in scores.items() if isinstance(value, float)
        )
        lines.append(f"  valid: {', '.join(figures)}")
    lines.append(f"Report: {folder.rstrip('/')}/report.html")
    return "\n".join([*lines, f"Next: tokenmill predict {shlex.quote(folder)} FILE"])


def describe_vocabulary(folder: str, manifest: Mapping[str, Any]) -> str:
    spec = manifest["spec"]
    size = _describe_size(manifest["size"], spec["size"])
    lines = [f"Wrote {folder}: {spec['kind']}, from {manifest['rows']:,} rows, with {size}"]
    lines += _describe_rejects(folder, manifest)
    return "\n".join([*lines, f"Next: tokenmill tokenize {shlex.quote(folder)} --pieces"])


def describe_vectors(folder: str, manifest: Mapping[str, Any]) -> str:
    lines = [f"Wrote {folder}: {manifest['size']:,} vectors of {manifest['dimension']:,} numbers"]
    if manifest.get("rejected"):
        lines.append(f"  {manifest['rejected']:,} rows could not be read, and were left out.")
    return "\n".join(lines)


def _describe_size(size: int, asked: int) -> str:
    return f"{size:,} entries" + (
        f" (the corpus gives no more; {asked:,} were allowed)" * (size < asked)
    )


def _describe_rejects(folder: str, manifest: Mapping[str, Any]) -> list[str]:
    reasons = describe_reasons(manifest["reject_reasons"])
    return [f"Rejected rows are in {folder}/rejects:", *reasons] if reasons else []
