"""What a command wrote, in a few lines of plain text."""

import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from tokenmill.errors import listed


def describe_reasons(reasons: Iterable[Mapping[str, Any]]) -> list[str]:
    return [
        f"  {entry['count']:,} x {entry['reason']}; first in {entry['file']}"
        + (f", line {entry['line']}" if entry["line"] else "")
        for entry in reasons
    ]


def describe_dataset(folder: str, manifest: Mapping[str, Any]) -> str:
    lines = [f"Wrote {folder}", f"  {'split':<6}{'examples':>13}{'rejected':>11}{'truncated':>11}"]
    for name, split in manifest["splits"].items():
        share = split["truncated"] / max(split["examples"], 1)
        note = "" if split["labelled"] else "   no labels"
        note += f"   in {split['records']:,} windows" * (split["records"] > split["examples"])
        lines.append(
            f"  {name:<6}{split['examples']:>13,}{split['rejected']:>11,}{share:>11.1%}{note}"
        )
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
    model = shlex.quote(folder.rstrip("/") + "-model")
    return "\n".join([*lines, f"Next: tokenmill train {shlex.quote(folder)} --output {model}"])


def describe_model(folder: str, metrics: Mapping[str, Any]) -> str:
    lines = [
        f"Wrote {folder}, with the weights of step {metrics['best_step']:,} of {metrics['steps']:,}"
    ]
    if scores := metrics["valid"]:
        figures = (
            f"{name} {value:.4f}" for name, value in scores.items() if isinstance(value, float)
        )
        lines.append(f"  valid: {', '.join(figures)}")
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
