"""Measures each batch as it is written. The measures are small, and add up to a split's."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2

from tokenmill.beam_jobs.constraints import Domain
from tokenmill.beam_jobs.dataset_job import LINE, DatasetJob
from tokenmill.beam_jobs.tallies import Fingerprints, Tally
from tokenmill.transforms import features

Key = tuple[Any, ...]
_SAMPLED_ROWS = 1000
_LOT = "tokenmill:lot"


@dataclasses.dataclass(frozen=True)
class Measures:
    """The tallies' keys:

    "bytes", column           each raw value's size
    "characters", column      each raw text's length
    "labels", None            what the task counts as its labels
    "unknown", None           for each example, 1 if it has an unknown token
    "sizes", feature          how many values each record has
    "values", feature         the values; for strings, their sizes
    "lengths", feature        each sequence's length, less its padding
    "whole", feature          the length that would hold each example uncut, in one record
    "cut", feature            how many tokens each example lost
    "token", feature, id      its count in each sequence
    """

    tallies: dict[Key, Tally] = dataclasses.field(default_factory=dict)
    texts: Fingerprints = dataclasses.field(default_factory=Fingerprints)
    with_unknown: pa.Table | None = None  # A random sample of the rows that have an unknown token.

    def __getitem__(self, key: Key) -> Tally:
        return self.tallies.get(key) or Tally()

    @staticmethod
    def merge(parts: Iterable["Measures"]) -> "Measures":
        parts = list(parts)
        keys = {key for part in parts for key in part.tallies}
        samples = [part.with_unknown for part in parts if part.with_unknown is not None]
        return Measures(
            {key: Tally.merge(part[key] for part in parts) for key in keys},
            Fingerprints.merge(part.texts for part in parts),
            _draw(pa.concat_tables(samples)) if samples else None,
        )


def _draw(rows: pa.Table) -> pa.Table:
    return rows.take(np.argsort(rows[_LOT].to_numpy())[:_SAMPLED_ROWS])


class Meter:
    def __init__(self, job: DatasetJob, schema: schema_pb2.Schema, has_labels: bool) -> None:
        self._task, self._tokenizer, self._has_labels = job.task, job.tokenizer()[0], has_labels
        self._columns = job.needs.transform
        self._id_features = self._task.id_features(self._tokenizer)
        self._domains = {n: Domain.of(schema, n, self._tokenizer) for n in self._id_features}

    def measure(self, rows: pa.Table, inputs: features.Tensors, batch: pa.RecordBatch) -> Measures:
        """Takes raw rows, the same as tensors, and the graph's outputs for them."""
        if not len(rows):
            return Measures()
        task, is_first = self._task, np.ones(len(batch), bool)
        if features.WINDOW in task.FEATURES:
            is_first = batch[features.WINDOW].values.to_numpy() == 0
        firsts = np.flatnonzero(is_first)
        tallies = {key: Tally.of(numbers) for key, numbers in self._list_numbers(rows, batch)}
        has_unknown = np.zeros(len(rows), bool)
        for name in self._id_features:
            has_unknown |= self._measure_ids(name, batch, firsts, tallies) > 0
        tallies["unknown", None] = Tally.of(has_unknown.astype(np.int64))
        hashes = _hash_texts([inputs[name] for name in task.spec.text])
        sample = self._sample(rows, hashes, has_unknown) if has_unknown.any() else None
        return Measures(tallies, Fingerprints.of(hashes), sample)

    def _list_numbers(self, rows: pa.Table, batch: pa.RecordBatch) -> Iterator[tuple[Key, Any]]:
        task = self._task
        for name in self._columns:
            yield ("bytes", name), pc.binary_length(rows[name])
        for name in task.text_columns:
            # A list counts as its items with a space between them.
            ends = 2 * (name in task.list_columns)
            yield ("characters", name), np.asarray(pc.utf8_length(rows[name])) - ends
        if self._has_labels:
            yield ("labels", None), task.label_values(batch)
        for name in set(batch.schema.names).difference(task.unstored):
            yield ("sizes", name), np.diff(batch[name].offsets)
            values = batch[name].values
            is_text = pa.types.is_large_binary(values.type)
            if name not in self._id_features:
                yield ("values", name), pc.binary_length(values) if is_text else values

    def _measure_ids(
        self, name: str, batch: pa.RecordBatch, firsts: np.ndarray, tallies: dict[Key, Tally]
    ) -> np.ndarray:
        """Adds the feature's tallies, and returns each example's count of unknown tokens."""
        feature, domain = self._id_features[name], self._domains[name]
        ids, splits = batch[name].values.to_numpy(), batch[name].offsets.to_numpy()
        if self._task.spec.pad and self._tokenizer.special_id("pad_token") is None:
            rows = ids.reshape(len(batch), -1)
            is_real = np.asarray(features.target_mask(rows, self._tokenizer.pad_id), bool)
            ids, splits = rows[is_real], np.append(0, is_real.sum(axis=1).cumsum())
        found = tallies["values", name] = Tally.of(ids)
        lengths, unknown = np.diff(splits), np.zeros(len(batch), np.int64)
        for token in found.values[np.isin(found.values, domain.watched)].tolist():
            counts = np.diff(np.searchsorted(np.flatnonzero(ids == token), splits))
            tallies["token", name, token] = Tally.of(counts[counts > 0])
            lengths = lengths - counts * (token in domain.padding)
            unknown += counts * (token in domain.unknown)
        cut, specials = batch[feature.cut].values.to_numpy()[firsts], len(feature.specials or ())
        tokens = np.add.reduceat(self._task.new_tokens(batch, lengths - specials), firsts)
        for kind, numbers in {
            "lengths": lengths,
            "cut": cut,
            "whole": tokens + specials + cut,
        }.items():
            tallies[kind, name] = Tally.of(numbers)
        return np.add.reduceat(unknown, firsts)

    def _sample(self, rows: pa.Table, hashes: np.ndarray, is_wanted: np.ndarray) -> pa.Table:
        """A row's lot depends on its line too, so that equal texts are not drawn together."""
        lots = hashes + rows[LINE].to_numpy() * np.int64(0x4F1BBCDCBFA53E0B)
        texts = rows.select(self._task.text_columns).append_column(_LOT, pa.array(lots))
        drawn, longest = _draw(texts.filter(is_wanted)), min(16 * self._task.spec.max_length, 8192)
        starts = [pc.utf8_slice_codeunits(column, 0, longest) for column in drawn.columns[:-1]]
        return pa.table([*starts, drawn[_LOT]], drawn.column_names)


def _hash_texts(columns: list[tf.Tensor]) -> np.ndarray:
    hashes = np.zeros(len(columns[0]), np.int64)
    for texts in columns:
        hashes = hashes * 31 + tf.strings.to_hash_bucket_fast(texts, Fingerprints.RANGE).numpy()
    return hashes % Fingerprints.RANGE
