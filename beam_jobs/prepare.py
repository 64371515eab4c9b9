"""All that is checked and staged before the preprocessing pipeline starts."""

import dataclasses
import logging
from collections.abc import Mapping
from typing import Any

import apache_beam as beam

from tokenmill import files
from tokenmill.beam_jobs import clusters, targets
from tokenmill.beam_jobs.choose_columns import choose_columns, expected_columns
from tokenmill.beam_jobs.constraints import read_schema
from tokenmill.beam_jobs.dataset_job import DatasetJob, choose_learner
from tokenmill.beam_jobs.job import FILES_CHECKED_BEFORE_LAUNCH
from tokenmill.beam_jobs.like import Original
from tokenmill.beam_jobs.needs import Needs, Trace
from tokenmill.beam_jobs.output import Output
from tokenmill.checkpoint import Checkpoint, lasting_name
from tokenmill.errors import InputError, listed
from tokenmill.io import inputs
from tokenmill.io.reader import File, Reader
from tokenmill.io.table import TableReader
from tokenmill.spec import SPLITS, PreprocessSpec
from tokenmill.transforms import task, tokenizers
from tokenmill.transforms.own_function import OwnFunction
from tokenmill.transforms.vocabulary import Vocabulary

_log = logging.getLogger(__name__)
_USUAL_POSITIONS = 512


def prepare(
    spec: PreprocessSpec, sources: Mapping[str, Any], pipeline: beam.Pipeline
) -> tuple[DatasetJob, dict[str, list[File]]]:
    """Returns the job and each split's files. What is refused here leaves nothing written."""
    if "train" not in sources or not set(sources) <= set(SPLITS):
        raise InputError(f"The inputs must be train, and may be valid and test: {listed(sources)}.")
    clusters.prepare(pipeline, spec.output, sources.values())
    original = Original(spec.like) if spec.like else None
    spec = task.load(original.hand_down(spec) if original else spec).settle()
    found = {
        split: [] if _is_in_memory(source) else inputs.list_files(source)
        for split in SPLITS
        if (source := sources.get(split)) is not None
    }
    spec, found, target_files = targets.attach(spec, found)
    clusters.refuse_unreachable(pipeline, [file.name for file in target_files], "The input")
    every_file = [file for split_files in (*found.values(), target_files) for file in split_files]
    paths = [*(file.path for file in every_file), *filter(None, [spec.like])]
    output = Output.claim(spec.output, spec.overwrite, paths, "dataset")
    readers = {split: _open(split, sources[split], found[split], spec) for split in found}
    if original:
        spec = original.hand_down(spec)  # --target may have named other columns.
        needs, function = original.needs(task.load(spec)), None
        checkpoint = original.manifest["checkpoint"]
    else:
        spec, tokenizer, needs, function = _plan_graph(spec, readers)
        if checkpoint := _name_checkpoint(spec):
            _compare_positions(spec)
    named = {s: None if _is_in_memory(sources[s]) else inputs.patterns(sources[s]) for s in found}
    size, schema = sum(file.size for file in every_file), read_schema(spec.schema)
    job = DatasetJob(spec, named, size, output, checkpoint, needs, function, schema)
    for split, opened in readers.items():
        for reader in opened:
            inputs.match_columns(reader, *job.column_kinds(split)[:2])

    trained_on = {file.path for file in found["train"]}
    for split, file in ((s, f) for s in found if s != "train" for f in found[s]):
        if file.path in trained_on:
            _log.info("%s is training data too, so scores on %s will flatter.", file.name, split)

    output.start()
    if original:
        original.stage(output)
    else:
        tokenizer.save(output.temp("blank") if job.learner else output.staged("tokenizer"))
    for split, source in sources.items():
        if inputs.is_table(source):
            path = output.temp("tables", f"{split}.parquet")
            found[split] = [inputs.stage_table(readers[split][0], path, *job.column_kinds(split))]
            size += found[split][0].size
    return dataclasses.replace(job, input_bytes=size), found


def _plan_graph(
    spec: PreprocessSpec, readers: Mapping[str, list[Reader]]
) -> tuple[PreprocessSpec, Vocabulary, Needs, OwnFunction | None]:
    """Returns the spec with its columns named, and what else the graph is made from."""
    if not spec.preprocessing_fn:  # A wrong column is found before a tokenizer is fetched.
        spec = choose_columns(spec, readers)
    learner, trace = choose_learner(task.load(spec)), None
    tokenizer = learner.blank() if learner else tokenizers.load(spec.tokenizer, spec.lowercase)
    if spec.preprocessing_fn:
        function = OwnFunction.load(spec.preprocessing_fn)
        columns = [name for first in readers["train"][:1] for name in first.columns]
        trace = Trace(function, columns, tokenizer, spec)
        spec = dataclasses.replace(trace.suggest(spec), preprocessing_fn=function.name)
        spec = choose_columns(spec, readers)
    own = task.load(spec)
    own.check_room(tokenizer)
    if trace:
        return spec, tokenizer, trace.needs(own), trace.function
    return spec, tokenizer, Needs.of(own), None


def _name_checkpoint(spec: PreprocessSpec) -> str | None:
    if spec.learn_vocab or tokenizers.is_learned(spec.tokenizer):
        return None
    return lasting_name(spec.tokenizer)


def _compare_positions(spec: PreprocessSpec) -> None:
    """This is no refusal, since a model from scratch takes any length."""
    is_checkpoint = files.is_folder(spec.tokenizer) or not files.exists(spec.tokenizer)
    if spec.max_length > _USUAL_POSITIONS and is_checkpoint:
        config = Checkpoint(spec.tokenizer, tokenizers.FILES).settings("config.json")
        if spec.max_length > (most := config.get("max_position_embeddings", spec.max_length)):
            _log.info(
                "%s takes at most %s ids, so `train` will refuse it for this dataset. Lower "
                "--max-length, or train another --model.",
                spec.tokenizer,
                most,
            )


def _is_in_memory(source: Any) -> bool:
    return isinstance(source, beam.PCollection) or inputs.is_table(source)


def _open(split: str, source: Any, found: list[File], spec: PreprocessSpec) -> list[Reader]:
    """Opens the first files that have rows. The workers check the rest."""
    if isinstance(source, beam.PCollection):
        return []
    if inputs.is_table(source):
        return inputs.first_with_rows([TableReader(source, spec, f"the {split} table")], 1)
    expected, usual = expected_columns(spec), task.load(spec).FORMAT
    readers = (inputs.open_file(file, spec, expected, usual) for file in found)
    return inputs.first_with_rows(readers, FILES_CHECKED_BEFORE_LAUNCH)
