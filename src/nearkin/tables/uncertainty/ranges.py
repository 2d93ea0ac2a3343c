"""How far new rows lie outside the training rows' range in each number."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from nearkin.messages import counted, remark

_MOST_LISTED = 8  # columns in a remark
_FURTHEST = 1e100  # ranges, so that squares are finite


@dataclass
class Ranges:
    low: np.ndarray
    high: np.ndarray
    far: float = 0.5  # Beyond this many ranges past an end, nothing was seen that is like the row.
    slope_margin: float = 2.5  # The target may go on changing this much faster, and faster still.

    @classmethod
    def fit(cls, numbers: np.ndarray) -> Self:
        return cls(np.fmin.reduce(numbers, axis=0), np.fmax.reduce(numbers, axis=0))

    def excess(self, matrix: np.ndarray) -> np.ndarray:
        """Return (rows, numbers): ranges above the top, or below the bottom as less than 0."""
        numbers = matrix[:, : len(self.low)]
        beyond = numbers / 2 - numbers.clip(self.low, self.high) / 2  # Halves cannot overflow.
        widths = self.high / 2 - self.low / 2
        with np.errstate(over="ignore"):
            excess = np.divide(beyond, widths, np.zeros(beyond.shape), where=widths > 0)
        return np.nan_to_num(excess).clip(-_FURTHEST, _FURTHEST)

    def margins(self, excess: np.ndarray, slopes: np.ndarray, target_range: float) -> np.ndarray:
        """Return what each row's interval gains on either side.

        `slopes` are how much predictions change over each column's range. Past `far`, even a
        column that made no difference inside its range may make any.
        """
        sizes = np.abs(excess)
        continued = self.slope_margin * ((sizes + sizes**2) * slopes).sum(axis=1)
        unknown = target_range * ((sizes - self.far).clip(0) ** 2).sum(axis=1)
        return continued + unknown


@dataclass
class FarValues:
    """Counts the rows that lie far outside the training rows, over any number of batches."""

    counts: Counter[str] = field(default_factory=Counter)

    def add(self, matrix: np.ndarray, ranges: Ranges, names: list[str]) -> None:
        counts = (np.abs(ranges.excess(matrix)) > ranges.far).sum(axis=0)
        self.counts.update({names[at]: int(counts[at]) for at in np.flatnonzero(counts)})

    def report(self) -> None:
        if not self.counts:
            return
        most = self.counts.most_common(_MOST_LISTED)
        listed = ", ".join(f"{name!r} in {counted(count, 'row')}" for name, count in most)
        more = f" and {len(self.counts) - len(most):,} more" if len(self.counts) > len(most) else ""
        remark(
            f"Some values lie far outside the training rows: {listed}{more}. "
            "Their predictions are guesses, with wide intervals or sets."
        )
