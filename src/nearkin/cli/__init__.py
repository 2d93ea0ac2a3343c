"""The `nearkin` command. Heavy libraries load only once a command runs, so help is quick."""

from nearkin.cli.app import main

__all__ = ["main"]
