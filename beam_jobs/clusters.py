"""What a job needs of a cluster, settled before anything is written or submitted."""

import importlib.util
import os
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
from apache_beam.options import pipeline_options

from tokenmill import files
from tokenmill.beam_jobs import dataflow, flink
from tokenmill.errors import InputError
from tokenmill.io import inputs


class ClusterOptions(pipeline_options.PipelineOptions):
    @classmethod
    def _add_argparse_args(cls, parser: Any) -> None:
        parser.add_argument(
            "--shared_folder",
            action="append",
            help="A local folder that every worker has at the same path. Repeatable.",
        )


def runs_on(pipeline: beam.Pipeline, runner: str) -> bool:
    """By the name of the runner's class, since importing a runner that is not used takes time."""
    return any(kind.__name__ == runner for kind in type(pipeline.runner).__mro__)


def refuse_unreachable(pipeline: beam.Pipeline, paths: Iterable[str], role: str) -> None:
    if runs_on(pipeline, "DataflowRunner"):
        for path in paths:
            dataflow.refuse_local(path, role)
    elif runs_on(pipeline, "FlinkRunner") and not flink.is_on_this_machine(pipeline.options):
        _require_shared(paths, role, pipeline.options.view_as(ClusterOptions).shared_folder or [])


def prepare(pipeline: beam.Pipeline, output: str, sources: Iterable[Any]) -> None:
    """Refuses paths that the workers cannot reach, and completes the pipeline's options."""
    named = [s for s in sources if not (isinstance(s, beam.PCollection) or inputs.is_table(s))]
    refuse_unreachable(
        pipeline, [p for source in named for p in inputs.patterns(source)], "The input"
    )
    refuse_unreachable(pipeline, [output], "--output")
    if runs_on(pipeline, "DataflowRunner"):
        dataflow.configure(pipeline.options)
    elif runs_on(pipeline, "FlinkRunner"):
        flink.configure(pipeline.options)
    else:
        return
    if files.reads_as_glob(files.absolute(output)):  # Its other name holds on one machine only.
        raise InputError(
            f"--output {output} has a [ or \\, which TensorFlow takes for a glob on a cluster. "
            "Give another folder."
        )
    if not importlib.util.find_spec("pip"):  # Beam would run it to list the packages, and complain.
        debug = pipeline.options.view_as(pipeline_options.DebugOptions)
        debug.add_experiment("disable_logging_submission_environment")


def _require_shared(paths: Iterable[str], role: str, shared: list[str]) -> None:
    folders = tuple(os.path.join(files.absolute(folder), "") for folder in shared)
    for path in paths:
        if files.is_local(path) and not (files.absolute(path) + "/").startswith(folders):
            raise InputError(
                f"{role} {path} is on this machine, which the cluster's workers may not share. "
                "Give a gs:// path or, if every worker mounts its folder at the same path, "
                "name that folder with --shared_folder."
            )
