"""Keep frames on disk until they are needed, so that a file of any length fits in memory."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO

import polars as pl


class Shelf:
    """Frames in one temporary file. It has no name, so even a killed process leaves nothing."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def put(self, frame: pl.DataFrame) -> Callable[[], pl.DataFrame]:
        """Store a frame, and return the function that reads it back."""
        frame.write_ipc(packed := io.BytesIO(), compression="lz4")
        start = self._file.seek(0, os.SEEK_END)
        size = self._file.write(packed.getbuffer())
        return lambda: self._read(start, size)

    def _read(self, start: int, size: int) -> pl.DataFrame:
        self._file.seek(start)
        return pl.read_ipc(self._file.read(size))


@contextmanager
def temporary_shelf() -> Iterator[Shelf]:
    with TemporaryFile() as file:
        yield Shelf(file)
