"""The stock tf.Transform recipe: a dict per row, BertTokenizer, and Beam's TFRecord sink."""

import os
import sys

import apache_beam as beam
import tensorflow as tf
import tensorflow_text as tf_text
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from huggingface_hub import hf_hub_download

source, output, checkpoint, mode = sys.argv[1:]
vocabulary = hf_hub_download(checkpoint, "vocab.txt")
COLUMNS = ["sentence1", "sentence2", "label"]


def preprocessing_fn(inputs):
    with tf.init_scope():  # Or else the vocabulary is read again for each batch.
        tokenizer = tf_text.BertTokenizer(vocabulary, lower_case=False)
    segments = [tokenizer.tokenize(inputs[name]).merge_dims(1, 2) for name in COLUMNS[:2]]
    ids, segment_ids = tf_text.combine_segments(
        tf_text.RoundRobinTrimmer(125).trim(segments), 101, 102
    )
    return {
        "input_word_ids": ids,
        "input_mask": tf.ones_like(ids),
        "segment_ids": segment_ids,
        "label": tft.compute_and_apply_vocabulary(inputs["label"]),
    }


def parse(line):
    return dict(zip(COLUMNS, line.split("\t"), strict=True))


metadata = tft.DatasetMetadata.from_feature_spec(
    {name: tf.io.FixedLenFeature([], tf.string) for name in COLUMNS}
)
workers = 1 if mode == "in_memory" else os.cpu_count()
options = PipelineOptions(
    [], direct_num_workers=workers, direct_running_mode=mode.removesuffix("+reread")
)
with (
    beam.Pipeline(FnApiRunner(), options) as pipeline,
    tft_beam.Context(
        temp_dir=f"{output}/tmp",
        desired_batch_size=4096,
        use_deep_copy_optimization=mode.endswith("+reread"),
    ),
):
    rows = pipeline | beam.io.ReadFromText(source, skip_header_lines=1) | beam.Map(parse)
    dataset, transform_fn = (rows, metadata) | tft_beam.AnalyzeAndTransformDataset(
        preprocessing_fn, output_record_batches=True
    )
    dataset | tft_beam.EncodeTransformedDataset() | beam.io.WriteToTFRecord(f"{output}/train")
    transform_fn | tft_beam.WriteTransformFn(output)
os._exit(0)  # As tokenmill does: tearing TensorFlow down is no part of the job.
