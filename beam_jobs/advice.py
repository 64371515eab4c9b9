"""What the statistics mean for the user, in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tokenmill.beam_jobs.validate import SHORT_TOKENS, Anomaly
from tokenmill.errors import listed
from tokenmill.options import flag
from tokenmill.summary import printable

_HEAVY_TRUNCATION = 0.1
_OTHER_TOKENIZER = (
    "Choose a --tokenizer that knows this language, such as FacebookAI/xlm-roberta-base, or learn "
    "one with --learn-vocab."
)


def explain_errors(errors: Sequence[Anomaly], splits: Mapping[str, Any]) -> list[str]:
    """The anomalies that fail the job, and then their remedy."""
    lines = [error.description for error in errors]
    if split := next((error.split for error in errors if error.is_of_unknown), None):
        lost = listed(
            (printable(word[:30]) for word in list(splits[split]["unknown_words"]["words"])[:10]),
            10,
        )
        lines += [f"The commonest words that were lost: {lost}"] if lost else []
        lines.append(f"{_OTHER_TOKENIZER} To accept unknown tokens, pass --min-coverage 0.")
    elif any(error.type == SHORT_TOKENS for error in errors):
        lines.append(f"{_OTHER_TOKENIZER} Or lower --min-avg-token-length.")
    elif errors:
        lines.append("Mend the data or the --preprocessing-fn, or set other limits with --schema.")
    return lines


def point_out(splits: Mapping[str, Any]) -> Iterator[str]:
    """What is allowed, and seldom meant."""
    for feature in splits["train"]["sequences"]:
        by_split = ((name, split["sequences"][feature]) for name, split in splits.items())
        heavy = [pair for pair in by_split if pair[1]["truncated_share"] >= _HEAVY_TRUNCATION]
        yield from (_describe_truncation(*pair) for pair in heavy[:1])
    for name, split in splits.items():
        if absent := [label for label, count in (split["labels"] or {}).items() if not count]:
            yield f"The {name} split has no example of {listed(absent, 5)}."
        duplicates = split["duplicates"]
        if shared := duplicates["shared_with"].get("train"):
            yield (
                f"{'An estimated ' * duplicates['estimated']}{shared:,} of the {name} split's "
                f"{split['examples']:,} texts are in the training split too, so its scores will flatter."
            )


def describe_drift(drifts: Mapping[str, Any], original: str) -> Iterator[str]:
    if not drifts:
        yield f"{original} has no statistics, so drift from it is not measured."
    for name, entries in drifts.items():
        if changes := [f"{e['of']} ({e['change']})" for e in entries if e["drifted"]]:
            yield f"The {name} split has drifted from {original} in its {', '.join(changes)}."


def _describe_truncation(split: str, figures: Mapping[str, Any]) -> str:
    option, lost = flag(figures["option"]), figures["tokens_lost"]
    return (
        f"{option} {figures['limit']} cuts {figures['truncated_share']:.1%} of the {split} split's "
        f"examples, and loses {lost / (lost + figures['tokens']):.1%} of its tokens. "
        f"{option} {figures['limit_for_99_percent']} would keep 99% whole."
    )
