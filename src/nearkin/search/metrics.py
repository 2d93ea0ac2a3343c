"""The table of metrics: each name, its formula, and the filter that bounds it."""

import difflib
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nearkin.forks import cached_property
from nearkin.search import inputs
from nearkin.search.arrays import Matrix
from nearkin.search.kernels import formulas
from nearkin.search.kernels.bounds import (
    coordinate_filter,
    grid_filter,
    mismatch_filter,
    product_filter,
)
from nearkin.search.kernels.bounds.protocol import BoundFilter
from nearkin.search.kernels.jit import callback
from nearkin.search.kernels.rows import MetricSpace
from nearkin.search.kernels.sparse import pairs

Formula = Callable[..., float]

_EUCLIDEAN = product_filter.Euclidean()
_INNER_PRODUCT = product_filter.InnerProduct()
_MANHATTAN = grid_filter.Manhattan()
_CHEBYSHEV = grid_filter.Chebyshev()
_HASHES = mismatch_filter.Hashes()
_BITS = mismatch_filter.Bits()
_PACKED_HAMMING = mismatch_filter.PackedHamming()
_PACKED_JACCARD = mismatch_filter.PackedJaccard()
_COORDINATES = coordinate_filter.Coordinates()
_EPSILON = 2.0**-52
_MOST_BUCKETS = 8  # For a column of labels. More rule out few more rows, and slow the scan.


def padded(width: int) -> int:
    return -(-width // 8) * 8


def _address(function: Formula | None, signature: Any) -> int:
    return callback(function, signature).address if function else 0


@dataclass(frozen=True, eq=False)
class Metric:
    """See kernels/formulas.py for what the functions must do."""

    distance: Formula
    filter: BoundFilter
    prepare: Formula | None = None
    embed: Formula | None = None
    reach: Formula | None = None
    filter_width: int | None = None  # If not the rows' own.
    settings: np.ndarray = field(default_factory=lambda: np.zeros(formulas.SCALARS))
    sparse_form: int | None = None
    allows_nan: bool = False
    check: Callable[[np.ndarray, str], None] | None = None

    @property
    def signed(self) -> bool:
        return self.filter is _INNER_PRODUCT

    @property
    def packed(self) -> bool:
        return isinstance(self.filter, mismatch_filter.PackedHamming)

    @property
    def compares_labels(self) -> bool:
        return self.packed or self.distance in (formulas.hamming, formulas.mixed)

    @property
    def filters(self) -> bool:
        return self.embed is not formulas.nowhere

    @property
    def projects(self) -> bool:
        """Whether a projection of its filter's coordinates bounds it too."""
        return self.filter in (_EUCLIDEAN, _INNER_PRODUCT)

    def checked(self, matrix: Matrix, name: str, first_row: int = 0) -> np.ndarray:
        """The rows as a storable array, unless one has a value that the metric cannot measure."""
        rows = inputs.as_storable(matrix)
        inputs.refuse_faults(inputs.find_faults(rows), rows, name, self.allows_nan, first_row)
        if self.check:
            self.check(rows, name)
        return rows

    def space(self, width: int, unit: float = 1.0) -> MetricSpace:
        """The metric as the kernels take it, for filter coordinates that are scaled by `unit`."""
        if self.filter.DEGREE == 2:  # Its square has to be a normal number too.
            unit = min(max(unit, 2.0**-200), 2.0**200)
        elif self.packed:
            unit = 1.0
        filter_width = self.filter_width or width
        stride = padded(max(width, filter_width))
        reach_unit = unit**self.filter.DEGREE
        return MetricSpace(self.settings, *self._addresses, filter_width, stride, unit, reach_unit)

    def measuring_space(self, width: int) -> MetricSpace:
        """Enough of `space` to measure rows, which spares compiling the filter's part."""
        return MetricSpace(self.settings, *self._measuring, 0, 0, width, padded(width), 1.0, 1.0)

    @cached_property
    def _measuring(self) -> tuple[int, int]:
        distance = formulas.for_groups(self.distance)
        return _address(self.prepare, formulas.ON_ROWS), _address(distance, formulas.ON_GROUP)

    @cached_property
    def _addresses(self) -> tuple[int, int, int, int]:
        embed = _address(self.embed, formulas.ON_ROWS)
        return *self._measuring, embed, _address(self.reach, formulas.ON_DISTANCE)

    def possible_filters(self, width: int) -> tuple[BoundFilter, ...]:
        """The filters with the metric's bound that are used for rows of this width."""
        few = (self.filter_width or width) <= coordinate_filter.MOST_COLUMNS
        if self.filter is _EUCLIDEAN and few:
            return (_COORDINATES,)
        return (_HASHES, _BITS) if self.filter is _HASHES else (self.filter,)

    def filter_for(self, points: Matrix) -> BoundFilter:
        """The one of those that suits these rows best."""
        if self.filter is _HASHES:
            sample = inputs.as_storable(points[:: len(points) // 16 + 1])
            return _BITS if len(np.union1d(sample, 0)) <= 2 else _HASHES
        return self.possible_filters(points.shape[1])[0]


def _settings(
    *rows: np.ndarray, power: float = 0, stretch: float = 1, drift: float = 0, variant: int = 0
) -> np.ndarray:
    """What a formula reads besides its two rows: the scalars, then each table's rows, padded."""
    scalars = np.zeros(formulas.SCALARS)
    scalars[formulas.POWER] = power
    scalars[formulas.STRETCH] = stretch
    scalars[formulas.DRIFT] = drift
    scalars[formulas.VARIANT] = variant
    tables = [np.atleast_2d(row) for row in rows]
    flat = (np.pad(table, ((0, 0), (0, -table.shape[1] % 8))).ravel() for table in tables)
    return np.concatenate([scalars, *flat])


def _unfiltered(distance: Formula, settings: np.ndarray | None = None) -> Metric:
    metric = Metric(distance, _EUCLIDEAN, embed=formulas.nowhere, filter_width=1)
    return metric if settings is None else replace(metric, settings=settings)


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
    if w is None and p in _BY_POWER:
        return _FIXED[_BY_POWER[p]]
    weights = (
        np.ones(width) if w is None else _array_option(w, "w", (width,), "a weight per column")
    )
    if (weights < 0).any() or not weights.any():
        raise ValueError("w has negative weights, or only zeros. Use weights of 0 or more.")
    dropping = None if weights.all() else formulas.drop_unweighted
    if p == np.inf:
        return Metric(formulas.chebyshev, _CHEBYSHEV, dropping, settings=_settings(weights))
    # Hölder's inequality bounds the filter's norm by this one. Scales of at most 1 cannot overflow.
    norm = 1 if p < 2 else 2
    bound_filter = _MANHATTAN if norm == 1 else _EUCLIDEAN
    with np.errstate(over="ignore", divide="ignore"):
        stretch = width ** max(1 / norm - 1 / p, 0) / weights.max() ** (1 / p)
    scales = (weights / weights.max()) ** (1 / p)
    settings = _settings(weights, scales, power=p, stretch=stretch or np.inf, drift=4 * _EPSILON)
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
    exact_only = _unfiltered(formulas.mahalanobis, _settings(np.zeros((2, width)), matrix))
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
    settings = _settings(scales, scales * shrink, matrix, factor, stretch=stretch, drift=rounding)
    return Metric(
        formulas.mahalanobis,
        _EUCLIDEAN,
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
        _EUCLIDEAN if p == 2 else _MANHATTAN,
        embed=formulas.into_buckets,
        filter_width=filter_width,
        settings=_settings(1.0 + (counts > 0), buckets, power=p, variant=filter_width),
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
    return Metric(
        formulas.haversine, _EUCLIDEAN, *functions, filter_width=3, check=_check_latitudes
    )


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
        return Metric(formulas.packed_jaccard, _PACKED_JACCARD, check=_check_bytes)
    return _FIXED["jaccard"]


def _hamming(width: int, packed: bool = False) -> Metric:
    if _is_packed(packed):
        return Metric(
            formulas.packed_hamming,
            _PACKED_HAMMING,
            reach=formulas.scaled_reach,
            settings=_settings(stretch=8 * width),
            check=_check_bytes,
        )
    settings = _settings(stretch=width)
    return Metric(formulas.hamming, _HASHES, reach=formulas.scaled_reach, settings=settings)


_half_squared = partial(
    Metric, formulas.cosine, _EUCLIDEAN, reach=formulas.root_reach, settings=_settings(stretch=2)
)
_FIXED = {
    "euclidean": Metric(formulas.euclidean, _EUCLIDEAN, sparse_form=pairs.SQUARES),
    "sqeuclidean": Metric(
        formulas.sqeuclidean,
        _EUCLIDEAN,
        reach=formulas.root_reach,
        settings=_settings(),
        sparse_form=pairs.SQUARES,
    ),
    "manhattan": Metric(formulas.manhattan, _MANHATTAN, sparse_form=pairs.ABSOLUTES),
    "chebyshev": Metric(formulas.chebyshev, _CHEBYSHEV),
    "cosine": _half_squared(formulas.to_unit, sparse_form=pairs.ANGLES),
    "correlation": _half_squared(formulas.to_centred_unit),
    "dot": Metric(formulas.dot, _INNER_PRODUCT, sparse_form=pairs.PRODUCTS),
    "nan_euclidean": Metric(
        formulas.nan_euclidean,
        grid_filter.SharedEuclidean(),
        reach=formulas.shared_reach,
        allows_nan=True,
    ),
    "braycurtis": _unfiltered(formulas.braycurtis),
    "canberra": _unfiltered(formulas.canberra),
    **{
        name: _unfiltered(formulas.boolean, _settings(variant=variant))
        for variant, name in enumerate(formulas.BOOLEAN_METRICS)
    },
}
GPU_METRICS = tuple(_FIXED[name] for name in ("euclidean", "cosine", "manhattan"))
RECALL_METRICS = tuple(_FIXED[name] for name in ("euclidean", "sqeuclidean", "cosine", "dot"))
_MADE_TO_FIT: dict[str, Callable[..., Metric]] = {
    "minkowski": _minkowski,
    "seuclidean": _seuclidean,
    "mahalanobis": _mahalanobis,
    "haversine": _haversine,
    "hamming": _hamming,
    "jaccard": _jaccard,
    "mixed": _mixed,
}
METRIC_NAMES = sorted({*_FIXED, *_MADE_TO_FIT})
_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}
_BY_POWER: dict[float, str] = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}


def standard_name(name: str) -> str:
    """The one of METRIC_NAMES that a name or an alias stands for."""
    known = _ALIASES.get(name.lower(), name.lower()) if isinstance(name, str) else name
    if known not in METRIC_NAMES:
        close = difflib.get_close_matches(str(name), METRIC_NAMES, 1)
        remedy = (
            f"Did you mean {close[0]!r}?" if close else f"Use one of: {', '.join(METRIC_NAMES)}."
        )
        raise ValueError(f"There is no metric {name!r}. {remedy}")
    return known


def find_metric(name: str, width: int, options: dict[str, Any], *, sparse: bool) -> Metric:
    """The metric of that name for rows of this width, with options as SciPy names them."""
    known = standard_name(name)
    options = {key: value for key, value in options.items() if value is not None}
    own_power = next((p for p, family in _BY_POWER.items() if family == known), None)
    if own_power and options and (known == "euclidean" or options.get("p", own_power) == own_power):
        known, options = "minkowski", {"p": own_power} | options
    make = _MADE_TO_FIT.get(known, lambda width: _FIXED[known])
    if options and (unknown := set(options) - set(inspect.signature(make).parameters)):
        raise ValueError(
            f"metric={name!r} takes no option {min(unknown)!r}. Leave it out, or choose the metric "
            "that has it: p and w are minkowski's, V is seuclidean's, VI is mahalanobis's, "
            "levels is mixed's, and packed is hamming's and jaccard's."
        )
    metric = make(width, **options)
    if sparse and metric.sparse_form is None:
        raise ValueError(
            f"metric={name!r} does not take sparse input. Use euclidean, sqeuclidean, manhattan, "
            "cosine or dot without options, or convert the rows with .toarray()."
        )
    return metric
