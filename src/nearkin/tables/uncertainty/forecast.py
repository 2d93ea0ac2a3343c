"""Check a model forward in time, so that intervals and sets hold after its last training row.

The model is fitted again on the rows up to each of a few earlier moments, and predicts those that
follow. What its intervals then lack is drift, which grows with the horizon: as its square root, as
in a random walk, and faster than a straight line beyond the longest horizon that was checked.
"""

from dataclasses import dataclass, replace

import numpy as np

from nearkin.messages import quietly
from nearkin.tables.fitting import fit_knn
from nearkin.tables.rows.training import TrainingRows
from nearkin.tables.settings import Settings
from nearkin.tables.uncertainty.conformal import Calibration

_SMALL_TABLE = 1500  # rows, up to which more moments are affordable
_CUTS_WHEN_SMALL = (0.4, 0.5, 0.6, 0.7, 0.8, 0.9)  # shares of the rows that come before
_CUTS = (0.5, 0.7, 0.85)
_HORIZON = 0.25  # of the table's time, that each check looks ahead
_MOST_TRAINING_ROWS, _FEWEST_TRAINING_ROWS, _MOST_LATER_ROWS = 4000, 10, 1000
_CHECKED_COVERAGE = 0.9
_RECENT_SHARE, _MOST_GROWTH = 0.1, 4.0


@dataclass
class ForwardErrors:
    """An entry for each later row of each check."""

    checks: np.ndarray  # which check it belongs to
    horizons: np.ndarray  # as shares of `longest`
    errors: np.ndarray
    half_widths: np.ndarray  # of its interval at `coverage`, without drift
    longest: float
    coverage: float = _CHECKED_COVERAGE
    head_start: float = 0.02  # Some drift comes with the first step.
    late_power: float = 1.25
    margin: float = 1.25  # A few checks seldom include the worst.

    def drift(self, ahead: np.ndarray, coverage: float, narrowing: float) -> np.ndarray:
        """Return the drift to allow for. `narrowing` takes a width to this `coverage`."""
        lacking = (self.errors**2 - (narrowing * self.half_widths) ** 2).clip(0)
        rates = np.sqrt(lacking) / self._growth(self.horizons)
        # One check's rows drift together, so there are only as many observations as checks.
        by_check = [np.quantile(rates[self.checks == c], coverage) for c in np.unique(self.checks)]
        return self.margin * np.quantile(by_check, coverage) * self._growth(ahead / self.longest)

    def _growth(self, horizons: np.ndarray) -> np.ndarray:
        shifted = horizons + self.head_start
        with np.errstate(over="ignore"):
            return np.maximum(np.sqrt(shifted), shifted**self.late_power)


@dataclass
class Forecast:
    """The checks take several fits, so they wait until a later row comes or the model is saved."""

    column: str
    last: float  # the latest training row's time
    errors: ForwardErrors | None = None  # for numbers. None also where the rows were too few.
    calibration: Calibration | None = None  # likewise for classes
    pending: tuple[TrainingRows, np.ndarray, Settings] | None = None  # with each row's time

    def checked(self) -> "Forecast":
        if (pending := self.pending) is not None:
            with quietly():
                self.errors, self.calibration = _check_forward(*pending)
            self.pending = None
        return self


def _check_forward(
    training: TrainingRows, times: np.ndarray, settings: Settings
) -> tuple[ForwardErrors | None, Calibration | None]:
    random = np.random.default_rng(settings.seed)
    order = random.permutation(np.lexsort((training.targets, times)))
    order = order[~np.isnan(times[order])]
    cuts = _CUTS_WHEN_SMALL if len(order) <= _SMALL_TABLE else _CUTS
    distinct = np.unique(times[order])
    if len(distinct) < 2:
        return None, None
    moments = np.quantile(times[order], cuts, method="lower").clip(max=distinct[-2])

    parts = []
    for check, moment in enumerate(np.unique(moments)):
        next_moment = distinct[np.searchsorted(distinct, moment, "right")]
        end = max(moment + _HORIZON * np.ptp(distinct), next_moment)
        earlier = order[times[order] <= moment][:_MOST_TRAINING_ROWS]
        later = order[(times[order] > moment) & (times[order] <= end)][:_MOST_LATER_ROWS]
        if len(earlier) < _FEWEST_TRAINING_ROWS:
            continue
        k = settings.k and min(settings.k, len(earlier))
        knn, _ = fit_knn(training.take(earlier), replace(settings, k=k))
        left_out = knn.errors(training.matrix[later], training.targets[later])
        if not training.n_classes:
            growth = _growth_since(moment, training.targets[order], times[order])
            left_out = growth * _errors_and_half_widths(left_out, knn.calibrated())
        parts.append((np.full(len(later), check), later, times[later] - moment, left_out))
    if not parts:
        return None, None

    checks, later, ahead, left_out = map(np.concatenate, zip(*parts, strict=True))
    if training.n_classes:
        weights, classes = training.sample_weight[later], training.targets[later]
        return None, Calibration.fit(left_out, weights, classes)
    errors, half_widths = left_out.T.copy()
    return ForwardErrors(checks, ahead / ahead.max(), errors, half_widths, float(ahead.max())), None


def _errors_and_half_widths(left_out: np.ndarray, calibration: Calibration) -> np.ndarray:
    errors, deviations, n_floors = left_out.T
    units = calibration.units(deviations, n_floors)
    half_widths = np.nan_to_num(calibration.limit(_CHECKED_COVERAGE) * units, posinf=0)
    return np.column_stack([errors, half_widths])


def _growth_since(moment: float, targets: np.ndarray, times: np.ndarray) -> float:
    """A positive target that has grown since a check now drifts by that much more."""
    if targets.min() <= 0:
        return 1.0

    def recent_level(rows: np.ndarray) -> float:
        return targets[rows & (times >= np.quantile(times[rows], 1 - _RECENT_SHARE))].mean()

    growth = recent_level(times < np.inf) / recent_level(times <= moment)
    return float(np.clip(growth, 1, _MOST_GROWTH))
