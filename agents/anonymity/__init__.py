"""Hiding who wrote what."""
