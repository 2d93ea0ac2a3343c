"""Guess a row's missing numbers from those that it has. Nothing here looks at the target.

The guess is the mean of a multivariate normal over the scaled columns, given the known ones.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.tables.learned.scales import Scales

_MOST_COLUMNS = 200  # In a wider table one gap hardly moves a row, and gets the median.
_ROWS = 5000
_PASSES, _SWEEPS = 2, 6
_LEAST_RIDGE = 0.02


@dataclass
class GapGuesser:
    scales: Scales  # to mean 0 and variance 1
    slopes: np.ndarray  # of each column on all the others

    @classmethod
    def learn(cls, numbers: np.ndarray) -> Self | None:
        """`numbers` has a row for each feature, with NaN for gaps, and each one varies."""
        if not 2 <= len(numbers) <= _MOST_COLUMNS:
            return None
        known = [column[~np.isnan(column)] for column in numbers]
        scales = Scales.learn(known)
        for values, at, heights in zip(known, scales.knots, scales.heights, strict=True):
            scaled = np.interp(values, at, heights)
            heights[:] = (heights - scaled.mean()) / (scaled.std() or 1)
        guesser, sample = cls(scales, np.zeros((len(numbers),) * 2)), numbers[:, :_ROWS]
        ridge = (_LEAST_RIDGE + len(sample) / sample.shape[1]) * np.eye(len(sample))
        for _ in range(_PASSES):
            scaled = guesser._scaled(sample)
            precision = np.linalg.inv(scaled.T @ scaled / len(scaled) + ridge)
            guesser.slopes = np.eye(len(sample)) - precision / precision.diagonal()[:, None]
        return guesser

    def fill(self, numbers: np.ndarray) -> None:
        rows = np.flatnonzero(np.isnan(numbers).any(axis=0))
        scaled = self._scaled(numbers[:, rows])
        for column, (at, heights) in enumerate(
            zip(self.scales.knots, self.scales.heights, strict=True)
        ):
            gaps = np.isnan(numbers[column, rows])
            numbers[column, rows[gaps]] = np.interp(scaled[gaps, column], heights, at)

    def _scaled(self, numbers: np.ndarray) -> np.ndarray:
        """Return (rows, columns), with each gap settled in turn. No row depends on the others."""
        gaps = np.isnan(numbers)
        scaled = np.where(gaps, 0.0, self.scales.apply(numbers)).T.astype(np.float64, order="C")
        gappy = [(c, np.flatnonzero(gaps[c])) for c in np.flatnonzero(gaps.any(axis=1))]
        for column, rows in gappy * _SWEEPS:
            scaled[rows, column] = np.einsum("rc,c->r", scaled[rows], self.slopes[column])
        return scaled
