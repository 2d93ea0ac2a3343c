"""Refuse a result that cannot fit in memory, before the system has to end the process for it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_ALWAYS_FITS = 2**27
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class TooLargeError(MemoryError, ValueError):
    """A request whose result would not fit in memory."""


def refuse_oversize(size: int, subject: Callable[[], str], remedy: str) -> None:
    """Raise if `size` more bytes are not to be had. `subject` says what they are for."""
    if size > _ALWAYS_FITS and size > (free := free_bytes()):
        raise TooLargeError(
            f"{subject()} would take more memory than the {free / 1e9:,.1f} GB that is free. "
            + remedy
        )


def free_bytes() -> int:
    """What the machine has left, within the limits of the container and the process."""
    import psutil  # Small results never need it.

    process = psutil.Process()
    used = process.memory_info()
    free = [psutil.virtual_memory().available + psutil.swap_memory().free]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # There is no such file, or it says "max".
            free.append(int(Path(path).read_text()) - (used.rss - used.shared))
    if hasattr(process, "rlimit") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free.append(limit - used.vms)
    return max(min(free), 0)
