"""Reads a dataset's records without TensorFlow, whose import takes seconds."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from tokenmill import files, manifest
from tokenmill.errors import InputError
from tokenmill.io import tfrecord_frames

Record = dict[str, list[Any]]

# tf.train.Example, as it stands on the wire.
_MESSAGES = """
name: "tokenmill_example.proto"
message_type { name: "Example" field { name: "features" number: 1 type_name: "Features" } }
message_type {
  name: "Features"
  field { name: "entries" number: 1 type_name: "Entry" label: LABEL_REPEATED }
}
message_type {
  name: "Entry"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "lists" number: 2 type_name: "Lists" }
}
message_type {
  name: "Lists"
  field { name: "texts" number: 1 type_name: "Texts" }
  field { name: "floats" number: 2 type_name: "Floats" }
  field { name: "ints" number: 3 type_name: "Ints" }
}
message_type { name: "Texts" field { name: "of" number: 1 type: TYPE_BYTES label: LABEL_REPEATED } }
message_type { name: "Floats" field { name: "of" number: 1 type: TYPE_FLOAT label: LABEL_REPEATED } }
message_type { name: "Ints" field { name: "of" number: 1 type: TYPE_INT64 label: LABEL_REPEATED } }
"""
_pool = descriptor_pool.DescriptorPool()
_pool.Add(text_format.Parse(_MESSAGES, descriptor_pb2.FileDescriptorProto()))
_Example: Any = message_factory.GetMessageClass(_pool.FindMessageTypeByName("Example"))


def read_records(
    data: Any, split: str = "train", share: int = 0, shares: int = 1
) -> Iterator[Record]:
    """Yields a split's records as dicts of lists: every `shares`-th, from number `share` on.

    next(read_records("data"))  ->  {"input_word_ids": [101, 2513, 102], "label": [1], ...}
    """
    if not 0 <= share < shares:
        raise InputError(
            f"share is {share}. It must be from 0 to shares - 1, which is {shares - 1}."
        )
    folder = files.absolute(str(data))
    return read(folder, manifest.read(folder, "dataset"), split, share, shares)


def read(
    folder: str, contents: manifest.Manifest, split: str, share: int = 0, shares: int = 1
) -> Iterator[Record]:
    shards = manifest.list_shards(contents, split, folder)
    stored = (data for shard in shards for data in _read_shard(folder, shard))
    return map(parse, itertools.islice(stored, share, None, shares))


def _read_shard(folder: str, shard: Mapping[str, Any]) -> Iterator[bytes]:
    path, count = files.join(folder, shard["name"]), 0
    try:
        with files.open_bytes(path) as stream:
            for record in tfrecord_frames.read(stream):
                count += 1
                yield record
    except (OSError, tfrecord_frames.DamagedError) as error:
        raise manifest.damaged(path) from error
    if count != shard["records"]:
        raise manifest.damaged(path)


def parse(data: bytes) -> Record:
    return {
        entry.name: [
            *(text.decode(errors="surrogateescape") for text in entry.lists.texts.of),
            *entry.lists.floats.of,
            *entry.lists.ints.of,
        ]
        for entry in _Example.FromString(data).features.entries
    }
