"""Put remarks and errors on standard error, one line each, and set the exit status."""

import functools
import logging
import sys
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import typer

from nearkin.messages import OptionError, log, printable, shell_spelling


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)  # a progress bar may stand in for the stream


def _fail(cause: str, status: int) -> NoReturn:
    _say(f"Error: {cause}")
    raise typer.Exit(status)


class _Remarks(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(record.getMessage())


def reported(command: Callable[..., None]) -> Callable[..., None]:
    """Run a command so that bad data exits with 1 and a bad call with 2, with no traceback."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        log.addHandler(remarks := _Remarks())
        try:
            with shell_spelling(), warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: _say(f"Warning: {message}")
                command(**given)
        except BrokenPipeError:  # Typer exits quietly when the reader has seen enough
            raise
        except OptionError as error:
            _fail(str(error), 2)
        except OSError as error:
            if error.strerror:
                place = f": {error.filename}" if error.filename else ""
                _fail(f"{error.strerror}{place}. Check the path, its permissions and the disk.", 1)
            _fail(str(error), 1)
        except (ValueError, ImportError) as error:
            _fail(str(error), 1)
        except MemoryError:
            _fail("Out of memory. Use fewer rows, fewer columns or a smaller -k.", 1)
        finally:
            log.removeHandler(remarks)

    return run
