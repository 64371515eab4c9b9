"""Cutting long rows into windows, and lining values up with a window's ids."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tokenmill.transforms import segments
from tokenmill.transforms.by_word import Cut, rows_of
from tokenmill.transforms.runs import gather_runs


class Windows(NamedTuple):
    """In the order of their rows. Every row has at least one."""

    rows: tf.Tensor
    numbers: tf.Tensor  # Within the row.
    starts: tf.Tensor  # Places among all of the batch's tokens.
    stops: tf.Tensor

    def places(self) -> tf.RaggedTensor:
        return runs(self.starts, self.stops)

    def first_only(self, values: tf.Tensor) -> tf.Tensor:
        """Gives each row's value to its first window, and zero or "" to the others."""
        return tf.where(self.numbers == 0, tf.gather(values, self.rows), tf.zeros([], values.dtype))


def cut_windows(bounds: tf.Tensor, splits: tf.Tensor, room: tf.Tensor, overlap: int) -> Windows:
    """Fills each window with as many whole units as fit, and starts the next `overlap` units back.

    bounds    0 1 3 4 6    where each unit's tokens start; a unit is a word, or a token
    splits    0 4          each row's units
    room      3            each row's most tokens to a window
    windows   0-3  3-6
    """

    def add_windows(rows: tf.Tensor, starts: tf.Tensor, found: tf.Tensor) -> tuple[tf.Tensor, ...]:
        ends, limits = (
            tf.gather(splits, rows + 1),
            tf.gather(bounds, starts) + tf.gather(room, rows),
        )
        stops = tf.minimum(tf.searchsorted(bounds, limits, "right", tf.int64) - 1, ends)
        found = tf.concat([found, tf.stack([rows, starts, stops], axis=1)], axis=0)
        go_on = tf.where(stops < ends)
        return tf.gather_nd(rows, go_on), tf.gather_nd(stops, go_on) - overlap, found

    found = tf.while_loop(
        lambda rows, *_: tf.size(rows) > 0,
        add_windows,
        (tf.range(tf.size(splits, tf.int64) - 1), splits[:-1], tf.zeros([0, 3], tf.int64)),
        shape_invariants=tuple(map(tf.TensorShape, ([None], [None], [None, 3]))),
    )[2]
    rows, starts, stops = tf.unstack(tf.gather(found, tf.argsort(found[:, 0], stable=True)), axis=1)
    numbers = tf.range(tf.size(rows, tf.int64)) - tf.searchsorted(rows, rows, out_type=tf.int64)
    return Windows(rows, numbers, tf.gather(bounds, starts), tf.gather(bounds, stops))


def runs(starts: tf.Tensor, stops: tf.Tensor) -> tf.RaggedTensor:
    """[0 5], [2 6]  ->  [[0 1] [5]]"""
    splits, values = tf.raw_ops.RaggedRange(starts=starts, limits=stops, deltas=1)
    return tf.RaggedTensor.from_row_splits(values, splits, validate=False)


def scatter(values: tf.Tensor, places: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """[7 8], [0 2], 4  ->  [7 0 8 0]"""
    # tf.scatter_nd takes ten times as long.
    return tf.math.unsorted_segment_sum(values, places, size)


def from_one_to(
    most: int, ids: tf.Tensor, splits: tf.Tensor, unknown: int
) -> tuple[Cut, tf.Tensor]:
    """Gives an empty row the unknown piece, and cuts a long one. Also returns how much each lost."""
    lengths = splits[1:] - splits[:-1]
    starts = tf.where(lengths > 0, splits[:-1], splits[-1])
    places = runs(starts, starts + tf.clip_by_value(lengths, 1, most))
    kept = tf.gather(tf.concat([ids, [unknown]], axis=0), places.values)
    return Cut(kept, places.row_splits), tf.maximum(lengths - most, 0)


class Layout:
    """Sequences whose last segment is a window, and what lines up with their ids."""

    def __init__(
        self, before: Sequence[Cut], ids: tf.Tensor, windows: Windows, template: segments.Template
    ) -> None:
        """`before` are whole segments, which go into each of their row's windows."""
        places = windows.places()
        parts = [
            tf.RaggedTensor.from_row_splits(*gather_runs(*cut[:2], windows.rows), validate=False)
            for cut in before
        ]
        window = places.with_values(tf.gather(ids, places.values))
        self.ids, self.segment_ids = segments.combine_segments([*parts, window], template)
        splits = self.ids.row_splits
        self.first_places = splits[1:] - splits[:-1] - len(template.end) - places.row_lengths()
        shifts = splits[:-1] + self.first_places - places.row_splits[:-1]
        targets = tf.range(places.row_splits[-1]) + tf.gather(shifts, rows_of(places.row_splits))
        # For each id, one more than its token's place, or zero outside the window.
        self._sources = scatter(places.values + 1, targets, splits[-1])

    def line_up(self, values: tf.Tensor, elsewhere: int) -> tf.RaggedTensor:
        """Takes a value for each of the batch's tokens."""
        return self.ids.with_values(tf.gather(tf.concat([[elsewhere], values], 0), self._sources))
