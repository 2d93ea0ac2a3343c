"""Refuse a result that cannot fit in memory, before the system has to end the process for it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

_ALWAYS_FITS = 2**27
_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
# By controller, which version 2 leaves blank: the files of the limit and of the use, and the
# prefix of the statistics.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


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
    free = [psutil.virtual_memory().available + psutil.swap_memory().free]
    free += _free_in_cgroups()
    if hasattr(process, "rlimit") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        free.append(limit - process.memory_info().vms)
    return max(min(free), 0)


def _free_in_cgroups() -> Iterator[int]:
    """What is left under each limit on the process's own cgroup, and on those around it."""
    lines = []
    with suppress(OSError):  # Only Linux has them.
        lines = _OWN_CGROUPS.read_text().splitlines()
    for line in lines:
        _, controller, name = line.split(":", 2)
        if controller in _CGROUP_FILES:
            own = Path(name.lstrip("/"))
            for group in (own, *own.parents):
                # A container may see its own group as the root, and no limit is written "max".
                with suppress(OSError, ValueError):
                    yield _free_in(_CGROUP_ROOT / controller / group, *_CGROUP_FILES[controller])


def _free_in(folder: Path, limit_file: str, use_file: str, prefix: str) -> int:
    limit = int((folder / limit_file).read_text())
    used = int((folder / use_file).read_text())  # By all of the group's processes.
    statistics = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    # Cached files make way when memory is needed.
    cached = sum(int(statistics.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
    return limit - used + cached
