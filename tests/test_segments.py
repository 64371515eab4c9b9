import itertools

import pytest
import tensorflow as tf
from samples import CASED
from transformers import AutoTokenizer

from tokenmill.transforms import segments

BERT = segments.Template((101,), (102,), (102,))


def test_three_segments_get_their_own_ids():
    parts = [tf.ragged.constant(rows) for rows in ([[7, 8], []], [[9], [5]], [[6], [4, 3]])]
    ids, segment_ids = segments.combine_segments(parts, BERT)
    assert ids.to_list() == [[101, 7, 8, 102, 9, 102, 6, 102], [101, 102, 5, 102, 4, 3, 102]]
    assert segment_ids.to_list() == [[0, 0, 0, 0, 1, 1, 2, 2], [0, 0, 1, 1, 2, 2, 2]]


def test_bare_segments_are_cut_as_asked():
    parts = [tf.ragged.constant([[7, 8, 1]]), tf.ragged.constant([[9, 2]])]
    lengths = tf.constant([[2, 1]], tf.int64)
    ids, segment_ids = segments.combine_segments(parts, segments.Template(), lengths)
    assert (ids.to_list(), segment_ids.to_list()) == ([[7, 8, 9]], [[0, 0, 1]])


@pytest.mark.parametrize("max_length", [5, 6, 11, 12])
def test_pairs_are_cut_as_transformers_cuts_them(max_length):
    lengths = list(itertools.product(range(1, 16), repeat=2))
    first, second = (["a " * pair[side] for pair in lengths] for side in (0, 1))
    encoded = AutoTokenizer.from_pretrained(CASED)(
        first, second, truncation=True, max_length=max_length
    )
    expected = [[row.count(0) - 2, row.count(1) - 1] for row in encoded["token_type_ids"]]
    assert segments.longest_first(tf.constant(lengths), max_length - 3).numpy().tolist() == expected


def test_the_longest_of_three_segments_lose_first():
    kept = segments.longest_first(tf.constant([[1, 9, 9], [9, 2, 3], [1, 1, 1], [9, 9, 9]]), 8)
    assert kept.numpy().tolist() == [[1, 3, 4], [3, 2, 3], [1, 1, 1], [2, 3, 3]]
