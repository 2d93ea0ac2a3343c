"""Join the answers that separate sets of rows give to the same queries."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearkin.search.kernels.merging import merge_into
from nearkin.search.radius import refuse_pairs
from nearkin.search.threads import run_over

Found = tuple[np.ndarray, np.ndarray]  # Distances and row numbers, both (queries, k).


def merge_nearest(best: Found, new: Found, threads: int | None) -> None:
    """Keep in `best` the k nearest of both, by (distance, row number)."""
    count, k = best[1].shape

    def work(first: int, last: int) -> None:
        merge_into(best, new, first, last, np.empty((3, k + 1), np.int64))

    run_over(work, count, 3 * count * k, threads)


def without_own(found: Found, own: np.ndarray) -> Found:
    """Drop each query's own row or, where that is not among its neighbours, the last of them."""
    distances, rows = found
    passed = np.logical_or.accumulate(rows[:, :-1] == own[:, None], axis=1)
    return (
        np.where(passed, distances[:, 1:], distances[:, :-1]),
        np.where(passed, rows[:, 1:], rows[:, :-1]),
    )


def join_graphs(graphs: Sequence[Any], by_row: bool) -> Any:
    """One CSR graph of several of one shape, each of which has higher rows than the one before."""
    if len(graphs) == 1:
        return graphs[0]
    starts = np.array([graph.indptr for graph in graphs], np.int64).sum(axis=0)
    refuse_pairs(starts[-1], 4)  # Sorting takes as much again, several times over.
    distances = np.empty(starts[-1])
    rows = np.empty(starts[-1], np.result_type(*(graph.indices for graph in graphs)))
    ends = starts[:-1].copy()
    for graph in graphs:
        counts = np.diff(graph.indptr)
        places = np.repeat(ends - graph.indptr[:-1], counts) + np.arange(graph.nnz)
        distances[places], rows[places] = graph.data, graph.indices
        ends += counts
    if not by_row:
        order = np.lexsort((distances, np.repeat(np.arange(len(ends)), np.diff(starts))))
        distances, rows = distances[order], rows[order]
    return type(graphs[0])((distances, rows, starts), shape=graphs[0].shape)


def graph_without_own(graph: Any, own: np.ndarray) -> Any:
    """Drop each query's own row from a CSR graph, keeping the order and the zeros."""
    others = graph.indices != np.repeat(own, np.diff(graph.indptr))
    starts = graph.indptr - np.searchsorted(np.flatnonzero(~others), graph.indptr)
    return type(graph)((graph.data[others], graph.indices[others], starts), shape=graph.shape)
