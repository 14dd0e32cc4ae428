"""A debate: its speakers, protocols, prompts, verdicts and record."""
