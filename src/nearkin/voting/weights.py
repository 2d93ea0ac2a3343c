"""Turn neighbours into a prediction: their weights, then a vote or a mean.

Every array here has one entry per neighbour, in one of two layouts. With `starts=None` it has
shape (queries, k). With `starts` it is flat, and query i owns `starts[i]:starts[i + 1]`, as in a
CSR matrix. Weights of None mean that all neighbours count alike.
"""

from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

Weights = str | Callable[[np.ndarray], Any] | None

# Each takes distance / bandwidth, which lies in [0, 1].
KERNELS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "gaussian": lambda u: np.exp(-2 * u * u),  # the bandwidth is two standard deviations
    "triangular": lambda u: 1 - u,
    "epanechnikov": lambda u: 1 - u * u,
}
WEIGHT_NAMES = ("uniform", "distance", *KERNELS, "rank")

# Above this many (query, class) cells per neighbour, sorting the votes beats tabulating them.
_CELLS_PER_VOTE = 16
# Up to this k, whole columns are faster than NumPy's loop over short rows, and sum in its order.
_FEW = 7


def neighbour_weights(
    distances: np.ndarray,
    weights: Weights,
    starts: np.ndarray | None = None,
    radius: float | None = None,
) -> np.ndarray | None:
    """Weigh each neighbour by its distance. Only the ratios within one query mean anything.

    A kernel's bandwidth is `radius`, or else 1 + 1/k times the query's largest distance, so that
    the k-th neighbour keeps a say. "rank" needs each query's distances in rising order. Unless the
    weights are uniform, a neighbour at distance NaN weighs 0.

    >>> neighbour_weights(np.array([[1.0, 2.0, 4.0], [0.0, 0.0, 3.0]]), "distance")
    array([[1.  , 0.5 , 0.25],
           [1.  , 1.  , 0.  ]])
    """
    if weights is None or weights == "uniform":
        return None
    if callable(weights):
        return _custom(distances, weights, starts)
    if weights == "distance":
        found = _inverse(distances, starts)
    elif weights == "rank":
        found = _by_rank(distances, starts)
    elif weights in KERNELS:
        found = KERNELS[weights](_in_bandwidths(distances, starts, radius))
    else:
        raise ValueError(
            f"weights={weights!r} is unknown. Use a function or one of {WEIGHT_NAMES}."
        )
    found[np.isnan(distances)] = 0
    return found


def class_totals(
    codes: np.ndarray, weights: np.ndarray | None, n_classes: int, starts: np.ndarray | None = None
) -> np.ndarray:
    """Add up the weight behind each class, given the neighbours' class numbers."""
    n_queries = _n_queries(codes, starts)
    totals = np.bincount(
        _cells(codes, n_classes, starts),
        None if weights is None else weights.ravel(),
        minlength=n_queries * n_classes,
    )
    return totals.reshape(n_queries, n_classes)


def class_shares(
    codes: np.ndarray, weights: np.ndarray | None, n_classes: int, starts: np.ndarray | None = None
) -> np.ndarray:
    """Give each class its share of the vote; a query with no votes gets zeros."""
    cast = np.ones(codes.shape) if weights is None else weights
    shares = class_totals(codes, cast, n_classes, starts).astype(np.float64, copy=False)
    total = total_weights(codes, weights, starts)
    shares /= np.where(total == 0, 1.0, total)[:, None]
    return shares


def winning_classes(
    codes: np.ndarray, weights: np.ndarray | None, n_classes: int, starts: np.ndarray | None = None
) -> np.ndarray:
    """Return the class with the most weight for each query; a tie goes to the lowest number.

    >>> winning_classes(np.array([[2, 2, 0], [2, 1, 0]]), None, n_classes=3)
    array([2, 0])
    """
    n_queries = _n_queries(codes, starts)
    if n_queries * n_classes <= _CELLS_PER_VOTE * codes.size + 10_000:
        return class_totals(codes, weights, n_classes, starts).argmax(axis=1)
    if starts is None and codes.shape[1] <= _FEW:
        # Credit each voter with the weight of those who agree with it.
        voters = np.ascontiguousarray(codes.T)
        says = np.ones(len(voters), np.int8) if weights is None else weights.T
        support = sum((voters == voter) * say for voter, say in zip(voters, says, strict=True))
        return np.where(support == np.max(support, axis=0), voters, voters.max()).min(axis=0)
    cells, votes = np.unique(_cells(codes, n_classes, starts), return_inverse=True)
    totals = np.bincount(votes, None if weights is None else weights.ravel())
    queries, classes = np.divmod(cells, n_classes)
    runs = np.searchsorted(queries, np.arange(n_queries + 1))
    leading = totals == _spread(_reduce(np.maximum, totals, runs), runs)
    return _reduce(np.minimum, np.where(leading, classes, n_classes), runs)


def weighted_means(
    values: np.ndarray, weights: np.ndarray | None, starts: np.ndarray | None = None
) -> np.ndarray:
    """Average the neighbours' values, which may have a last axis of outputs. No weight gives NaN.

    >>> weighted_means(np.array([[10.0, 20.0]]), np.array([[3.0, 1.0]]))
    array([12.5])
    """
    if weights is None and starts is None:
        return _reduce(np.add, values, None) / values.shape[1]
    total = total_weights(values, weights, starts)
    if values.ndim > (2 if starts is None else 1):
        total = total[:, None]
        weights = None if weights is None else weights[..., None]
    sums = _reduce(np.add, values if weights is None else values * weights, starts)
    return sums / np.where(total == 0, np.nan, total)


def total_weights(
    neighbours: np.ndarray, weights: np.ndarray | None, starts: np.ndarray | None = None
) -> np.ndarray:
    """Return the sum of each query's weights."""
    if weights is not None:
        return _reduce(np.add, weights, starts)
    return np.full(len(neighbours), neighbours.shape[1]) if starts is None else np.diff(starts)


def first_usable(usable: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Index the first k true entries of each row, padded with false ones where there are fewer."""
    return np.arange(len(usable))[:, None], np.argsort(~usable, axis=1, kind="stable")[:, :k]


def split_by_query(flat: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Cut a flat array into a 1-D object array that holds one view for each query."""
    pieces = [flat[start:stop] for start, stop in pairwise(starts.tolist())]
    return np.fromiter(pieces, dtype=object, count=len(pieces))


def _inverse(distances: np.ndarray, starts: np.ndarray | None) -> np.ndarray:
    nearest = _reduce(np.fmin, distances, starts)
    # A power of two over d has exactly the ratios of 1/d, and cannot overflow for a tiny d.
    unit = np.ldexp(0.5, np.frexp(nearest)[1])
    if nearest.all():
        return _spread(unit, starts) / distances
    matched = _spread(nearest == 0, starts)
    return np.where(
        matched, distances == 0, _spread(unit, starts) / np.where(matched, 1, distances)
    )


def _by_rank(distances: np.ndarray, starts: np.ndarray | None) -> np.ndarray:
    """Weigh k for the nearest down to 1 for the farthest; equal distances share the better rank."""
    flat = distances.ravel()
    if starts is None:
        starts = np.arange(len(distances) + 1) * distances.shape[1]
    place = np.arange(flat.size)
    place[1:][flat[1:] == flat[:-1]] = 0
    first_equal = np.maximum(np.maximum.accumulate(place), _spread(starts[:-1], starts))
    return (_spread(starts[1:], starts) - first_equal).astype(np.float64).reshape(distances.shape)


def _in_bandwidths(
    distances: np.ndarray, starts: np.ndarray | None, radius: float | None
) -> np.ndarray:
    if radius is not None:
        return distances / (radius or 1.0)
    farthest = _reduce(np.fmax, distances, starts)
    k = np.maximum(total_weights(distances, None, starts), 1)
    scaled = distances / _spread(np.where(farthest == 0, 1.0, farthest), starts)
    return scaled * _spread(k / (k + 1), starts)


def _custom(
    distances: np.ndarray, function: Callable[[np.ndarray], Any], starts: np.ndarray | None
) -> np.ndarray | None:
    unmeasured = np.isnan(distances)
    found = function(distances if starts is None else split_by_query(distances, starts))
    if found is None:
        return None
    if starts is not None:
        found = np.concatenate([np.ravel(piece) for piece in found])
    found = np.array(found, dtype=np.float64)
    if found.shape != distances.shape:
        raise ValueError(
            f"The weights function returned shape {found.shape} for distances of shape "
            f"{distances.shape}. Return one weight for each distance."
        )
    found[unmeasured] = 0
    if np.isfinite(found).all():
        return found
    infinite = found == np.inf
    if not (np.isfinite(found) | infinite).all():
        raise ValueError(
            "The weights function returned NaN or -inf. "
            "Make it return a number for every distance, 0 included."
        )
    # As with 1/d at an exact match, infinite weights share the vote equally.
    return np.where(_spread(_reduce(np.logical_or, infinite, starts), starts), infinite, found)


def _n_queries(neighbours: np.ndarray, starts: np.ndarray | None) -> int:
    return len(neighbours) if starts is None else len(starts) - 1


def _cells(codes: np.ndarray, n_classes: int, starts: np.ndarray | None) -> np.ndarray:
    """Number each vote's place in a (queries, classes) table."""
    firsts = np.arange(0, _n_queries(codes, starts) * n_classes, n_classes)
    return (codes + _spread(firsts, starts)).ravel()


def _reduce(operation: np.ufunc, values: np.ndarray, starts: np.ndarray | None) -> np.ndarray:
    """Combine each query's entries into one; a query with none gets 0."""
    if starts is None:
        if values.shape[1] <= _FEW and len(values) > 200:
            return reduce(operation, values.swapaxes(0, 1))
        return operation.reduce(values, axis=1)
    filled = starts[1:] > starts[:-1]
    reduced = np.zeros((len(filled), *values.shape[1:]), values.dtype)
    reduced[filled] = operation.reduceat(values, starts[:-1][filled], axis=0)
    return reduced


def _spread(per_query: np.ndarray, starts: np.ndarray | None) -> np.ndarray:
    """Line one value for each query up with that query's neighbours."""
    return per_query[:, None] if starts is None else np.repeat(per_query, np.diff(starts))
