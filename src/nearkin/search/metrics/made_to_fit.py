"""The metrics that depend on the rows' width, or on options, which are checked here."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from nearkin.search.kernels import formulas
from nearkin.search.metrics.fixed import BY_POWER, FIXED
from nearkin.search.metrics.metric import (
    CHEBYSHEV,
    EUCLIDEAN,
    HASHES,
    MANHATTAN,
    PACKED_HAMMING,
    PACKED_JACCARD,
    Metric,
    make_settings,
    unfiltered,
)

_EPSILON = 2.0**-52
_MOST_BUCKETS = 8  # For a column of labels. More rule out few more rows, and slow the scan.


def _array_option(
    value: ArrayLike | None, name: str, shape: tuple[int, ...], meaning: str
) -> np.ndarray:
    array = np.array(np.nan if value is None else value, dtype=np.float64)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(
            f"This metric needs {name}, {meaning}, as finite numbers of shape {shape}. "
            + (f"Pass {name}=..." if value is None else f"The one given has shape {array.shape}.")
        )
    return array


def _minkowski(width: int, p: float = 2, w: ArrayLike | None = None) -> Metric:
    if not isinstance(p, int | float | np.number) or not p > 0:
        raise ValueError(f"p={p!r} is not a Minkowski power. Use a number above 0, such as 1 or 2.")
    if w is None and p in BY_POWER:
        return FIXED[BY_POWER[p]]
    weights = (
        np.ones(width) if w is None else _array_option(w, "w", (width,), "a weight per column")
    )
    if (weights < 0).any() or not weights.any():
        raise ValueError("w has negative weights, or only zeros. Use weights of 0 or more.")
    dropping = None if weights.all() else formulas.drop_unweighted
    if p == np.inf:
        return Metric(formulas.chebyshev, CHEBYSHEV, dropping, settings=make_settings(weights))
    # Hölder's inequality bounds the filter's norm by this one. Scales of at most 1 cannot overflow.
    norm = 1 if p < 2 else 2
    bound_filter = MANHATTAN if norm == 1 else EUCLIDEAN
    with np.errstate(over="ignore", divide="ignore"):
        stretch = width ** max(1 / norm - 1 / p, 0) / weights.max() ** (1 / p)
    scales = (weights / weights.max()) ** (1 / p)
    settings = make_settings(
        weights, scales, power=p, stretch=stretch or np.inf, drift=4 * _EPSILON
    )
    embed = None if w is None else formulas.scale_columns
    return Metric(
        formulas.minkowski, bound_filter, dropping, embed, formulas.linear_reach, settings=settings
    )


def _seuclidean(width: int, V: ArrayLike | None = None) -> Metric:
    variances = _array_option(V, "V", (width,), "the variance of each column")
    if not (variances >= np.finfo(float).tiny).all():
        raise ValueError("V has a variance that is not above 0. Leave constant columns out.")
    return _minkowski(width, 2, 1 / variances)


def _inverse(covariance: np.ndarray) -> np.ndarray:
    """By Gauss-Jordan elimination, since LAPACK's last bits vary with the BLAS."""
    width = len(covariance)
    both = np.hstack([covariance, np.eye(width)])  # Ends as (identity, inverse).
    with np.errstate(all="ignore"):
        for column in range(width):
            pivot = column + np.abs(both[column:, column]).argmax()
            both[[column, pivot]] = both[[pivot, column]]
            pivot_row = both[column, column:] / both[column, column]
            both[:, column:] -= both[:, column, None] * pivot_row
            both[column, column:] = pivot_row
    if not np.isfinite(both).all():
        raise ValueError(
            "V has no inverse, as when a column is constant or follows from others. Leave such "
            "columns out, or pass VI=numpy.linalg.pinv(V)."
        )
    return both[:, width:]


def _mahalanobis(width: int, VI: ArrayLike | None = None, V: ArrayLike | None = None) -> Metric:
    if VI is None and V is not None:
        VI = _inverse(_array_option(V, "V", (width, width), "the covariance matrix"))
    matrix = _array_option(VI, "VI", (width, width), "the inverse of the covariance matrix")
    exact_only = unfiltered(formulas.mahalanobis, make_settings(np.zeros((2, width)), matrix))
    if not (matrix.diagonal() > 0).all():
        return exact_only
    # With each column in its own unit, the least eigenvalue tells how much rounding can matter.
    scales = np.sqrt(matrix.diagonal())
    balanced = matrix / scales / scales[:, None]
    symmetric = (balanced + balanced.T) / 2
    rounding = 8 * (width + 2) * width**0.5 * _EPSILON * np.linalg.norm(balanced)
    least = np.linalg.eigvalsh(symmetric)[0] if np.isfinite(rounding) else 0
    if least <= 100 * rounding:
        return exact_only
    shrink = 1 / (width * scales.max())  # So that no coordinate overflows.
    factor = np.linalg.cholesky(symmetric).T * scales * shrink
    stretch = shrink * (1 + rounding / least)
    settings = make_settings(
        scales, scales * shrink, matrix, factor, stretch=stretch, drift=rounding
    )
    return Metric(
        formulas.mahalanobis,
        EUCLIDEAN,
        None,
        formulas.whiten,
        formulas.linear_reach,
        settings=settings,
    )


def _mixed(width: int, levels: ArrayLike | None = None, p: float = 2) -> Metric:
    counts = _array_option(levels, "levels", (width,), "each column's number of labels, or 0")
    if p not in (1, 2) or (counts < 0).any():
        raise ValueError("metric='mixed' needs p=1 or p=2, and levels of 0 or more. Correct them.")
    buckets = np.ceil(np.minimum(counts, _MOST_BUCKETS))
    filter_width = int(buckets.clip(1).sum())
    return Metric(
        formulas.mixed,
        EUCLIDEAN if p == 2 else MANHATTAN,
        embed=formulas.into_buckets,
        filter_width=filter_width,
        settings=make_settings(1.0 + (counts > 0), buckets, power=p, variant=filter_width),
    )


def _check_latitudes(rows: np.ndarray, name: str) -> None:
    # The limit is rounded as the rows are: float32's right angle is a little over float64's.
    limit = rows.dtype.type(np.pi / 2) if rows.dtype.kind == "f" else np.pi / 2
    beyond = np.abs(rows[:, 0].astype(np.float64)) > limit
    if beyond.any():
        raise ValueError(
            f"{name} has latitude {rows[beyond.argmax(), 0]}, beyond ±π/2. Haversine takes "
            "(latitude, longitude) in radians: convert degrees with numpy.radians."
        )


def _haversine(width: int) -> Metric:
    if width != 2:
        raise ValueError(
            f"Haversine works in 2 dimensions, but the rows have {width} columns. "
            "Give (latitude, longitude) in radians."
        )
    functions = (formulas.to_latitude_cosine, formulas.onto_sphere, formulas.chord_reach)
    return Metric(formulas.haversine, EUCLIDEAN, *functions, filter_width=3, check=_check_latitudes)


def _check_bytes(rows: np.ndarray, name: str) -> None:
    if rows.dtype == np.uint8:
        return
    if (stray := (rows < 0) | (rows > 255) | (rows % 1 != 0)).any():
        raise ValueError(
            f"{name} holds {rows[stray][0]:g}, but packed=True takes bytes from 0 to 255. Give "
            "numpy.packbits(bits, axis=1), or for signed or wider codes, codes.view(numpy.uint8)."
        )


def _is_packed(packed: object) -> bool:
    if not isinstance(packed, bool | np.bool_):
        raise ValueError(f"packed={packed!r} is neither True nor False. Use one of those.")
    return bool(packed)


def _jaccard(width: int, packed: bool = False) -> Metric:
    if _is_packed(packed):
        return Metric(formulas.packed_jaccard, PACKED_JACCARD, check=_check_bytes)
    return FIXED["jaccard"]


def _hamming(width: int, packed: bool = False) -> Metric:
    if _is_packed(packed):
        return Metric(
            formulas.packed_hamming,
            PACKED_HAMMING,
            reach=formulas.scaled_reach,
            settings=make_settings(stretch=8 * width),
            check=_check_bytes,
        )
    settings = make_settings(stretch=width)
    return Metric(formulas.hamming, HASHES, reach=formulas.scaled_reach, settings=settings)


# Each takes the width, and then its options by name.
MADE_TO_FIT: dict[str, Callable[..., Metric]] = {
    "minkowski": _minkowski,
    "seuclidean": _seuclidean,
    "mahalanobis": _mahalanobis,
    "haversine": _haversine,
    "hamming": _hamming,
    "jaccard": _jaccard,
    "mixed": _mixed,
}
