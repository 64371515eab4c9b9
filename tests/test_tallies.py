import collections

import numpy as np
import pytest

from tokenmill.beam_jobs.tallies import Fingerprints, Tally


@pytest.mark.parametrize(("low", "high"), [(0, 2), (1, 2), (-100, 9), (3, 900)])
def test_merged_tallies_equal_numpy_on_all_the_numbers(low, high):
    numbers = np.random.default_rng(0).integers(low, high, 1001)
    tally = Tally.merge(map(Tally.of, np.split(numbers, [0, 7, 500])))
    described = tally.describe()
    assert described["histogram"] == collections.Counter(map(str, numbers))
    assert (described["min"], described["max"]) == (numbers.min(), numbers.max())
    assert (tally.mean, tally.deviation) == pytest.approx((numbers.mean(), numbers.std()))
    for percent, value in described["percentiles"].items():
        assert value == np.percentile(numbers, int(percent), method="inverted_cdf")


def test_floats_take_bounded_room_and_keep_their_extremes():
    numbers = np.random.default_rng(0).uniform(1, 9.99999, 200_000).astype(np.float32)
    tally = Tally.of(np.append(numbers, np.float32([np.nan, np.inf])))
    assert len(tally.values) <= 9002 and tally.size == len(numbers)
    assert (tally.percentile(0), tally.percentile(100)) == (numbers.min(), numbers.max())
    assert tally.mean == pytest.approx(numbers.mean(), rel=1e-5)


def sketch(hashes, order=1):
    parts = [Fingerprints.of(part) for part in np.array_split(hashes, 9)[::order]]
    return Fingerprints.merge([Fingerprints.merge(parts[:7]), *parts[7:]])


def test_few_texts_are_counted_exactly():
    first, second = sketch(np.array([1, 2, 2, 3, 2])), sketch(np.array([2, 2, 9]))
    assert (first.count_repeats(), first.is_estimate) == (2, False)
    assert (first.count_shared(second), second.count_shared(first)) == (3, 2)


def test_many_texts_are_estimated_in_bounded_room_and_in_any_order():
    hashes = np.random.default_rng(0).integers(0, Fingerprints.RANGE, 1_000_000)
    distinct = sketch(hashes)
    assert distinct.is_estimate and len(distinct.hashes.values) == Fingerprints.MOST
    assert distinct.count_repeats() == 0 and distinct.bound == sketch(hashes, -1).bound
    for repeats in (hashes[:3000], np.full(100_000, hashes.max())):
        found = sketch(np.append(hashes, repeats)).count_repeats()
        assert found == pytest.approx(len(repeats), rel=0.1)
    assert sketch(hashes[:5000] + np.arange(5000) % 2).count_shared(distinct) == pytest.approx(
        2500, rel=0.1
    )
