"""`tokenmill train`: from a dataset and a checkpoint to a model folder."""

import contextlib
import dataclasses
import hashlib
import json
import logging
import types
from typing import Any

import numpy as np
import tensorflow as tf

from tokenmill import files
from tokenmill.checkpoint import lasting_name
from tokenmill.errors import InputError, listed
from tokenmill.spec import TrainSpec
from tokenmill.trainer import devices, huggingface, report, scratch, serving
from tokenmill.trainer.dataset import Dataset
from tokenmill.trainer.loop import Loop, total_steps
from tokenmill.trainer.output import Output
from tokenmill.trainer.state import Progress, State
from tokenmill.trainer.steps import Steps
from tokenmill.trainer.task import Task
from tokenmill.writing import writing_to

_log = logging.getLogger(__name__)
# A run may resume under other values of these.
_FREE_OPTIONS = ("output", "overwrite", "replicas", "checkpoint_steps")


def train(data: str, spec: TrainSpec) -> dict[str, Any]:
    files.for_output(spec.output, [str(data)])
    with writing_to(spec.output) if devices.is_chief() else contextlib.nullcontext():
        return _train(data, spec)


def _train(data: str, spec: TrainSpec) -> dict[str, Any]:
    strategy, is_chief = devices.choose_strategy(spec.replicas), devices.is_chief()
    dataset = Dataset(data)
    spec = _settle(spec, dataset)
    output = Output(spec.output, _describe_run(spec, dataset), spec.overwrite)
    if output.is_finished:
        _log.info("%s is already trained. Pass --overwrite to train it again.", spec.output)
        return output.metrics()
    dataset.task.configure(spec, dataset.spec)
    start = dataset.task.start_class()(spec, dataset)
    task, class_weights = start.task, _class_weights(spec, start.task, dataset)
    with strategy.scope():
        network = start.build()
    if is_chief:
        output.start()
    steps = Steps(strategy, network, task, spec, total_steps(dataset, spec), class_weights)
    functions = task.functions(network, dataset.tokenizer)
    model = types.SimpleNamespace(logits=steps.logits, **functions)
    _wait_for_all(strategy)
    state = State(output.path("checkpoints"), steps.optimizer, writes=is_chief)
    logs = (
        # A store has no append, so each flush uploads the whole log. Checkpoints flush it anyway.
        tf.summary.create_file_writer(output.path("logs"), max_queue=10_000)
        if is_chief
        else tf.summary.create_noop_writer()
    )
    with contextlib.closing(logs), dataset.naming_damage():
        progress = Loop(dataset, spec, steps, model, state, logs).run()
    metrics = _summarize(progress, spec)
    if is_chief:
        state.load_best(progress)
        saved = serving.save(network, task, functions, dataset, output.path("saved_model"))
        huggingface.save(network, task, dataset, output.path("huggingface"))
        report.write(saved, task, dataset, spec, metrics, progress.worst, output)
        output.finish(
            metrics,
            task=dataset.manifest["task"],
            labels=task.labels,
            training=task.training,
            vocabulary=dataset.tokenizer_checksum,
            lowercases=dataset.tokenizer.lowercases,
            positions=network.positions,
            dataset_spec=dataset.spec,
        )
        state.drop_bests()
    _wait_for_all(strategy)
    return metrics


def _settle(spec: TrainSpec, dataset: Dataset) -> TrainSpec:
    """Fills in the defaults that depend on the dataset, and refuses options that do not fit it."""
    for split in {"train", "valid"}.intersection(dataset.manifest["splits"]):
        dataset.shards(split)
    dataset.check_graph()
    if not all(
        dataset.manifest["splits"].get(s, {}).get("labelled", True) for s in ("train", "valid")
    ):
        raise InputError(f"{dataset.name} has no labels to train on. Give its files to `predict`.")
    model = spec.model or dataset.manifest["checkpoint"] or "tiny"
    size = scratch.size_named(model)
    model = model if size else lasting_name(model)
    epochs, rate = (scratch.EPOCHS, size.learning_rate) if size else (3, dataset.task.LEARNING_RATE)
    if f"{model}/".startswith(f"{files.absolute(spec.output)}/"):
        raise InputError(f"--output {spec.output} holds the --model. Give another folder.")
    known = dataset.task.METRICS
    if spec.best_metric and spec.best_metric not in known:
        raise InputError(f'--best-metric is "{spec.best_metric}". Choose one of: {listed(known)}.')
    if spec.early_stopping and not dataset.count("valid"):
        raise InputError(f"--early-stopping needs a validation split, and {dataset.name} has none.")
    return dataclasses.replace(
        spec,
        model=model,
        embeddings=spec.embeddings and lasting_name(spec.embeddings),
        epochs=epochs if spec.epochs is None else spec.epochs,
        learning_rate=rate if spec.learning_rate is None else spec.learning_rate,
        best_metric=spec.best_metric or next(iter(known)),
    )


def _describe_run(spec: TrainSpec, dataset: Dataset) -> dict[str, Any]:
    contents = json.dumps([dataset.manifest["splits"], dataset.labels], sort_keys=True)
    options = {k: v for k, v in dataclasses.asdict(spec).items() if k not in _FREE_OPTIONS}
    return {"data": hashlib.sha256(contents.encode()).hexdigest(), **options}


def _class_weights(spec: TrainSpec, task: Task, dataset: Dataset) -> np.ndarray | None:
    if spec.class_weights == "none":
        return None
    batches = dataset.batches(dataset.records("train"), 4096)
    return task.balanced_weights(map(task.translator(dataset.task), batches))


def _wait_for_all(strategy: tf.distribute.Strategy) -> None:
    strategy.reduce(
        "SUM", strategy.run(tf.function(lambda: tf.ones([]), autograph=False)), axis=None
    )


def _summarize(progress: Progress, spec: TrainSpec) -> dict[str, Any]:
    step = progress.step if progress.best_step is None else progress.best_step
    exported = next(entry for entry in progress.history if entry["step"] == step)
    # Only the exported weights' confusion matrix and scores by type are worth their room.
    history = [
        entry
        | {
            "valid": {
                k: v for k, v in entry.get("valid", {}).items() if not isinstance(v, list | dict)
            }
        }
        for entry in progress.history
    ]
    return {
        "steps": progress.step,
        "best_metric": spec.best_metric,
        "best_step": step,
        "valid": exported.get("valid"),
        "history": history,
    }
