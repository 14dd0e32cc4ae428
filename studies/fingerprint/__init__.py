"""Whether a text gives its author away, and what that does to a debate."""
