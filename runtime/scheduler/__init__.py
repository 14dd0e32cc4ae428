"""Holding many debates, and saving each."""
