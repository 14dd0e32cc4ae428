"""Preference training on the replies that won and lost a debate."""
