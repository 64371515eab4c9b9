"""The tf.Transform steps: build the graph from the training split, and run every part through it."""

import dataclasses
import pickle
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform.beam.tft_beam_io.beam_metadata_io import BeamDatasetMetadata
from tfx_bsl.public import tfxio

from tokenmill.beam_jobs.deal import Part
from tokenmill.beam_jobs.job import LINE, SPAN, Job
from tokenmill.beam_jobs.read import MISSING_LABEL, Spooled
from tokenmill.beam_jobs.rejects import Rejects
from tokenmill.io import tf_example, tfrecord
from tokenmill.io.reader import Reject
from tokenmill.io.spool import Chunk
from tokenmill.transforms import assets, features

# Rides through tf.Transform in a batch's first row, to say which part the batch is.
_PART = "tokenmill:part"
_TEXTS = pa.large_list(pa.large_binary())


class Graph(NamedTuple):
    saved_model: beam.PCollection
    metadata: BeamDatasetMetadata


@dataclasses.dataclass(frozen=True)
class Written:
    """A part's records, in a temporary TFRecord file."""

    split: str
    shard: int
    number: int
    path: str
    records: int
    truncated: int
    rejects: list[Rejects]


def raw_metadata(job: Job) -> tft.DatasetMetadata:
    spec = {name: tf.io.FixedLenFeature([], tf.string) for name in job.spec.columns}
    return tft.DatasetMetadata.from_feature_spec(spec)


class Analyze(beam.PTransform):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job

    def expand(self, spooled: beam.PCollection) -> dict[str, beam.PCollection]:
        job = self._job
        names = job.task.analyzed_columns(job.spec)
        batches = (
            spooled
            | beam.FlatMap(lambda task: task.chunks.get("train", []) if names else [])
            | beam.Reshuffle()
            | beam.Map(_read_for_analysis, names, job)
        )

        @tf.autograph.experimental.do_not_convert
        def preprocessing_fn(inputs: features.Tensors) -> features.Tensors:
            with tf.init_scope():
                tokenizer = job.tokenizer()
            assets.attach("vocab", job.output.staged("tokenizer", tokenizer.vocabulary_file))
            return job.task.preprocessing_fn(inputs, job.spec, tokenizer, job.output.temp("assets"))

        with tft_beam.Context(temp_dir=job.output.temp("transform")):
            return Graph(*(batches, _adapter(names, job)) | tft_beam.AnalyzeDataset(preprocessing_fn))


class WriteParts(beam.PTransform):
    def __init__(self, job: Job, graph: Graph) -> None:
        super().__init__()
        self._job, self._graph = job, graph

    def expand(self, parts: beam.PCollection) -> beam.PCollection:
        job = self._job
        dataset = parts | beam.Map(_read_part, job), _adapter(job.spec.columns, job, [_PART])
        with tft_beam.Context(temp_dir=job.output.temp("transform"), passthrough_keys={_PART}):
            transform = tft_beam.TransformDataset(output_record_batches=True)
            batches, _ = (dataset, tuple(self._graph)) | transform
        return batches | beam.Keys() | beam.Map(_write_part, job)


def _adapter(names: Sequence[str], job: Job, extra: Sequence[str] = ()) -> tfxio.TensorAdapterConfig:
    """Tells tf.Transform how batches with some of the job's columns become tensors."""
    dense = schema_pb2.TensorRepresentation.DenseTensor
    return tfxio.TensorAdapterConfig(
        pa.schema(dict.fromkeys([*names, *extra], _TEXTS)),
        {n: schema_pb2.TensorRepresentation(dense_tensor=dense(column_name=n)) for n in names},
        {name: tf.TensorSpec([None], tf.string) for name in job.spec.columns},
    )


def _as_lists(table: pa.Table, names: Sequence[str]) -> dict[str, pa.Array]:
    """TFXIO's form of a column: a list of one value to a row."""
    offsets = np.arange(len(table) + 1)
    columns = {name: table[name].combine_chunks().view(pa.large_binary()) for name in names}
    return {name: pa.LargeListArray.from_arrays(offsets, c) for name, c in columns.items()}


def _read_for_analysis(chunk: Chunk, names: Sequence[str], job: Job) -> pa.RecordBatch:
    return pa.record_batch(_as_lists(chunk.slice(0, chunk.rows).read(job.spool_schema), names))


def _read_part(part: Part, job: Job) -> pa.RecordBatch:
    table = part.read(job)
    columns = _as_lists(table, job.spec.columns)
    if not part.has_labels:
        columns[job.spec.label] = pa.repeat(pa.scalar([b""], _TEXTS), len(table))
    tag = pa.array([pickle.dumps(part)], pa.large_binary())
    columns[_PART] = pa.LargeListArray.from_arrays(np.minimum(np.arange(len(table) + 1), 1), tag)
    return pa.record_batch(columns)


def _write_part(batch: pa.RecordBatch, job: Job) -> Written:
    part: Part = pickle.loads(batch[_PART][0][0].as_py())
    name, rejects = f"{part.split}-part-{part.number}", []
    is_rejected = job.task.lacks_label(batch[features.LABEL].flatten().to_numpy()) & part.has_labels
    if is_rejected.any():
        found = list(_label_rejects(part.read(job).filter(is_rejected), job))
        rejects.append(Rejects.write(job, name, part.split, found))
        batch = batch.filter(~is_rejected)
    truncated = pc.sum(pc.greater(batch[features.TOKENS_CUT].flatten(), 0), min_count=0).as_py()
    stored = sorted(set(batch.schema.names) - {_PART, features.TOKENS_CUT})
    path = job.output.temp("parts", name)
    tfrecord.write(path, tf_example.encode(batch.select(stored)))
    return Written(part.split, part.shard, part.number, path, len(batch), truncated, rejects)


def _label_rejects(table: pa.Table, job: Job) -> Iterator[tuple[int, Reject]]:
    unknown = "a label that is not in --labels" if job.spec.labels else "a label that training never saw"
    for row in table.to_pylist():
        span, line = row.pop(SPAN), row.pop(LINE)
        yield span, Reject(line, unknown if row[job.spec.label] else MISSING_LABEL, row)
