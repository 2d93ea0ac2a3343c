"""The full matrix of distances between two sets of rows."""

from typing import Any

import numpy as np

from nearkin.search import frames, inputs
from nearkin.search.arrays import Distances, Matrix
from nearkin.search.engines.radius import RadiusGraph
from nearkin.search.kernels import rows
from nearkin.search.kernels.sparse import pairs
from nearkin.search.metrics import Metric, find_metric
from nearkin.search.runtime.memory import refuse_oversize
from nearkin.search.runtime.threads import run_over
from nearkin.search.whole_numbers import check_whole_numbers

_CONVERTED_VALUES = 2**17  # Rows become float64 in parts of this size.


def distances(
    a: Matrix,
    b: Matrix | None = None,
    metric: str = "euclidean",
    *,
    threads: int | None = None,
    **options: Any,
) -> Distances:
    """Return the distance from each row of `a` to each row of `b`, or of `a` itself.

    `metric`, its `options` and `threads` are those of `Index`. So are the values, to the last bit.

    >>> distances([[0, 0], [3, 4]], [[0, 0], [6, 8], [3, 0]])
    array([[ 0., 10.,  3.],
           [ 5.,  5.,  4.]])
    """
    b = frames.in_order(b, frames.column_names(a), "b")
    given_a, given_b = a, b
    a = inputs.as_matrix(a, "a", one_row=True)
    b = a if b is None else inputs.as_queries(b, a.shape[1], "b")
    if a.shape[1] == 0:
        raise ValueError("The rows have no columns. Give at least one.")
    threads = None if threads is None else inputs.as_count(threads, "threads")
    sparse = inputs.is_sparse(a) or inputs.is_sparse(b)
    found = find_metric(metric, a.shape[1], options, sparse=sparse)
    check_whole_numbers(given_a, a, "a", found)
    if given_b is not None:
        check_whole_numbers(given_b, b, "b", found)
    refuse_oversize(
        8 * a.shape[0] * b.shape[0],
        lambda: f"The {a.shape[0]:,} x {b.shape[0]:,} distances",
        "Use Index to find the nearest rows, or give fewer rows at a time.",
    )
    checked = checked_rows(a, found, "a", sparse), checked_rows(b, found, "b", sparse)
    return measure_pairs(*checked, found, threads)


def checked_rows(
    matrix: Matrix, metric: Metric, name: str, sparse: bool, first_row: int = 0
) -> Matrix:
    """The rows as a storable array or a canonical sparse one, unless one cannot be measured."""
    if not sparse:
        return metric.checked(matrix, name, first_row)
    from scipy.sparse import csr_array  # SciPy takes a while to import.

    from nearkin.search.engines.sparse import canonical

    starts, columns, values = canonical(matrix, name, first_row)
    return csr_array((values, columns, starts), shape=matrix.shape)


def measure_pairs(a: Matrix, b: Matrix, metric: Metric, threads: int | None) -> Distances:
    """The distances between two sets of `checked_rows`."""
    out = np.empty((a.shape[0], b.shape[0]))
    fill = _fill_sparse if inputs.is_sparse(a) else _fill_dense
    fill(a, b, metric, out, threads)
    return out


def few_pairs_within(
    queries: np.ndarray, points: np.ndarray, metric: Metric, radii: np.ndarray, by_row: bool
) -> RadiusGraph:
    """A radius search that measures every pair of checked rows."""
    matrix = measure_pairs(queries, points, metric, 1)
    return graph_of(matrix, matrix <= radii[:, None], by_row)


def graph_of(matrix: Distances, chosen: np.ndarray, by_row: bool) -> RadiusGraph:
    """The distances that a mask chooses, each query's nearest first or else `by_row` number."""
    n_queries, n_rows = matrix.shape
    places = chosen.ravel().nonzero()[0]
    starts = places.searchsorted(np.arange(0, matrix.size + 1, n_rows))
    owners = places // n_rows
    found = matrix.take(places)
    if not by_row:
        order = np.lexsort((found, owners))
        places, found = places[order], found[order]
    rows = (places - owners * n_rows).astype(np.int32)
    return RadiusGraph(found, rows, starts, (n_queries, n_rows))


def _fill_dense(a: Matrix, b: Matrix, metric: Metric, out: np.ndarray, threads: int | None) -> None:
    space = metric.measuring_space(a.shape[1])
    part = _CONVERTED_VALUES // space.width + 1  # Rows.

    def work(first: int, last: int) -> None:
        buffers = np.empty((2 * max(4, min(128, 8192 // space.stride)), space.stride))
        for i in range(first, last, part):
            ours = np.asarray(a[i : min(i + part, last)], np.float64)
            for j in range(0, len(b), part):
                theirs = np.asarray(b[j : j + part], np.float64)
                corner = out.ravel()[i * len(b) + j :]
                rows.measure_all(ours, theirs, space, buffers, corner, len(b))

    run_over(work, len(a), out.size * (4 + a.shape[1] / 8), threads)


def _fill_sparse(
    a: Matrix, b: Matrix, metric: Metric, out: np.ndarray, threads: int | None
) -> None:
    from nearkin.search.engines.sparse import as_kernel_rows, longest_pair

    space = metric.measuring_space(a.shape[1])
    queries = as_kernel_rows(a)
    points = as_kernel_rows(b)
    longest = longest_pair(queries, points)

    def work(first: int, last: int) -> None:
        pairs.measure_all(pairs.make_source(points, space, queries, longest), first, last, out)

    run_over(work, len(out), out.size * (20 + 2 * longest), threads)
