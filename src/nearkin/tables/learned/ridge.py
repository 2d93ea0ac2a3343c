"""Ridge regression from sums of products, with a penalty for each group of features.

A matrix of *products* is Z'Z for weighted rows Z = [1, features, goals]. Those of several folds
add up, so all versions come from one pass over the rows.
"""

import numpy as np

_PENALTIES = np.logspace(-3, 4, 15)
_LEAST_VARIANCE = 0.01  # of a group's slopes, relative to all groups


def _centred(products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    means = products[0, 1:] / products[0, 0]
    return products[1:, 1:] - np.outer(means, products[0, 1:]), means


def solve(products: np.ndarray, penalties: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes and intercepts for all goals."""
    (products, means), width = _centred(products), len(penalties)
    system = products[:width, :width] + np.diag(penalties)
    slopes = np.linalg.solve(system, products[:width, width:])
    return slopes, means[width:] - means[:width] @ slopes


class RidgePath:
    """Every overall penalty at once, for features whose slopes have the given prior spreads.

    `rows` are some of the weighted rows Z. Their exact leave-one-out errors judge a penalty.
    """

    def __init__(self, products: np.ndarray, rows: np.ndarray, spreads: np.ndarray) -> None:
        (centred, means), width = _centred(products), len(spreads)
        values, self._axes = np.linalg.eigh(centred[:width, :width] * np.outer(spreads, spreads))
        self._values, self._spreads = np.maximum(values, 0), spreads
        turn = self._axes * spreads[:, None]
        deviations = rows[:, 1:] - rows[:, :1] * means
        self._features, self._goals = deviations[:, :width] @ turn, deviations[:, width:]
        self._moments = turn.T @ centred[:width, width:]
        self._shrinks = 1 / (self._values[:, None] + _PENALTIES)
        leverage = rows[:, :1] ** 2 / products[0, 0] + self._features**2 @ self._shrinks
        self._slack = np.maximum(1 - leverage, 1e-9)

    def best(self, goals: slice) -> tuple[float, np.ndarray]:
        """Return the best penalty for some goals, and the rows' weighted errors under it."""
        slopes = self._shrinks[:, :, None] * self._moments[:, None, goals]
        fitted = np.tensordot(self._features, slopes, 1)
        errors = (self._goals[:, None, goals] - fitted) / self._slack[:, :, None]
        choice = np.einsum("rpg,rpg->p", errors, errors).argmin()
        return float(_PENALTIES[choice]), errors[:, choice]

    def better_spreads(self, goals: slice, groups: np.ndarray) -> np.ndarray:
        """Give more room to the groups whose slopes are large for the freedom that they use."""
        shrink = 1 / (self._values + self.best(goals)[0])
        slopes = self._axes @ (shrink[:, None] * self._moments[:, goals]) * self._spreads[:, None]
        energy = np.bincount(groups, (slopes**2).sum(axis=1)) + 1e-30
        freedom = np.bincount(groups, self._axes**2 @ (self._values * shrink)) + 1e-12
        relative = (energy / freedom) / (energy.sum() / freedom.sum())
        return np.sqrt(np.minimum(relative, 1e4) + _LEAST_VARIANCE)[groups]
