"""Builds a pipeline around a job, and runs it."""

import contextlib
import dataclasses
from typing import Any

from tokenmill import manifest
from tokenmill.beam_jobs import clusters, dataflow, runners
from tokenmill.beam_jobs.progress import showing_progress
from tokenmill.errors import InputError
from tokenmill.writing import writing_to


def launch(kind: Any, options: dict[str, Any]) -> manifest.Manifest:
    """Runs a PTransform class that names its options in `SPEC` and, once applied, has a `job`.

    Returns the manifest, which is empty where the job was stored as a template and has yet to run.
    """
    own = [field.name for field in dataclasses.fields(kind.SPEC)]
    pipeline = runners.make_pipeline(runners.take_options(options, own))
    transform = kind(**options)
    with writing_to(str(options["output"])):
        return _run(pipeline, transform)


def _run(pipeline: Any, transform: Any) -> manifest.Manifest:
    pipeline | transform
    job, is_local = transform.job, runners.is_local(pipeline.options)
    # Flink may repeat any step until the job has ended, so the temporary files must outlast it.
    is_held = clusters.runs_on(pipeline, "FlinkRunner")
    if is_held:
        job.output.hold()
    try:
        with showing_progress(job) if is_local else contextlib.nullcontext():
            runners.run(pipeline, job.input_bytes)
    except KeyboardInterrupt:
        if is_local:
            job.output.free_scratch()
        raise
    except Exception as error:
        # After any other error a cluster's job may be running still, out of our sight.
        if is_local or isinstance(error, InputError):
            job.output.discard()
        raise
    if is_held:
        job.output.release()
    if dataflow.makes_template(pipeline.options):
        return {}
    return manifest.read(job.output.folder, job.output.kind)
