"""The `nearkin` command. Heavy libraries load only once a command runs, so help is quick."""

from nearkin.cli import evaluate_commands  # noqa: F401  (it adds its commands to the app)
from nearkin.cli.commands import main

__all__ = ["main"]
