"""Open a path, standard input or a stream as unpacked bytes that can be read again."""

import gzip
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from nearkin.messages import suggestion
from nearkin.table_io.limits import check_expansion

Source = str | os.PathLike[str] | IO[bytes] | IO[str]

_COPIED_AT_ONCE = 1 << 20


@contextmanager
def opened(source: Source) -> Iterator[IO[bytes]]:
    """Yield a seekable file. What comes from a pipe or gzip waits on disk, not in memory."""
    with ExitStack() as files:
        file: IO[Any]
        if not isinstance(source, str | os.PathLike):
            file = _copy(source, files.enter_context(TemporaryFile()))
        elif source == "-":
            file = _copy(sys.stdin.buffer, files.enter_context(TemporaryFile()))
        elif not (file := files.enter_context(_open(Path(source).expanduser()))).seekable():
            file = _copy(file, files.enter_context(TemporaryFile()))
        if peek(file, 2) == b"\x1f\x8b":
            file = _unpack(file, files.enter_context(TemporaryFile()))
        if not peek(file, 1):
            raise ValueError("The file is empty. Export or save it again.")
        yield file


def peek(file: IO[bytes], size: int) -> bytes:
    """Return the first bytes, and leave the file at its start."""
    file.seek(0)
    start = file.read(size)
    file.seek(0)
    return start


def size_of(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _open(path: Path) -> IO[bytes]:
    if path.is_dir():
        raise IsADirectoryError(f"{str(path)!r} is a folder. Name a file inside it.")
    try:
        return path.open("rb")
    except FileNotFoundError:
        beside = os.listdir(path.parent) if path.parent.is_dir() else []
        hint = suggestion(path.name, beside) or " Check the name and the folder."
        raise FileNotFoundError(f"There is no file {str(path)!r}.{hint}") from None


def _copy(stream: IO[Any], copy: IO[bytes]) -> IO[bytes]:
    while part := stream.read(_COPIED_AT_ONCE):
        copy.write(part.encode() if isinstance(part, str) else part)
    return copy


def _unpack(file: IO[bytes], copy: IO[bytes]) -> IO[bytes]:
    try:
        with gzip.open(file) as stream:
            while part := stream.read(_COPIED_AT_ONCE):
                check_expansion(file.tell(), stream.tell())
                copy.write(part)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"The gzip file is damaged ({error}). Copy it again.") from None
    return copy
