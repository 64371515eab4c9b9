"""Fine-tuning, evaluation and serving, from what a preprocessing job wrote."""
