"""What training and the exports ask of a model, and what the models' forward passes share."""

import abc
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from tokenmill.trainer import gradients
from tokenmill.trainer.dropout import Dropout
from tokenmill.trainer.packing import Group

Tensor = Any


class Exported(NamedTuple):
    """A model in transformers' terms."""

    arrays: dict[str, np.ndarray]
    config: dict[str, Any]
    has_segments: bool


class Mode(NamedTuple):
    dtype: str = "float32"
    groups: int = 1  # How many groups of like length attention may take the rows in.
    seed: Tensor = None  # Turns dropout on.
    dropout: float | None = None  # In place of the model's own rates.


class Network(abc.ABC):
    weights: dict[str, keras.Variable]
    positions: int  # The most ids in a row.

    @abc.abstractmethod
    def logits(self, batch: Mapping[str, Tensor], mode: Mode) -> Tensor:
        """What the task's loss reads, with a first axis of the batch's rows."""

    @abc.abstractmethod
    def export(self) -> Exported: ...


class Pass:
    """One forward pass over packed tokens. Norms and softmax stay in float32 at any precision."""

    def __init__(self, weights: Mapping[str, Tensor], mode: Mode, heads: int, size: int) -> None:
        self.weights, self.mode, self.dtype = weights, mode, mode.dtype
        self.heads, self.head_size = heads, size
        self.masks = None if mode.seed is None else Dropout(mode.seed)

    def lay_out(self, group: Group) -> gradients.Slots:
        """One gather is to both pad the rows and bring the heads forward: [rows, heads, length]."""
        head, length = ops.arange(self.heads, dtype="int32"), ops.shape(group.tokens)[1]
        row, place = group.places[:, None] // length, group.places[:, None] % length
        is_real = ops.cast(group.mask[:, None, :], self.dtype) * ops.ones(
            (self.heads, 1), self.dtype
        )
        return gradients.Slots(
            ops.ravel(group.tokens[:, None, :] * self.heads + head[None, :, None]),
            ops.ravel((row * self.heads + head) * length + place),
            ops.reshape(is_real, (-1, 1)),
        )

    def drop_at(self, x: Tensor, rate: float, pool: Any = None) -> Tensor:
        rate = rate if self.mode.dropout is None else self.mode.dropout
        return self.masks.apply(x, rate, pool) if self.masks and rate else x

    def step(self, step: Callable, x: Tensor, *constants: Any) -> Tensor:
        """Only training gets the custom gradient, which a SavedModel would have to carry."""
        if self.masks:
            return gradients.with_gradient(step, x, *constants)
        return step(x, *constants)[0]
