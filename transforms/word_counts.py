"""A corpus's words in bounded room: a summary that merges to the same result in any order."""

import collections
import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from tokenmill.transforms.vocabulary import Vocabulary

HASH_BITS = 53
SCHEMA = pa.schema({"word": pa.large_string(), "hash": pa.int64(), "count": pa.int64()})


class Room(NamedTuple):
    words: int
    bytes: int
    samples: bool  # Whether the words that do not fit are sampled, or simply the rarest.


def count_batch(vocabulary: Vocabulary, texts: Iterable[pa.Array]) -> pa.Table:
    """Words repeat, so the graph normalizes only the distinct runs between spaces."""
    runs = (part.cast(pa.binary()) for part in texts)
    if not vocabulary.counts_spaces:
        runs = (pc.split_pattern(part, " ").values for part in runs)
    raw, times = pa.chunked_array(runs, pa.binary()).value_counts().flatten()
    strings = tf.constant(raw.to_numpy(zero_copy_only=False), tf.string)
    words, counts = vocabulary.count(strings, times.to_numpy())
    hashes = tf.strings.to_hash_bucket_fast(words, 1 << HASH_BITS)
    columns = [pa.array(words.numpy(), pa.large_binary()), hashes.numpy(), counts.numpy()]
    return add_up([pa.table(columns, SCHEMA.names)])


def add_up(tables: Iterable[pa.Table]) -> pa.Table:
    groups = pa.concat_tables(tables).group_by(["word", "hash"], use_threads=False)
    return groups.aggregate([("count", "sum")]).rename_columns({"count_sum": "count"}).cast(SCHEMA)


@dataclasses.dataclass(frozen=True)
class WordCounts:
    """The words of the highest priority, in its order, and all the characters.

    A sample's priority is a word's count over a random share that its hash gives. Every word above
    some count is then kept, and each rarer one with a chance in proportion to its count.
    """

    table: pa.Table
    characters: collections.Counter[str]
    inner_characters: frozenset[str]  # Those seen after a word's first.

    @classmethod
    def of(cls, table: pa.Table, room: Room) -> "WordCounts":
        """Takes words with their counts over the whole corpus."""
        words = table["word"].combine_chunks()
        lengths = pc.utf8_length(words).to_numpy()
        points = np.frombuffer("".join(words.to_pylist()).encode("utf-32-le"), np.uint32)
        totals = np.bincount(points, np.repeat(table["count"].to_numpy(), lengths))
        inner = np.bincount(np.delete(points, lengths.cumsum() - lengths))
        return cls(
            _prune(table, room),
            collections.Counter({chr(p): int(totals[p]) for p in np.flatnonzero(totals)}),
            frozenset(map(chr, np.flatnonzero(inner))),
        )

    @classmethod
    def merge(cls, parts: Iterable["WordCounts"], room: Room) -> "WordCounts":
        """Takes summaries that share no word."""
        parts = list(parts)
        return cls(
            _prune(pa.concat_tables([SCHEMA.empty_table(), *(p.table for p in parts)]), room),
            sum((part.characters for part in parts), collections.Counter()),
            frozenset().union(*(part.inner_characters for part in parts)),
        )

    def weighted(self, room: Room) -> tuple[list[str], np.ndarray]:
        """The words that fit. A sampled one also weighs for those that it stands for."""
        size = _fitting(self.table, room)
        left_out = _priorities(self.table, room)[size:]
        least = left_out[0] if room.samples and len(left_out) else 1
        kept = self.table[:size]
        return kept["word"].to_pylist(), np.maximum(kept["count"].to_numpy(), round(least))


def _priorities(table: pa.Table, room: Room) -> np.ndarray:
    counts = table["count"].to_numpy()
    if not room.samples:
        return counts
    # Words go to workers by the hash's top bits, so the share comes from the others.
    return counts / ((table["hash"].to_numpy() % (1 << 32) + 1) / (1 << 32))


def _fitting(table: pa.Table, room: Room) -> int:
    sizes = pc.binary_length(table["word"]).to_numpy().cumsum()
    return min(room.words, int(np.searchsorted(sizes, room.bytes, "right")))


def _prune(table: pa.Table, room: Room) -> pa.Table:
    """Keeps one word more than fits, whose priority says where the cut fell."""
    keys = pa.table({"priority": _priorities(table, room), "word": table["word"]})
    table = table.take(pc.sort_indices(keys, [("priority", "descending"), ("word", "ascending")]))
    return table.take(np.arange(min(len(table), _fitting(table, room) + 1)))
