"""The learned encoding: from a row's cells to its point and its trend."""

from dataclasses import dataclass

import numpy as np

from nearkin.tables.learned.curves import Curves
from nearkin.tables.learned.features import Features
from nearkin.tables.learned.levels import level_columns
from nearkin.tables.learned.rules import Rules
from nearkin.tables.learned.scales import Scales

_CELLS_AT_ONCE = 2_000_000


def stacked(*parts: np.ndarray) -> np.ndarray:
    """Join blocks of scaled columns, of which some may be empty."""
    return np.vstack([part for part in parts if len(part)])


@dataclass
class LearnedEncoder:
    """A point has the scaled numbers, the categories' places and the trend, each times a weight."""

    features: Features
    number_scales: Scales
    places: list[np.ndarray]
    place_scales: Scales
    curves: Curves
    curve_scales: Scales
    rules: Rules
    trend_scales: Scales
    weights: np.ndarray

    def place(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return float32 points and the first goal's trend. No row depends on the others."""
        points, trends = np.empty((len(cells), len(self.weights)), np.float32), np.empty(len(cells))
        step = max(_CELLS_AT_ONCE // len(self.weights), 1)
        for start in range(0, len(cells), step):
            rows = slice(start, start + step)
            numbers, codes = self.features.numbers(cells[rows]), self.features.codes(cells[rows])
            columns = stacked(
                self.number_scales.apply(numbers),
                self.place_scales.apply(level_columns(codes, self.places)),
            )
            trend = self.curves.blend(numbers, codes) @ self.curves.heights
            trend += self.rules.apply(stacked(columns, self.curve_scales.apply(trend.T)))
            points[rows] = stacked(columns, self.trend_scales.apply(trend.T)).T * self.weights
            trends[rows] = trend[:, 0]
        return points, trends
