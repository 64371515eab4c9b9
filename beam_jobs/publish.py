"""The end of the job: shards, rejects and the graph are staged, and then put in place."""

import collections
import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton

from tokenmill import files, manifest, report
from tokenmill.beam_jobs import deal, finish, rejects, statistics
from tokenmill.beam_jobs.dataset_job import DatasetJob
from tokenmill.beam_jobs.measure import Measures
from tokenmill.beam_jobs.read import Spooled
from tokenmill.beam_jobs.spans import origins_of
from tokenmill.beam_jobs.transform import Written
from tokenmill.io.check import too_many_rejected


class _Shard(NamedTuple):
    split: str
    name: str
    parts: list[Written]


class Publish(beam.PTransform):
    """Takes the list of what was spooled, the written parts, each split's measures, and the graph."""

    def __init__(self, job: DatasetJob) -> None:
        super().__init__()
        self._job = job

    def expand(self, inputs: tuple[beam.PCollection, ...]) -> beam.PCollection:
        job, (everything, written, measures, graph) = self._job, inputs
        origins = AsSingleton(everything | beam.Map(origins_of))
        staged_rejects = (
            (everything | "Spooled" >> beam.FlatMap(list), written)
            | beam.Flatten()
            | finish.StageRejects(job, origins)
        )
        shards = (
            everything
            | beam.FlatMap(_list_shards, AsList(written), job)
            | "SpreadShards" >> beam.Reshuffle()
            | beam.Map(_stage_shard, job)
        )
        results = map(AsList, (shards, staged_rejects, measures, graph))
        return everything | beam.Map(_sum_up, *results, origins, job) | finish.PutInPlace(job)


def _list_shards(
    spooled: Sequence[Spooled], written: Sequence[Written], job: DatasetJob
) -> Iterator[_Shard]:
    for split in job.splits:
        count = deal.count_shards(spooled, split, job)
        shards = [_Shard(split, f"{split}-{i:05d}-of-{count:05d}", []) for i in range(count)]
        for part in sorted((p for p in written if p.split == split), key=lambda p: p.number):
            shards[part.shard].parts.append(part)
        yield from shards


def _stage_shard(shard: _Shard, job: DatasetJob) -> tuple[_Shard, dict[str, Any]]:
    checksum, size = hashlib.sha256(), 0
    with files.create(job.output.staged(shard.name)) as stream:
        for part in shard.parts:
            data = files.read(part.path)
            checksum.update(data)
            size += stream.write(data)
    records = sum(part.counts["records"] for part in shard.parts)
    return shard, {
        "name": shard.name,
        "records": records,
        "bytes": size,
        "sha256": checksum.hexdigest(),
    }


def _sum_up(
    spooled: Sequence[Spooled],
    shards: Sequence[tuple[_Shard, dict[str, Any]]],
    rejected: Sequence[rejects.Rejects],
    measures: Sequence[tuple[str, Measures]],
    _graph_is_staged: Any,
    origins: rejects.Origins,
    job: DatasetJob,
) -> manifest.Manifest:
    splits, results = {}, {}
    for split in job.splits:
        own = sorted((pair for pair in shards if pair[0].split == split), key=lambda p: p[0].name)
        counts = collections.Counter(examples=0, records=0, truncated=0)
        result = results[split] = statistics.Result(dict(measures).get(split, Measures()))
        for part in (part for shard, _ in own for part in shard.parts):
            counts.update(part.counts)
            result.empty.update(part.empty)
        for task in (task for task in spooled if task.input == split):
            result.empty.update(task.empty)
        for file in (file for file in rejected if file.split == split):
            result.rejected.update(file.reasons)
        splits[split] = {
            **counts,
            "rejected": result.rejected.total(),
            "labelled": deal.has_labels(spooled, split, job),
            "files": [entry for _, entry in own],
        }
    contents = manifest.create(
        "dataset",
        task=job.spec.task,
        labels=job.task.label_names(job.output.staged("transform_fn", "assets")),
        checkpoint=job.checkpoint,
        vocab_size=len(job.tokenizer()[0].pieces),
        columns={"analysis": job.needs.analysis, "transform": job.needs.transform},
        own_features=job.needs.own_features,
        splits=splits,
        reject_reasons=rejects.commonest(rejected, origins),
        spec={**job.inputs, **dataclasses.asdict(job.spec)},
    )
    found = statistics.stage(results, contents, job)
    contents["warnings"] = found["warnings"]
    problem = _find_problem(splits, job) or "\n".join(found["errors"])
    page = report.of_dataset(job.output.staged(), contents, found, problem)
    files.write(job.output.staged(report.FILENAME), page)
    if problem:
        finish.fail(problem, job, rejected, contents["reject_reasons"])
    for name, value in job.task.json_files(contents["labels"]).items():
        files.write_json(job.output.staged(name), value)
    return contents


def _find_problem(splits: dict[str, dict[str, Any]], job: DatasetJob) -> str | None:
    for name in job.inputs:
        own = [splits[name]]
        if name == "train" and job.holds_out:
            own.append(splits["valid"])
        rejected = sum(split["rejected"] for split in own)
        rows = rejected + sum(split["examples"] for split in own)
        if problem := too_many_rejected(rejected, rows, f"the {name} input", job.spec.max_rejected):
            return problem
        if not splits[name]["examples"]:
            remedy = "Lower --valid-fraction." if rows > rejected else "Give it at least one."
            return f"The {name} input has no rows to use. {remedy}"
    return job.task.find_problem(splits["train"])
