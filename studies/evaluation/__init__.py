"""Comparing methods on held-out problems."""
