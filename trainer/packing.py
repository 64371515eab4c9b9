"""Takes the padding out of a batch, so that the model spends no time on it."""

from typing import Any, NamedTuple

import tensorflow as tf

from tokenmill.transforms import features


class Group(NamedTuple):
    """Rows of like length. Only attention needs rows, and it pads a group at a time."""

    tokens: Any  # [rows, length]: which packed token stands at each place.
    mask: Any  # [rows, length]: whether one does.
    places: Any  # Where the group's tokens stand in the flattened [rows, length].


class Packed(NamedTuple):
    """All of a batch's tokens in one line, with its rows from the shortest to the longest."""

    ids: Any
    positions: Any
    segment_ids: Any
    groups: list[Group]
    first_tokens: Any  # Each sorted row's first token.
    sorted_rows: Any  # Where each of the batch's rows stands among the sorted ones.
    tokens: Any  # [rows, length], as in the batch: which packed token stands at each place.


def pack(batch: features.Tensors, groups: int) -> Packed:
    """ids [[5 6 7] [8 0 0]]  ->  ids [8 5 6 7], positions [0 0 1 2], first tokens [0 1]"""
    lengths = tf.cast(tf.reduce_sum(batch[features.MASK], axis=1), tf.int32)
    # A text that normalizes to nothing, without special tokens, still needs a token to stand for it.
    lengths = tf.maximum(lengths, 1)
    order = tf.argsort(lengths, stable=True)
    lengths = tf.gather(lengths, order)
    firsts = tf.cumsum(lengths, exclusive=True)
    places = tf.cast(tf.where(tf.sequence_mask(lengths)), tf.int32)
    sources = tf.stack([tf.gather(order, places[:, 0]), places[:, 1]], axis=1)

    def packed(name: str) -> tf.Tensor:
        return tf.gather_nd(tf.pad(tf.cast(batch[name], tf.int32), [[0, 0], [0, 1]]), sources)

    def group(index: int) -> Group:
        rows = slice(tf.size(lengths) * index // groups, tf.size(lengths) * (index + 1) // groups)
        width = tf.maximum(tf.reduce_max(lengths[rows]), 1)
        return _group(firsts[rows], tf.sequence_mask(lengths[rows], width))

    sorted_rows = tf.math.invert_permutation(order)
    columns = tf.range(tf.shape(batch[features.MASK])[1]) * tf.cast(batch[features.MASK], tf.int32)
    return Packed(
        packed(features.IDS),
        places[:, 1],
        packed(features.SEGMENT_IDS),
        [group(index) for index in range(groups)],
        firsts,
        sorted_rows,
        tf.gather(firsts, sorted_rows)[:, None] + columns,
    )


def as_group(mask: tf.Tensor) -> Group:
    """A padded batch's rows as they stand, each with at least one token."""
    lengths = tf.maximum(tf.cast(tf.reduce_sum(mask, axis=1), tf.int32), 1)
    return _group(tf.cumsum(lengths, exclusive=True), tf.sequence_mask(lengths, tf.shape(mask)[1]))


def _group(firsts: tf.Tensor, mask: tf.Tensor) -> Group:
    tokens = firsts[:, None] + tf.where(mask, tf.range(tf.shape(mask)[1]), 0)
    return Group(tokens, mask, tf.cast(tf.where(tf.reshape(mask, [-1]))[:, 0], tf.int32))
