"""Arrays with one entry for each neighbour, in either of two layouts.

With `starts=None` such an array has shape (queries, k). With `starts` it is flat, and query i owns
`starts[i]:starts[i + 1]`, as in a CSR matrix.
"""

from functools import reduce
from itertools import pairwise

import numpy as np

# Up to this k, whole columns are faster than NumPy's loop over short rows, and sum in its order.
FEW_NEIGHBOURS = 7


def count_queries(neighbours: np.ndarray, starts: np.ndarray | None) -> int:
    return len(neighbours) if starts is None else len(starts) - 1


def count_neighbours(neighbours: np.ndarray, starts: np.ndarray | None) -> np.ndarray:
    return np.full(len(neighbours), neighbours.shape[1]) if starts is None else np.diff(starts)


def reduce_by_query(
    operation: np.ufunc, values: np.ndarray, starts: np.ndarray | None
) -> np.ndarray:
    """Combine each query's entries into one; a query with none gets 0."""
    if starts is None:
        if values.shape[1] <= FEW_NEIGHBOURS and len(values) > 200:
            return reduce(operation, values.swapaxes(0, 1))
        return operation.reduce(values, axis=1)
    filled = starts[1:] > starts[:-1]
    reduced = np.zeros((len(filled), *values.shape[1:]), values.dtype)
    reduced[filled] = operation.reduceat(values, starts[:-1][filled], axis=0)
    return reduced


def per_neighbour(per_query: np.ndarray, starts: np.ndarray | None) -> np.ndarray:
    """Line one value for each query up with that query's neighbours."""
    return per_query[:, None] if starts is None else np.repeat(per_query, np.diff(starts))


def split_by_query(flat: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Cut a flat array into a 1-D object array that holds one view for each query."""
    pieces = [flat[start:stop] for start, stop in pairwise(starts.tolist())]
    return np.fromiter(pieces, dtype=object, count=len(pieces))


def first_usable(usable: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Index the first k true entries of each row, padded with false ones where there are fewer."""
    return np.arange(len(usable))[:, None], np.argsort(~usable, axis=1, kind="stable")[:, :k]
