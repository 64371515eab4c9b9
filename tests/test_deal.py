import collections
import random

import pytest

from tokenmill.beam_jobs import deal
from tokenmill.io.spool import Chunk


@pytest.mark.parametrize("seed", range(20))
def test_each_row_is_dealt_exactly_once(seed):
    draw = random.Random(seed)
    sizes = [draw.randint(1, 90) for _ in range(draw.choice([1, 7, 400]))]
    chunks = [
        Chunk(str(n), rows, rows, (0, rows * draw.randint(1, 9))) for n, rows in enumerate(sizes)
    ]
    every = [(chunk.path, row) for chunk in chunks for row in range(chunk.rows)]
    parts = draw.choice([1, 2, 50, 900])

    def rows(hands):
        return [(s.path, s.skip + n) for hand in hands for s in hand for n in range(s.rows)]

    assert rows(deal._in_order(chunks, parts)) == every
    assert collections.Counter(
        rows(deal._from_all_over(chunks, parts, seed))
    ) == collections.Counter(every)
