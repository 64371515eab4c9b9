"""The training loop: steps, evaluations, checkpoints, and the choice of the best weights."""

import logging
import math
import time
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from tokenmill import console
from tokenmill.errors import TrainingError
from tokenmill.spec import TrainSpec
from tokenmill.trainer.dataset import Dataset
from tokenmill.trainer.evaluate import measure
from tokenmill.trainer.state import Progress, State
from tokenmill.trainer.steps import Steps
from tokenmill.transforms import features

_log = logging.getLogger(__name__)
_SECONDS_BETWEEN_CHECKPOINTS = 300


def steps_per_epoch(dataset: Dataset, spec: TrainSpec) -> int:
    return math.ceil(dataset.count("train") / (spec.batch_size * spec.accumulate))


def total_steps(dataset: Dataset, spec: TrainSpec) -> int:
    return spec.max_steps or math.ceil(spec.epochs * steps_per_epoch(dataset, spec))


class Loop:
    def __init__(
        self, dataset: Dataset, spec: TrainSpec, steps: Steps, model: Any, state: State, logs: Any
    ) -> None:
        self._dataset, self._spec, self._steps = dataset, spec, steps
        self._model, self._state, self._logs = model, state, logs
        self._per_epoch, self._total = steps_per_epoch(dataset, spec), total_steps(dataset, spec)

    def run(self) -> Progress:
        spec, progress = self._spec, self._state.restore()
        if progress.step:
            _log.info("Resuming after step %s of %s.", progress.step, self._total)
        batches, saved_at = self._batches(progress.step), time.monotonic()
        with console.progress_bar() as bar, self._logs.as_default():
            shown = bar.add_task("Training", total=self._total, completed=progress.step)
            while progress.step < self._total and not self._is_stalled(progress):
                loss = self._step(next(batches), progress)
                label = f"Epoch {progress.step / self._per_epoch:.2f}, loss {loss:.3f}"
                bar.update(shown, completed=progress.step, description=label)
                every = spec.eval_steps or self._per_epoch
                evaluates = progress.step % every == 0 or progress.step == self._total
                if evaluates:
                    self._evaluate(progress)
                if spec.checkpoint_steps:
                    is_due = progress.step % spec.checkpoint_steps == 0
                else:
                    is_due = time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS
                if evaluates or is_due:
                    self._logs.flush()
                    self._state.save(progress)
                    saved_at = time.monotonic()
            if not self._total:
                self._evaluate(progress)
        if progress.step < self._total:
            _log.info(
                "Stopped early: %s did not improve on step %s.",
                spec.best_metric,
                progress.best_step,
            )
        return progress

    def _batches(self, step: int) -> Iterator[features.Tensors]:
        size = self._spec.batch_size * self._spec.accumulate
        translate = self._steps.task.translator(self._dataset.task)
        epoch, done = divmod(step, self._per_epoch)
        while True:
            records = self._dataset.records("train", seed=(self._spec.seed << 20) + epoch + 1)
            yield from map(translate, self._dataset.batches(records.skip(done * size), size))
            epoch, done = epoch + 1, 0

    def _step(self, batch: features.Tensors, progress: Progress) -> float:
        rate = self._steps.optimizer.learning_rate(progress.step)
        loss = float(self._steps.train(batch, progress.step, rate))
        progress.step += 1
        progress.loss_sum += loss
        _require_finite(loss, progress)
        tf.summary.scalar("train/loss", loss, progress.step)
        tf.summary.scalar("train/learning_rate", rate, progress.step)
        return loss

    def _evaluate(self, progress: Progress) -> None:
        dataset, name = self._dataset, self._spec.best_metric
        entry: dict[str, Any] = {"step": progress.step, "epoch": progress.step / self._per_epoch}
        if since := progress.step - (progress.history[-1]["step"] if progress.history else 0):
            entry["train_loss"], progress.loss_sum = progress.loss_sum / since, 0.0
        figures = {"train loss": entry.get("train_loss")}
        if dataset.count("valid"):
            scores, worst = measure(
                self._model, self._steps.task, dataset, "valid", self._spec.batch_size
            )
            _require_finite(scores["loss"], progress)
            entry["valid"] = scores
            for metric in dataset.task.METRICS:
                if scores[metric] is not None:
                    tf.summary.scalar(f"valid/{metric}", scores[metric], progress.step)
            figures |= {"valid loss": scores["loss"], f"valid {name}": scores[name]}
            self._rank(scores[name], progress)
            if progress.best_step == progress.step:
                progress.worst = worst
        progress.history.append(entry)
        shown = ", ".join(
            f"{key} {value:.4f}" for key, value in figures.items() if value is not None
        )
        _log.info("Epoch %.3g, step %s: %s", entry["epoch"], progress.step, shown)

    def _rank(self, value: float | None, progress: Progress) -> None:
        """Of equal scores the later weights are kept, but only a better score resets the patience."""
        best, sign = progress.best_value, self._dataset.task.METRICS[self._spec.best_metric]
        gain = math.inf if best is None else -math.inf if value is None else sign * (value - best)
        if gain >= 0:
            progress.best_step, progress.best_value = progress.step, value
        progress.evaluations_since_best = 0 if gain > 0 else progress.evaluations_since_best + 1

    def _is_stalled(self, progress: Progress) -> bool:
        return progress.evaluations_since_best >= (self._spec.early_stopping or math.inf)


def _require_finite(loss: float, progress: Progress) -> None:
    if not math.isfinite(loss):
        raise TrainingError(
            f"The loss or its gradient is not finite at step {progress.step}, so training stopped. "
            "Lower --learning-rate, pass --precision float32, or scale very large scores down."
        )
