"""Join the answers that separate sets of rows give to the same queries."""

from collections.abc import Sequence

import numpy as np

from nearkin.search.arrays import Neighbours
from nearkin.search.engines.radius import RadiusGraph, refuse_pairs
from nearkin.search.kernels.select.merging import merge_into
from nearkin.search.runtime.threads import Threads, run_over


def merge_nearest(best: Neighbours, new: Neighbours, threads: Threads) -> None:
    """Keep in `best` the k nearest of both, by (distance, row number)."""
    count, k = best[1].shape

    def work(first: int, last: int) -> None:
        merge_into(best, new, first, last, np.empty((3, k + 1), np.int64))

    run_over(work, count, 3 * count * k, threads)


def without_own(found: Neighbours, own: np.ndarray) -> Neighbours:
    """Drop each query's own row or, where that is not among its neighbours, the last of them."""
    distances, rows = found
    # From the own row's place on, each place takes the next one's neighbour.
    passed = np.logical_or.accumulate(rows[:, :-1] == own[:, None], axis=1)
    return (
        np.where(passed, distances[:, 1:], distances[:, :-1]),
        np.where(passed, rows[:, 1:], rows[:, :-1]),
    )


def join_graphs(graphs: Sequence[RadiusGraph], by_row: bool) -> RadiusGraph:
    """One graph of several of one shape, each of which has higher rows than the one before."""
    if len(graphs) == 1:
        return graphs[0]
    starts = np.array([graph.indptr for graph in graphs]).sum(axis=0)
    refuse_pairs(starts[-1], 4)  # Sorting takes as much again, several times over.
    distances = np.empty(starts[-1])
    rows = np.empty(starts[-1], np.int64)
    ends = starts[:-1].copy()  # How far each query's entries are filled.
    for graph in graphs:
        counts = np.diff(graph.indptr)
        places = np.repeat(ends - graph.indptr[:-1], counts) + np.arange(len(graph.data))
        distances[places], rows[places] = graph.data, graph.indices
        ends += counts
    if not by_row:
        queries = np.repeat(np.arange(len(ends)), np.diff(starts))
        order = np.lexsort((distances, queries))
        distances, rows = distances[order], rows[order]
    return RadiusGraph(distances, rows, starts, graphs[0].shape)


def stack_graphs(graphs: Sequence[RadiusGraph]) -> RadiusGraph:
    """One graph of those for one stretch of queries after another."""
    if len(graphs) == 1:
        return graphs[0]
    distances, rows, starts, shapes = zip(*graphs, strict=True)
    counts = np.concatenate([[0], *map(np.diff, starts)])
    shape = len(counts) - 1, shapes[0][1]
    return RadiusGraph(np.concatenate(distances), np.concatenate(rows), counts.cumsum(), shape)


def graph_without_own(graph: RadiusGraph, own: np.ndarray) -> RadiusGraph:
    """Drop each query's own row."""
    others = graph.indices != np.repeat(own, np.diff(graph.indptr))
    starts = graph.indptr - np.searchsorted(np.flatnonzero(~others), graph.indptr)
    return RadiusGraph(graph.data[others], graph.indices[others], starts, graph.shape)
