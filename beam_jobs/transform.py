"""Runs each part's rows through the graph, and writes their records to a temporary file."""

import collections
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow_transform as tft
from apache_beam.utils.shared import Shared

from tokenmill import files
from tokenmill.beam_jobs.dataset_job import LINE, SPAN, DatasetJob
from tokenmill.beam_jobs.deal import Part
from tokenmill.beam_jobs.graph import staged_schema
from tokenmill.beam_jobs.measure import Measures, Meter
from tokenmill.beam_jobs.read import MISSING_LABEL, empty_columns
from tokenmill.beam_jobs.rejects import Rejects
from tokenmill.errors import InputError, listed
from tokenmill.io import check, tensors, tf_example, tfrecord
from tokenmill.io.reader import Reject
from tokenmill.transforms import features
from tokenmill.transforms.task import Task

# Small enough for the allocator to reuse a batch's memory, large enough to hide Python's share.
_BATCH_BYTES = 2 << 20
_BATCH_IDS = 1 << 19


@dataclasses.dataclass
class Written:
    """A part's records, in a temporary TFRecord file."""

    split: str
    shard: int
    number: int
    path: str
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    rejects: list[Rejects] = dataclasses.field(default_factory=list)
    empty: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)


class TransformPart(beam.DoFn):
    """Stands in for tft_beam.TransformDataset, between whose steps Beam pickles whole batches.

    Yields what it wrote and, under `MEASURES`, each part's split and measures.
    """

    MEASURES = "measures"

    def __init__(self, job: DatasetJob) -> None:
        self._job, self._shared = job, Shared()

    def process(self, part: Part, _graph_is_staged: Any) -> Iterator[Any]:
        job, task = self._job, self._job.task
        self._graph = self._shared.acquire(lambda: _load_graph(job))
        name = f"{part.split}-part-{part.number}"
        written = Written(part.split, part.shard, part.number, job.output.temp("parts", name))
        table = part.read(job)
        rejects: list[tuple[int, Reject]] = []
        meter, measured = Meter(job, staged_schema(job), part.has_labels), []
        rows = len(table) * _BATCH_BYTES // table.nbytes + 1
        rows = min(rows, _BATCH_IDS // job.spec.max_length) if job.spec.pad else rows
        with files.create(written.path) as stream:
            for start in range(0, len(table), rows):
                raw = table.slice(start, rows)
                inputs = tensors.from_table(raw, job.needs.transform)
                batch = _as_batch(self._graph(inputs), job)
                if part.has_labels and task.lacks_label(batch).any():
                    is_rejected, owners = _find_unlabelled(len(raw), batch, task)
                    rejects += _label_rejects(raw.filter(is_rejected), job)
                    raw, batch = raw.filter(~is_rejected), batch.filter(~is_rejected[owners])
                    inputs = tensors.from_table(raw, job.needs.transform)
                measured.append(meter.measure(raw, inputs, batch))
                cut = int(np.count_nonzero(batch[features.TOKENS_CUT].flatten()))
                written.counts.update(
                    task.tally(raw, batch), examples=len(raw), records=len(batch), truncated=cut
                )
                records = tf_example.encode(batch.drop_columns(task.unstored))
                stream.write(tfrecord.frame(records))
        if rejects:
            written.rejects.append(Rejects.write(job, name, part.split, rejects))
            written.empty.update(empty_columns(reject for _, reject in rejects))
        yield written
        yield beam.pvalue.TaggedOutput(self.MEASURES, (part.split, Measures.merge(measured)))


def _load_graph(job: DatasetJob) -> Callable[[features.Tensors], features.Tensors]:
    graph = tft.TFTransformOutput(job.output.staged()).transform_features_layer()
    # The first call builds the layer, which is not safe from two threads at once.
    graph(tensors.from_table(job.spool_schema.empty_table(), job.needs.transform))
    return graph


def _as_batch(outputs: features.Tensors, job: DatasetJob) -> pa.RecordBatch:
    if len({output.shape[0] for output in outputs.values()}) > 1:
        counts = listed(f"{name} {output.shape[0]:,}" for name, output in outputs.items())
        raise InputError(
            f"The outputs of {job.spec.preprocessing_fn} differ in their rows ({counts}). "
            "Give one for each row of the batch."
        )
    return tensors.to_batch(outputs)


def _find_unlabelled(rows: int, batch: pa.RecordBatch, task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Marks the rows that have a record without a label. Also returns each record's row."""
    owners = np.asarray(
        batch[features.ROW].values if features.ROW in task.unstored else range(rows)
    )
    return np.isin(np.arange(rows), owners[task.lacks_label(batch)]), owners


def _label_rejects(table: pa.Table, job: DatasetJob) -> Iterator[tuple[int, Reject]]:
    unknown = "is not in --labels" if job.spec.labels else "training never saw"
    for row in table.to_pylist():
        span, line = row.pop(SPAN), row.pop(LINE)
        reason = f"a label that {unknown}" if row[job.task.label_columns[0]] else MISSING_LABEL
        yield span, Reject(line, reason, check.show(row))
