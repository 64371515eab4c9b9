"""Gathering runs of values, which is most of what turning text into features comes to."""

import tensorflow as tf


def gather_runs(
    values: tf.Tensor, splits: tf.Tensor, runs: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the chosen runs' values and splits. It is ragged `tf.gather`, in one op.

    values, splits   a b c   0 1 3
    runs             1 0 1
    result           b c a b c   0 2 3 5
    """
    (new_splits,), gathered = tf.raw_ops.RaggedGather(
        params_nested_splits=[splits],
        params_dense_values=values,
        indices=runs,
        OUTPUT_RAGGED_RANK=1,
    )
    return tf.reshape(gathered, [-1]), tf.reshape(new_splits, [-1])
