"""Ridge regression from a Gram matrix, with a prior for each group of features.

The *Gram matrix* is Z'Z, where a row of Z is [1, features, outputs] times the root of its sample
weight. Those of several folds add up, so all fits come from one pass over the rows.
"""

from typing import NamedTuple

import numpy as np

PENALTIES = np.logspace(-3, 4, 15)
# The limits of a group's prior variance, relative to that of all groups.
_LEAST_VARIANCE = 0.01
_MOST_VARIANCE = 1e4


class BestPenalty(NamedTuple):
    penalty: float
    residuals: np.ndarray  # (rows, outputs): leave-one-out, times the root of the sample weight


def solve_ridge(gram: np.ndarray, penalties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return coefficients (features, outputs) and intercepts, given each feature's penalty."""
    n_features = len(penalties)
    scatter, means = _centre(gram)
    system = scatter[:n_features, :n_features] + np.diag(penalties)
    coefficients = np.linalg.solve(system, scatter[:n_features, n_features:])
    intercepts = means[n_features:] - means[:n_features] @ coefficients
    return coefficients, intercepts


def cross_validated_error(fold_grams: list[np.ndarray], penalties: np.ndarray) -> np.ndarray:
    """Return each output's squared error, when each fold is predicted from the others."""
    gram = np.sum(fold_grams, axis=0)
    errors = []
    for held_out in fold_grams:
        coefficients, intercepts = solve_ridge(gram - held_out, penalties)
        to_residuals = np.vstack([-intercepts, -coefficients, np.eye(len(intercepts))])
        errors.append((to_residuals * (held_out @ to_residuals)).sum(axis=0))
    return np.sum(errors, axis=0)


class RidgePath:
    """The fits at all `PENALTIES`, from one eigendecomposition.

    A feature's own penalty is the overall one divided by the square of its prior scale. `rows` are
    some of the rows of Z, whose exact leave-one-out residuals judge a penalty.
    """

    def __init__(self, gram: np.ndarray, rows: np.ndarray, prior_scales: np.ndarray) -> None:
        n_features = len(prior_scales)
        scatter, means = _centre(gram)
        root_weights = rows[:, :1]
        centred = rows[:, 1:] - root_weights * means
        has_all_rows = np.isclose(np.sum(root_weights**2), gram[0, 0], rtol=1e-12, atol=0)
        if has_all_rows and len(rows) < n_features:
            eigenvalues, self._eigenvectors = _eigh_by_rows(centred[:, :n_features] * prior_scales)
        else:
            scaled = scatter[:n_features, :n_features] * np.outer(prior_scales, prior_scales)
            eigenvalues, self._eigenvectors = np.linalg.eigh(scaled)
        self._eigenvalues = np.maximum(eigenvalues, 0)
        self._prior_scales = prior_scales

        # In the eigenbasis, a ridge fit is a division for each component.
        to_eigenbasis = self._eigenvectors * prior_scales[:, None]
        self._components = centred[:, :n_features] @ to_eigenbasis  # (rows, components)
        self._outputs = centred[:, n_features:]  # (rows, outputs)
        self._moments = to_eigenbasis.T @ scatter[:n_features, n_features:]  # (components, outputs)
        self._inverses = 1 / (self._eigenvalues[:, None] + PENALTIES)  # (components, penalties)

        of_intercept = root_weights**2 / gram[0, 0]
        leverage = of_intercept + self._components**2 @ self._inverses  # (rows, penalties)
        self._one_less_leverage = np.maximum(1 - leverage, 1e-9)

    def best_penalty(self, outputs: slice) -> BestPenalty:
        """Choose one penalty for some outputs, by their leave-one-out squared error."""
        coefficients = self._inverses[:, :, None] * self._moments[:, None, outputs]
        fitted = np.tensordot(self._components, coefficients, 1)  # (rows, penalties, outputs)
        in_sample = self._outputs[:, None, outputs] - fitted
        left_out = in_sample / self._one_less_leverage[:, :, None]
        best = np.einsum("rpo,rpo->p", left_out, left_out).argmin()
        return BestPenalty(float(PENALTIES[best]), left_out[:, best])

    def updated_prior_scales(self, outputs: slice, groups: np.ndarray) -> np.ndarray:
        """MacKay's update: a group's variance is its squared coefficients per degree of freedom."""
        inverses = 1 / (self._eigenvalues + self.best_penalty(outputs).penalty)
        in_eigenbasis = inverses[:, None] * self._moments[:, outputs]
        coefficients = self._eigenvectors @ in_eigenbasis * self._prior_scales[:, None]
        feature_freedom = self._eigenvectors**2 @ (self._eigenvalues * inverses)

        squares = np.bincount(groups, (coefficients**2).sum(axis=1)) + 1e-30
        freedom = np.bincount(groups, feature_freedom) + 1e-12
        relative_variance = (squares / freedom) / (squares.sum() / freedom.sum())
        return np.sqrt(np.minimum(relative_variance, _MOST_VARIANCE) + _LEAST_VARIANCE)[groups]


def _eigh_by_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the positive eigenvalues of X'X and their vectors, by way of the smaller XX'."""
    eigenvalues, left_vectors = np.linalg.eigh(rows @ rows.T)
    kept = eigenvalues > 1e-13 * eigenvalues[-1]
    return eigenvalues[kept], rows.T @ left_vectors[:, kept] / np.sqrt(eigenvalues[kept])


def _centre(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the scatter matrix of [features, outputs] about their weighted means, and those."""
    sums = gram[0, 1:]
    means = sums / gram[0, 0]
    return gram[1:, 1:] - np.outer(means, sums), means
