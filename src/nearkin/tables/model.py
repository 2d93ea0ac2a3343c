"""A fitted table model: the schema and the target around a fitted kNN. It needs no scikit-learn."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.forks import cached_property
from nearkin.messages import listing, option, quietly, remark
from nearkin.schema.columns import Schema
from nearkin.schema.frames import as_frame
from nearkin.schema.matrix import UnseenLabels, to_matrix
from nearkin.schema.names import match_column
from nearkin.schema.roles import Roles
from nearkin.schema.table import Table
from nearkin.schema.target import Target
from nearkin.tables.auto import LearnedEncoder
from nearkin.tables.explain.importance import ColumnEffects
from nearkin.tables.knn import FittedKnn
from nearkin.tables.settings import Settings
from nearkin.tables.threshold import class_thresholds, decide
from nearkin.tables.uncertainty.forecast import Forecast
from nearkin.tables.uncertainty.ranges import FarValues, Ranges

_LATER_MISSES = 0.8


@dataclass
class Novelties:
    """What new rows have that the training rows lack. Each kind gets one remark."""

    labels: UnseenLabels = field(default_factory=UnseenLabels)
    values: FarValues = field(default_factory=FarValues)
    unsampled: FarValues = field(default_factory=FarValues)  # for a model that has no ranges

    def report(self) -> None:
        self.labels.report()
        self.values.report()
        if self.unsampled.counts:
            remark(
                f"Some values of {listing(list(self.unsampled.counts))} lie far outside the "
                "training rows that the model kept. If it was fitted on percentages in a sheet, "
                "fit it again: nearkin 0.1.0 read 35% there as 0.35, and it is now 35."
            )


@dataclass
class TableModel:
    """Its methods take the matrix that `read` makes of new rows."""

    settings: Settings
    schema: Schema  # of all the training table's columns
    roles: Roles
    target_name: str | None  # if the target was one of those columns
    target: Target
    knn: FittedKnn
    rows: np.ndarray  # the training table's number for each of the kNN's rows, but for its pools
    row_names: pl.Series | None  # and its identifier
    ranges: Ranges | None  # None in a file of format 1
    forecast: Forecast | None  # None where no column is a time
    table: Table | None = None  # the training table, for filters; never saved or pickled

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"table": None}

    @cached_property
    def feature_names(self) -> list[str]:
        return [name for name in self.schema.names if name != self.target_name]

    @cached_property
    def effects(self) -> ColumnEffects:
        return ColumnEffects(self.knn)

    @cached_property
    def importances(self) -> dict[str, float]:
        """Each used column's share of the influence."""
        return dict(zip(self.roles.used, self.effects.importances().tolist(), strict=True))

    def read(self, X: Any, novelties: Novelties | None = None) -> np.ndarray:
        """What the training rows lack gets a remark, unless the caller counts it in `novelties`."""
        counter = novelties or Novelties()
        matrix = to_matrix(as_frame(X, self.feature_names), self.schema, self.roles, counter.labels)
        if self.ranges is not None:
            counter.values.add(matrix, self.ranges, self.roles.numbers)
        else:
            counter.unsampled.add(matrix, self._sample_ranges, self.roles.numbers)
        if novelties is None:
            counter.report()
        return matrix

    @cached_property
    def _sample_ranges(self) -> Ranges:
        """A sample misses the rarest values, so more room is left around it."""
        numbers = self.knn.sample.matrix[:, : len(self.roles.numbers)]
        return replace(Ranges.fit(numbers), far=2)

    def horizons(self, frame: pl.DataFrame) -> np.ndarray:
        """Return how long after the last training row each row comes, or else 0."""
        if self.forecast is None:
            return np.zeros(frame.height)
        if match_column(self.forecast.column, frame.columns) is None:
            raise ValueError(
                f"The new rows lack {self.forecast.column!r}, the time that intervals and sets "
                f"widen with. Add it, or fit without {option('time')}."
            )
        with quietly():
            times = to_matrix(frame, self.schema, Roles([self.forecast.column]))[:, 0]
        return np.fmax(times - self.forecast.last, 0)

    def predict(self, matrix: np.ndarray, own: np.ndarray | None = None) -> pl.Series:
        """`own` names one of the kNN's rows for each query, to leave out with its group."""
        return self.target.decode(self.decide(matrix, own))

    def decide(self, matrix: np.ndarray, own: np.ndarray | None = None) -> np.ndarray:
        """Return encoded predictions."""
        if self.settings.threshold:
            return self.classify(matrix, own)[0]
        return self.knn.predict(matrix, own)

    def classify(
        self, matrix: np.ndarray, own: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the class numbers and the probabilities, from one search."""
        thresholds = class_thresholds(self.settings.threshold, self.target)
        winners, probabilities = self.knn.classify(matrix, own)
        if thresholds is not None:
            winners = decide(winners, probabilities, thresholds)
        return winners, probabilities

    def intervals(self, matrix: np.ndarray, horizons: np.ndarray, coverage: float) -> np.ndarray:
        means, half_widths = self.knn.means_and_half_widths(matrix, coverage)
        errors = self.forecast.checked().errors if self.forecast and horizons.any() else None
        if errors is not None and np.isfinite(half_widths).all():
            calibration = self.knn.calibrated()
            with quietly():
                checked = calibration.limit(errors.coverage)
            narrowing = calibration.limit(coverage) / checked if checked else 1.0
            drift = np.where(horizons > 0, errors.drift(horizons, coverage, narrowing), 0)
            half_widths = np.hypot(half_widths, drift)
        half_widths = half_widths + self._margins(matrix, has_drift=errors is not None)
        bounds = self.knn.bounded(np.column_stack([means - half_widths, means + half_widths]))
        with np.errstate(over="ignore"):  # An interval may reach past the largest float.
            return bounds * self.target.unit

    def sets(self, matrix: np.ndarray, horizons: np.ndarray, coverage: float) -> np.ndarray:
        """Mark each row's classes: never none, and all of them far outside the training rows."""
        calibration, n_classes = self.knn.calibrated(), self.target.n_classes
        limits = calibration.class_limits(coverage, n_classes)
        winners, nonconformity = self.knn.winners_and_nonconformity(matrix)
        members = nonconformity <= limits
        later = self.forecast.checked().calibration if self.forecast and horizons.any() else None
        if later is not None:
            with quietly():  # Rows drift together, so the checks are held to fewer misses.
                later_limits = later.class_limits(1 - _LATER_MISSES * (1 - coverage), n_classes)
            later_limits += later.vote_step  # Later rows are all far off, so reach breaks no tie.
            members |= (horizons[:, None] > 0) & (nonconformity <= later_limits)
        if self.ranges is not None:
            excess = self._unchecked_excess(matrix, self.ranges, is_checked=later is not None)
            members[(np.abs(excess) > self.ranges.far).any(axis=1)] = True
        empty = np.flatnonzero(~members.any(axis=1))
        members[empty, winners[empty]] = True
        return members

    def distances_outside(self, matrix: np.ndarray) -> np.ndarray:
        """Return what to add to each row's distances, where its scales end with the training rows.

        Were they to go on, every neighbour would be further by the same amount, which changes no
        vote. A range counts as much as the widest column of the points.
        """
        if self.ranges is None or not isinstance(self.knn.encoder, LearnedEncoder):
            return np.zeros(len(matrix))
        excess = np.abs(self.ranges.excess(matrix)).sum(axis=1)
        return excess * self._widest_span if excess.any() else excess

    @cached_property
    def _widest_span(self) -> float:
        points, _ = self.knn.encoder.transform(self.knn.sample.matrix)
        return float(np.ptp(points, axis=0).max())

    def _margins(self, matrix: np.ndarray, has_drift: bool) -> np.ndarray:
        if self.ranges is None:
            return np.zeros(len(matrix))
        excess = self._unchecked_excess(matrix, self.ranges, has_drift)
        columns = np.flatnonzero(excess.any(axis=0))
        slopes = self.effects.slopes(columns, (self.ranges.high - self.ranges.low)[columns])
        return self.ranges.margins(excess[:, columns], slopes, float(np.ptp(self.knn.targets)))

    def _unchecked_excess(self, matrix: np.ndarray, ranges: Ranges, is_checked: bool) -> np.ndarray:
        """Later times are left to the forward checks, as far as they are not `far`."""
        excess = ranges.excess(matrix)
        if is_checked and self.forecast and self.forecast.column in self.roles.numbers:
            times = excess[:, self.roles.numbers.index(self.forecast.column)]
            times[times > 0] = (times[times > 0] - ranges.far).clip(0)
        return excess
