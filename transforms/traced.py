"""Graph code that a process builds once. tf.Transform traces a preprocessing_fn four times over."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf


def once(function: Callable) -> Callable:
    """For a function of tensors, with hashable settings by keyword, and with no analyzer or asset.

    To tf.Transform each output then depends on every input, so labels need a call of their own.
    """

    @functools.lru_cache(8)
    def trace(**settings: Any) -> Callable:
        return tf.function(functools.partial(function, **settings), autograph=False)

    @functools.wraps(function)
    def call(*tensors: Any, **settings: Any) -> Any:
        if tf.executing_eagerly():
            return function(*tensors, **settings)
        return trace(**settings)(*tensors)

    return call
