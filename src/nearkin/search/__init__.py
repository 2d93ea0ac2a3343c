"""Exact nearest-neighbour search over arrays."""

from nearkin.search.index import Index, radius_graph, restore_index
from nearkin.search.pairwise import distances
from nearkin.search.runtime.threads import run_tasks, usable_threads
from nearkin.search.segments.merging import without_own

__all__ = [
    "Index",
    "distances",
    "radius_graph",
    "restore_index",
    "run_tasks",
    "usable_threads",
    "without_own",
]
