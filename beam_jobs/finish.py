"""How every job ends: rejects get their lines, and the staged files take their place."""

import posixpath
from collections.abc import Sequence
from typing import Any, NoReturn

import apache_beam as beam

from tokenmill import manifest
from tokenmill.beam_jobs.job import Job
from tokenmill.beam_jobs.rejects import Rejects
from tokenmill.errors import InputError
from tokenmill.summary import describe_reasons


class StageRejects(beam.PTransform):
    """Takes the results of steps, each with its `rejects`. `origins` is a side input."""

    def __init__(self, job: Job, origins: Any) -> None:
        super().__init__()
        self._job, self._origins = job, origins

    def expand(self, results: beam.PCollection) -> beam.PCollection:
        return (
            results
            | "Rejects" >> beam.FlatMap(lambda step: step.rejects)
            | beam.Reshuffle()
            | beam.Map(Rejects.stage, self._job, self._origins)
        )


class PutInPlace(beam.PTransform):
    """Takes the manifest once all is staged, and yields it once all is in place."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job

    def expand(self, contents: beam.PCollection) -> beam.PCollection:
        # A reshuffle pins each step's result, so that a retry of the next finds what it needs.
        return (
            contents
            | beam.Map(_list_staged, self._job)
            | "PinManifest" >> beam.Reshuffle()
            | beam.Map(_publish, self._job)
            | "PinPublished" >> beam.Reshuffle()
            | beam.Map(_clean_up, self._job)
        )


def fail(problem: str, job: Job, rejected: Sequence[Rejects], reasons: Any) -> NoReturn:
    """Ends a job that is to have no manifest, and leaves its rejects and statistics to be read."""
    paths = {posixpath.basename(path): path for path in job.output.publish_findings()}
    lines = [problem, *describe_reasons(reasons)]
    if statistics := paths.get("report.html") or paths.get("stats"):
        lines.append(f"The statistics are in {statistics}.")
    if rejected:
        lines.append(f"The rows are in {paths['rejects']}.")
    raise InputError("\n".join(lines))


def _list_staged(contents: manifest.Manifest, job: Job) -> tuple[list[str], manifest.Manifest]:
    return job.output.list_staged(), contents


def _publish(staged: tuple[list[str], manifest.Manifest], job: Job) -> manifest.Manifest:
    return job.output.publish(*staged)


def _clean_up(contents: manifest.Manifest, job: Job) -> manifest.Manifest:
    job.output.clean_up()
    return contents
