"""A Gaussian imputer: guess a row's missing numbers from those that it has.

The guess is the conditional mean of a multivariate normal over the scaled features, found by
Gauss-Seidel sweeps. Nothing here looks at the target.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.tables.auto.preprocessing.scaling import Scaler

_MOST_FEATURES = 200  # In a wider table one gap hardly moves a row, and gets the median.
_MOST_ROWS = 5000
_PASSES = 2  # of imputing the sample and estimating its covariance
_SWEEPS = 6
_LEAST_RIDGE = 0.02


@dataclass
class GaussianImputer:
    scaler: Scaler  # to mean 0 and variance 1
    coefficients: np.ndarray  # (features, features): each one's regression on all the others
    n_sweeps: int

    @classmethod
    def fit(cls, numbers: np.ndarray) -> Self | None:
        """`numbers` is (features, rows), with NaN for gaps, and each feature varies."""
        n_features = len(numbers)
        if not 2 <= n_features <= _MOST_FEATURES:
            return None
        scaler = _standard_scaler([feature[~np.isnan(feature)] for feature in numbers])
        imputer = cls(scaler, np.zeros((n_features, n_features)), _SWEEPS)

        numbers = numbers[:, :_MOST_ROWS]
        n_rows = numbers.shape[1]
        identity = np.eye(n_features)
        ridge = (_LEAST_RIDGE + n_features / n_rows) * identity
        for _ in range(_PASSES):
            completed = imputer._scaled_and_completed(numbers)
            covariance = completed.T @ completed / n_rows
            precision = np.linalg.inv(covariance + ridge)
            imputer.coefficients = identity - precision / precision.diagonal()[:, None]
        return imputer

    def fill(self, numbers: np.ndarray) -> None:
        """Replace the gaps of (features, rows) in place."""
        rows = np.flatnonzero(np.isnan(numbers).any(axis=0))
        completed = self._scaled_and_completed(numbers[:, rows])
        maps = zip(self.scaler.knots, self.scaler.values, strict=True)
        for feature, (knots, values) in enumerate(maps):
            is_gap = np.isnan(numbers[feature, rows])
            numbers[feature, rows[is_gap]] = np.interp(completed[is_gap, feature], values, knots)

    def _scaled_and_completed(self, numbers: np.ndarray) -> np.ndarray:
        """Return (rows, features). Unlike BLAS, `einsum` adds alike in any batch."""
        is_gap = np.isnan(numbers)
        from_the_mean = np.where(is_gap, 0.0, self.scaler.transform(numbers))
        scaled = from_the_mean.T.astype(np.float64, order="C")
        incomplete = np.flatnonzero(is_gap.any(axis=1))
        gap_rows = [np.flatnonzero(is_gap[feature]) for feature in incomplete]
        for _ in range(self.n_sweeps):
            for feature, rows in zip(incomplete, gap_rows, strict=True):
                coefficients = self.coefficients[feature]
                scaled[rows, feature] = np.einsum("rf,f->r", scaled[rows], coefficients)
        return scaled


def _standard_scaler(features: list[np.ndarray]) -> Scaler:
    scaler = Scaler.fit(features)
    for feature, knots, values in zip(features, scaler.knots, scaler.values, strict=True):
        scaled = np.interp(feature, knots, values)
        values[:] = (values - scaled.mean()) / (scaled.std() or 1)
    return scaler
