"""Keeping models loaded: what they need, where they run, and recovery when one is lost."""
