"""Write a file so that a failure leaves the old one as it was, and nobody gains access to it."""

import errno
import os
import platform
import re
import secrets
import shutil
import stat
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import psutil

_DRAFT = re.compile(r"\.nearkin-(?P<host>[0-9a-f]{8})-(?P<pid>[0-9]{1,9})-[0-9a-f]+\.draft")
_ABANDONED_AFTER = 24 * 3600  # seconds; for a draft whose writer cannot be looked up
_ACCESS_LIST = "system.posix_acl_access"
_MOST_LINKS = 40
_MAPPED_FILES_STAY = os.name == "nt"  # Windows lets them be renamed, but not replaced.


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write. It then replaces the file, or is added to the stream, at `path`."""
    if is_stream(path):
        with tempfile.TemporaryDirectory(prefix="nearkin-") as folder:
            yield (draft := Path(folder, "draft"))
            with draft.open("rb") as content, open_stream(path) as stream:
                shutil.copyfileobj(content, stream)
        return

    target = path.resolve()
    _check_writable(path, target)
    _clear_abandoned_drafts(target.parent)
    # Beside the target, since on Windows a private folder passes its permissions on.
    draft = _draft_beside(target)
    try:
        draft.touch(mode=0o600 if target.exists() else 0o666, exist_ok=False)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            _copy_access(target, draft)
        _put_in_place(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _draft_beside(target: Path) -> Path:
    return target.with_name(f".nearkin-{_host()}-{os.getpid()}-{secrets.token_hex(6)}.draft")


def _put_in_place(draft: Path, target: Path) -> None:
    try:
        draft.replace(target)
    except PermissionError:
        if not _MAPPED_FILES_STAY or not target.exists():
            raise
        old = target.replace(_draft_beside(target))
        try:
            draft.replace(target)
        except BaseException:
            old.replace(target)
            raise
        with suppress(OSError):  # While it is mapped it stays, to be cleared as a draft later.
            old.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    """Replace the file whole or not at all."""
    with replacing(path) as draft:
        draft.write_bytes(content)


def is_stream(path: Path) -> bool:
    """Tell whether `path` is a pipe, a device, or something already open, as /dev/stdout is."""
    return _descriptor(path) is not None or (path.exists() and not path.is_file())


def open_stream(path: Path) -> IO[bytes]:
    """Open a stream for writing, without disturbing what it already holds."""
    descriptor = _descriptor(path)
    return path.open("ab") if descriptor is None else open(descriptor, "wb", closefd=False)


def _descriptor(path: Path) -> int | None:
    """Return the file descriptor of this process that `path` leads to, if there is one."""
    descriptors = {Path("/dev/fd"), Path("/proc/self/fd").resolve()}
    for _ in range(_MOST_LINKS):
        if path.name.isdecimal() and path.parent.resolve() in descriptors:
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _check_writable(path: Path, target: Path) -> None:
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder to hold {os.fspath(path)!r}. Make it first.")
    # Renaming asks only the folder's permission, and os.access allows an administrator anything.
    if target.exists() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "The file is read-only", os.fspath(path))


def _host() -> str:
    return f"{zlib.crc32(platform.node().encode()):08x}"


def _clear_abandoned_drafts(folder: Path) -> None:
    """Remove what writers that were killed left behind."""
    for draft in folder.glob(".nearkin-*.draft"):
        if writer := _DRAFT.fullmatch(draft.name):
            has_ended = writer["host"] == _host() and not psutil.pid_exists(int(writer["pid"]))
            with suppress(OSError):  # Another process was quicker, or the draft is not ours.
                if has_ended or time.time() - draft.stat().st_mtime > _ABANDONED_AFTER:
                    draft.unlink()


def _copy_access(old: Path, new: Path) -> None:
    """Give `new` the owner, group and permissions of `old`, or else narrower ones."""
    status = old.stat()
    mode = stat.S_IMODE(status.st_mode)
    if hasattr(os, "chown"):
        for owner, group in [(-1, status.st_gid), (status.st_uid, -1)]:
            with suppress(OSError):
                os.chown(new, owner, group)
    keeps_group = new.stat().st_gid == status.st_gid

    access_list = None
    if hasattr(os, "getxattr"):
        with suppress(OSError):  # Most files have none.
            os.removexattr(new, _ACCESS_LIST)  # inherited from the folder
        with suppress(OSError):
            access_list = os.getxattr(old, _ACCESS_LIST)
    if access_list and keeps_group:
        os.setxattr(new, _ACCESS_LIST, access_list)
    elif not keeps_group:
        # People move between "group" and "others", so each gets what both were allowed.
        common = 0 if access_list else (mode >> 3) & mode & 0o7
        mode = (mode & 0o700) | (common << 3) | common
    new.chmod(mode)
