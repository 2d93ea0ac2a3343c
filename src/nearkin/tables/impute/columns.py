"""Predict one column of a table from its others."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Self

import numpy as np
import polars as pl

from nearkin.messages import quietly
from nearkin.schema.matrix import MatrixColumns
from nearkin.schema.target import Target, are_codes
from nearkin.tables.fitting import fit_knn
from nearkin.tables.knn import FittedKnn
from nearkin.tables.rows.training import TrainingRows
from nearkin.tables.rows.unhelpful import find_unhelpful
from nearkin.tables.settings import Settings

# On so few rows what is learned is shaky, and a plain kNN gives a second opinion.
_FEW_ROWS = range(10, 500)
_PLAIN_K = 6
_COMPARED_COVERAGE = 0.8
_MOST_PLACES = 12
_TIME_STEPS = [timedelta(seconds=seconds) for seconds in (86_400, 60, 1, 0.001)]


@dataclass(frozen=True)
class ColumnModel:
    """Gives values of the column's own type, as fine as its own and no finer."""

    known: pl.Series  # the training rows' values
    target: Target
    predictors: np.ndarray  # positions in the matrix
    knns: list[FittedKnn]  # none where nothing varies, in the column or beside it

    @classmethod
    def fit(
        cls,
        known: pl.Series,
        matrix: np.ndarray,
        columns: MatrixColumns,
        predictors: np.ndarray,
        doubtful: Collection[str],
        settings: Settings,
        advance: Callable[[], object],
    ) -> Self:
        """`matrix` has a row for each of `known`, and the columns that `predictors` numbers.

        The `doubtful` columns are used only if they help.
        """
        is_quantity = known.dtype.is_temporal() or (
            known.dtype.is_numeric() and not are_codes(known.cast(pl.Float64))
        )
        values = _plain(known)
        target = Target.fit(values, classify=not is_quantity)
        if values.n_unique() == 1 or not len(predictors):
            return cls(known, target, predictors, [])
        training = TrainingRows(
            matrix, columns, target.encode_known(values), target.n_classes, np.ones(len(known))
        )
        if unhelpful := find_unhelpful(training, doubtful, settings.seed):
            kept = np.flatnonzero([name not in unhelpful for name in columns.names])
            training = training.take_columns(kept)
            predictors = predictors[kept]
        variants = [settings]
        if is_quantity and len(known) in _FEW_ROWS:
            variants.append(replace(settings, k=_PLAIN_K, metric="manhattan", weights="distance"))
        with quietly():
            knns = [fit_knn(training, variant, advance, quick=True)[0] for variant in variants]
        return cls(known, target, predictors, knns)

    def predict(self, matrix: np.ndarray) -> pl.Series:
        if self.knns:
            encoded = self._pooled(matrix[:, self.predictors])
        else:
            own = self.target.encode_known(_plain(self.known))
            usual = np.bincount(own).argmax() if self.target.n_classes else own.mean()
            encoded = np.full(len(matrix), usual)
        values = self.target.decode(encoded)
        if self.target.n_classes:
            return values.cast(self.known.dtype)
        return _as_fine_as(self.known, values)

    def _pooled(self, matrix: np.ndarray) -> np.ndarray:
        """Return a lone model's answers, or a mean of two that leans to the narrower interval."""
        if len(self.knns) == 1:
            return self.knns[0].predict(matrix)
        with quietly():
            answers = [knn.means_and_half_widths(matrix, _COMPARED_COVERAGE) for knn in self.knns]
        first, second = (
            knn.bounded(means) for knn, (means, _) in zip(self.knns, answers, strict=True)
        )
        widths = np.array([half_widths for _, half_widths in answers])
        doubts = (widths / widths.max(axis=0).clip(1e-300)) ** 3 + 1e-12
        return first + (second - first) * doubts[0] / doubts.sum(axis=0)


def _plain(known: pl.Series) -> pl.Series:
    if known.dtype in (pl.Categorical, pl.Enum):
        return known.cast(pl.String)
    return known.to_physical() if known.dtype.is_temporal() else known


def _as_fine_as(known: pl.Series, means: pl.Series) -> pl.Series:
    if known.dtype.is_temporal():
        return _as_fine_in_time(known, means)
    numbers = known.cast(pl.Float64)
    places = next((n for n in range(_MOST_PLACES) if (numbers.round(n) == numbers).all()), None)
    if places is not None:
        means = means.round(places) + 0  # adding turns -0.0 into 0.0
    if not known.dtype.is_float():  # A mean can be adjusted past what the type holds.
        return means.cast(known.dtype, strict=False).fill_null(
            means.clip(*numbers.sort().gather([0, -1])).cast(known.dtype, strict=False)
        )
    return means.cast(known.dtype)


def _as_fine_in_time(known: pl.Series, means: pl.Series) -> pl.Series:
    """Round to the longest of a day, a minute, a second and so on that divides all known values."""
    ticks = known.to_physical().sort()
    means = means.clip(ticks[0], ticks[-1])  # Beyond its own range there may be no calendar.
    if known.dtype == pl.Datetime:  # Its days begin at midnight in its own zone.
        moments = means.round().cast(ticks.dtype).cast(known.dtype)
        exact = (step for step in _TIME_STEPS if known.dt.truncate(step).equals(known))
        return moments.dt.round(next(exact, timedelta(microseconds=1)))
    size = 1
    if known.dtype != pl.Date:
        unit = known.dtype.time_unit if isinstance(known.dtype, pl.Duration) else "ns"
        sizes = pl.Series(_TIME_STEPS).cast(pl.Duration(unit)).to_physical()
        size = next((size for size in sizes if (ticks % size == 0).all()), 1)
    return ((means / size).round().cast(ticks.dtype) * size).cast(known.dtype)
