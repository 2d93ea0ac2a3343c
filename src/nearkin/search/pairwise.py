"""The full matrix of distances between two sets of rows."""

from typing import Any

import numpy as np

from nearkin.search import inputs
from nearkin.search.arrays import Distances, Matrix
from nearkin.search.engines.radius import RadiusGraph
from nearkin.search.kernels import inverted, rows
from nearkin.search.metrics import Metric, find_metric
from nearkin.search.runtime.memory import refuse_oversize
from nearkin.search.runtime.threads import run_over


def distances(
    a: Matrix,
    b: Matrix | None = None,
    metric: str = "euclidean",
    *,
    threads: int | None = None,
    **options: Any,
) -> Distances:
    """Return the distance from each row of `a` to each row of `b`, or of `a` itself.

    Metrics and their options are those of `Index`, and so are the values, to the last bit.

    >>> distances([[0, 0], [3, 4]], [[0, 0], [6, 8], [3, 0]])
    array([[ 0., 10.,  3.],
           [ 5.,  5.,  4.]])
    """
    a = inputs.as_matrix(a, "a", one_row=True)
    b = a if b is None else inputs.as_queries(b, a.shape[1], "b")
    if a.shape[1] == 0:
        raise ValueError("The rows have no columns. Give at least one.")
    threads = None if threads is None else inputs.as_count(threads, "threads")
    sparse = inputs.is_sparse(a) or inputs.is_sparse(b)
    found = find_metric(metric, a.shape[1], options, sparse=sparse)
    refuse_oversize(
        8 * a.shape[0] * b.shape[0],
        lambda: f"The {a.shape[0]:,} x {b.shape[0]:,} distances",
        "Use Index to find the nearest rows, or give fewer rows at a time.",
    )
    out = np.empty((a.shape[0], b.shape[0]))
    if sparse:
        _fill_sparse(a, b, found, out, threads)
    else:
        _fill_dense(found.checked(a, "a"), found.checked(b, "b"), found, out, threads)
    return out


def few_pairs_within(
    queries: np.ndarray, points: np.ndarray, metric: Metric, radii: np.ndarray, by_row: bool
) -> RadiusGraph:
    """A radius search that measures every pair of checked rows."""
    matrix = np.empty((len(queries), len(points)))
    _fill_dense(queries, points, metric, matrix, 1)
    places = (matrix <= radii[:, None]).ravel().nonzero()[0]
    starts = places.searchsorted(np.arange(0, matrix.size + 1, len(points)))
    owners = places // len(points)
    found = matrix.take(places)
    if not by_row:
        order = np.lexsort((found, owners))
        places, found = places[order], found[order]
    return RadiusGraph(
        found, (places - owners * len(points)).astype(np.int32), starts, matrix.shape
    )


def _fill_dense(a: Matrix, b: Matrix, metric: Metric, out: np.ndarray, threads: int | None) -> None:
    space = metric.space(a.shape[1])

    def work(first: int, last: int) -> None:
        buffers = np.empty((2 * max(4, min(128, 8192 // space.stride)), space.stride))
        rows.measure_all(
            inputs.kernel_rows(a), inputs.kernel_rows(b), space, first, last, buffers, out
        )

    run_over(work, len(a), out.size * (4 + a.shape[1] / 8), threads)


def _fill_sparse(
    a: Matrix, b: Matrix, metric: Metric, out: np.ndarray, threads: int | None
) -> None:
    from nearkin.search.engines.sparse import canonical, longest_pair, sparse_source

    space = metric.space(a.shape[1])
    queries = canonical(a, "a")
    points = canonical(b, "b")
    longest = longest_pair(queries, points)

    def work(first: int, last: int) -> None:
        inverted.measure_all(sparse_source(points, space, queries, longest), first, last, out)

    run_over(work, len(out), out.size * (20 + 2 * longest), threads)
