"""From batches' word counts to a staged vocabulary, for `vocab` and for `--learn-vocab`.

Counts wait in temporary files, in the order of their words' hashes. Each merge adds up one range of
hashes from all files, so it has those words' whole counts, and only then drops the rarest.
"""

import dataclasses
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Sequence

import apache_beam as beam
import numpy as np
import pyarrow as pa

from tokenmill.beam_jobs.job import Job
from tokenmill.io.spool import Chunk, Slice
from tokenmill.transforms import word_counts
from tokenmill.transforms.learners import Learner
from tokenmill.transforms.word_counts import WordCounts

_RANGE_BITS = 8


@dataclasses.dataclass(frozen=True)
class StoredCounts:
    chunk: Chunk
    bounds: tuple[int, ...]  # The first row of each range of hashes.

    @classmethod
    def of(cls, texts: Iterable[pa.Array], learner: Learner, job: Job) -> "StoredCounts":
        table = word_counts.count_batch(learner.blank(), texts)
        ranges = (table["hash"].to_numpy() >> word_counts.HASH_BITS - _RANGE_BITS).astype(np.uint16)
        order = np.argsort(ranges, kind="stable")
        bounds = np.searchsorted(ranges[order], np.arange((1 << _RANGE_BITS) + 1))
        # Named by its content, the file is the same for a retry.
        name = hashlib.sha256(
            b"".join(table[n].to_numpy().tobytes() for n in ("hash", "count"))
        ).hexdigest()
        chunk = Chunk.write(job.output.temp("counts", name), table.take(order))
        return cls(chunk, tuple(bounds.tolist()))


class LearnFromCounts(beam.PTransform):
    """Takes stored counts. Writes the vocabulary's files to a folder, and yields its size."""

    def __init__(self, job: Job, learner: Learner, folder: str) -> None:
        super().__init__()
        self._job, self._learner, self._folder = job, learner, folder

    def expand(self, stored: beam.PCollection) -> beam.PCollection:
        room, size = self._learner.room, 4 * self._job.sizes.part
        return (
            stored
            | beam.combiners.ToList()
            | beam.FlatMap(_plan_merges, size)
            | beam.Reshuffle()
            | beam.Map(_merge, size, room)
            | beam.CombineGlobally(lambda parts: WordCounts.merge(parts, room))
            | beam.Map(_learn, self._learner, self._folder)
        )


def _plan_merges(stored: Sequence[StoredCounts], size: int) -> Iterator[list[Slice]]:
    ranges = 1 << _RANGE_BITS
    merges = min(ranges, sum(counts.chunk.size for counts in stored) // size + 1)
    for first, last in itertools.pairwise(ranges * n // merges for n in range(merges + 1)):
        runs = ((counts.chunk, counts.bounds[first], counts.bounds[last]) for counts in stored)
        yield [chunk.slice(start, stop) for chunk, start, stop in runs if start < stop]


def _merge(slices: Sequence[Slice], size: int, room: word_counts.Room) -> WordCounts:
    total, waiting, waiting_bytes = word_counts.SCHEMA.empty_table(), [], 0
    for piece in slices:
        waiting.append(piece.read(word_counts.SCHEMA))
        waiting_bytes += len(piece.byte_range)
        if waiting_bytes > max(2 * size, total.nbytes):
            total, waiting, waiting_bytes = word_counts.add_up([total, *waiting]), [], 0
    return WordCounts.of(word_counts.add_up([total, *waiting]), room)


def _learn(counts: WordCounts, learner: Learner, folder: str) -> int:
    vocabulary = learner.learn(counts)
    vocabulary.save(folder)
    return len(vocabulary.pieces)
