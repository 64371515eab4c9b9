"""How far a split is from the training split of the dataset that --like names.

Every distance runs from 0 to 1. Its threshold rises for small splits, which differ by chance.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tokenmill.beam_jobs.sequences import Sequences
from tokenmill.summary import as_percent

_NOTICEABLE = 0.1
_NOTICEABLE_IN_COVERAGE = 0.02
_OTHERS = "the other tokens"
Entry = dict[str, Any]


def measure(
    before: Mapping[str, Any], now: Mapping[str, Any], sequences: Mapping[str, Sequences]
) -> Iterator[Entry]:
    """Takes two splits as statistics.json has them."""
    if before["labels"] and now["labels"]:
        yield _of_counts("labels", before["labels"], now["labels"])
    if before["label_values"] and now["label_values"]:
        yield _of_numbers("labels", before["label_values"], now["label_values"])
    for name, new in now["sequences"].items():
        old, where = before["sequences"][name], f" in {name}" * (len(sequences) > 1)
        if not (old["tokens"] and new["tokens"]):
            continue
        yield _of_numbers(f"lengths{where}", old["whole_lengths"], new["whole_lengths"])
        yield _entry(
            f"coverage{where}",
            abs(new["coverage"] - old["coverage"]),
            _NOTICEABLE_IN_COVERAGE + 3 * _error(old["coverage"], old["tokens"], new["tokens"]),
            f"from {as_percent(old['coverage'])} to {as_percent(new['coverage'])}",
        )
        every, then = sequences[name].commonest(None), old["commonest_tokens"]
        counts = {piece: every.get(piece, 0) for piece in then}
        yield _of_counts(
            f"tokens{where}",
            then | {_OTHERS: old["tokens"] - sum(then.values())},
            counts | {_OTHERS: new["tokens"] - sum(counts.values())},
        )


def _of_counts(what: str, old: Mapping[str, int], new: Mapping[str, int]) -> Entry:
    """The total variation distance: the share that would have to move."""
    sizes = sum(old.values()), sum(new.values())
    shares = {name: (old[name] / sizes[0], new[name] / sizes[1]) for name in old}
    gaps = {name: abs(first - second) for name, (first, second) in shares.items()}
    by_chance = sum(_error(first, *sizes) for first, _ in shares.values()) * 0.4
    most = max(gaps, key=lambda name: (name != _OTHERS, gaps[name]))
    change = f'"{most}" from {as_percent(shares[most][0])} to {as_percent(shares[most][1])}'
    return _entry(what, sum(gaps.values()) / 2, _NOTICEABLE + 2 * by_chance, change)


def _of_numbers(what: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Entry:
    """The Kolmogorov-Smirnov distance: the widest gap between the shares below any value."""
    values = sorted({*old["histogram"], *new["histogram"]}, key=float)
    first, second = (
        np.cumsum([each["histogram"].get(value, 0) for value in values]) / each["count"]
        for each in (old, new)
    )
    threshold = _NOTICEABLE + 3 * _error(0.5, old["count"], new["count"])
    change = f"median from {old['percentiles']['50']:,g} to {new['percentiles']['50']:,g}"
    return _entry(what, float(np.abs(first - second).max()), threshold, change)


def _error(share: float, first: int, second: int) -> float:
    """The standard error of the gap between two samples' shares."""
    return math.sqrt(share * (1 - share) * (1 / first + 1 / second))


def _entry(what: str, distance: float, threshold: float, change: str) -> Entry:
    return {
        "of": what,
        "distance": distance,
        "threshold": threshold,
        "drifted": distance > threshold,
        "change": change,
    }
