"""Reads a few of a dataset's records without TensorFlow, whose import takes seconds."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory, text_format

from tokenmill import files
from tokenmill.errors import InputError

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


def read(folder: str, shards: Sequence[Mapping[str, Any]]) -> Iterator[Record]:
    """Takes a split's `files` from the manifest."""
    for shard in shards:
        path = files.join(folder, shard["name"])
        try:
            with files.open_bytes(path) as stream:
                for _ in range(shard["records"]):
                    size, _ = struct.unpack("<QI", stream.read(12))
                    (data, _) = struct.unpack(
                        f"<{size}sI", stream.read(min(size + 4, shard["bytes"]))
                    )
                    yield parse(data)
        except (OSError, struct.error, message.DecodeError) as error:
            raise InputError(
                f"{path} is missing or damaged. Copy or preprocess it again."
            ) from error


def parse(data: bytes) -> Record:
    return {
        entry.name: [
            *(text.decode(errors="replace") for text in entry.lists.texts.of),
            *entry.lists.floats.of,
            *entry.lists.ints.of,
        ]
        for entry in _Example.FromString(data).features.entries
    }
