"""The training step and the forward step, across replicas.

Every replica sees the whole batch and takes its share of the rows. It divides its summed loss by
the whole batch's weight, so gradients add up to the one-replica gradient however the rows fall.
"""

import numpy as np
import tensorflow as tf

from tokenmill.spec import TrainSpec
from tokenmill.trainer import devices
from tokenmill.trainer.dropout import DRAWS_PER_PASS
from tokenmill.trainer.network import Mode, Network
from tokenmill.trainer.optimizer import AdamW
from tokenmill.trainer.task import Task
from tokenmill.transforms import features


class Steps:
    def __init__(
        self,
        strategy: tf.distribute.Strategy,
        network: Network,
        task: Task,
        spec: TrainSpec,
        total_steps: int,
        class_weights: np.ndarray | None,
    ) -> None:
        self._strategy, self._network, self.task, self._spec = strategy, network, task, spec
        self._class_weights, dtype = class_weights, devices.choose_precision(spec.precision)
        # Grouping rows by length saves arithmetic at the cost of more ops: a gain only on a CPU.
        self._mode = Mode(dtype, groups=1 if tf.config.list_physical_devices("GPU") else 3)
        weights = {name: weight.value for name, weight in network.weights.items()}
        with strategy.scope():
            self.optimizer = AdamW(weights, spec, total_steps, dtype == "float16")
        sequences = {name: tf.TensorSpec([None, None], tf.int64) for name in task.FED}
        self._fed = {**sequences, **task.TARGETS}
        scalars = [tf.TensorSpec([], tf.int64), tf.TensorSpec([], tf.float32)]
        self._step = tf.function(
            self._train, input_signature=[self._fed, *scalars], autograph=False
        )
        self.logits = tf.function(
            self._logits, input_signature=[*sequences.values()], autograph=False
        )

    def train(self, batch: features.Tensors, step: int, rate: float) -> tf.Tensor:
        """Returns the batch's loss, or NaN if the update could not be made."""
        return self._step({name: batch[name] for name in self._fed}, step, rate)

    def _train(self, batch: features.Tensors, step: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
        def on_replica() -> tf.Tensor:
            passes = self._spec.accumulate
            if passes == 1:
                sums = self._gradients(batch, step, tf.constant(0))
            else:
                _, sums = tf.while_loop(
                    lambda index, _: index < passes,
                    lambda index, sums: (
                        index + 1,
                        tf.nest.map_structure(tf.add, sums, self._gradients(batch, step, index)),
                    ),
                    (0, [tf.zeros([]), *(tf.zeros(w.shape) for w in self.optimizer.weights)]),
                    parallel_iterations=1,
                )
            loss, *gradients = tf.distribute.get_replica_context().all_reduce("SUM", sums)
            return tf.where(self.optimizer.apply(gradients, rate), loss, np.nan)

        return self._strategy.experimental_local_results(self._strategy.run(on_replica))[0]

    def _gradients(
        self, batch: features.Tensors, step: tf.Tensor, index: tf.Tensor
    ) -> list[tf.Tensor]:
        """This replica's part, in one pass, of the loss and of its gradient for each weight."""
        replicas = self._strategy.num_replicas_in_sync
        share = index * replicas + _replica_id()
        rows = tf.range(tf.shape(batch[features.IDS])[0])[share :: replicas * self._spec.accumulate]
        weights, own = self.task.weights(batch, self._class_weights), _take(batch, rows)
        # Dropout depends on the seed, step and share alone: it has no state to save or to share.
        key = tf.random.stateless_uniform([], [self._spec.seed, step], None, None, tf.int32)
        seed = tf.stack([key, share * DRAWS_PER_PASS])
        mode = self._mode._replace(seed=seed, dropout=self._spec.dropout)
        with tf.GradientTape() as tape:
            logits = self._network.logits(own, mode)
            losses = self.task.losses(logits, own) * tf.gather(weights, rows)
            loss = tf.math.divide_no_nan(tf.reduce_sum(losses), tf.reduce_sum(weights))
            scaled = loss * tf.stop_gradient(self.optimizer.loss_scale)
        gradients = tape.gradient(scaled, list(self.optimizer.weights))
        return [
            loss,
            *(
                tf.zeros(weight.shape) if gradient is None else tf.reshape(gradient, weight.shape)
                for gradient, weight in zip(gradients, self.optimizer.weights, strict=True)
            ),
        ]

    def _logits(self, *sequences: tf.Tensor) -> tf.Tensor:
        """Each row's logits, in order, from whichever replica took the row."""
        batch = dict(zip(self.task.FED, sequences, strict=True))

        def on_replica() -> tf.Tensor:
            count = tf.shape(batch[features.IDS])[0]
            rows = tf.range(count)[_replica_id() :: self._strategy.num_replicas_in_sync]
            logits = self._network.logits(_take(batch, rows), self._mode)
            return tf.math.unsorted_segment_sum(logits, rows, count)

        return self._strategy.reduce("SUM", self._strategy.run(on_replica), axis=None)


def _replica_id() -> tf.Tensor:
    return tf.distribute.get_replica_context().replica_id_in_sync_group


def _take(batch: features.Tensors, rows: tf.Tensor) -> features.Tensors:
    return {name: tf.gather(values, rows) for name, values in batch.items()}
