"""The `moot` command. Each subcommand imports what it needs only when it runs."""

from .app import main

__all__ = ["main"]
