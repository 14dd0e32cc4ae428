"""The embedded engine for a CPU."""
