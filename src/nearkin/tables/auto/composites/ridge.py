"""Many ridge regressions on one design matrix, side by side, by conjugate gradients.

Each has its own weights, which are 0 for the cells that it must not see. A pass over a sparse
matrix costs little more for sixteen of them than for one.
"""

from typing import TypeAlias

import numpy as np
from scipy import sparse

from nearkin.forks import cached_property

Design: TypeAlias = sparse.csr_array | np.ndarray  # float32 (cells, terms)

# Terms overlap little, so with Jacobi's preconditioner the error is flat after a few steps.
_SPARSE_STEPS = 6
_DENSE_STEPS = 25
_PRIOR_CELLS = 3.0  # A term's mean target is pulled towards 0 as if by this many cells.
_VARIANCE_FLOOR = 0.3  # of the mean, for a term that shows no link with the target
_TINY = np.float32(1e-20)


class Ridges:
    """Weights and targets are float32 (cells, regressions), and targets have a mean of 0."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self.is_sparse = isinstance(design, sparse.csr_array)

    @cached_property
    def _squares(self) -> Design:
        return self.design**2

    @cached_property
    def _holds(self) -> Design:
        return (self.design != 0).astype(np.float32)

    def solve(
        self, weights: np.ndarray, targets: np.ndarray, penalties: np.ndarray, are_adaptive: bool
    ) -> np.ndarray:
        """Return (terms, regressions), given a penalty for each regression."""
        design = self.design
        diagonal = self._squares.T @ weights
        if are_adaptive:
            penalties = penalties / self._prior_variances(weights, targets, diagonal)
        preconditioner = 1 / (diagonal + penalties)

        residual = design.T @ (weights * targets)
        coefficients = np.zeros_like(residual)
        direction = preconditioner * residual
        size = _dots(residual, direction)
        for _ in range(_SPARSE_STEPS if self.is_sparse else _DENSE_STEPS):
            curvature = design.T @ (weights * (design @ direction))
            curvature += penalties * direction
            step = size / (_dots(direction, curvature) + _TINY)
            coefficients += step * direction
            residual -= step * curvature
            preconditioned = preconditioner * residual
            last_size = size
            size = _dots(residual, preconditioned)
            direction *= size / (last_size + _TINY)
            direction += preconditioned
        return coefficients

    def _prior_variances(
        self, weights: np.ndarray, targets: np.ndarray, diagonal: np.ndarray
    ) -> np.ndarray:
        """Give more room to the terms whose cells have unusual targets, and keep the total."""
        counts = self._holds.T @ weights
        squared_means = (self._holds.T @ (weights * targets) / (counts + _PRIOR_CELLS)) ** 2
        usual = _dots(squared_means, counts) / (counts.sum(axis=0) + _TINY)
        variances = np.sqrt(squared_means + _VARIANCE_FLOOR * usual + _TINY)
        return variances * (diagonal.sum(axis=0) + _TINY) / (_dots(variances, diagonal) + _TINY)


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("tr,tr->r", first, second)
