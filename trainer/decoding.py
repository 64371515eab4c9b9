"""Beam search and sampling as graph code, for any function that gives the next token's logits.

A text's length is the number of tokens written for it, with the end token if it has one. Results
rank by `log_prob / length ** length_penalty`.

The beam holds a row's likeliest texts, ended or not. If ended ones gave up their seats, texts that
run past their natural end would take them, and under a length penalty win by repeating themselves.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tokenmill.spec import MOST_BEAMS, MOST_NEW_TOKENS
from tokenmill.trainer import next_tokens

# Takes the live texts' last tokens, their rows (ascending), how many tokens each has written, and
# their state. Gives the logits of their next tokens, and their new state.
Step = Callable[[tf.Tensor, tf.Tensor, tf.Tensor, Any], tuple[tf.Tensor, Any]]
_KEYS = 2**43 - 57  # A prime whose product with the factor fits an int64.
_KEY_FACTOR = 1_000_003


class Results(NamedTuple):
    """Of shape [rows, n_best], best first. Where a row has too few, the rest have log_prob -inf."""

    ids: tf.Tensor  # With a third axis, on which `lengths` of them count.
    lengths: tf.Tensor
    log_probs: tf.Tensor
    scores: tf.Tensor


class _Live(NamedTuple):
    """The texts that may still win, of all rows in one line."""

    rows: tf.Tensor
    ids: tf.Tensor  # From the start token on.
    log_probs: tf.Tensor
    keys: tf.Tensor  # Each follows from its row's key and its ids, and seeds its next draw.
    state: Any


def beam_search(
    step: Step,
    state: Any,
    rows: Any,
    *,
    start_id: int,
    end_id: int,
    max_new_tokens: Any,
    beams: Any = 1,
    per_node_beams: Any = MOST_BEAMS,
    length_penalty: Any = 1.0,
    n_best: Any = 1,
    top_p: Any = None,
    temperature: Any = None,
    seed: Any = 123,
    allowed: Any = None,
    keys: Any = None,
) -> Results:
    """Finds the best texts for each of `rows` rows. Options may be numbers or tensors.

    def step(tokens, rows, position, state):
        return tf.gather(logits_after_token, tokens), state

    beam_search(step, (), 1, start_id=0, end_id=1, max_new_tokens=20, beams=4).ids[0, 0]

    `state` is any nest of tensors with a first axis of `rows`, which the search keeps in step with
    the live texts. `allowed` is a mask of the tokens. `keys` are an int64 for each row, which seed
    its sampling together with `seed`; by default they are the rows' numbers.
    """
    if temperature is None:
        temperature = 0.0 if top_p is None else 1.0
    rows, most, beams, per_node, n_best = (
        tf.cast(count, tf.int32) for count in (rows, max_new_tokens, beams, per_node_beams, n_best)
    )
    penalty, top_p, temperature = (
        tf.cast(value, tf.float32)
        for value in (length_penalty, 1.0 if top_p is None else top_p, temperature)
    )
    sampling = next_tokens.Sampling(temperature, top_p, tf.cast(seed, tf.int64))

    def score(log_probs: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
        return log_probs / tf.cast(length, tf.float32) ** penalty

    def advance(position: tf.Tensor, live: _Live, seated: tf.Tensor, best: Results) -> tuple:
        """`seated` are the log_probs of each row's likeliest ended texts."""
        logits, state = step(live.ids[:, -1], live.rows, position, live.state)
        # The first step has one node, which must fill the beam.
        width = tf.where(position == 0, beams, tf.minimum(per_node, beams))
        tokens, gains = next_tokens.propose(logits, width, allowed, sampling, live.keys)
        log_probs, parents, tokens = _best_of_each_row(
            live.log_probs[:, None] + gains, tokens, live.rows, rows, beams
        )
        ids, length = tf.concat([tf.gather(live.ids, parents), tokens[..., None]], 2), position + 1
        ends = (tokens == end_id) | (length == most)
        ended = tf.where(ends, log_probs, -np.inf)
        lengths = tf.where(ended > -np.inf, length, 0)
        best = _merge(best, Results(ids[..., 1:], lengths, ended, score(ended, length)))
        # Writing on never raises a log_prob, so this is the most that a text can come to score.
        # A text below the bar can only push out others that are below it: dropping it is exact.
        hope = tf.maximum(score(log_probs, length + 1), score(log_probs, most))
        ahead = tf.reduce_sum(tf.cast(seated[:, None] >= log_probs[..., None], tf.int32), axis=2)
        has_seat = ahead + tf.range(beams) < beams
        kept = tf.cast(tf.where(~ends & has_seat & (hope > best.scores[:, -1:])), tf.int32)
        parents, tokens = tf.gather_nd(parents, kept), tf.gather_nd(tokens, kept)
        live = _Live(
            kept[:, 0],
            tf.gather_nd(ids, kept),
            tf.gather_nd(log_probs, kept),
            (tf.gather(live.keys, parents) * _KEY_FACTOR + tf.cast(tokens, tf.int64) + 1) % _KEYS,
            tf.nest.map_structure(lambda part: tf.gather(part, parents), state),
        )
        return length, live, tf.math.top_k(tf.concat([seated, ended], 1), beams).values, best

    with tf.control_dependencies(_checks(beams, per_node, n_best, most, sampling)):
        numbers, nothing = tf.range(rows), tf.fill([rows, n_best], -np.inf)
    start = (
        tf.constant(0),
        _Live(
            numbers,
            tf.fill([rows, 1], start_id),
            tf.zeros([rows]),
            tf.cast(numbers if keys is None else keys, tf.int64) % _KEYS,
            tf.nest.map_structure(tf.convert_to_tensor, state),
        ),
        tf.fill([rows, beams], -np.inf),
        Results(
            tf.zeros([rows, n_best, 0], tf.int32),
            tf.zeros([rows, n_best], tf.int32),
            nothing,
            nothing,
        ),
    )
    return tf.while_loop(
        lambda position, live, *_: tf.size(live.rows) > 0,
        advance,
        tf.nest.map_structure(_forget_shape, start),
        tf.nest.map_structure(lambda part: tf.TensorShape([None] * part.shape.rank), start),
        parallel_iterations=1,
    )[-1]


def seats(rows: tf.Tensor, count: tf.Tensor, width: Any = None) -> tuple[tf.Tensor, tf.Tensor]:
    """Lays live texts out by row. Gives each text's seat, and each seat's text or else -1.

    rows [0 0 2], count 3  ->  [0 1 0], [[0 1] [-1 -1] [2 -1]]
    """
    texts = tf.range(tf.size(rows))
    own = texts - tf.searchsorted(rows, rows)
    shape = [count, tf.reduce_max(own) + 1 if width is None else width]
    return own, tf.scatter_nd(tf.stack([rows, own], axis=1), texts + 1, shape) - 1


def _best_of_each_row(
    totals: tf.Tensor, tokens: tf.Tensor, rows: tf.Tensor, count: tf.Tensor, beams: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Takes each live text's ways to go on. Gives [rows, beams] of log_prob, parent and token."""
    texts, width = seats(rows, count, beams)[1], tf.shape(totals)[1]
    texts, is_taken = tf.maximum(texts, 0), texts[..., None] >= 0
    offers = tf.where(is_taken, tf.gather(totals, texts), -np.inf)
    log_probs, places = tf.math.top_k(tf.reshape(offers, [count, beams * width]), beams)
    parents = tf.gather(texts, places // width, batch_dims=1)
    return log_probs, parents, tf.gather(tf.reshape(tokens, [-1]), parents * width + places % width)


def _merge(best: Results, new: Results) -> Results:
    """Of equal scores the earlier result stays ahead."""
    best = best._replace(ids=tf.pad(best.ids, [[0, 0], [0, 0], [0, 1]]))
    both = Results(*(tf.concat(parts, axis=1) for parts in zip(best, new, strict=True)))
    places = tf.math.top_k(both.scores, tf.shape(best.scores)[1]).indices
    return Results(*(tf.gather(part, places, batch_dims=1) for part in both))


def _forget_shape(x: tf.Tensor) -> tf.Tensor:
    """TensorFlow folds a loop's first shapes into its body. It cannot know that this draw is 0."""
    zero = tf.random.uniform([], 0, 1, tf.int32, seed=1)
    return tf.slice(x, 0 * tf.shape(x), tf.shape(x) + zero) if x.shape.rank else x


def _checks(
    beams: tf.Tensor,
    per_node: tf.Tensor,
    n_best: tf.Tensor,
    most: tf.Tensor,
    sampling: next_tokens.Sampling,
) -> list[Any]:
    """A served request meets no other check."""
    rules = {
        f"beams must be 1 to {MOST_BEAMS}": (beams >= 1) & (beams <= MOST_BEAMS),
        "per_node_beams must be 1 or more": per_node >= 1,
        "n_best must be 1 to beams": (n_best >= 1) & (n_best <= beams),
        f"max_new_tokens must be 1 to {MOST_NEW_TOKENS}": (most >= 1) & (most <= MOST_NEW_TOKENS),
        "top_p must be above 0": sampling.top_p > 0,
        "temperature must be 0 or more": sampling.temperature >= 0,
    }
    return [tf.debugging.Assert(holds, [rule]) for rule, holds in rules.items()]
