"""What a forked child needs. It has its parent's memory, but none of its threads."""

import functools
import os
import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import TypeVar
from weakref import WeakSet

Value = TypeVar("Value")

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


class cached_property(functools.cached_property[Value]):  # noqa: TID251
    """Without the lock that it has up to Python 3.11, which a child could find held for ever."""

    def __set_name__(self, owner: type, name: str) -> None:
        super().__set_name__(owner, name)
        self.lock = nullcontext()


def _open_locks() -> None:
    for lock in _locks:
        if lock.locked():
            lock.release()


at_fork(after_in_child=_open_locks)
