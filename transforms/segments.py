"""From each row's tokenized segments to one sequence of ids."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tokenmill.transforms.runs import gather_runs


class Template(NamedTuple):
    """The special ids before the first segment, after each but the last, and after the last."""

    start: tuple[int, ...] = ()
    between: tuple[int, ...] = ()
    end: tuple[int, ...] = ()
    counts_segments: bool = True  # Otherwise every segment id is 0.

    def size(self, segments: int) -> int:
        return len(self.start) + len(self.between) * (segments - 1) + len(self.end)


def longest_first(lengths: tf.Tensor, budget: int) -> tf.Tensor:
    """Shortens each row's longest segments until the row fits, as transformers does.

    lengths     [2 9]  [9 8]  [8 8]      budget 7
    result      [2 5]  [4 3]  [3 4]
    """
    count = lengths.shape[1]
    # Segments take their share from the shortest up; of equal ones the later gets the odd id.
    keys = lengths * count + tf.range(count, dtype=lengths.dtype)
    ranks = tf.reduce_sum(tf.cast(keys[:, :, None] > keys[:, None, :], lengths.dtype), axis=2)
    kept = tf.zeros_like(lengths)
    for rank in range(count):
        share = (budget - tf.reduce_sum(kept, axis=1, keepdims=True)) // (count - rank)
        kept = tf.where(tf.equal(ranks, rank), tf.minimum(lengths, share), kept)
    return kept


def combine_segments(
    segments: Sequence[tf.RaggedTensor], template: Template, lengths: tf.Tensor | None = None
) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
    """Joins each row's segments, and says which segment each id came from.

    segments     [7 8]  [9]
    ids          101 7 8 102 9 102
    segment ids    0 0 0   0 1   1

    `lengths`, of shape [rows, segments], cuts the segments short on the way.
    """
    rows = tf.range(segments[0].nrows())
    if lengths is None:
        lengths = tf.stack([segment.row_lengths() for segment in segments], axis=1)
    # All ids go into one pool, from which each row gathers its runs: far less copying than concat.
    pool, owners, starts, chosen = [], [], [], []
    size = runs = tf.constant(0, tf.int64)

    def add(values: tf.Tensor, owner: int, run_starts: tf.Tensor, taken: tf.Tensor) -> None:
        nonlocal size, runs
        pool.append(values)
        owners.append(
            tf.fill(tf.shape(values), tf.constant(owner * template.counts_segments, tf.int64))
        )
        starts.append(run_starts + size)
        chosen.append(taken + runs)
        size, runs = size + tf.size(values, tf.int64), runs + tf.size(run_starts, tf.int64)

    def add_special(ids: tuple[int, ...], owner: int) -> None:
        add(tf.constant(ids, tf.int64), owner, tf.zeros([1], tf.int64), tf.zeros_like(rows))

    add_special(template.start, 0)
    for index, segment in enumerate(segments):
        # A row is two runs here: what is kept, and what is cut.
        halves = tf.stack([segment.row_starts(), segment.row_starts() + lengths[:, index]], axis=1)
        add(tf.cast(segment.values, tf.int64), index, tf.reshape(halves, [-1]), 2 * rows)
        add_special(template.between if index < len(segments) - 1 else template.end, index)
    splits, order = tf.concat([*starts, [size]], 0), tf.reshape(tf.stack(chosen, axis=1), [-1])
    ids, bounds = gather_runs(tf.concat(pool, 0), splits, order)
    joined = tf.RaggedTensor.from_row_splits(ids, bounds[:: len(pool)], validate=False)
    return joined, joined.with_values(gather_runs(tf.concat(owners, 0), splits, order)[0])


def concatenate_segments(
    segments: Sequence[tf.RaggedTensor],
) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
    """[7 8]  [9]  ->  7 8 9, and the segment ids 0 0 1"""
    return combine_segments(segments, Template())


def trim(segments: Sequence[tf.RaggedTensor], budget: int) -> list[tf.RaggedTensor]:
    """Cuts the ends off each row's longest segments, until together they have `budget` ids."""
    kept = longest_first(tf.stack([s.row_lengths() for s in segments], axis=1), budget)
    return [
        combine_segments([segment], Template(), kept[:, index, None])[0]
        for index, segment in enumerate(segments)
    ]


def pad(rows: tf.RaggedTensor, length: int, value: int = 0) -> tf.Tensor:
    """Makes every row that long, which cuts a longer one."""
    return rows.to_tensor(value, shape=[None, length])
