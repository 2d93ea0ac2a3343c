"""What a metric is made of: an exact formula, and the filter that bounds it from below."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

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

Formula = Callable[..., float]

EUCLIDEAN = product_filter.Euclidean()
INNER_PRODUCT = product_filter.InnerProduct()
MANHATTAN = grid_filter.Manhattan()
CHEBYSHEV = grid_filter.Chebyshev()
HASHES = mismatch_filter.Hashes()
_BITS = mismatch_filter.Bits()
PACKED_HAMMING = mismatch_filter.PackedHamming()
PACKED_JACCARD = mismatch_filter.PackedJaccard()
_COORDINATES = coordinate_filter.Coordinates()


def _stride_for(width: int) -> int:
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
        return self.filter is INNER_PRODUCT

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
        return self.filter in (EUCLIDEAN, INNER_PRODUCT)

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
        stride = _stride_for(max(width, filter_width))
        reach_unit = unit**self.filter.DEGREE
        return MetricSpace(self.settings, *self._addresses, filter_width, stride, unit, reach_unit)

    def measuring_space(self, width: int) -> MetricSpace:
        """Enough of `space` to measure rows, which spares compiling the filter's part."""
        return MetricSpace(
            self.settings, *self._measuring, 0, 0, width, _stride_for(width), 1.0, 1.0
        )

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
        if self.filter is EUCLIDEAN and few:
            return (_COORDINATES,)
        return (HASHES, _BITS) if self.filter is HASHES else (self.filter,)

    def filter_for(self, points: Matrix) -> BoundFilter:
        """The one of those that suits these rows best."""
        if self.filter is HASHES:
            sample = inputs.as_storable(points[:: len(points) // 16 + 1])
            return _BITS if len(np.union1d(sample, 0)) <= 2 else HASHES
        return self.possible_filters(points.shape[1])[0]


def make_settings(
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


def unfiltered(distance: Formula, settings: np.ndarray | None = None) -> Metric:
    metric = Metric(distance, EUCLIDEAN, embed=formulas.nowhere, filter_width=1)
    return metric if settings is None else replace(metric, settings=settings)
