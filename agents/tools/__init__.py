"""What an agent can use in a turn: Python in a sandbox, and a user's functions."""
