"""The search for the best team under a budget."""
