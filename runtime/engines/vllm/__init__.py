"""The embedded engine for a GPU, and its steering plugin."""
