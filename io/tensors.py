"""Arrow tables of text to tensors, through TFXIO, and the graph's tensors back to Arrow."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import tensorflow as tf
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx_bsl.tfxio import tensor_adapter  # Its public name would bring Beam with it.


def adapter_config(
    names: Sequence[str], all_names: Sequence[str] = ()
) -> tensor_adapter.TensorAdapterConfig:
    """Describes batches that hold `names`, out of all the columns that the graph takes."""
    dense = schema_pb2.TensorRepresentation.DenseTensor
    return tensor_adapter.TensorAdapterConfig(
        pa.schema(dict.fromkeys(names, pa.large_list(pa.large_binary()))),
        {n: schema_pb2.TensorRepresentation(dense_tensor=dense(column_name=n)) for n in names},
        {name: tf.TensorSpec([None], tf.string) for name in all_names or names},
    )


def as_tfxio_batch(table: pa.Table, names: Sequence[str]) -> pa.RecordBatch:
    """TFXIO's form of a column is a list of one value to a row."""
    offsets = np.arange(len(table) + 1)
    columns = {name: table[name].combine_chunks().view(pa.large_binary()) for name in names}
    return pa.record_batch(
        {n: pa.LargeListArray.from_arrays(offsets, c) for n, c in columns.items()}
    )


def from_table(table: pa.Table, names: Sequence[str]) -> dict[str, tf.Tensor]:
    return tensor_adapter.TensorAdapter(adapter_config(names)).ToBatchTensors(
        as_tfxio_batch(table, names)
    )


def from_texts(texts: pa.Array | pa.ChunkedArray) -> tf.Tensor:
    return tf.constant(texts.cast(pa.large_binary()).to_numpy(zero_copy_only=False), tf.string)


def to_batch(tensors: Mapping[str, tf.Tensor | tf.RaggedTensor]) -> pa.RecordBatch:
    """Gives a column of lists for each tensor, in the order of their names."""
    return pa.record_batch({name: _as_lists(tensors[name]) for name in sorted(tensors)})


def _as_lists(tensor: tf.Tensor | tf.RaggedTensor) -> pa.Array:
    if isinstance(tensor, tf.RaggedTensor):
        splits, values = np.asarray(tensor.row_splits), np.asarray(tensor.values)
    else:
        dense = np.asarray(tensor)
        splits, values = np.arange(len(dense) + 1) * dense[:1].size, dense.ravel()
    return pa.LargeListArray.from_arrays(
        splits, pa.array(values, pa.large_binary() if values.dtype == object else None)
    )
