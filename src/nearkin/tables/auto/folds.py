"""The folds of cross-fitting.

Whatever is fitted to the target is fitted `N_FITS` times: fit `i` holds out fold `i`, and the last
fit, which the model keeps, holds out nothing. A row is judged only by the fit that held it out, so
it is judged as a new row would be.
"""

from collections.abc import Callable, Sequence
from typing import Self, TypeVar

import numpy as np

N_FOLDS = 5
N_FITS = N_FOLDS + 1
FULL_FIT = N_FOLDS  # the number of the fit on all rows

PerFit = list[np.ndarray]  # an array for each of the fits
Result = TypeVar("Result")


def for_each_fit(function: Callable[[np.ndarray], Result], per_fit: PerFit) -> list[Result]:
    """Call the function only once where all fits share one array."""
    if all(own is per_fit[FULL_FIT] for own in per_fit):
        return [function(per_fit[FULL_FIT])] * N_FITS
    return [function(own) for own in per_fit]


class Folds:
    """Which rows each fit holds out."""

    def __init__(self, fold_of_row: np.ndarray) -> None:
        self.fold_of_row = fold_of_row
        self._held_out = [np.flatnonzero(fold_of_row == fit) for fit in range(N_FITS)]

    @classmethod
    def consecutive(cls, n_rows: int) -> Self:
        """Cut rows that are already in random order into runs of equal length."""
        bounds = n_rows * np.arange(N_FOLDS + 1) // N_FOLDS
        return cls(np.repeat(np.arange(N_FOLDS), np.diff(bounds)))

    @classmethod
    def of_groups(cls, groups: np.ndarray) -> Self:
        """Keep each group of shuffled rows whole. With too few groups, some folds are empty."""
        _, firsts, group_of_row, sizes = np.unique(
            groups, return_index=True, return_inverse=True, return_counts=True
        )
        # Dealt out by size, so that the folds are about equal, and else in their random order.
        turn = np.argsort(np.lexsort((firsts, -sizes)))
        return cls(turn[group_of_row] % N_FOLDS)

    @property
    def filled(self) -> list[int]:
        """The folds that have rows."""
        return [fold for fold in range(N_FOLDS) if len(self._held_out[fold])]

    def held_out(self, fit: int) -> np.ndarray:
        """Return the rows that a fit does not see, in rising order."""
        return self._held_out[fit]

    def seen(self, fit: int) -> np.ndarray:
        """Return the rows that a fit learns from, in rising order."""
        return np.flatnonzero(self.fold_of_row != fit)

    @property
    def fewest_seen(self) -> int:
        return len(self.fold_of_row) - max(map(len, self._held_out))

    def out_of_fold(self, per_fit: Sequence[np.ndarray]) -> np.ndarray:
        """Give each row its values from the fit that held it out. Arrays are (rows, ...)."""
        result = np.empty_like(per_fit[0], order="C")
        for rows, values in zip(self._held_out, per_fit, strict=True):
            result[rows] = values.take(rows, axis=0)
        return result
