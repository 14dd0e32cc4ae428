"""Keeping a student able to chat, and measuring whether it still can."""
