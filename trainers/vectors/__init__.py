"""Extracting steering vectors."""
