"""Find each query's k nearest rows, with the k-th place shared by all rows tied for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.search import Index

# Scaling rounds, so rows that are equally far in the table can differ in the last digits.
_TIE_TOLERANCE = 1e-10
_PLACE_TOLERANCE = 1e-6  # likewise for a sum of fractional copies
# Bounds the (query, neighbour) pairs held at once. In a tie, every row may be a neighbour.
PAIRS_AT_ONCE = 4_000_000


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

    def cut(self, k: int, copies: np.ndarray | None = None) -> "Neighbourhoods":
        """Keep the nearest k places, of which a row takes as many as it has `copies`."""
        places = np.ones(len(self.rows)) if copies is None else copies[self.rows]
        # Capped, so that a heavy row costs the later queries no digits in the running sum.
        capped = np.minimum(places, k)
        before = capped.cumsum() - capped
        before -= self.spread(before[self.starts[:-1]])
        last = self.starts[:-1] + self.total((before < k - _PLACE_TOLERANCE).astype(np.int64)) - 1
        edges = self.spread(self.distances[last])
        nearer = self.distances < edges * (1 - _TIE_TOLERANCE)
        kept = self.distances <= edges * (1 + _TIE_TOLERANCE)
        share = (k - self.total(places * nearer)) / self.total(places * (kept & ~nearer))
        return Neighbourhoods(
            self.queries,
            np.append(0, self.total(kept.astype(np.int64)).cumsum()),
            self.rows[kept],
            np.where(nearer, self.distances, edges)[kept],
            np.where(nearer, 1.0, self.spread(share))[kept],
        )


def distinct_rows(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first of each set of equal rows, and each row's place among those."""
    whole = np.ascontiguousarray(cells).view(f"V{cells.itemsize * cells.shape[1]}").ravel()
    _, firsts, places = np.unique(whole, return_index=True, return_inverse=True)
    return firsts, places


def nearest_others(
    index: Index, points: Any, k: int, own: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Search for exactly k rows, leaving out the row that `own` names for each query."""
    if own is None:
        return index.search(points, k=k)
    distances, rows = index.search(points, k=k + 1)
    others = rows != own[:, None]
    others[:, -1] &= ~others.all(axis=1)  # Its own row is further off, or behind its copies.
    return distances[others].reshape(-1, k), rows[others].reshape(-1, k)


def neighbourhoods(
    index: Index, points: Any, k: int, own: np.ndarray | None = None
) -> Iterator[Neighbourhoods]:
    """Yield every query once, in any order. Each one's shares add up to k."""
    available = len(index) - (own is not None)
    distances, found = nearest_others(index, points, min(k + 1, available), own)
    edges = distances[:, k - 1]
    reach = edges * (1 + _TIE_TOLERANCE)
    tied = distances[:, k] <= reach if k < available else np.zeros(len(edges), bool)
    if len(clear := np.flatnonzero(~tied)):
        yield Neighbourhoods(
            clear,
            np.arange(len(clear) + 1) * k,
            found[clear, :k].ravel(),
            distances[clear, :k].ravel(),
            np.ones(len(clear) * k),
        )
    crowded, step = np.flatnonzero(tied), max(1, PAIRS_AT_ONCE // len(index))
    for start in range(0, len(crowded), step):
        queries = crowded[start : start + step]
        graph = index.within(points[queries], radius=reach[queries])
        owners = np.repeat(np.arange(len(queries)), np.diff(graph.indptr))
        kept = slice(None) if own is None else graph.indices != own[queries][owners]
        owners, rows, apart = owners[kept], graph.indices[kept], graph.data[kept]
        counts, edge = np.bincount(owners), edges[queries][owners]
        on_edge = apart >= edge * (1 - _TIE_TOLERANCE)
        n_tied = np.bincount(owners, on_edge)
        share = (k - (counts - n_tied)) / n_tied
        yield Neighbourhoods(
            queries,
            np.append(0, counts.cumsum()),
            rows,
            np.where(on_edge, edge, apart),
            np.where(on_edge, share[owners], 1.0),
        )
