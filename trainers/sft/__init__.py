"""Supervised fine-tuning on debates."""
