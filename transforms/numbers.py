"""Numbers, which travel as text like every other value."""

import math

import tensorflow as tf

PATTERN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def to_number(texts: tf.Tensor, default: float = math.nan) -> tf.Tensor:
    """["1.5" "" "n/a"]  ->  [1.5 nan nan], which tf.Transform's means and variances pass over."""
    texts = tf.strings.strip(texts)
    is_number = tf.strings.regex_full_match(texts, PATTERN)
    numbers = tf.strings.to_number(tf.where(is_number, texts, "nan"))
    return tf.where(tf.math.is_finite(numbers), numbers, float(default))
