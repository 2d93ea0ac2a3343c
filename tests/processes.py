"""Run Python code in a fresh process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

TESTS = Path(__file__).parent


def start(code, **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(TESTS), *sys.path])} | variables
    command, pipe = [sys.executable, "-c", textwrap.dedent(code)], subprocess.PIPE
    return subprocess.Popen(command, env=environment, stdout=pipe, stderr=pipe, text=True)


def finish(process, status=0):
    """Return what the process printed, once it has ended with this status."""
    try:
        output, errors = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == status, output[-3000:] + errors[-3000:]
    return errors if status else output


def run(code, **variables):
    return finish(start(code, **variables))
