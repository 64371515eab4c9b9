"""Takes rows in batches of like length, so that a model meets little padding."""

import itertools
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

BATCHES_SORTED = 32  # How many batches' rows are sorted together.


def map_batches(
    answer: Callable[[np.ndarray], Iterable[Any]], lengths: np.ndarray, batch_size: int
) -> list[Any]:
    """`answer` takes the numbers of a batch's rows. Its answers come back in the rows' order."""
    order = np.argsort(lengths, kind="stable")
    batches = (order[at : at + batch_size] for at in range(0, len(order), batch_size))
    # With two batches under way, one's small ops fill the gaps in the other's.
    with ThreadPoolExecutor(2) as pool:
        answers = list(itertools.chain.from_iterable(pool.map(answer, batches)))
    return [answers[at] for at in np.argsort(order)]
