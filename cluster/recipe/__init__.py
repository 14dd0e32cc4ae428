"""Reading and storing recipes."""
