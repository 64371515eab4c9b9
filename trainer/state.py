"""What a killed run needs in order to go on, in MODEL/checkpoints."""

import dataclasses
import json
from typing import Any

import tensorflow as tf

from tokenmill import files
from tokenmill.trainer.optimizer import AdamW


@dataclasses.dataclass
class Progress:
    """The step also fixes the place in the data and the dropout masks."""

    step: int = 0
    loss_sum: float = 0.0  # Since the last evaluation.
    history: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    best_step: int | None = None
    best_value: float | None = None
    evaluations_since_best: int = 0
    # The best weights' highest validation losses, with their records' places.
    worst: list[tuple[float, int]] = dataclasses.field(default_factory=list)


class State:
    """A checkpoint counts only once TensorFlow has written it whole and pointed to it."""

    def __init__(self, folder: str, optimizer: AdamW, writes: bool) -> None:
        self._folder, self._writes = folder, writes
        self._progress = tf.Variable("")
        everything = tf.train.Checkpoint(optimizer=optimizer, progress=self._progress)
        self._latest = tf.train.CheckpointManager(everything, folder, max_to_keep=1)
        self._weights = tf.train.Checkpoint(weights=optimizer.weights)

    def restore(self) -> Progress:
        if not self._latest.latest_checkpoint:
            return Progress()
        self._latest.checkpoint.read(self._latest.latest_checkpoint).expect_partial()
        return Progress(**json.loads(self._progress.numpy()))

    def save(self, progress: Progress) -> None:
        if not self._writes:
            return
        if progress.best_step == progress.step:
            self._weights.write(self._best(progress))
        self._progress.assign(json.dumps(dataclasses.asdict(progress)))
        self._latest.save(checkpoint_number=progress.step)
        # The earlier best goes only now: until here, a resumed run could still have needed it.
        self.drop_bests(but=progress.best_step)

    def load_best(self, progress: Progress) -> None:
        if progress.best_step not in (None, progress.step):
            self._weights.read(self._best(progress)).assert_consumed()

    def drop_bests(self, but: int | None = None) -> None:
        old = [n for n in files.walk(self._folder) if n.startswith("best-")]
        files.delete(files.join(self._folder, n) for n in old if not n.startswith(f"best-{but}."))

    def _best(self, progress: Progress) -> str:
        return files.join(self._folder, f"best-{progress.best_step}")
