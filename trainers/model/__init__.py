"""The model in training."""
