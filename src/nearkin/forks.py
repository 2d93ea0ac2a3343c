"""What a forked child needs. It has its parent's memory, but none of its threads."""

import os
import threading
from collections.abc import Callable
from weakref import WeakSet

_FIRST_PROCESS = os.getpid()
_locks: "WeakSet[threading.Lock]" = WeakSet()


def is_forked() -> bool:
    return os.getpid() != _FIRST_PROCESS


def at_fork(**handlers: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**handlers)


def fork_safe_lock() -> "threading.Lock":
    """Return a lock that a child finds open. What it guards must be whole at every moment."""
    lock = threading.Lock()
    _locks.add(lock)
    return lock


def _open_locks() -> None:
    for lock in _locks:
        if lock.locked():
            lock.release()


at_fork(after_in_child=_open_locks)
