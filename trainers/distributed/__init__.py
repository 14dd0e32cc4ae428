"""What all training shares: Ray Train, DeepSpeed and checkpoints."""
