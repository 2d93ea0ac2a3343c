"""Join the answers that separate sets of rows give to the same queries."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from nearkin.search.arrays import EMPTY_PLACE, Neighbours, Pairs
from nearkin.search.engines.radius import PairOrder, RadiusGraph, refuse_pairs
from nearkin.search.kernels.select.merging import list_pairs, mark_empty, merge_into
from nearkin.search.kernels.select.selection import NO_ROW
from nearkin.search.runtime.threads import Threads, run_over


def merge_nearest(best: Neighbours, new: Neighbours, threads: Threads) -> None:
    """Keep in `best` the k nearest of both, by (distance, row number)."""
    count, k = best[1].shape

    def work(first: int, last: int) -> None:
        merge_into(best, new, first, last, np.empty((3, k + 1), np.int64))

    run_over(work, count, 3 * count * k, threads)


def no_neighbours(count: int, k: int) -> Neighbours:
    """An answer that any row would improve on."""
    return np.full((count, k), np.nan), np.full((count, k), NO_ROW)


def cut_at(found: Neighbours, bounds: np.ndarray, threads: Threads) -> None:
    """Mark as empty each place that has no row within its query's bound."""
    run_over(partial(mark_empty, found, bounds), len(bounds), 2 * found[1].size, threads)


def with_empty_places(found: Neighbours, k: int) -> Neighbours:
    """The answer, filled up to k places."""
    count, filled = found[1].shape
    if filled == k:
        return found
    distances, rows = np.empty((count, k)), np.empty((count, k), np.int64)
    distances[:, :filled], rows[:, :filled] = found
    distances[:, filled:], rows[:, filled:] = np.inf, EMPTY_PLACE
    return distances, rows


def without_own(found: Neighbours, own: np.ndarray) -> Neighbours:
    """Drop each query's own row or, where that is not among its neighbours, the last of them."""
    distances, rows = found
    # From the own row's place on, each place takes the next one's neighbour.
    passed = np.logical_or.accumulate(rows[:, :-1] == own[:, None], axis=1)
    return (
        np.where(passed, distances[:, 1:], distances[:, :-1]),
        np.where(passed, rows[:, 1:], rows[:, :-1]),
    )


def join_graphs(graphs: Sequence[RadiusGraph], order: PairOrder) -> RadiusGraph:
    """One graph of several of one shape, each of which has higher rows than the one before."""
    if len(graphs) == 1:
        return graphs[0]
    starts = np.array([graph.indptr for graph in graphs]).sum(axis=0)
    refuse_pairs(starts[-1], 4)  # Sorting takes as much again, several times over.
    whole = RadiusGraph(
        np.empty(starts[-1]), np.empty(starts[-1], np.int64), starts, graphs[0].shape
    )
    ends = starts[:-1].copy()  # How far each query's entries are filled.
    for graph in graphs:
        _copy_lines(graph, ends, whole)
        ends += np.diff(graph.indptr)
    if order != PairOrder.DISTANCE:
        return whole
    queries = np.repeat(np.arange(len(ends)), np.diff(starts))
    places = np.lexsort((whole.data, queries))
    return whole._replace(data=whole.data[places], indices=whole.indices[places])


def gather_lines(
    parts: Sequence[tuple[np.ndarray, RadiusGraph]], shape: tuple[int, int]
) -> RadiusGraph:
    """A graph of this shape, from parts that each have some rising line numbers and those lines."""
    counts = np.zeros(shape[0] + 1, np.int64)
    for lines, graph in parts:
        counts[lines + 1] = np.diff(graph.indptr)
    starts = counts.cumsum()
    if len(parts) == 1:
        return parts[0][1]._replace(indptr=starts, shape=shape)
    refuse_pairs(starts[-1], 2)
    whole = RadiusGraph(np.empty(starts[-1]), np.empty(starts[-1], np.int64), starts, shape)
    for lines, graph in parts:
        _copy_lines(graph, starts[lines], whole)
    return whole


def _copy_lines(graph: RadiusGraph, starts: np.ndarray, whole: RadiusGraph) -> None:
    """Copy each line's entries to its start in `whole`."""
    shifts = np.repeat(starts - graph.indptr[:-1], np.diff(graph.indptr))
    places = shifts + np.arange(len(graph.data))
    whole.data[places], whole.indices[places] = graph.data, graph.indices


def pairs_in(graph: RadiusGraph, threads: Threads) -> Pairs:
    """The line, the column and the distance of each entry."""
    n_lines, size = graph.shape[0], len(graph.data)
    refuse_pairs(size, 4 / 3)
    if graph.indices.dtype == np.int64:  # As renumbered rows are.
        return np.repeat(np.arange(n_lines), np.diff(graph.indptr)), graph.indices, graph.data
    pairs = np.empty(size, np.int64), np.empty(size, np.int64)
    work = partial(list_pairs, graph.indptr, graph.indices, pairs)
    run_over(work, n_lines, 3 * size + 8 * n_lines, threads)
    return *pairs, graph.data


def graph_without_own(graph: RadiusGraph, own: np.ndarray) -> RadiusGraph:
    """Drop each query's own row."""
    others = graph.indices != np.repeat(own, np.diff(graph.indptr))
    starts = graph.indptr - np.searchsorted(np.flatnonzero(~others), graph.indptr)
    return RadiusGraph(graph.data[others], graph.indices[others], starts, graph.shape)
