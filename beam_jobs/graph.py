"""Builds the transform graph with tf.Transform, from the training split, and stages it."""

import json
from collections.abc import Sequence

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform import impl_helper
from tensorflow_transform.tf_metadata import schema_utils

from tokenmill import files
from tokenmill.beam_jobs import constraints
from tokenmill.beam_jobs.dataset_job import DatasetJob
from tokenmill.beam_jobs.learn import LearnFromCounts, StoredCounts
from tokenmill.io import tensors
from tokenmill.io.spool import Chunk
from tokenmill.transforms import assets, features, own_function

_SCHEMA = "schema.pbtxt"


class BuildGraph(beam.PTransform):
    """Takes what was spooled. Yields once the graph and its schemas are staged."""

    def __init__(self, job: DatasetJob) -> None:
        super().__init__()
        self._job = job

    def expand(self, spooled: beam.PCollection) -> beam.PCollection:
        job = self._job
        if job.spec.like:
            return spooled.pipeline | beam.Create([None]) | beam.Map(_restage_schema, job)
        chunks = spooled | "Chunks" >> beam.FlatMap(lambda task: task.for_analysis)
        chunks = chunks | beam.Reshuffle() if job.needs.analysis else chunks
        batches = chunks | beam.Map(_read_for_analysis, job)

        @tf.autograph.experimental.do_not_convert
        def preprocessing_fn(inputs: features.Tensors) -> features.Tensors:
            task, (tokenizer, folder) = job.task, job.tokenizer()
            inputs, own = (
                job.function.apply(task, inputs, tokenizer) if job.function else (inputs, {})
            )
            if job.learner:
                _analyze_words(task.texts(inputs), job)
            assets.attach("vocab", files.join(folder, tokenizer.vocabulary_file))
            return own_function.join(task, inputs, own, tokenizer, job.output.temp("assets"))

        with tft_beam.Context(temp_dir=job.output.temp("transform")):
            dataset = batches, tensors.adapter_config(job.needs.analysis, job.columns)
            saved_model, metadata = dataset | tft_beam.AnalyzeDataset(preprocessing_fn)
        stored = beam.pvalue.AsSingleton(metadata.deferred_metadata)
        return saved_model | beam.Map(_stage_graph, stored, metadata.asset_map, job)


def _analyze_words(texts: tf.Tensor, job: DatasetJob) -> None:
    """Stages the vocabulary, where tf.Transform's last trace of the preprocessing_fn finds it.

    It cannot come back as a tensor, since the op for BPE takes its model as an attribute.
    """
    tft.experimental.ptransform_analyzer(
        [texts], _LearnVocabulary(job), [tf.int64], [[]], name="vocab"
    )


@beam.ptransform_fn
def _LearnVocabulary(batches: beam.PCollection, job: DatasetJob) -> beam.PCollection:
    assert job.learner
    return (
        batches
        | beam.Map(_count_words, job)
        | LearnFromCounts(job, job.learner, job.output.staged("tokenizer"))
        | beam.Map(lambda size: np.array(size, np.int64))
    )


def _count_words(batch: Sequence[np.ndarray], job: DatasetJob) -> StoredCounts:
    assert job.learner
    return StoredCounts.of([pa.array(batch[0], pa.binary())], job.learner, job)


def _read_for_analysis(chunk: Chunk, job: DatasetJob) -> pa.RecordBatch:
    schema = pa.schema(dict.fromkeys(job.needs.analysis, pa.large_string()))
    return tensors.as_tfxio_batch(chunk.slice(0, chunk.rows).read(schema), schema.names)


def _describe_records(metadata: tft.DatasetMetadata, job: DatasetJob) -> tft.DatasetMetadata:
    """Records leave some outputs out, and store `ids`, where tf.Transform says `ids$ragged_values`."""
    spec, domains = schema_utils.schema_as_feature_spec(metadata.schema)
    return tft.DatasetMetadata.from_feature_spec(
        {
            name: f._replace(value_key=name) if isinstance(f, tf.io.RaggedFeature) else f
            for name, f in spec.items()
            if name not in job.task.unstored
        },
        {name: domain for name, domain in domains.items() if name in job.needs.own_features},
    )


def _stage_graph(
    saved_model: str, stored: tft.DatasetMetadata, asset_map: dict[str, str], job: DatasetJob
) -> None:
    """Stands in for tft_beam.WriteTransformFn, whose retry deletes what its first try moved."""
    staged, layout = job.output.staged, tft.TFTransformOutput
    for name in files.walk(saved_model):
        if not name.startswith(impl_helper.METADATA_DIR_NAME):
            files.copy(files.join(saved_model, name), staged(layout.TRANSFORM_FN_DIR, name))
    raw = tft.DatasetMetadata.from_feature_spec(
        {name: tf.io.FixedLenFeature([], tf.string) for name in job.columns}
    )
    files.write(staged(layout.RAW_METADATA_DIR, _SCHEMA), text_format.MessageToBytes(raw.schema))
    _stage_schema(_describe_records(stored, job).schema, asset_map, job)


def _restage_schema(_: None, job: DatasetJob) -> None:
    """The copied schema keeps its constraints, under those that this job is given."""
    layout = tft.TFTransformOutput
    asset_map = files.read(job.output.staged(layout.TRANSFORMED_METADATA_DIR, layout.ASSET_MAP))
    _stage_schema(staged_schema(job), json.loads(asset_map), job)


def _stage_schema(schema: schema_pb2.Schema, asset_map: dict[str, str], job: DatasetJob) -> None:
    staged, layout, tokenizer = job.output.staged, tft.TFTransformOutput, job.tokenizer()[0]
    listing = "vocab"
    if not tokenizer.vocabulary_file.endswith(".txt"):  # A domain needs a piece to a line.
        listing, asset_map = "pieces", asset_map | {"pieces": "pieces.txt"}
        files.write(
            staged(layout.TRANSFORM_FN_DIR, "assets", asset_map[listing]), tokenizer.as_lines()
        )
    rules = constraints.Rules(job.spec, tokenizer, listing, is_pretrained=bool(job.checkpoint))
    id_features = job.task.id_features(tokenizer)
    if job.function and job.function.gives_ids:
        id_features[features.IDS] = id_features[features.IDS]._replace(specials=None)
    schema = rules.add_to(schema, id_features, job.own_schema)
    folder = staged(layout.TRANSFORMED_METADATA_DIR)
    files.write(files.join(folder, _SCHEMA), text_format.MessageToBytes(schema, as_utf8=True))
    files.write_json(files.join(folder, layout.ASSET_MAP), asset_map)


def staged_schema(job: DatasetJob) -> schema_pb2.Schema:
    """The records' schema, with the constraints on them."""
    path = job.output.staged(tft.TFTransformOutput.TRANSFORMED_METADATA_DIR, _SCHEMA)
    return text_format.Parse(files.read(path), schema_pb2.Schema())
