"""Tokenizing a word at a time. Words repeat, so each distinct one in a batch is cut only once."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from tokenmill.transforms.runs import gather_runs

Rewrite = Callable[[tf.Tensor], tf.Tensor]


class Cut(NamedTuple):
    """A batch's pieces in one line. Text i has those from splits[i] to splits[i + 1]."""

    ids: tf.Tensor
    splits: tf.Tensor
    starts: Any = None  # Within the piece's text.
    ends: Any = None


def cut_by_word(texts: tf.Tensor, cut: Callable[[tf.Tensor], Cut], with_offsets: bool) -> Cut:
    """For a tokenizer in which nothing reaches across a space."""
    # The empty words between spaces are what tells where the others start.
    places, words, _ = tf.raw_ops.StringSplit(
        input=texts, delimiter=" ", skip_empty=not with_offsets
    )
    first_words = tf.searchsorted(places[:, 0], tf.range(tf.size(texts, tf.int64) + 1))
    distinct, which = tf.unique(words)
    found = cut(distinct)
    if not with_offsets:
        ids, splits = gather_runs(found.ids, found.splits, which)
        return Cut(ids, tf.gather(splits, first_words))
    pieces, splits = gather_runs(tf.range(tf.size(found.ids)), found.splits, which)
    widths = tf.cast(tf.strings.length(distinct, unit="UTF8_CHAR") + 1, tf.int64)
    before = tf.cumsum(tf.gather(widths, which), exclusive=True)
    before -= tf.gather(before, tf.gather(first_words, places[:, 0]))
    shifts = tf.gather(before, rows_of(splits))
    starts, ends = (tf.gather(offsets, pieces) + shifts for offsets in found[2:])
    return Cut(tf.gather(found.ids, pieces), tf.gather(splits, first_words), starts, ends)


def split_normalized(
    words: tf.Tensor, counts: tf.Tensor, longest: int | None
) -> tuple[tf.Tensor, tf.Tensor]:
    """A normalizer may make several words of one. Text without spaces is cut into runs of `longest`."""
    if longest:
        long = tf.where(tf.strings.length(words) > longest)
        runs = tf.strings.regex_replace(tf.gather_nd(words, long), f"[^ ]{{{longest}}}", r"\0 ")
        words = tf.tensor_scatter_nd_update(words, long, runs)
    places, words, _ = tf.raw_ops.StringSplit(input=words, delimiter=" ")
    return words, tf.gather(counts, places[:, 0])


def in_raw_characters(cut: Cut, texts: tf.Tensor, normalize: Rewrite) -> Cut:
    """Takes offsets in the bytes of `normalize(texts)`, which must work a character at a time.

    text, normalized    É,      e_,_
    starts, ends        0 2     1 3     ->     0 1     1 2
    """
    firsts, points = tf.raw_ops.UnicodeDecode(input=texts, input_encoding="UTF-8")
    distinct, which = tf.unique(points)
    widths = tf.gather(tf.strings.length(normalize(spell(distinct))), which)
    bounds = tf.pad(tf.cumsum(tf.cast(widths, tf.int64)), [[1, 0]])
    first = tf.gather(firsts, rows_of(cut.splits))
    base = tf.gather(bounds, first)
    starts = tf.searchsorted(bounds, base + cut.starts, "right", tf.int64) - 1
    ends = tf.searchsorted(bounds, base + cut.ends, "left", tf.int64)
    return cut._replace(starts=starts - first, ends=tf.maximum(starts, ends) - first)


def unless_matching(
    texts: tf.Tensor, pattern: str, rewrite: Rewrite, plain: tf.Tensor
) -> tf.Tensor:
    """Gives `plain` for the texts that match, so that only the others pay for `rewrite`."""
    others = tf.where(~tf.strings.regex_full_match(texts, pattern))
    return tf.tensor_scatter_nd_update(plain, others, rewrite(tf.gather_nd(texts, others)))


def spell(points: tf.Tensor) -> tf.Tensor:
    """[97 233]  ->  ["a" "é"]"""
    splits = tf.range(tf.size(points, tf.int64) + 1)
    return tf.raw_ops.UnicodeEncode(
        input_values=points, input_splits=splits, output_encoding="UTF-8"
    )


def rows_of(splits: tf.Tensor) -> tf.Tensor:
    """[0 2 2 3]  ->  [0 0 2]"""
    marks = tf.math.unsorted_segment_sum(tf.ones_like(splits[1:]), splits[1:], splits[-1] + 1)
    return tf.cumsum(marks)[:-1]
