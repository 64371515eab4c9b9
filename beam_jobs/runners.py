"""Runs a job on the runner that the options name. The default is this machine, on all its cores."""

import argparse
import contextlib
import functools
import logging
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.options import pipeline_options
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from tokenmill import credentials
from tokenmill.beam_jobs import clusters, dataflow, flink, job
from tokenmill.beam_jobs.processes import ProcessRunner
from tokenmill.errors import InputError

_log = logging.getLogger(__name__)
# Beam's options for every job, under those of the call.
OPTIONS_VARIABLE = "TOKENMILL_BEAM_OPTIONS"
_LOCAL_RUNNERS = {"direct", "fnapi", "switchingdirect"}
# Threads share one TensorFlow and start at once, but past a few they queue for Python's lock.
_MOST_THREADS = 4
_BYTES_WORTH_PROCESSES = 1 << 30


def option_parser() -> argparse.ArgumentParser:
    """A parser of the options that Beam knows."""
    parser = pipeline_options._BeamArgumentParser(
        add_help=False, allow_abbrev=False, conflict_handler="resolve", exit_on_error=False
    )
    for options in PipelineOptions.__subclasses__():
        options._add_argparse_args(parser)
    return parser


def take_options(options: dict[str, Any], own: Sequence[str]) -> PipelineOptions:
    """Takes Beam's options out of a call's keywords: `beam_options`, and those that Beam knows."""
    known = vars(option_parser().parse_known_args([])[0])
    named = {name: options.pop(name) for name in list(options) if name in known and name not in own}
    given = options.pop("beam_options", None) or []
    # 0 is every core. Beam's own default, 1, could not be told from a request for one worker.
    standing = ["--direct_num_workers=0", *shlex.split(os.environ.get(OPTIONS_VARIABLE, ""))]
    if isinstance(given, PipelineOptions):
        given = _as_given(given)
    credentials.note_options(standing, named, given)
    if isinstance(given, Mapping):
        standing_values = _as_given(PipelineOptions(standing))
        return PipelineOptions.from_dictionary({**standing_values, **given, **named})
    return PipelineOptions([*standing, *given], **named)


def _as_given(options: PipelineOptions) -> dict[str, Any]:
    return options.get_all_options(drop_default=True, retain_unknown_options=True)


def is_local(options: PipelineOptions) -> bool:
    return _runner_name(options) in _LOCAL_RUNNERS


def _runner_name(options: PipelineOptions) -> str:
    name = options.view_as(pipeline_options.StandardOptions).runner or "direct"
    return name.lower().removesuffix("runner")


def make_pipeline(options: PipelineOptions) -> beam.Pipeline:
    # FnApiRunner is DirectRunner's engine, less its download of the Prism binary.
    own = {**dict.fromkeys(_LOCAL_RUNNERS, FnApiRunner), "flink": flink.FlinkRunner}
    runner = own.get(_runner_name(options))
    if _runner_name(options) == "dataflow":
        dataflow.refuse_local_folders(options)
    try:
        pipeline = beam.Pipeline(runner and runner(), options)
    except ValueError as error:
        raise InputError(f"The runner's options are wrong: {error}") from error
    if is_local(options):
        # Beam builds a parser for each view, several times for each step. Views share their values.
        vars(pipeline.options)["view_as"] = functools.cache(pipeline.options.view_as)
    return pipeline


def run(pipeline: beam.Pipeline, input_bytes: int) -> None:
    """Runs to the end, and raises a worker's InputError as itself. A template is only stored."""
    if is_local(pipeline.options):
        pipeline.runner = _local_runner(pipeline.options, input_bytes)
    with _unwrapping_errors():
        result = pipeline.run()
        if clusters.runs_on(pipeline, "DataflowRunner"):
            if dataflow.makes_template(pipeline.options):
                return
            _log.info("Dataflow runs the job as %s, even if this process ends.", result.job_id())
        try:
            state = result.wait_until_finish()
        except KeyboardInterrupt:
            if clusters.runs_on(pipeline, "FlinkRunner"):
                result.cancel()
            raise
    if state != beam.runners.PipelineState.DONE:
        raise RuntimeError(f"The job ended in the state {state}. See the runner's logs.")


def _local_runner(options: PipelineOptions, input_bytes: int) -> FnApiRunner:
    """Uses every core. Even in Beam's in_memory mode each worker is a thread of its own."""
    direct, cores = options.view_as(pipeline_options.DirectOptions), len(os.sched_getaffinity(0))
    # Each worker sets up every step anew, which costs more than tokenizing half a part.
    is_small = input_bytes < job.SIZES.part // 2
    direct.direct_num_workers = direct.direct_num_workers or (1 if is_small else cores)
    is_large = cores > _MOST_THREADS and input_bytes > _BYTES_WORTH_PROCESSES
    if direct.direct_running_mode != "multi_processing" and not is_large:
        return FnApiRunner()
    direct.direct_running_mode = "in_memory"  # Or else Beam would start processes of its own.
    return ProcessRunner()


@contextlib.contextmanager
def _unwrapping_errors() -> Iterator[None]:
    """Beam wraps whatever a step raises, and between processes sends only its traceback's text."""
    try:
        yield
    except Exception as error:
        if "KeyboardInterrupt [while running" in str(error):  # A lone worker is the main thread.
            raise KeyboardInterrupt from None
        text = f"InputError: {error}" if isinstance(error, InputError) else str(error)
        if "InputError: " not in text:
            raise
        message = text.rpartition("InputError: ")[2]
        raise InputError(re.split(r" \[while running |\n\n|\n\tat ", message)[0].strip()) from None
