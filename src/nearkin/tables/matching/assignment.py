"""Give each query a row of its own: as many as can have one, at the least total distance.

Each query has a few of its nearest rows as candidates, and a stand-in for all its other rows, at
the distance of the nearest of those. A stand-in is never taken by another query, so this problem
is at least as easy as the whole one. If its best answer uses no stand-in, that is therefore the
best answer of the whole. Otherwise the queries concerned get more candidates, and their connected
components are solved again. Solving is dear, so a greedy guess first sizes the lists.

Where nearly all rows are taken, the lists grow long. A small problem is then solved whole.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching

from nearkin.messages import option
from nearkin.search.runtime.memory import refuse_oversize
from nearkin.tables.similar.space import NO_ROW, Neighbours
from nearkin.voting.ties import PAIRS_AT_ONCE

Search = Callable[[np.ndarray, int], Neighbours]  # from queries' numbers and k

_FIRST_WIDTH = 4
_GROWTH = 4
_CUTS = 6
_MOST_WHOLE = 64_000_000  # pairs in a full matrix
_WASTED_SHARE = 0.05  # of the pairs. Once rounds have solved so many, the full matrix is quicker.
_ROWS_FOR_GUESSING = 2  # a query. With fewer, hardly a row stays free anywhere.
_FEWEST_FREE, _FREE_SHARE = 4, 0.01  # of a query's candidates, that a greedy match leaves over
_BYTES_A_CANDIDATE = 60  # with the solver's copies
_FEW_PAIRS = 20_000  # which are quicker to solve whole than in rounds
_QUERIES_AT_ONCE = 128  # The solver's time goes with queries times rows, so it gets few at a time.
_TIE_BREAK = 1e-13  # of the longest distance, so that a real row beats a stand-in as far away


@dataclass
class _Candidates:
    """A query's candidates are `counts` of the flat arrays from its `starts`, nearest first."""

    counts: np.ndarray
    starts: np.ndarray
    rows: np.ndarray
    distances: np.ndarray
    bounds: np.ndarray  # the stand-ins' distances; infinite where no other row is within reach

    def entries(self, queries: np.ndarray) -> np.ndarray:
        return _ranges(self.starts[queries], self.counts[queries])


def best_pairs(
    search: Search, originals: np.ndarray, n_rows: int, within: float, forfeit: float = np.inf
) -> Neighbours:
    """Return each query's distance and row, or infinity and NO_ROW.

    `originals` has the first query that equals each. There should be no more queries than rows.
    A query without a row adds `forfeit` to the total, which must be at least `within`.
    """
    n_queries = len(originals)
    n_pairs = n_queries * n_rows
    n_solved = 0
    # Equal queries can trade rows freely, so the nth of them can do without their n nearest.
    skips = _ranks_among_equals(originals)
    widths = np.full(n_queries, _FIRST_WIDTH)
    distances = np.full(n_queries, np.inf)
    rows = np.full(n_queries, NO_ROW)
    none = np.zeros(n_queries, np.int64)
    found = _Candidates(none, none, np.empty(0, np.int32), np.empty(0), np.zeros(n_queries))
    widened = unsolved = np.arange(n_queries)
    is_guessing = n_rows >= _ROWS_FOR_GUESSING * n_queries
    while len(widened):
        if n_pairs <= _FEW_PAIRS or n_pairs <= min(n_solved / _WASTED_SHARE, _MOST_WHOLE):
            return _solve_whole(search, n_queries, n_rows, within, forfeit)
        refuse_oversize(
            _BYTES_A_CANDIDATE * int(np.minimum(widths, n_rows).sum()),
            lambda: "The candidates of rows that compete for the same matches",
            f"Limit the distance with {option('within')}, or split the rows by {option('same')}.",
        )
        windows = _windows(search, originals, skips, widths, widened, n_rows, within)
        found = _replaced(found, windows)
        if is_guessing and len(widened := _crowded(found, n_rows)):
            widths[widened] *= 2
            continue
        needed = _up_to_unshared(found)
        for queries in _batches(needed, unsolved, n_rows):
            distances[queries], rows[queries] = _solve(needed, queries, forfeit)
            n_solved += int(needed.counts[queries].sum())
        is_guessing = False
        wider = _wider(found, rows, widths, n_rows)
        widened = unsolved = np.flatnonzero(wider > widths)
        widths = wider
    return distances, rows


def turned_round(pairs: Neighbours, n_queries: int) -> Neighbours:
    """From each row's query, where the rows did the searching, to each query's row."""
    lengths, places = pairs
    distances, found = np.full(n_queries, np.inf), np.full(n_queries, NO_ROW)
    matched = np.flatnonzero(places != NO_ROW)
    distances[places[matched]] = lengths[matched]
    found[places[matched]] = matched
    return distances, found


def _solve_whole(
    search: Search, n_queries: int, n_rows: int, within: float, forfeit: float
) -> Neighbours:
    from scipy.optimize import linear_sum_assignment  # slow to import

    costs = np.empty((n_queries, n_rows))
    step = max(PAIRS_AT_ONCE // n_rows, 1)
    for start in range(0, n_queries, step):
        distances, rows = search(np.arange(start, min(start + step, n_queries)), n_rows)
        np.put_along_axis(costs[start : start + step], rows, distances, axis=1)
    is_far = costs > within
    costs[is_far] = min(forfeit, (n_queries + 1) * (costs.max(initial=0, where=~is_far) or 1.0))
    pairs = linear_sum_assignment(costs)
    return np.where(is_far[pairs], np.inf, costs[pairs]), np.where(is_far[pairs], NO_ROW, pairs[1])


def _crowded(found: _Candidates, n_rows: int) -> np.ndarray:
    """Guess which queries need more candidates, far more cheaply than by solving.

    Each takes its nearest free row in turn. A query with few free rows left is in a crowd,
    unless it got a row and all its candidates tie, as those of copies do.
    """
    is_free = np.ones(n_rows, bool)
    is_content = np.isinf(found.bounds)
    lists = np.split(found.rows, found.starts[1:])
    for query in np.argsort(found.counts, kind="stable")[np.count_nonzero(found.counts == 0) :]:
        own = lists[query]
        row = own[is_free[own].argmax()]
        if is_free[row] and found.distances[found.starts[query]] == found.bounds[query]:
            is_content[query] = True
        is_free[row] = False
    n_free = np.array([np.count_nonzero(is_free[own]) for own in lists])
    return np.flatnonzero((n_free < _FEWEST_FREE + _FREE_SHARE * found.counts) & ~is_content)


def _up_to_unshared(found: _Candidates) -> _Candidates:
    """A query never goes past a row that no other query lists, so end its list there.

    That leaves more rows unshared, so it is done again while it pays.
    """
    n_listing = np.bincount(found.rows)
    counts = found.counts
    for _ in range(_CUTS):
        unshared = np.flatnonzero((n_listing == 1)[found.rows])
        firsts = np.append(unshared, len(found.rows))[np.searchsorted(unshared, found.starts)]
        shorter = np.minimum(counts, firsts - found.starts + 1)
        dropped = found.rows[_ranges(found.starts + shorter, counts - shorter)]
        n_listing -= np.bincount(dropped, minlength=len(n_listing))
        counts = shorter
    return replace(found, counts=counts)


def _windows(
    search: Search,
    originals: np.ndarray,
    skips: np.ndarray,
    widths: np.ndarray,
    queries: np.ndarray,
    n_rows: int,
    within: float,
) -> Iterator[tuple[np.ndarray, _Candidates]]:
    """Yield some of the queries at a time, with their candidates."""
    ends = np.minimum(skips + widths, n_rows)
    needed = np.zeros(len(originals), np.int64)  # by each original, for all its copies
    np.maximum.at(needed, originals[queries], ends[queries])
    depths = 2 ** np.ceil(np.log2(needed[originals[queries]])).astype(np.int64)
    for depth in np.unique(depths):
        k = min(int(depth) + 1, n_rows)
        alike = queries[depths == depth]
        searched, places = np.unique(originals[alike], return_inverse=True)
        step = max(PAIRS_AT_ONCE // k, 1)
        for start in range(0, len(searched), step):
            distances, rows = search(searched[start : start + step], k)
            is_here = (start <= places) & (places < start + step)
            some, lists = alike[is_here], places[is_here] - start
            n_in_reach = np.count_nonzero(distances <= within, axis=1)[lists]
            counts = (np.minimum(ends[some], n_in_reach) - skips[some]).clip(0)
            entries = _ranges(lists * k + skips[some], counts)
            next_distances = distances[lists, np.minimum(ends[some], k - 1)]
            yield (
                some,
                _Candidates(
                    counts,
                    counts.cumsum() - counts,
                    rows.take(entries).astype(np.int32),
                    distances.take(entries),
                    np.where(ends[some] < n_in_reach, next_distances, np.inf),
                ),
            )


def _replaced(old: _Candidates, windows: Iterator[tuple[np.ndarray, _Candidates]]) -> _Candidates:
    counts, starts, bounds = old.counts.copy(), old.starts.copy(), old.bounds.copy()
    rows, distances = [old.rows], [old.distances]
    size = len(old.rows)
    for queries, new in windows:
        counts[queries] = new.counts
        starts[queries] = new.starts + size
        bounds[queries] = new.bounds
        rows.append(new.rows)
        distances.append(new.distances)
        size += len(new.rows)
    kept = _ranges(starts, counts)
    return _Candidates(
        counts,
        counts.cumsum() - counts,
        np.concatenate(rows)[kept],
        np.concatenate(distances)[kept],
        bounds,
    )


def _batches(found: _Candidates, widened: np.ndarray, n_rows: int) -> list[np.ndarray]:
    """Return the queries that share rows with a widened one, in batches of whole components."""
    n_queries = len(found.counts)
    size = n_queries + n_rows
    ends = found.rows[found.entries(np.arange(n_queries))] + n_queries
    starts = np.pad(found.counts, (1, n_rows)).cumsum(dtype=np.int32)
    graph = sparse.csr_array((found.distances[: len(ends)], ends, starts), shape=(size, size))
    components = connected_components(graph, directed=False)[1][:n_queries]
    queries = np.flatnonzero(np.isin(components, components[widened]))
    queries = queries[np.argsort(components[queries], kind="stable")]
    firsts = np.flatnonzero(np.diff(components[queries], prepend=-1))
    _, opening = np.unique(firsts // _QUERIES_AT_ONCE, return_index=True)
    return np.split(queries, firsts[opening[1:]])


def _solve(found: _Candidates, queries: np.ndarray, forfeit: float) -> Neighbours:
    costs = _costs(found, queries, forfeit)
    chosen = min_weight_full_bipartite_matching(costs)[1]
    counts = found.counts[queries]
    places = np.flatnonzero(costs.indices == chosen.astype(np.int32).repeat(counts + 1))
    places -= costs.indptr[:-1]
    is_matched = places < counts
    entries = (found.starts[queries] + places)[is_matched]
    distances, rows = np.full(len(queries), np.inf), np.full(len(queries), NO_ROW)
    distances[is_matched] = found.distances[entries]
    rows[is_matched] = found.rows[entries]
    return distances, rows


def _costs(found: _Candidates, queries: np.ndarray, forfeit: float) -> sparse.csr_array:
    """Return each query's candidates and then its stand-in, over only the rows that they list.

    Costs run from 1 to 2, since the solver takes 0 for no edge. Without a `forfeit`, no match
    costs more than all do.
    """
    counts, bounds = found.counts[queries], found.bounds[queries]
    entries = found.entries(queries)
    ends = counts.cumsum()
    rows = np.unique(found.rows[entries])
    columns = np.searchsorted(rows, found.rows[entries]).astype(np.int32)
    columns = np.insert(columns, ends, len(rows) + np.arange(len(queries)))
    costs = np.insert(found.distances[entries], ends, np.minimum(bounds, forfeit))
    costs /= costs.max(initial=0, where=np.isfinite(costs)) or 1.0
    stand_ins = ends + np.arange(len(queries))
    costs[stand_ins] = np.minimum(costs[stand_ins] + _TIE_BREAK, len(queries) + 1)
    costs += 1
    starts = np.append(0, stand_ins + 1).astype(np.int32)
    return sparse.csr_array((costs, columns, starts), (len(queries), len(rows) + len(queries)))


def _wider(found: _Candidates, rows: np.ndarray, widths: np.ndarray, n_rows: int) -> np.ndarray:
    """Widen the queries that took a stand-in, and their rivals, which would take one next."""
    has_more = np.isfinite(found.bounds)
    short = np.flatnonzero((rows == NO_ROW) & has_more)
    wider = widths.copy()
    wider[short] *= _GROWTH
    wanted = np.zeros(n_rows, np.int64)  # the largest width among the short queries that list a row
    np.maximum.at(
        wanted, found.rows[found.entries(short)], wider[short].repeat(found.counts[short])
    )
    rivals = np.flatnonzero((rows != NO_ROW) & has_more)
    wider[rivals] = np.maximum(widths[rivals], wanted[rows[rivals]])
    return wider


def _ranks_among_equals(originals: np.ndarray) -> np.ndarray:
    order = np.argsort(originals, kind="stable")
    ranks = np.empty(len(originals), np.int64)
    ranks[order] = np.arange(len(order)) - np.searchsorted(originals[order], originals[order])
    return ranks


def _ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Join the runs of `counts` whole numbers that begin at `starts`."""
    dtype = np.int32 if max((starts + counts).max(initial=0), counts.sum()) < 2**31 else np.int64
    numbers = np.repeat((starts - (counts.cumsum() - counts)).astype(dtype), counts)
    numbers += np.arange(len(numbers), dtype=dtype)
    return numbers
