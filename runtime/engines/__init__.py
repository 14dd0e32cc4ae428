"""The engines, which all have one method: generate."""
