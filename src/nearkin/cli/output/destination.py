"""Send a result to standard output or a file."""

import io
import os
import shutil
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np
import polars as pl

from nearkin.archive.atomic import is_stream, open_stream, replacing
from nearkin.cli.options import Output
from nearkin.cli.output.terminal import render
from nearkin.messages import OptionError, counted, listing, printable, remark
from nearkin.schema.names import free_name
from nearkin.table_io.output import writing, xlsx

_WRITERS: dict[str, Callable[[writing.Batches, IO[bytes]], None]] = {
    "csv": writing.write_csv,
    "tsv": partial(writing.write_csv, separator="\t"),
    "json": writing.write_json,
    "jsonl": partial(writing.write_json, lines=True),
    "xlsx": xlsx.write_xlsx,
    "parquet": writing.write_parquet,
}
_EXTENSIONS = [*_WRITERS, "txt"]
_BINARY = ("xlsx", "parquet")


class Destination:
    """Where a result goes, checked before any work is done."""

    def __init__(self, output: Output, inputs: Iterable[str | None] = ()) -> None:
        to_file = output.output not in (None, Path("-"))
        self.path = output_path(output.output, inputs) if output.output and to_file else None
        self.is_terminal = self.path is None and sys.stdout.isatty()
        self._hidden = 0
        stated: str | None = "txt" if output.format == "table" else output.format
        extension = self.path.suffix.lower().removeprefix(".") if self.path else "txt"
        if self.path and not extension and is_stream(self.path):
            extension = "txt"
        self.form = stated or extension
        if self.form not in _EXTENSIONS or (extension in _BINARY and self.form != extension):
            raise OptionError(
                f"Cannot tell which format -o {self.path} should have. Use --format, or else one "
                f"of the extensions {listing(_EXTENSIONS)}."
            )
        if self.form in _BINARY and self.is_terminal:
            raise OptionError(f"A terminal cannot show {self.form}. Name a file with -o.")
        self.is_for_reading = self.form == "txt"  # by a person, and not by a program
        self.width = None if self.path else shutil.get_terminal_size().columns

    def send(
        self, frame: pl.DataFrame, first: Collection[str] = (), rows: np.ndarray | None = None
    ) -> None:
        """Write the result. A table to read gets `rows` as numbers, and keeps `first` in view."""
        if self.is_for_reading:
            self.send_text([self.table(frame, first, rows)])
        else:
            self.send_batches([frame])

    def table(
        self, frame: pl.DataFrame, first: Collection[str] = (), rows: np.ndarray | None = None
    ) -> str:
        """Lay out a table for `send_text`."""
        if rows is not None:
            numbers = pl.Series(free_name("row", frame.columns), rows)
            frame = frame.select(numbers, pl.all())
            first = [numbers.name, *first]
        text, hidden = render(frame, self.width, first)
        self._hidden = max(self._hidden, hidden)
        return text

    def send_text(self, texts: Iterable[str]) -> None:
        encoding = "utf-8" if self.path else sys.stdout.encoding
        with self.opened() as file:
            for text in texts:
                file.write(text.encode(encoding, "backslashreplace"))
        if self.path:
            remark(f"Wrote {self.path}.")
        if self._hidden:
            remark(f"{counted(self._hidden, 'more column')} did not fit. --format csv has all.")

    def send_batches(self, batches: writing.Batches) -> None:
        """Write the rows of a result as they are computed."""
        heights = []

        def counting() -> Iterator[pl.DataFrame]:
            for frame in batches:
                heights.append(frame.height)
                yield frame

        with self.opened() as file:
            _WRITERS[self.form](counting(), file)
        self.confirm(sum(heights))

    def confirm(self, n_rows: int) -> None:
        if self.path:
            remark(f"Wrote {counted(n_rows, 'row')} to {self.path}.")

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        """Yield the stream to write to. A file appears only once it is complete."""
        if self.path and is_stream(self.path):
            with _naming_failures(self.path), open_stream(self.path) as file:
                yield file
            return
        if self.path:
            with draft_of(self.path) as draft, draft.open("wb") as file:
                yield file
            return
        sys.stdout.flush()
        if self.is_terminal and not self.is_for_reading:
            yield (held := io.BytesIO())
            for line in held.getvalue().decode().removesuffix("\n").split("\n"):
                print("\t".join(map(printable, line.split("\t"))))
        else:
            yield sys.stdout.buffer
        sys.stdout.flush()


class ReportFile:
    """Where --report goes, checked before any work is done."""

    def __init__(self, path: Path, inputs: Collection[str | None], beside: Destination) -> None:
        if path.suffix.lower() not in (".html", ".htm"):
            raise OptionError(f"--report {path} would be a web page. End its name with .html.")
        self.path = output_path(path, inputs, "--report")
        if beside.path and self.path.resolve() == beside.path.resolve():
            raise OptionError(f"--report {path} would replace {beside.path}. Choose another name.")
        self.sources = [None if name in (None, "-") else Path(str(name)).name for name in inputs]
        self.source = ", ".join(filter(None, self.sources))

    def write(self, page: str) -> None:
        """Call it before the result is sent, so that a pipe that closes early cannot stop it."""
        with draft_of(self.path) as draft:
            draft.write_bytes(page.encode())
        remark(f"Wrote the report to {self.path}. It contains rows of the data.")


def output_path(path: Path, inputs: Iterable[str | None], flag: str = "-o") -> Path:
    """Return a path that may be written: a file, in a folder that exists, and none of `inputs`."""
    path = path.expanduser()
    if path.is_dir() or not path.parent.is_dir():
        raise OptionError(f"{flag} {path} is not a file in a folder that exists. Name one.")
    if any(_is_same_file(path, source) for source in inputs if source):
        raise OptionError(f"{flag} {path} would replace an input. Choose another name.")
    return path


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """Like `replacing`, but a failure names the file and not its draft, which nobody saw."""
    with _naming_failures(path), replacing(path) as draft:
        yield draft


@contextmanager
def _naming_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        kept = "The old file is unchanged." if path.is_file() else "Nothing was saved."
        raise OSError(
            f"Could not write {path}: {error.strerror or error}. {kept} "
            "Check the free space and the permissions, or choose another folder."
        ) from None


def _is_same_file(path: Path, source: str) -> bool:
    try:
        read = os.fstat(sys.stdin.fileno()) if source == "-" else Path(source).expanduser().stat()
        return path.is_file() and os.path.samestat(path.stat(), read)
    except OSError:
        return False
