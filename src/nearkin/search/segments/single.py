"""The short way to the answer for one unfiltered dense query, as a service asks for it.

Each function returns None unless its request is plainly valid and suits this way. `Request` then
gives the same answer, or the error.
"""

from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.search import inputs
from nearkin.search.arrays import Counts, Neighbours
from nearkin.search.engines.radius import PairOrder, csr_line
from nearkin.search.engines.single import COUNT, NEAREST, WITHIN, WITHIN_BY_ROW
from nearkin.search.numbering import numbers_at
from nearkin.search.runtime.threads import Threads
from nearkin.search.segments.merging import with_empty_places
from nearkin.search.segments.snapshot import REJECTION_COST, SINGLE_CALL_COST, Snapshot

if TYPE_CHECKING:
    from nearkin.search.arrays import CsrArray

_MOST_K = 1024  # And the most rows within a radius.
_MOST_VALUES = 2**27  # Beyond this, a query may take so long that it has to watch for Ctrl-C.
_ROW_COST = 4  # Rough nanoseconds to scan a row that has no tree, besides those for its values.
_NUMBER_TYPES = {float, int, np.float64, np.float32, np.int64}
_COUNT_TYPES = {int, np.int64}

_Found = tuple[int, np.ndarray, np.ndarray]  # How many rows, their distances and their numbers.


def nearest(
    snapshot: Snapshot, queries: Any, k: int, max_distance: Any, threads: Threads
) -> Neighbours | None:
    if type(k) not in _COUNT_TYPES or not 0 < k <= _MOST_K:
        return None
    if max_distance is not None and not _is_radius(max_distance):
        return None
    bound = nan if max_distance is None else max_distance
    if not (found := _ask(snapshot, queries, NEAREST, k, bound, threads)):
        return None
    size, distances, rows = found
    if size == k:
        return distances[None], rows[None]
    if max_distance is None:
        return None
    return with_empty_places((distances[None], rows[None]), k)


def within(
    snapshot: Snapshot, queries: Any, radius: Any, order: PairOrder, threads: Threads
) -> "CsrArray | None":
    kind = WITHIN if order is PairOrder.DISTANCE else WITHIN_BY_ROW
    if _is_radius(radius) and (found := _ask(snapshot, queries, kind, _MOST_K, radius, threads)):
        return csr_line(found[1], found[2], snapshot.issued)
    return None


def count(snapshot: Snapshot, queries: Any, radius: Any, threads: Threads) -> Counts | None:
    if _is_radius(radius) and (found := _ask(snapshot, queries, COUNT, 1, radius, threads)):
        return np.array([found[0]], np.int64)
    return None


def _is_radius(radius: Any) -> bool:
    return type(radius) in _NUMBER_TYPES and radius >= 0


def _as_one_row(snapshot: Snapshot, queries: Any) -> np.ndarray | None:
    """The queries as an array of a stored type, if they are one row."""
    width = snapshot.spec.width
    if type(queries) is np.ndarray:
        if queries.shape != (width,) and queries.shape != (1, width):
            return None
        if queries.dtype in inputs.TYPE_CODES:
            return queries
    elif type(queries) not in (list, tuple) or len(queries) not in (1, width):
        return None
    matrix = snapshot.as_queries(queries)
    return inputs.as_storable(matrix) if len(matrix) == 1 else None


def _ask(
    snapshot: Snapshot, queries: Any, kind: int, k: int, bound: float, threads: Threads
) -> _Found | None:
    segments, spec = snapshot.segments, snapshot.spec
    if spec.sparse or not 0 < snapshot.size * spec.width <= _MOST_VALUES:
        return None
    if (query := _as_one_row(snapshot, queries)) is None:
        return None
    question = kind, k, query.dtype
    waste = -SINGLE_CALL_COST
    found = None
    for engine, numbers, size, eligible, *_ in segments:
        if not (single := engine.single()):
            return None
        if not (found or single.has_tree):
            spec.metric.checked(query.reshape(1, -1), "queries")
        if not (reply := single.ask(question, query, bound, eligible)):
            return None
        n_rows, distances, places, rejected = reply
        waste += SINGLE_CALL_COST + REJECTION_COST * rejected
        if not single.has_tree:
            waste += size * (_ROW_COST + spec.width / 4)
        if found is None and single.has_tree:
            starts_at_0 = type(numbers) is range and not numbers.start
            found = n_rows, distances, places if starts_at_0 else numbers_at(numbers, places)
        elif n_rows or found is None:
            found = _joined(found, (n_rows, distances, numbers_at(numbers, places)), kind, k)
        if kind == NEAREST and found[0] == k and len(segments) > 1:
            bound = found[1].item(-1)
    if waste and spec.recall is None:  # With a recall, a new build would give other answers.
        snapshot.note_waste(waste, threads)
    return found


def _joined(earlier: _Found | None, later: _Found, kind: int, k: int) -> _Found:
    """One answer of two. The later one has the higher row numbers, and may be in their order."""
    size, distances, rows = later
    if earlier:
        size += earlier[0]
        distances = np.concatenate((earlier[1], distances))
        rows = np.concatenate((earlier[2], rows))
    if kind in (COUNT, WITHIN_BY_ROW):
        return size, distances, rows
    order = distances.argsort(kind="stable")[: k if kind == NEAREST else None]
    return len(order), distances[order], rows[order]
