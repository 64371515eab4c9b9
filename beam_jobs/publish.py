"""The end of the job: shards, rejects and the graph are staged, and then put in place."""

import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.pvalue import AsList, AsSingleton

from tokenmill import files, manifest
from tokenmill.beam_jobs import deal, rejects
from tokenmill.beam_jobs.job import Job
from tokenmill.beam_jobs.read import Spooled
from tokenmill.beam_jobs.transform import Written
from tokenmill.errors import InputError
from tokenmill.summary import describe_reasons


class _Shard(NamedTuple):
    split: str
    name: str
    parts: list[Written]


class Publish(beam.PTransform):
    """Takes the list of what was spooled, the written parts, and the sign that the graph is staged."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job

    def expand(self, inputs: tuple[beam.PCollection, ...]) -> beam.PCollection:
        job, (everything, written, graph) = self._job, inputs
        origins = AsSingleton(everything | beam.Map(_origins))
        staged_rejects = (
            (everything | "Spooled" >> beam.FlatMap(list), written)
            | beam.Flatten()
            | "Rejects" >> beam.FlatMap(lambda step: step.rejects)
            | "SpreadRejects" >> beam.Reshuffle()
            | beam.Map(rejects.Rejects.stage, job, origins)
        )
        shards = (
            everything
            | beam.FlatMap(_list_shards, AsList(written), job)
            | "SpreadShards" >> beam.Reshuffle()
            | beam.Map(_stage_shard, job)
        )
        # A reshuffle pins each step's result, so that a retry of the next finds what it needs.
        return (
            everything
            | beam.Map(_sum_up, AsList(shards), AsList(staged_rejects), origins, AsList(graph), job)
            | "PinManifest" >> beam.Reshuffle()
            | beam.Map(_publish, job)
            | "PinPublished" >> beam.Reshuffle()
            | beam.Map(_clean_up, job)
        )


def _origins(spooled: Sequence[Spooled]) -> rejects.Origins:
    origins, above = {}, 0
    for span in sorted(span for task in spooled for span in task.spans):
        above = 0 if span.starts_file else above
        origins[span.id] = span.source, None if span.lines is None else above
        above += span.lines or 0
    return origins


def _list_shards(
    spooled: Sequence[Spooled], written: Sequence[Written], job: Job
) -> Iterator[_Shard]:
    for split in job.splits:
        count = deal.count_shards(spooled, split, job)
        shards = [_Shard(split, f"{split}-{i:05d}-of-{count:05d}", []) for i in range(count)]
        for part in sorted((p for p in written if p.split == split), key=lambda p: p.number):
            shards[part.shard].parts.append(part)
        yield from shards


def _stage_shard(shard: _Shard, job: Job) -> tuple[_Shard, dict[str, Any]]:
    checksum, size = hashlib.sha256(), 0
    with files.create(job.output.staged(shard.name)) as stream:
        for part in shard.parts:
            data = files.read(part.path)
            checksum.update(data)
            size += stream.write(data)
    records = sum(part.records for part in shard.parts)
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
    origins: rejects.Origins,
    _graph_is_staged: Any,
    job: Job,
) -> tuple[list[str], manifest.Manifest]:
    """Returns the names of the staged files, and their manifest."""
    splits = {}
    for split in job.splits:
        own = sorted((pair for pair in shards if pair[0].split == split), key=lambda p: p[0].name)
        records = sum(entry["records"] for _, entry in own)
        splits[split] = {
            "examples": records,
            "records": records,
            "rejected": sum(file.count for file in rejected if file.split == split),
            "truncated": sum(part.truncated for shard, _ in own for part in shard.parts),
            "labelled": deal.has_labels(spooled, split),
            "files": [entry for _, entry in own],
        }
    contents = manifest.create(
        "dataset",
        task=job.spec.task,
        labels=job.task.label_names(job.output.temp("assets")),
        checkpoint=job.checkpoint,
        splits=splits,
        reject_reasons=rejects.commonest(rejected, origins),
        spec={**job.inputs, **dataclasses.asdict(job.spec)},
    )
    if problem := _find_problem(splits, job):
        folder = job.output.publish_rejects([file.filename for file in rejected])
        lines = [problem, *describe_reasons(contents["reject_reasons"])]
        raise InputError("\n".join([*lines, f"The rows are in {folder}."] if rejected else lines))
    # A worker that died may have left a partial file, which its retry wrote again.
    return [n for n in files.walk(job.output.staged()) if not n.endswith(".partial")], contents


def _find_problem(splits: dict[str, dict[str, Any]], job: Job) -> str | None:
    for name in job.inputs:
        own = [splits[name]]
        if name == "train" and job.holds_out:
            own.append(splits["valid"])
        rejected = sum(split["rejected"] for split in own)
        rows = rejected + sum(split["examples"] for split in own)
        if rows and rejected / rows > job.spec.max_rejected:
            return (
                f"{rejected:,} of the {name} input's {rows:,} rows ({rejected / rows:.1%}) were "
                f"rejected, which is over --max-rejected {job.spec.max_rejected:g}. "
                "Mend them, or raise that limit."
            )
        if not splits[name]["examples"]:
            remedy = "Lower --valid-fraction." if rows > rejected else "Give it at least one."
            return f"The {name} input has no rows to use. {remedy}"
    return None


def _publish(staged: tuple[list[str], manifest.Manifest], job: Job) -> manifest.Manifest:
    job.output.publish(*staged)
    return staged[1]


def _clean_up(contents: manifest.Manifest, job: Job) -> manifest.Manifest:
    job.output.clean_up()
    return contents
