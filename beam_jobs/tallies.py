"""Summaries of numbers that merge, in any order, to the same result."""

import dataclasses
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

_NONE = np.zeros(0, np.int64)
_MOST_EXACT = 1 << 20  # Above any token's id.
_PERCENTILES = (1, 5, 25, 50, 75, 90, 95, 99)


@dataclasses.dataclass(frozen=True)
class Tally:
    """How often each value came: [7 3 7] has the values [3 7] and the counts [1 2]."""

    values: np.ndarray = dataclasses.field(default_factory=_NONE.copy)
    counts: np.ndarray = dataclasses.field(default_factory=_NONE.copy)

    @classmethod
    def of(cls, numbers: Any) -> "Tally":
        """Floats and huge integers keep four digits, but for the extremes. NaN is left out."""
        numbers = np.asarray(numbers)
        if numbers.dtype.kind == "f":
            numbers = numbers[np.isfinite(numbers)]
        if not len(numbers):
            return cls()
        low, high = numbers.min().item(), numbers.max().item()
        if isinstance(low, float) or max(-low, high) > _MOST_EXACT:
            rounded = np.clip(_round(numbers, 4), low, high)
            rounded[numbers == low], rounded[numbers == high] = low, high
            return cls(*np.unique(rounded, return_counts=True))
        if high <= 1 and low >= 0:  # A mask, which this counts ten times as fast.
            counts = np.array([len(numbers) - (ones := np.count_nonzero(numbers)), ones])
        else:
            counts = np.bincount(numbers - low if low < 0 else numbers)
        found = np.flatnonzero(counts)
        return cls(found + min(low, 0), counts[found])

    @classmethod
    def merge(cls, tallies: Iterable["Tally"]) -> "Tally":
        """Also puts values in order that are not."""
        tallies = [cls(), *tallies]
        values = np.concatenate([tally.values for tally in tallies])
        if not len(values):
            return cls()
        order = np.argsort(values, kind="stable")
        values, counts = values[order], np.concatenate([t.counts for t in tallies])[order]
        starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
        return cls(values[starts], np.add.reduceat(counts, starts))

    def where(self, mask: np.ndarray) -> "Tally":
        return Tally(self.values[mask], self.counts[mask])

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    @property
    def total(self) -> Any:
        return (self.values * self.counts).sum().item()

    @property
    def mean(self) -> float:
        return self.total / max(self.size, 1)

    @property
    def deviation(self) -> float:
        return math.sqrt(((self.values - self.mean) ** 2 * self.counts).sum() / max(self.size, 1))

    def percentile(self, percent: int) -> Any:
        """The least value that this share does not exceed. 0 gives the least of all, or else 0."""
        place = np.searchsorted(self.counts.cumsum() * 100, percent * self.size)
        return self.values[place].item() if self.size else 0

    def describe(self) -> dict[str, Any] | None:
        """In the histogram, values keep three digits."""
        if not self.size:
            return None
        coarse = Tally.merge([Tally(_round(self.values, 3), self.counts)])
        return {
            "count": self.size,
            "min": self.percentile(0),
            "max": self.percentile(100),
            "mean": self.mean,
            "percentiles": {str(percent): self.percentile(percent) for percent in _PERCENTILES},
            "histogram": {f"{v:g}": int(n) for v, n in zip(*vars(coarse).values(), strict=True)},
        }


def _round(numbers: np.ndarray, digits: int) -> np.ndarray:
    numbers = numbers.astype(float)
    sizes = np.floor(np.log10(np.abs(numbers), where=numbers != 0, out=np.zeros_like(numbers)))
    scales = 10.0 ** (digits - 1 - sizes)
    return np.round(numbers * scales) / scales


@dataclasses.dataclass(frozen=True)
class Fingerprints:
    """The texts whose hashes are below a bound, which falls as more come: a theta sketch."""

    RANGE = 1 << 62
    MOST = 1 << 18

    hashes: Tally = dataclasses.field(default_factory=Tally)
    bound: int = RANGE
    rows: int = 0

    @classmethod
    def of(cls, hashes: np.ndarray) -> "Fingerprints":
        return cls(Tally(*np.unique(hashes, return_counts=True)), rows=len(hashes))

    @classmethod
    def merge(cls, sketches: Iterable["Fingerprints"]) -> "Fingerprints":
        sketches = [cls(), *sketches]
        bound = min(sketch.bound for sketch in sketches)
        hashes = Tally.merge(s.hashes.where(s.hashes.values < bound) for s in sketches)
        if len(hashes.values) > cls.MOST:
            bound = int(hashes.values[cls.MOST])
        return cls(hashes.where(hashes.values < bound), bound, sum(s.rows for s in sketches))

    @property
    def is_estimate(self) -> bool:
        return self.bound < self.RANGE

    def count_repeats(self) -> int:
        """How many rows have the text of an earlier one."""
        scale, kept = self.RANGE / self.bound, len(self.hashes.values)
        # The count of distinct texts sees one much-repeated text, which the sample would miss,
        # but its own error would pass for a few repeats.
        repeats, error = self.rows - kept * scale, math.sqrt(kept) * scale
        if repeats > 4 * error:
            return round(repeats)
        return round(min((self.hashes.size - kept) * scale, 4 * error))

    def count_shared(self, other: "Fingerprints") -> int:
        """How many rows have a text that the other has too."""
        shared = self.hashes.where(np.isin(self.hashes.values, other.hashes.values))
        return min(self.rows, round(shared.size * self.RANGE / min(self.bound, other.bound)))
