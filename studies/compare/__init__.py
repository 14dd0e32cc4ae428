"""Runs side by side, paired by problem."""
