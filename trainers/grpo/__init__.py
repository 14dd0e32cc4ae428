"""Reinforcement of short, right answers."""
