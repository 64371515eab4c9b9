"""Deals the spooled rows out to the parts of each shard: the shuffle, without moving a row.

Training chunks are already shuffled inside. Each part takes an equal slice from chunks all over the
input and is shuffled again, so a label-sorted input comes out mixed. Other splits keep their order.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from tokenmill import files
from tokenmill.beam_jobs.dataset_job import DatasetJob
from tokenmill.beam_jobs.read import Spooled
from tokenmill.io.spool import Chunk, Slice

# More slices mix better, and cost a read each.
_MOST_SLICES = 128


@dataclasses.dataclass(frozen=True)
class Part:
    """A run of one shard's records."""

    split: str
    shard: int
    shards: int
    number: int
    has_labels: bool
    slices: list[Slice]

    def read(self, job: DatasetJob) -> pa.Table:
        schema = job.spool_schema
        pieces = files.each(lambda piece: piece.read(schema), self.slices, job.output.folder)
        table = pa.concat_tables(pieces).combine_chunks()
        if not self.has_labels:
            blank = pa.repeat(pa.scalar("", pa.large_string()), len(table))
            for name in job.task.label_columns:
                table = table.set_column(schema.names.index(name), name, blank)
        if self.split != "train":
            return table
        seeds = [job.spec.seed, 1, self.number]
        return table.take(np.random.default_rng(seeds).permutation(len(table)))


def chunks_of(spooled: Sequence[Spooled], split: str) -> list[Chunk]:
    in_order = sorted(spooled, key=lambda task: task.key)
    return [chunk for task in in_order for chunk in task.chunks.get(split, [])]


def count_shards(spooled: Sequence[Spooled], split: str, job: DatasetJob) -> int:
    asked = {"train": job.spec.train_shards, "valid": job.spec.valid_shards}.get(split)
    size = sum(chunk.size for chunk in chunks_of(spooled, split))
    return asked or min(99999, size // job.sizes.shard + 1)


def has_labels(spooled: Sequence[Spooled], split: str, job: DatasetJob) -> bool:
    source = split if split in job.inputs else "train"
    is_found = any(task.has_labels for task in spooled if task.input == source)
    return is_found or not job.may_lack_labels(split)


def deal(spooled: Sequence[Spooled], job: DatasetJob) -> Iterator[Part]:
    for split in job.splits:
        chunks, shards = chunks_of(spooled, split), count_shards(spooled, split, job)
        per_shard = sum(chunk.size for chunk in chunks) // (shards * job.sizes.part) + 1
        if split == "train":
            hands = _from_all_over(chunks, shards * per_shard, job.spec.seed)
        else:
            hands = _in_order(chunks, shards * per_shard)
        labelled = has_labels(spooled, split, job)
        for number, slices in enumerate(hands):
            if slices:
                yield Part(split, number // per_shard, shards, number, labelled, slices)


def _in_order(chunks: list[Chunk], parts: int) -> list[list[Slice]]:
    """Cuts the rows into runs of about equal bytes, for rows may be longer in some chunks."""
    hands: list[list[Slice]] = [[] for _ in range(parts)]
    total, before = sum(chunk.size for chunk in chunks), 0
    for chunk in chunks:
        middles = before + (np.arange(chunk.rows) + 0.5) * (chunk.size / chunk.rows)
        owners, starts = np.unique((middles * parts // total).astype(int), return_index=True)
        for owner, run in zip(
            owners, itertools.pairwise([*starts.tolist(), chunk.rows]), strict=True
        ):
            hands[owner].append(chunk.slice(*run))
        before += chunk.size
    return hands


def _from_all_over(chunks: list[Chunk], parts: int, seed: int) -> list[list[Slice]]:
    """Parts and chunks form groups. Of any `groups` chunks in a row, each group gets one."""
    groups = min(parts, math.ceil(len(chunks) / _MOST_SLICES))
    random = np.random.default_rng([seed, 2])
    hands: list[list[Slice]] = [[] for _ in range(parts)]
    dealt = [0] * groups
    for first in range(0, len(chunks), max(groups, 1)):
        for chunk, group in zip(
            chunks[first : first + groups], random.permutation(groups), strict=False
        ):
            players, start = hands[group::groups], 0
            each, odd = divmod(chunk.rows, len(players))
            for seat, hand in enumerate(players):
                # Odd rows go round the table, so that the parts end up of equal size.
                rows = each + ((seat - dealt[group]) % len(players) < odd)
                if rows:
                    hand.append(chunk.slice(start, start + rows))
                start += rows
            dealt[group] += odd
    return hands
