"""saved_model/: the transform graph and the model as one SavedModel."""

from collections.abc import Callable, Mapping

import tensorflow as tf
import tensorflow_transform as tft

from tokenmill import files
from tokenmill.trainer.dataset import Dataset, pad_batch
from tokenmill.trainer.network import Mode, Network
from tokenmill.trainer.task import Run, Task
from tokenmill.transforms import features

_WINDOWS_AT_ONCE = 48


def save(
    network: Network, task: Task, own: Mapping[str, Callable], dataset: Dataset, folder: str
) -> tf.Module:
    """Takes the task's `own` functions. Returns what it saved, which runs on this worker alone."""
    columns, pad_id = dataset.spec["text"], dataset.tokenizer.pad_id
    module = tf.Module()
    module.graph = tft.TFTransformOutput(dataset.folder).transform_features_layer()
    module.weights = [weight.value for weight in network.weights.values()]

    def function(*specs: tf.TensorSpec) -> Callable:
        return tf.function(input_signature=specs, autograph=False)

    def strings(name: str) -> tf.TensorSpec:
        return tf.TensorSpec([None], tf.string, name)

    @function(*(tf.TensorSpec([None, None], tf.int64, name) for name in task.FED))
    def logits(*sequences: tf.Tensor) -> tf.Tensor:
        return network.logits(dict(zip(task.FED, sequences, strict=True)), Mode())

    def encode(*texts: tf.Tensor) -> features.Tensors:
        return pad_batch(module.graph(dict(zip(columns, texts, strict=True))), pad_id)

    def logits_of(batch: features.Tensors) -> tf.Tensor:
        sequences = [batch[name] for name in task.FED]
        is_windowed = features.WINDOW in task.FEATURES
        return _in_turns(logits, sequences) if is_windowed else logits(*sequences)

    run, text_specs = Run(encode, logits_of, module), list(map(strings, _text_inputs(len(columns))))

    @function(*text_specs)
    def serve_text(*texts: tf.Tensor) -> dict[str, tf.Tensor]:
        return task.serve(texts, run)

    @function(strings("examples"))
    def serve_examples(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        return serve_text(*task.parse_examples(examples, columns))

    signatures = {"serve_text": serve_text, **task.signatures(text_specs, run)}
    functions = {"logits": logits, **own, **signatures}
    for name, traced in functions.items():
        setattr(module, name, traced)
    files.delete_folder(folder)
    tf.saved_model.save(module, folder, {"serving_default": serve_examples, **signatures})
    return module


def _in_turns(logits: Callable, sequences: list[tf.Tensor]) -> tf.Tensor:
    """One long text may make thousands of windows, which would not fit in memory at once."""
    turns = tf.maximum(1, -(-tf.shape(sequences[0])[0] // _WINDOWS_AT_ONCE))

    def take_turn(turn: tf.Tensor, done: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        rows = slice(turn * _WINDOWS_AT_ONCE, (turn + 1) * _WINDOWS_AT_ONCE)
        return turn + 1, done.write(turn, logits(*(sequence[rows] for sequence in sequences)))

    start = 0, tf.TensorArray(tf.float32, turns, infer_shape=False)
    done = tf.while_loop(lambda turn, _: turn < turns, take_turn, start, parallel_iterations=1)[1]
    return tf.ensure_shape(done.concat(), [None, None, None])


def _text_inputs(count: int) -> list[str]:
    """The inputs of `serve_text`. A column's own name need not be a legal name for a tensor."""
    return ["text", *(f"text_{number}" for number in range(2, count + 1))]
