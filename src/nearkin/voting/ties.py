"""Find each query's k nearest rows, with the k-th place shared by all rows tied for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from nearkin.search import Index, without_own

if TYPE_CHECKING:
    from scipy import sparse

Points: TypeAlias = "np.ndarray | sparse.csr_array"

# Scaling rounds, so rows that are equally far in the table can differ in the last digits.
_TIE_TOLERANCE = 1e-10
_PLACE_TOLERANCE = 1e-6  # likewise for a sum of fractional counts
# Bounds the (query, neighbour) pairs held at once. In a tie, every row may be a neighbour.
PAIRS_AT_ONCE = 4_000_000
_HASHED_AT_ONCE = 200_000


@dataclass
class Neighbourhoods:
    """The neighbours of some queries: query i owns `starts[i]:starts[i + 1]`, nearest first."""

    queries: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    distances: np.ndarray
    shares: np.ndarray  # 1, or less for the rows that share the k-th place

    def spread(self, per_query: np.ndarray) -> np.ndarray:
        """Line one value for each query up with that query's neighbours."""
        return np.repeat(per_query, np.diff(self.starts))

    def total(self, per_neighbour: np.ndarray) -> np.ndarray:
        return np.add.reduceat(per_neighbour, self.starts[:-1])

    def cut(self, k: int, counts: np.ndarray | None = None) -> "Neighbourhoods":
        """Keep the nearest k places. A row that stands for several takes as many as it `counts`."""
        places = np.ones(len(self.rows)) if counts is None else counts[self.rows]
        # Capped, so that a heavy row costs the later queries no digits in the running sum.
        capped = np.minimum(places, k)
        taken_before = capped.cumsum() - capped
        taken_before -= self.spread(taken_before[self.starts[:-1]])
        has_place = taken_before < k - _PLACE_TOLERANCE
        last = self.starts[:-1] + self.total(has_place.astype(np.int64)) - 1
        edges = self.spread(self.distances[last])
        nearer = self.distances < edges * (1 - _TIE_TOLERANCE)
        kept = self.distances <= edges * (1 + _TIE_TOLERANCE)
        places_left = k - self.total(places * nearer)
        # With fewer rows than k, the last would take all the empty places.
        share = np.minimum(places_left / self.total(places * (kept & ~nearer)), 1)
        return Neighbourhoods(
            self.queries,
            np.append(0, self.total(kept.astype(np.int64)).cumsum()),
            self.rows[kept],
            np.where(nearer, self.distances, edges)[kept],
            np.where(nearer, 1.0, self.spread(share))[kept],
        )


def distinct_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first of each set of equal rows, in rising order, and each row's place there."""
    # Sorting whole rows is slow, so only those that share a hash are compared.
    firsts = np.arange(len(matrix))
    if len(matrix) > 1:
        _, place, counts = np.unique(_row_hashes(matrix), return_inverse=True, return_counts=True)
        if len(alike := np.flatnonzero(counts[place] > 1)):
            firsts[alike] = alike[_first_equal(matrix[alike], place[alike])]
    is_first = firsts == np.arange(len(matrix))
    return np.flatnonzero(is_first), (is_first.cumsum() - 1)[firsts]


def _row_hashes(matrix: np.ndarray) -> np.ndarray:
    width = matrix.shape[1]
    multipliers = np.random.default_rng(0).integers(2**63, size=width, dtype=np.uint64) * 2 + 1
    hashes = np.empty(len(matrix), np.uint64)
    step = max(_HASHED_AT_ONCE // width, 1)
    for start in range(0, len(matrix), step):
        bits = _bits(matrix[start : start + step])
        bits ^= bits >> np.uint64(32)  # Small whole numbers differ only in their high bits.
        hashes[start : start + step] = np.einsum("rc,c->r", bits, multipliers)
    return hashes


def _bits(matrix: np.ndarray) -> np.ndarray:
    return np.add(matrix, 0.0, dtype=np.float64).view(np.uint64)  # Adding makes -0.0 into 0.0.


def _first_equal(matrix: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """Return the first row that equals each."""
    bits = _bits(matrix)
    _, firsts, place = np.unique(hashes, return_index=True, return_inverse=True)
    if (bits != bits[firsts[place]]).any():  # Different rows share a hash.
        _, firsts, place = np.unique(bits, axis=0, return_index=True, return_inverse=True)
    return firsts[place]


def count_others(
    index: Index,
    own: np.ndarray | None,
    groups: np.ndarray | None = None,
    allowed: np.ndarray | None = None,
) -> int:
    """Return how many rows every query has to choose from. See `nearest_others`."""
    if own is None:
        return len(index) if allowed is None else int(np.count_nonzero(allowed))
    return len(index) - (1 if groups is None else int(np.bincount(groups).max()))


def nearest_others(
    index: Index,
    points: Points,
    k: int,
    own: np.ndarray | None,
    groups: np.ndarray | None = None,
    allowed: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Search for exactly k rows, leaving out the row that `own` names for each query.

    If `groups` numbers the group of each indexed row, that row's whole group is left out.
    In place of `own`, `allowed` may mark the only rows that can be found.
    """
    if own is None:
        return index.search(points, k=k, allowed=allowed)
    if groups is not None:
        return index.search(points, k=k, groups=groups, query_groups=groups[own])
    return without_own(index.search(points, k=k + 1), own)


def neighbourhoods(
    index: Index,
    points: Points,
    k: int,
    own: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    allowed: np.ndarray | None = None,
) -> Iterator[Neighbourhoods]:
    """Yield every query once, in any order. Each one's shares add up to k."""
    available = count_others(index, own, groups, allowed)
    distances, rows = nearest_others(index, points, min(k + 1, available), own, groups, allowed)
    edges = distances[:, k - 1]
    is_tied = np.zeros(len(edges), bool)
    if k < available:
        is_tied = distances[:, k] <= edges * (1 + _TIE_TOLERANCE)
    if len(clear := np.flatnonzero(~is_tied)):
        yield Neighbourhoods(
            clear,
            np.arange(len(clear) + 1) * k,
            rows[clear, :k].ravel(),
            distances[clear, :k].ravel(),
            np.ones(len(clear) * k),
        )
    tied = np.flatnonzero(is_tied)
    step = max(1, PAIRS_AT_ONCE // count_others(index, None, None, allowed))
    for start in range(0, len(tied), step):
        queries = tied[start : start + step]
        radii = edges[queries] * (1 + _TIE_TOLERANCE)
        graph = index.within(points[queries], radius=radii, allowed=allowed)
        owners = np.repeat(np.arange(len(queries)), np.diff(graph.indptr))
        kept: np.ndarray | slice = slice(None)
        if own is not None and groups is not None:
            kept = groups[graph.indices] != groups[own[queries]][owners]
        elif own is not None:
            kept = graph.indices != own[queries][owners]
        owners = owners[kept]
        sizes = np.bincount(owners)
        edge = edges[queries][owners]
        on_edge = graph.data[kept] >= edge * (1 - _TIE_TOLERANCE)
        n_tied = np.bincount(owners, on_edge)
        share = (k - (sizes - n_tied)) / n_tied
        yield Neighbourhoods(
            queries,
            np.append(0, sizes.cumsum()),
            graph.indices[kept],
            np.where(on_edge, edge, graph.data[kept]),
            np.where(on_edge, share[owners], 1.0),
        )
