"""Weigh neighbours by their distances, in either layout of `layout.py`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from nearkin.voting.layout import count_neighbours, per_neighbour, reduce_by_query, split_by_query

Weights = str | Callable[[np.ndarray], Any] | None

# Each takes distance / bandwidth, which lies in [0, 1].
KERNELS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "gaussian": lambda u: np.exp(-2 * u * u),  # the bandwidth is two standard deviations
    "triangular": lambda u: 1 - u,
    "epanechnikov": lambda u: 1 - u * u,
}
WEIGHT_NAMES = ("uniform", "distance", *KERNELS, "rank")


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


def _inverse(distances: np.ndarray, starts: np.ndarray | None) -> np.ndarray:
    nearest = reduce_by_query(np.fmin, distances, starts)
    # A power of two over d has exactly the ratios of 1/d, and cannot overflow for a tiny d.
    unit = np.ldexp(0.5, np.frexp(nearest)[1])
    if nearest.all():
        return per_neighbour(unit, starts) / distances
    matched = per_neighbour(nearest == 0, starts)
    return np.where(
        matched, distances == 0, per_neighbour(unit, starts) / np.where(matched, 1, distances)
    )


def _by_rank(distances: np.ndarray, starts: np.ndarray | None) -> np.ndarray:
    """Weigh k for the nearest down to 1 for the farthest; equal distances share the better rank."""
    flat = distances.ravel()
    if starts is None:
        starts = np.arange(len(distances) + 1) * distances.shape[1]
    place = np.arange(flat.size)
    place[1:][flat[1:] == flat[:-1]] = 0
    first_equal = np.maximum(np.maximum.accumulate(place), per_neighbour(starts[:-1], starts))
    return (
        (per_neighbour(starts[1:], starts) - first_equal)
        .astype(np.float64)
        .reshape(distances.shape)
    )


def _in_bandwidths(
    distances: np.ndarray, starts: np.ndarray | None, radius: float | None
) -> np.ndarray:
    if radius is not None:
        return distances / (radius or 1.0)
    farthest = reduce_by_query(np.fmax, distances, starts)
    k = np.maximum(count_neighbours(distances, starts), 1)
    scaled = distances / per_neighbour(np.where(farthest == 0, 1.0, farthest), starts)
    return scaled * per_neighbour(k / (k + 1), starts)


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
    return np.where(
        per_neighbour(reduce_by_query(np.logical_or, infinite, starts), starts), infinite, found
    )
