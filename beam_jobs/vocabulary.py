"""The vocabulary job: one pipeline from a corpus to a tokenizer's folder."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsList, AsSingleton

from tokenmill import files, manifest
from tokenmill import options as option_rules
from tokenmill.beam_jobs import clusters, finish, rejects, spans
from tokenmill.beam_jobs.job import FILES_CHECKED_BEFORE_LAUNCH, Job
from tokenmill.beam_jobs.learn import LearnFromCounts, StoredCounts
from tokenmill.beam_jobs.output import Output
from tokenmill.beam_jobs.reading import Reading
from tokenmill.io import check, corpus, inputs
from tokenmill.io.reader import File, Reader
from tokenmill.spec import VocabSpec
from tokenmill.transforms.learners import Learner


class LearnVocabulary(beam.PTransform):
    """Takes the pipeline and the options of `tokenmill.learn_vocab`. Yields the manifest."""

    SPEC = VocabSpec

    def __init__(self, *, input: Any, **options: Any) -> None:
        super().__init__()
        self._spec, self._source = option_rules.build(VocabSpec, options), input

    def expand(self, pipeline: Any) -> beam.PCollection:
        # A table is not to be pickled with the transform.
        source, self._source = self._source, None
        clusters.prepare(pipeline.pipeline, self._spec.output, [source])
        job, found = _prepare(self._spec, source)
        self.job = job

        counted = pipeline | spans.ListTasks(job, {"train": found}) | beam.Map(_count, job)
        everything = counted | beam.combiners.ToList()
        origins = AsSingleton(everything | beam.Map(spans.origins_of))
        rejected = counted | finish.StageRejects(job, origins)
        contents = everything | beam.Map(_sum_up, AsList(rejected), origins, job)
        size = (
            everything
            | beam.FlatMap(_stored_counts, AsSingleton(contents))
            | LearnFromCounts(job, job.learner, job.output.staged())
        )
        return size | beam.Map(_add_size, AsSingleton(contents)) | finish.PutInPlace(job)


@dataclasses.dataclass(frozen=True)
class VocabularyJob(Job):
    spec: VocabSpec

    @property
    def learner(self) -> Learner:
        spec = self.spec
        return Learner(spec.kind, spec.size, spec.min_count, spec.lowercase, spec.reserved)

    def open(self, file: File, split: str) -> Reader:
        return corpus.open_file(file, self.spec)

    def progress(self) -> tuple[str, float]:
        share = len(files.walk(self.output.temp("counts"))) * self.sizes.span / self.input_bytes
        return "Counting words" if share < 1 else "Learning", 0.7 * min(1, share)


def _prepare(spec: VocabSpec, source: Any) -> tuple[VocabularyJob, list[File]]:
    found = [] if inputs.is_table(source) else inputs.list_files(source)
    output = Output.claim(spec.output, spec.overwrite, [file.path for file in found], "vocabulary")
    named = inputs.patterns(source) if found else None
    job = VocabularyJob(spec, {"train": named}, max(1, sum(file.size for file in found)), output)
    # A longer span repeats fewer words, and only distinct ones cost more than their counting.
    job = dataclasses.replace(job, sizes=job.sizes._replace(span=2 * job.sizes.span))
    readers = (
        (job.open(file, "train") for file in found) if found else corpus.open_all(source, spec)
    )
    first = inputs.first_with_rows(readers, FILES_CHECKED_BEFORE_LAUNCH)[0]
    job.learner.blank()  # Refuses reserved tokens that the learner would.
    output.start()
    if found:
        return job, found
    names = corpus.text_columns(first)
    table = inputs.stage_table(first, output.temp("table.parquet"), names, (), names)
    return dataclasses.replace(job, input_bytes=table.size), [table]


@dataclasses.dataclass
class _Counted(Reading):
    rows: int = 0
    counts: list[StoredCounts] = dataclasses.field(default_factory=list)


def _count(task: spans.Task, job: VocabularyJob) -> _Counted:
    waiting: list[pa.Array] = []
    result, waiting_bytes = _Counted(task.key, task.split), 0
    for span_id, reader, span in task.spans:
        place = spans.Span(span_id, reader.file.name, span.start == 0, 0)
        for rows in result.note(place, corpus.read(reader, span), job):
            if waiting_bytes >= job.sizes.span:
                result.counts.append(StoredCounts.of(waiting, job.learner, job))
                waiting, waiting_bytes = [], 0
            waiting += [chunk for column in rows.table.columns for chunk in column.chunks]
            waiting_bytes += rows.table.nbytes
            result.rows += len(rows.table)
    if waiting:
        result.counts.append(StoredCounts.of(waiting, job.learner, job))
    return result


def _sum_up(
    counted: Sequence[_Counted],
    rejected: Sequence[rejects.Rejects],
    origins: rejects.Origins,
    job: VocabularyJob,
) -> manifest.Manifest:
    rows, lost = sum(task.rows for task in counted), sum(file.count for file in rejected)
    reasons = rejects.commonest(rejected, origins)
    if problem := check.too_many_rejected(lost, rows + lost, "the input", job.spec.max_rejected):
        finish.fail(problem, job, rejected, reasons)
    spec = {"input": job.inputs["train"], **dataclasses.asdict(job.spec)}
    return manifest.create(
        "vocabulary", rows=rows, rejected=lost, reject_reasons=reasons, spec=spec
    )


def _stored_counts(counted: Sequence[_Counted], _input_is_sound: Any) -> list[StoredCounts]:
    return [counts for task in counted for counts in task.counts]


def _add_size(size: int, contents: manifest.Manifest) -> manifest.Manifest:
    return contents | {"size": size}
