"""The ways in which a text may go on: the likeliest tokens, or drawn ones, among those allowed."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tokenmill.transforms.vocabulary import Vocabulary

ALPHANUMERIC = "alphanumeric"
_BLOCK = 128
_USUAL_NUCLEUS = 256  # Sorting a whole vocabulary costs more than the model's step.


class Sampling(NamedTuple):
    temperature: tf.Tensor  # 0 takes the likeliest tokens.
    top_p: tf.Tensor
    seed: tf.Tensor


def propose(
    logits: tf.Tensor, width: tf.Tensor, allowed: Any, sampling: Sampling, keys: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Gives distinct tokens for each text, and their log-probabilities among the allowed ones.

    Temperature and top-p decide what is drawn, and leave those figures alone.
    """
    logits = tf.cast(logits, tf.float32)
    if allowed is not None:
        given = logits
        logits = tf.cond(
            tf.reduce_all(allowed), lambda: given, lambda: tf.where(allowed, given, -np.inf)
        )
    width = tf.minimum(width, tf.shape(logits)[1])
    ranks, tokens = tf.cond(
        sampling.temperature > 0,
        lambda: _top(_perturb(logits, sampling, keys), width),
        lambda: _top(logits, width),
    )
    tokens = tf.minimum(tokens, tf.shape(logits)[1] - 1)  # An impossible one may be padding.
    gains = tf.gather(logits, tokens, batch_dims=1) - tf.reduce_logsumexp(logits, 1, keepdims=True)
    return tokens, tf.where(ranks > -np.inf, gains, -np.inf)


def _top(values: tf.Tensor, count: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """`top_k`, which is slow on long rows. The best values are in the blocks with the best maxima."""
    rows, size = tf.shape(values)[0], tf.shape(values)[1]
    blocks = tf.pad(values, [[0, 0], [0, -size % _BLOCK]], constant_values=-np.inf)
    blocks = tf.reshape(blocks, [rows, -1, _BLOCK])
    best = tf.math.top_k(
        tf.reduce_max(blocks, axis=2), tf.minimum(count, tf.shape(blocks)[1])
    ).indices
    top, places = tf.math.top_k(
        tf.reshape(tf.gather(blocks, best, batch_dims=1), [rows, -1]), count
    )
    return top, tf.gather(best, places // _BLOCK, batch_dims=1) * _BLOCK + places % _BLOCK


def _perturb(logits: tf.Tensor, sampling: Sampling, keys: tf.Tensor) -> tf.Tensor:
    """With Gumbel noise added, the k highest are k draws without replacement."""
    shares = tf.nn.log_softmax(logits / sampling.temperature)
    kept = tf.cond(sampling.top_p < 1, lambda: _nucleus(shares, sampling.top_p), lambda: shares)

    def draw(key: tf.Tensor) -> tf.Tensor:
        return tf.random.stateless_uniform(tf.shape(logits)[1:], [sampling.seed, key], 1e-30, 1)

    uniform = tf.map_fn(draw, keys, fn_output_signature=tf.float32)
    return kept - tf.math.log(-tf.math.log(uniform))


def _nucleus(shares: tf.Tensor, top_p: tf.Tensor) -> tf.Tensor:
    """Keeps the fewest tokens that make up `top_p` together, and any that tie with the last."""
    size = tf.shape(shares)[1]
    few = tf.math.top_k(shares, tf.minimum(size, _USUAL_NUCLEUS)).values
    suffices = tf.reduce_all(tf.cumsum(tf.exp(few), axis=1)[:, -1] >= top_p)
    top = tf.cond(suffices, lambda: few, lambda: tf.math.top_k(shares, size).values)
    is_needed = tf.cumsum(tf.exp(top), axis=1, exclusive=True) < top_p
    least = tf.reduce_min(tf.where(is_needed, top, np.inf), axis=1, keepdims=True)
    return tf.where(shares >= least, shares, -np.inf)


def allow_characters(tokenizer: Vocabulary, characters: tf.Tensor, size: int) -> tf.Tensor:
    """Masks the pieces that hold another character, and the special ones but for the end token.

    No characters allow everything. A model's `size` may be above its vocabulary's.
    """

    def match() -> tf.Tensor:
        escaped = tf.strings.regex_replace(characters, "[[:punct:]]", r"\\\0")
        choice = tf.where(characters == ALPHANUMERIC, r"\p{L}\p{Nd}_ ", escaped)
        fits = tf.strings.regex_full_match(tokenizer.surface_table(), "[" + choice + "]+")
        is_text = np.ones(len(tokenizer.pieces), bool)
        is_text[[tokenizer.ids[token] for token in tokenizer.specials]] = False
        padded = tf.pad(fits & is_text, [[0, size - len(is_text)]])
        return padded | (tf.range(size) == tokenizer.end_id)

    return tf.cond(characters == "", lambda: tf.ones([size], tf.bool), match)
