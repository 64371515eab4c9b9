"""A stored dataset as padded batches."""

import contextlib
import functools
import hashlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tokenmill import files, manifest
from tokenmill.errors import InputError
from tokenmill.trainer import task
from tokenmill.transforms import features, tokenizers
from tokenmill.transforms.vocabulary import Vocabulary

# Records are stored shuffled; this only has to make one epoch differ from the next.
_SHUFFLE_ROWS = 20_000
_SHARDS_AT_ONCE = 8
# A larger split is not read ahead for its checksums. Each of its records has one of its own.
_MOST_BYTES_READ_TWICE = 1 << 30


class Dataset:
    def __init__(self, folder: str) -> None:
        self.name, self.folder = str(folder), files.for_tensorflow(str(folder))
        self.manifest = manifest.read(self.folder, "dataset")
        self.spec, self.labels = self.manifest["spec"], self.manifest["labels"]
        counts = {k: v for k, v in self.manifest["splits"]["train"].items() if type(v) is int}
        self.task = task.load(self.manifest, counts)
        self._checked: set[str] = set()

    @functools.cached_property
    def tokenizer(self) -> Vocabulary:
        return tokenizers.load(files.join(self.folder, "tokenizer"))

    @property
    def tokenizer_checksum(self) -> str:
        return hashlib.sha256(json.dumps(self.tokenizer.pieces).encode()).hexdigest()

    def count(self, split: str) -> int:
        return self.manifest["splits"].get(split, {}).get("records", 0)

    def shards(self, split: str) -> list[str]:
        """Returns the split's files, once each is seen to be there and whole."""
        shards = manifest.list_shards(self.manifest, split, self.name)
        if split not in self._checked:
            self._check(shards, sum(shard["bytes"] for shard in shards) <= _MOST_BYTES_READ_TWICE)
            self._checked.add(split)
        return [files.join(self.folder, shard["name"]) for shard in shards]

    def check_graph(self) -> None:
        """The graph is needed only to export a model, which is too late to find that it is gone."""
        names = self.manifest.get("files", ["transform_fn/saved_model.pb"])
        for name in (n for n in names if n.startswith(("transform", "tokenizer/"))):
            if not files.exists(files.join(self.folder, name)):
                raise self._damaged(name)

    @contextlib.contextmanager
    def naming_damage(self) -> Iterator[None]:
        """Goes around a pass over records. TensorFlow finds a damaged one, but not in which file."""
        try:
            yield
        except (tf.errors.DataLossError, tf.errors.NotFoundError):
            for split in self._checked:
                self._check(self.manifest["splits"][split]["files"], by_checksum=True)
            raise

    def _check(self, shards: list[dict[str, Any]], by_checksum: bool) -> None:
        def check(shard: dict[str, Any]) -> None:
            path = files.join(self.folder, shard["name"])
            if not files.exists(path) or files.size(path) != shard["bytes"]:
                raise self._damaged(shard["name"])
            if by_checksum and files.checksum(path) != shard["sha256"]:
                raise self._damaged(shard["name"])

        files.each(check, shards, self.folder)

    def _damaged(self, name: str) -> InputError:
        return manifest.damaged(files.join(self.name, name))

    def records(self, split: str, seed: int | None = None) -> tf.data.Dataset:
        """Serialized records: as stored, or in the order that the seed gives."""
        paths = self.shards(split)
        if seed is None:
            return tf.data.TFRecordDataset(paths)
        return (
            tf.data.Dataset.from_tensor_slices(paths)
            .shuffle(len(paths), seed, reshuffle_each_iteration=False)
            .interleave(tf.data.TFRecordDataset, cycle_length=_SHARDS_AT_ONCE)
            .shuffle(_SHUFFLE_ROWS, seed, reshuffle_each_iteration=False)
        )

    def batches(self, records: tf.data.Dataset, size: int, keep: bool = False) -> tf.data.Dataset:
        """Dicts of features, padded to the batch's longest row."""
        kept = dict.fromkeys(
            self.spec["keep"] if keep else (), tf.io.FixedLenFeature([], tf.string)
        )
        if keep and (own := self.manifest.get("own_features")):
            import tensorflow_transform as tft  # It takes seconds, which others are spared.

            stored = tft.TFTransformOutput(self.folder).transformed_feature_spec()
            kept |= {name: stored[name] for name in own}

        @tf.autograph.experimental.do_not_convert
        def parse(serialized: tf.Tensor) -> features.Tensors:
            return pad_batch(tf.io.parse_example(serialized, spec), pad_id)

        spec, pad_id = self._features | kept, self.tokenizer.pad_id
        return records.batch(size).map(parse).prefetch(2)

    def whole_examples(self, split: str, size: int) -> Iterator[features.Tensors]:
        """Batches of about that size, in the stored order, that never part an example's windows."""
        records = self.records(split)
        if features.WINDOW not in self._features:
            yield from self.batches(records, size)
            return
        waiting: list[tf.Tensor] = []
        window = {features.WINDOW: self._features[features.WINDOW]}

        def parse(parts: list[tf.Tensor]) -> features.Tensors:
            stored = tf.io.parse_example(tf.concat(parts, axis=0), self._features)
            return pad_batch(stored, self.tokenizer.pad_id)

        for serialized in records.batch(size):
            firsts = np.flatnonzero(tf.io.parse_example(serialized, window)[features.WINDOW] == 0)
            if waiting and len(firsts):
                yield parse([*waiting, serialized[: firsts[0]]])
                waiting, serialized = [], serialized[firsts[0] :]
            waiting.append(serialized)
        yield parse(waiting)

    @functools.cached_property
    def _features(self) -> dict[str, tf.io.FixedLenFeature | tf.io.RaggedFeature]:
        ids = self.task.stored_inputs(self.tokenizer)
        targets = {
            name: tf.io.RaggedFeature(t.dtype)
            if t.shape.rank > 1
            else tf.io.FixedLenFeature([], t.dtype)
            for name, t in self.task.TARGETS.items()
        }
        return {
            **dict.fromkeys(ids, tf.io.RaggedFeature(tf.int64)),
            **targets,
            **self.task.FEATURES,
        }


def pad_batch(batch: features.Tensors, pad_id: int) -> dict[str, tf.Tensor]:
    """Takes ragged features, or ones padded to any length, to the length of the longest row."""
    padding = features.padding(pad_id)
    padded = {
        name: value.to_tensor(padding.get(name)) if isinstance(value, tf.RaggedTensor) else value
        for name, value in batch.items()
    }
    if features.IDS not in padded:
        ids = padded[features.SENTENCE]
        usual = ids, tf.cast(ids != pad_id, tf.int64), tf.zeros_like(ids)
        padded |= dict(zip(features.SEQUENCES, usual, strict=True))
    longest = tf.reduce_max(tf.reduce_sum(padded[features.MASK], axis=1))
    # A kept column may bear the name of another task's feature.
    by_id = (name for name, value in padded.items() if name in padding and value.shape.rank == 2)
    widths = dict.fromkeys(by_id, longest)
    if features.TARGET_IDS in widths:
        mask = padded[features.TARGET_MASK] = features.target_mask(
            padded[features.TARGET_IDS], pad_id
        )
        widths |= dict.fromkeys(
            (features.TARGET_IDS, features.TARGET_MASK), tf.reduce_max(tf.reduce_sum(mask, axis=1))
        )
    return padded | {name: padded[name][:, :width] for name, width in widths.items()}


def load_dataset(
    data: str, split: str = "train", batch_size: int = 32, seed: int | None = None
) -> tf.data.Dataset:
    """One pass over a split, as dicts of features that are padded to each batch's longest row.

    for batch in load_dataset("data", "train", seed=epoch):
        batch["input_word_ids"], batch["input_mask"], batch["segment_ids"], batch["label"]

    Without a seed the order is the stored one, which for training is already shuffled.
    """
    dataset = Dataset(data)
    batches = dataset.batches(dataset.records(split, seed), batch_size, keep=True)
    return batches.apply(
        tf.data.experimental.assert_cardinality(-(-dataset.count(split) // batch_size))
    )
