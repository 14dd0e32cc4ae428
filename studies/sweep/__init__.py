"""Steering sweeps: what each strength of a vector does to a model's replies."""
