"""The learned encoding: from a row's cells to its point and its trend."""

from dataclasses import dataclass

import numpy as np

from nearkin.tables.learned.differences import Differences
from nearkin.tables.learned.features import Features
from nearkin.tables.learned.levels import level_columns
from nearkin.tables.learned.scales import Scales, stacked
from nearkin.tables.learned.trend import Trend

_CELLS_AT_ONCE = 2_000_000


@dataclass
class LearnedEncoder:
    """A point has the scaled numbers, categories' places, differences and the trend, weighted."""

    features: Features
    number_scales: Scales
    differences: Differences
    places: list[np.ndarray]
    place_scales: Scales
    trend: Trend
    trend_scales: Scales
    weights: np.ndarray

    def place(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return float32 points and the first goal's trend. No row depends on the others."""
        points, trends = np.empty((len(cells), len(self.weights)), np.float32), np.empty(len(cells))
        step = max(_CELLS_AT_ONCE // len(self.weights), 1)
        for start in range(0, len(cells), step):
            rows = slice(start, start + step)
            numbers, codes = self.features.numbers(cells[rows]), self.features.codes(cells[rows])
            scaled = self.number_scales.apply(numbers)
            columns = stacked(
                scaled,
                self.place_scales.apply(level_columns(codes, self.places)),
                self.differences.apply(scaled),
            )
            trend = self.trend.apply(numbers, codes, columns)
            points[rows] = stacked(columns, self.trend_scales.apply(trend.T)).T * self.weights
            trends[rows] = trend[:, 0]
        return points, trends
