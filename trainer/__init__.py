"""Fine-tuning, evaluation and serving, from what a preprocessing job wrote."""

# Every stored graph needs these ops in order to load.
import tensorflow_text  # noqa: F401
