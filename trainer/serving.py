"""saved_model/: the transform graph and the model as one SavedModel."""

from collections.abc import Callable

import tensorflow as tf
import tensorflow_transform as tft

from tokenmill import files
from tokenmill.trainer.dataset import Dataset, pad_batch
from tokenmill.trainer.encoder import Encoder
from tokenmill.trainer.packing import pack
from tokenmill.transforms import features


def save(encoder: Encoder, dataset: Dataset, folder: str) -> None:
    columns, pad_id = dataset.spec["text"], dataset.tokenizer.pad_id
    module = tf.Module()
    module.graph = tft.TFTransformOutput(dataset.folder).transform_features_layer()
    module.weights = [weight.value for weight in encoder.weights.values()]

    def function(*specs: tf.TensorSpec) -> Callable:
        return tf.function(input_signature=specs, autograph=False)

    def strings(name: str) -> tf.TensorSpec:
        return tf.TensorSpec([None], tf.string, name)

    @function(*(tf.TensorSpec([None, None], tf.int64, name) for name in features.SEQUENCES))
    def logits(*sequences: tf.Tensor) -> tf.Tensor:
        return encoder.logits(pack(dict(zip(features.SEQUENCES, sequences, strict=True)), groups=1))

    @function(*map(strings, _text_inputs(len(columns))))
    def serve_text(*texts: tf.Tensor) -> dict[str, tf.Tensor]:
        batch = pad_batch(module.graph(dict(zip(columns, texts, strict=True))), pad_id)
        return dataset.task.serve(logits(*map(batch.get, features.SEQUENCES)), dataset.labels)

    @function(strings("examples"))
    def serve_examples(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        raw = tf.io.parse_example(
            examples, dict.fromkeys(columns, tf.io.FixedLenFeature([], tf.string))
        )
        return serve_text(*map(raw.get, columns))

    module.logits, module.serve_text = logits, serve_text
    files.delete_folder(folder)
    tf.saved_model.save(
        module, folder, {"serving_default": serve_examples, "serve_text": serve_text}
    )


def _text_inputs(count: int) -> list[str]:
    """The inputs of `serve_text`. A column's own name need not be a legal name for a tensor."""
    return ["text", *(f"text_{number}" for number in range(2, count + 1))]
