"""What a worker does with one partition. Each task uses one thread, as Dask expects."""

from typing import Any

import numpy as np

from nearkin.search import Index, inputs
from nearkin.search.arrays import Matrix, Neighbours
from nearkin.search.kernels.select.selection import NO_ROW
from nearkin.search.segments.merging import merge_nearest, without_own


def build(block: Any, number: int, metric: str, options: dict[str, Any]) -> Index | None:
    if block.shape[0] == 0:
        return None
    try:
        return Index(block, metric, **options)
    except ValueError as error:
        raise ValueError(f"In partition {number}: {error}") from None


def length(block: Any) -> int:
    if block is None:
        return 0
    return len(block) if isinstance(block, Index) else block.shape[0]


def points_of(index: Index) -> Matrix:
    return index.points


def search(index: Index, first_row: int, queries: Any, first_query: int, k: int) -> Neighbours:
    """The partition's k nearest rows by their overall numbers, filled up with NO_ROW."""
    queries = inputs.as_matrix(queries, "queries")
    try:
        distances, rows = index.search(queries, min(k, len(index)))
    except ValueError as error:
        raise ValueError(f"Counting from query {first_query}: {error}") from None
    rows += first_row
    if k <= len(index):
        return distances, rows
    spare = (0, 0), (0, k - len(index))
    distances = np.pad(distances, spare, constant_values=np.nan)
    return distances, np.pad(rows, spare, constant_values=NO_ROW)


def merge(*answers: Neighbours) -> Neighbours:
    # Dask may hand the same answer out again, and what came over the wire is read-only.
    best = answers[0][0].copy(), answers[0][1].copy()
    for distances, rows in answers[1:]:
        merge_nearest(best, (np.ascontiguousarray(distances), np.ascontiguousarray(rows)), 1)
    return best


def leave_own_out(found: Neighbours, first_row: int) -> Neighbours:
    return without_own(found, first_row + np.arange(len(found[1])))
