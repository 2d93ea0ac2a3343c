"""Exact nearest-neighbour search over arrays."""

from nearkin.search.index import Index
from nearkin.search.pairwise import distances

__all__ = ["Index", "distances"]
