"""Layer steps with their gradients in closed form, which take fewer passes over memory."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from keras import ops, tree

Tensor = Any


def gelu(x: Tensor) -> tuple[Tensor, Callable]:
    cdf = (ops.erf(x * math.sqrt(0.5)) + 1) * 0.5
    return x * cdf, lambda up: up * (cdf + x * ops.exp(x * x * -0.5 - 0.5 * math.log(2 * math.pi)))


def standardize(x: Tensor, epsilon: float, centers: bool = True) -> tuple[Tensor, Callable]:
    """Gives each row a mean square of 1 and, if it centers them, a mean of 0."""

    def mean(rows: Tensor) -> Tensor:
        return ops.mean(rows, axis=-1, keepdims=True)

    x = x - mean(x) if centers else x
    scale = ops.rsqrt(mean(x * x) + epsilon)
    y = x * scale
    return y, lambda up: ((up - mean(up) if centers else up) - y * mean(up * y)) * scale


class Slots(NamedTuple):
    """Where a group's run of packed vectors stands among its padded slots."""

    sources: Tensor  # Each slot's vector. Those of padding are real vectors, to no effect.
    places: Tensor  # Each of the run's vectors' slot.
    is_real: Tensor


def pad(x: Tensor, groups: Sequence[Slots]) -> tuple[list[Tensor], Callable]:
    def gradient(*ups: Tensor) -> Tensor:
        runs = zip(ups, groups, strict=True)
        return ops.concatenate([ops.take(up, slots.places, axis=0) for up, slots in runs])

    return [ops.take(x, slots.sources, axis=0) for slots in groups], gradient


def unpad(x: Tensor, slots: Slots) -> tuple[Tensor, Callable]:
    def gradient(up: Tensor) -> Tensor:
        return ops.take(up, slots.sources - slots.sources[:1], axis=0) * slots.is_real

    return ops.take(x, slots.places, axis=0), gradient


def with_gradient(step: Callable, x: Tensor, *constants: Any) -> Tensor:
    @ops.custom_gradient
    def run(x: Tensor) -> tuple[Tensor, Callable]:
        y, gradient = step(x, *constants)
        return y, lambda *ups: gradient(*tree.flatten(ups))

    return run(x)
