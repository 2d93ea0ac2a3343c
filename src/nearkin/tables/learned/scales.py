"""Put columns on one scale, half way between z-scores and ranks.

Ranks alone would forget real gaps between values, and z-scores alone would let outliers rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

_SEGMENTS = 12

Columns = np.ndarray | Sequence[np.ndarray]


def stacked(*parts: np.ndarray) -> np.ndarray:
    """Join blocks of scaled columns, of which some may be empty."""
    return np.vstack([part for part in parts if len(part)])


def knots(values: np.ndarray, segments: int) -> np.ndarray:
    """Return quantiles, with repeats damped so that a common value does not take them all."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= segments + 1:
        return distinct
    reached = np.sqrt(counts).cumsum()
    marks = np.linspace(reached[0], reached[-1], segments + 1)
    return distinct[np.unique(np.searchsorted(reached, marks))]


@dataclass
class Scales:
    """A rising broken line for each column, flat past its ends."""

    knots: list[np.ndarray]
    heights: list[np.ndarray]

    @classmethod
    def learn(cls, columns: Columns) -> Self:
        places = [knots(column, _SEGMENTS) for column in columns]
        return cls(places, [_heights(x, at) for x, at in zip(columns, places, strict=True)])

    @classmethod
    def shared(cls, columns: np.ndarray) -> Self:
        """One straight line for columns of shares, so that they keep their proportions."""
        ends, spread = np.array([-1.0, 2.0]), max(np.sqrt(columns.var(axis=1).mean()), 0.01)
        return cls([ends] * len(columns), [ends / spread] * len(columns))

    def apply(self, columns: Columns) -> np.ndarray:
        """Return float32, one row a column. With no columns, that is an empty array."""
        lines = zip(columns, self.knots, self.heights, strict=True)
        return np.array([np.interp(*line) for line in lines], np.float32)


def _heights(column: np.ndarray, at: np.ndarray) -> np.ndarray:
    if len(at) <= 2:
        return np.arange(len(at)) * 2.0
    ordered = np.sort(column)
    ranks = (ordered.searchsorted(at, "left") + ordered.searchsorted(at, "right")) / 2
    uniform = ranks * np.sqrt(12) / len(column)  # which has unit variance
    return ((at - at[0]) / column.std() + uniform) / 2
