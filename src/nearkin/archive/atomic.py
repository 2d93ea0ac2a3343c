"""Write a file so that a failure leaves the old one as it was."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which then replaces the file and takes over its permissions."""
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        yield path
        return
    target = path.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder to hold {os.fspath(path)!r}. Make it first.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".nearkin-") as folder:
        draft = Path(folder, "draft")
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace the file whole or not at all."""
    with replacing(path) as draft:
        draft.write_bytes(content)
