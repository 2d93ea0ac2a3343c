"""Run the command line in this process, or as a program."""

import json
import sys

from typer.testing import CliRunner

from nearkin.cli.app import app

PROGRAM = [sys.executable, "-m", "nearkin"]


def invoke(*words, stdin=None):
    return CliRunner().invoke(app, list(map(str, words)), input=stdin, catch_exceptions=False)


def run(*words, status=0, stdin=None):
    result = invoke(*words, stdin=stdin)
    assert result.exit_code == status, result.stderr
    return result


def records(*words, **options):
    return json.loads(run(*words, "--format", "json", **options).stdout)
