"""The search, on tables that are small enough to try every text."""

import collections
import itertools

import numpy as np
import pytest
import tensorflow as tf

from tokenmill.trainer import next_tokens
from tokenmill.trainer.decoding import beam_search
from tokenmill.transforms import tokenizers

END, SIZE, LONGEST = 1, 4, 4


def random_tables(seed, rows):
    """Logits by row, the token before last and the last token."""
    return np.random.default_rng(seed).normal(0, 1.5, (rows, SIZE, SIZE, SIZE)).astype("f4")


@tf.function(reduce_retracing=True)
def _search(tables, options):
    def step(tokens, rows, position, before):
        logits = tf.gather_nd(tables, tf.stack([rows, before, tokens], axis=1))
        return logits * (1 + tf.cast(position, tf.float32) / 7), tokens  # So that no texts tie.

    rows = tf.shape(tables)[0]
    return beam_search(step, tf.zeros([rows], tf.int32), rows, start_id=0, end_id=END, **options)


def search(tables, **options):
    options = {"max_new_tokens": LONGEST, "length_penalty": 0.0, "n_best": 1, **options}
    found = _search(tf.constant(tables), {k: tf.constant(v) for k, v in options.items()})
    return [
        [
            (tuple(ids[:length]), pytest.approx(log_prob, abs=1e-4))
            for ids, length, log_prob in zip(*row, strict=True)
            if log_prob > -np.inf
        ]
        for row in zip(*(part.numpy().tolist() for part in found[:3]), strict=True)
    ]


def every_text(table, penalty=0.0, allowed=range(SIZE)):
    found = []
    for length in range(1, LONGEST + 1):
        for ids in itertools.product(allowed, repeat=length):
            if END in ids[:-1] or (ids[-1] != END and length < LONGEST):
                continue
            path, total = (0, 0, *ids), 0.0
            for at, token in enumerate(ids):
                logits = table[path[at], path[at + 1]].astype(float) * (1 + at / 7)
                total += logits[token] - np.log(np.exp(logits[list(allowed)]).sum())
            found.append((ids, total))
    return sorted(found, key=lambda text: -text[1] / len(text[0]) ** penalty)


@pytest.mark.parametrize("penalty", [0.0, 0.6, 1.0, 2.0, -1.0])
def test_a_wide_beam_equals_brute_force(penalty):
    tables = random_tables(1, 30)
    found = search(tables, beams=64, n_best=5, length_penalty=penalty)
    assert found == [every_text(table, penalty)[:5] for table in tables]


@pytest.mark.parametrize("penalty", [0.0, 1.0, -0.5])
def test_the_top_result_depends_on_neither_n_best_nor_the_batch(penalty):
    tables = random_tables(2, 40)
    options = {"beams": 3, "length_penalty": penalty, "max_new_tokens": 12}
    together = search(tables, **options)
    assert [row[:1] for row in search(tables, **options, n_best=3)] == together
    assert [search(table[None], **options)[0] for table in tables] == together


def test_one_beam_is_greedy_and_one_way_on_from_each_node_is_greedy_after_the_first_token():
    def greedy(table, path):
        while path[-1] != END and len(path) < LONGEST + 2:
            path += (int(table[path[-2], path[-1]].argmax()),)
        return path[2:]

    tables = random_tables(3, 20)
    narrow = search(tables, beams=SIZE, n_best=SIZE, per_node_beams=1)
    for table, (best,), row in zip(tables, search(tables, beams=1), narrow, strict=True):
        assert best[0] == greedy(table, (0, 0))
        assert {ids for ids, _ in row} == {greedy(table, (0, 0, first)) for first in range(SIZE)}


def test_a_text_that_runs_past_its_end_does_not_win_by_repeating_itself():
    """`2` and `3 2` end, and the second has a small chance of a loop that costs nothing."""
    loop, two, three, start = [1, 0, 0, 0], [0.1, 0.9, 0, 0], [0, 0, 1, 0], [0, 0, 0.6, 0.4]
    table = np.log(np.array([loop, loop, two, three, start]) + 1e-9)

    def step(tokens, rows, position, state):
        return table[tokens.numpy()], state

    found = beam_search(
        step, (), 1, start_id=4, end_id=END, max_new_tokens=30, beams=2, length_penalty=1
    )
    assert found.ids[0, 0, : found.lengths[0, 0]].numpy().tolist() == [2, END]


def test_a_mask_renormalizes():
    tables = random_tables(4, 10)
    found = search(tables, beams=64, n_best=3, allowed=[False, True, True, False])
    assert found == [every_text(table, allowed=[1, 2])[:3] for table in tables]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"temperature": 1.0}, [0.1, 0.2, 0.3, 0.4]),
        ({"temperature": 0.5}, [1 / 30, 4 / 30, 9 / 30, 16 / 30]),
        ({"top_p": 0.6}, [0, 0, 3 / 7, 4 / 7]),
        ({"top_p": 0.3}, [0, 0, 0, 1]),
    ],
)
def test_draws_follow_the_tempered_nucleus_and_report_the_models_own_log_prob(options, expected):
    shares = np.array([0.1, 0.2, 0.3, 0.4], "f4")
    tables = np.broadcast_to(np.log(shares), (3000, SIZE, SIZE, SIZE))
    found = [row[0] for row in search(tables, max_new_tokens=1, **options)]
    counts = collections.Counter(ids[0] for ids, _ in found)
    assert [counts[token] / 3000 for token in range(SIZE)] == pytest.approx(expected, abs=0.03)
    assert set(counts) == set(np.flatnonzero(expected))
    assert all(log_prob == np.log(shares[ids[0]]) for ids, log_prob in found)


def test_a_nucleus_wider_than_the_first_look_is_whole():
    shares = tf.nn.log_softmax(-tf.range(1000.0)[None] / 1e4)
    expected = np.searchsorted(np.cumsum(np.exp(shares[0])), 0.9) + 1
    assert np.isfinite(next_tokens._nucleus(shares, 0.9)).sum() == expected > 800


def test_sampling_in_a_beam_repeats_with_its_seed_in_any_batch():
    tables, keys = random_tables(5, 20), list(range(100, 120))
    options = {
        "beams": 3,
        "per_node_beams": 2,
        "top_p": 0.9,
        "temperature": 4.0,
        "max_new_tokens": 8,
    }
    first = search(tables, **options, keys=keys, seed=1)
    assert search(tables[::-2], **options, keys=keys[::-2], seed=1) == first[::-2]
    assert [r[:1] for r in search(tables, **options, keys=keys, seed=1, n_best=3)] == first
    assert search(tables, **options, keys=keys, seed=2) != first


def test_a_step_may_be_plain_python():
    table = np.log(
        [[0.01, 0.09, 0.5, 0.4], [0.25] * 4, [0.3, 0.3, 0.2, 0.2], [0.01, 0.97, 0.01, 0.01]]
    )

    def step(tokens, rows, position, state):
        return table[tokens.numpy()], state

    found = beam_search(step, (), 1, start_id=0, end_id=END, max_new_tokens=5, beams=2)
    assert found.ids[0, 0, : found.lengths[0, 0]].numpy().tolist() == [3, END]
    assert float(found.log_probs[0, 0]) == pytest.approx(np.log(0.4 * 0.97))
    with pytest.raises(tf.errors.InvalidArgumentError, match="n_best must be 1 to beams"):
        beam_search(step, (), 1, start_id=0, end_id=END, max_new_tokens=5, n_best=2)


@pytest.mark.parametrize(
    ("characters", "fits"),
    [
        ("alphanumeric", lambda c: c.isalpha() or c.isdecimal() or c in "_ "),
        ("abc -]^\\", lambda c: c in "abc -]^\\"),
        ("ab", lambda c: c in "ab"),
    ],
)
def test_allowed_characters_mask_every_piece_that_holds_another(characters, fits):
    vocabulary = tokenizers.load("google-t5/t5-small")
    mask = next_tokens.allow_characters(vocabulary, tf.constant(characters), 32128).numpy()
    expected = {p for p in vocabulary.pieces if all(map(fits, p.replace("▁", " ")))} | {"</s>"}
    assert {vocabulary.pieces[index] for index in np.flatnonzero(mask)} == expected
