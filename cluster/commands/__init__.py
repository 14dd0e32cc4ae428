"""The commands, one file for each family. Each imports what it needs only when it runs."""
