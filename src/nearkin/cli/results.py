"""Send a result to standard output or a file."""

import os
import shutil
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

import numpy as np
import polars as pl

from nearkin.archive.atomic import write_atomically
from nearkin.cli.options import Output
from nearkin.cli.terminal import printable, render
from nearkin.table_io import writing
from nearkin.table_io.messages import OptionError, counted, listing, remark
from nearkin.table_io.names import free_name

_WRITERS: dict[str, Callable[[pl.DataFrame], str | bytes]] = {
    "csv": writing.to_csv,
    "tsv": lambda frame: writing.to_csv(frame, "\t"),
    "json": writing.to_json,
    "jsonl": lambda frame: writing.to_json(frame, lines=True),
    "xlsx": writing.to_xlsx,
    "parquet": writing.to_parquet,
    "txt": lambda frame: render(frame, None)[0],
}


class Destination:
    """Where a result goes, checked before any work is done."""

    def __init__(self, output: Output, inputs: Iterable[str | None] = ()) -> None:
        self.path = output.output and output.output.expanduser()
        if self.path == Path("-"):
            self.path = None
        stated: str | None = "txt" if output.format == "table" else output.format
        if self.path is None:
            self.form = stated or "txt"
            return
        extension = self.path.suffix.lower().removeprefix(".")
        self.form = stated or extension
        if self.form not in _WRITERS or (extension in ("xlsx", "parquet") and stated):
            raise OptionError(
                f"Cannot tell which format -o {self.path} should have. Use --format, or else one "
                f"of the extensions {listing(_WRITERS)}."
            )
        if self.path.is_dir() or not self.path.parent.is_dir():
            raise OptionError(f"-o {self.path} is not a file in a folder that exists. Name one.")
        for source in filter(None, inputs):
            if _is_same_file(self.path, source):
                raise OptionError(f"-o {self.path} would replace an input. Choose another name.")

    def send(
        self, frame: pl.DataFrame, first: Collection[str] = (), rows: np.ndarray | None = None
    ) -> None:
        """Write the result. A table on screen gets `rows` as numbers, and keeps `first` in view."""
        if self.path is not None:
            content = _WRITERS[self.form](frame)
            try:
                write_atomically(
                    self.path, content.encode() if isinstance(content, str) else content
                )
            except OSError as error:  # it would name the draft, which the user never saw
                raise OSError(error.errno, error.strerror, str(self.path)) from None
            remark(f"Wrote {counted(frame.height, 'row')} to {self.path}.")
        elif self.form == "txt":
            _print_table(frame, first, rows)
        else:
            text = str(_WRITERS[self.form](frame))
            if sys.stdout.isatty():
                text = "\n".join(map(printable, text.split("\n")))
            sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()


def _is_same_file(path: Path, source: str) -> bool:
    try:
        read = os.fstat(sys.stdin.fileno()) if source == "-" else Path(source).expanduser().stat()
        return path.is_file() and os.path.samestat(path.stat(), read)
    except OSError:
        return False


def _print_table(frame: pl.DataFrame, first: Collection[str], rows: np.ndarray | None) -> None:
    if rows is not None:
        numbers = pl.Series(free_name("row", frame.columns), rows)
        frame, first = frame.select(numbers, pl.all()), [numbers.name, *first]
    text, hidden = render(frame, shutil.get_terminal_size().columns, first)
    encoding = sys.stdout.encoding
    print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
    if hidden:
        remark(f"{counted(hidden, 'more column')} did not fit. --format csv shows everything.")


def in_own_words(frame: pl.DataFrame, words: Mapping[str, Mapping[bool, str]]) -> pl.DataFrame:
    """Write yes and no, or the like, where the file did."""
    return frame.with_columns(
        frame[name].replace_strict(
            {True: "True", False: "False"} | dict(spelling), default=None, return_dtype=pl.String
        )
        for name, spelling in words.items()
        if name in frame and not {word.lower() for word in spelling.values()} <= {"true", "false"}
    )
