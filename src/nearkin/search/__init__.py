"""Exact nearest-neighbour search over arrays."""

from nearkin.search.index import Index, restore_index
from nearkin.search.merging import without_own
from nearkin.search.pairwise import distances
from nearkin.search.threads import run_tasks, usable_threads

__all__ = ["Index", "distances", "restore_index", "run_tasks", "usable_threads", "without_own"]
