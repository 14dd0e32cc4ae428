"""What runs a model's output."""
