"""What happens to text, as TensorFlow graph code: tokenizers, segments, one module per task."""
