"""The description of a team, and what can be done with one."""
