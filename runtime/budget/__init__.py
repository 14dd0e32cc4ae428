"""Holding a run to its budget: each call is reserved before it is made, and settled afterwards."""
