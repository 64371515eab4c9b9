"""The pipelines, and the runners that they run on."""

# A worker that unpickles any step imports this package, and needs these ops to load a graph.
import tensorflow_text  # noqa: F401
