"""Steering vectors: what they are, their files, and applying them."""
