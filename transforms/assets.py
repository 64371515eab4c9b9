"""Files that travel inside the graph."""

import posixpath

import tensorflow as tf
import tensorflow_transform as tft


def attach(key: str, path: str) -> None:
    """Copies a file into the graph's assets, where TFTransformOutput finds it by its key."""
    tft.make_and_track_object(lambda: tf.saved_model.Asset(path), name=key)
    tft.annotate_asset(key, posixpath.basename(path))
