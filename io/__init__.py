"""Files to Arrow batches and back: one module per format."""
