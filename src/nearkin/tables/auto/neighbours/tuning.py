"""Choose k, the distance kernel and the shrinkage, from one out-of-fold search."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from nearkin.tables.auto.effort import Effort
from nearkin.tables.auto.neighbours.kernel import LONG_TAIL, SHORT_TAIL, DistanceKernel
from nearkin.tables.auto.neighbours.search import Neighbours, OutOfFoldSearch
from nearkin.tables.auto.sample import Sample

KS = (8, 12, 16, 24, 32, 48, 64, 96, 128)
KERNELS = (
    *(DistanceKernel(sharpness, LONG_TAIL) for sharpness in (0.05, 0.25, 0.5, 0.7, 1.0, 1.4)),
    *(DistanceKernel(sharpness, SHORT_TAIL) for sharpness in (1.5, 2.5, 4.5)),
)
# In each fold:
_FEWEST_QUERIES = 500
_QUERY_VALUES = 300_000  # queries times columns

# Someone has to read the neighbours, so a smaller k wins if its loss is this close.
_CLOSE_ENOUGH = 1.003
# On pure noise, tuning seems to gain up to about this many rows' worth of squared error.
_CHANCE_ROWS = 6.0
_CHANCE_ROWS_A_ROOT_COLUMN = 0.75
_SURE_GAIN = 0.15  # in the log of the loss; enough however few the rows

_PILOT_KERNEL = DistanceKernel(0.5, LONG_TAIL)  # finds the outlying queries
_OUTLYING_ERROR = 3.0  # times the root mean square


@dataclass
class Setting:
    k: int
    kernel: DistanceKernel
    shrinkage: float
    loss: float


class Scorer(Protocol):
    def baseline_loss(self) -> float:
        """The loss of one answer for all queries."""

    def settings(self, kernel: DistanceKernel) -> list[Setting]:
        """The loss at each k, under its best shrinkage."""


def validation_neighbours(
    search: OutOfFoldSearch, column_weights: np.ndarray, effort: Effort
) -> Neighbours:
    """Search from some rows of each fold, for as many neighbours as any setting needs."""
    affordable = max(_QUERY_VALUES // len(column_weights), _FEWEST_QUERIES)
    n_queries = min(affordable, effort.tuning_queries)
    parts = []
    for fold in search.sample.folds.filled:
        queries = search.sample.folds.held_out(fold)[:n_queries]
        parts.append(search.neighbours(fold, queries, column_weights, effort.most_neighbours))
    return Neighbours.concatenate(parts)


def best_setting(neighbours: Neighbours, sample: Sample, n_columns: int) -> Setting | None:
    """Return None if the best predicts no better than the overall mean would."""
    n_queries, n_found = neighbours.rows.shape
    ks = sorted({min(k, n_found) for k in KS})
    scorer: Scorer = (BrierScorer if sample.n_classes else SquaredErrorScorer)(
        neighbours, sample, ks
    )
    settings = [setting for kernel in KERNELS for setting in scorer.settings(kernel)]
    good_enough = min(setting.loss for setting in settings) * _CLOSE_ENOUGH
    best = min((s for s in settings if s.loss <= good_enough), key=lambda s: (s.k, s.loss))

    # The column weights were learned on these same rows, so a slight gain may be chance.
    chance_rows = _CHANCE_ROWS + _CHANCE_ROWS_A_ROOT_COLUMN * np.sqrt(n_columns)
    needed_gain = min(chance_rows / n_queries, _SURE_GAIN)
    if best.loss > scorer.baseline_loss() * np.exp(-needed_gain):
        return None
    return best


class SquaredErrorScorer:
    """Outlying queries are weighted down, so that they cannot rule."""

    def __init__(self, neighbours: Neighbours, sample: Sample, ks: list[int]) -> None:
        self._neighbours = neighbours
        self._ks = ks
        self._row_weight = sample.sample_weight[neighbours.rows]
        self._truth = sample.targets[neighbours.queries]
        self._residuals = self._truth[:, None] - sample.targets[neighbours.rows]

        residuals, adjustments = self._means(_PILOT_KERNEL)
        middle = len(ks) // 2
        fully_adjusted = residuals[:, middle] - adjustments[:, middle]
        half_adjusted = residuals[:, middle] - adjustments[:, middle] / 2
        errors = np.maximum(np.abs(fully_adjusted), np.abs(half_adjusted))
        limit = _OUTLYING_ERROR * np.sqrt(np.mean(errors**2)) + 1e-300
        excess = np.maximum(errors / limit, 1)
        self._query_weight = sample.sample_weight[neighbours.queries] / excess**2

    def baseline_loss(self) -> float:
        mean = np.average(self._truth, weights=self._query_weight)
        return float(self._query_weight @ (self._truth - mean) ** 2)

    def settings(self, kernel: DistanceKernel) -> list[Setting]:
        residuals, adjustments = self._means(kernel)
        weight = self._query_weight
        # The shrinkage is the least-squares slope of the residuals on the adjustments.
        slopes = weight @ (residuals * adjustments) / (weight @ adjustments**2 + 1e-300)
        shrinkages = slopes.clip(0, 1)
        losses = weight @ (residuals - shrinkages * adjustments) ** 2
        return [
            Setting(k, kernel, float(shrinkage), float(loss))
            for k, shrinkage, loss in zip(self._ks, shrinkages, losses, strict=True)
        ]

    def _means(self, kernel: DistanceKernel) -> tuple[np.ndarray, np.ndarray]:
        """Return the neighbours' mean residual and mean adjustment, each as (queries, ks)."""
        weights = kernel.normalised(self._neighbours.distances, self._row_weight)
        totals = self._sums_to_each_k(weights)
        residuals = self._sums_to_each_k(weights * self._residuals)
        adjustments = self._sums_to_each_k(weights * self._neighbours.adjustments)
        return residuals / totals, adjustments / totals

    def _sums_to_each_k(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, [0, *self._ks[:-1]], axis=1).cumsum(axis=1)


class BrierScorer:
    """There may be thousands of classes, so only the (query, class) pairs with votes are kept."""

    def __init__(self, neighbours: Neighbours, sample: Sample, ks: list[int]) -> None:
        self._distances = neighbours.distances
        self._ks = ks
        self._row_weight = sample.sample_weight[neighbours.rows]
        self._query_weight = sample.sample_weight[neighbours.queries]
        self._truth = sample.targets[neighbours.queries]

        queries = np.arange(len(neighbours.queries))
        keys = sample.targets[neighbours.rows] + queries[:, None] * sample.n_classes
        pairs, pair_of_vote = np.unique(keys, return_inverse=True)
        query_of_pair, class_of_pair = np.divmod(pairs, sample.n_classes)
        self._first_pairs = np.searchsorted(query_of_pair, queries)
        self._is_true_class = class_of_pair == self._truth[query_of_pair]
        # A vote is tallied at (the first k that includes it, its pair).
        first_k = np.searchsorted(ks, np.arange(ks[-1]), "right")
        self._slots = pair_of_vote + len(pairs) * first_k

    def baseline_loss(self) -> float:
        totals = np.bincount(self._truth, self._query_weight)
        return float(totals.sum() - totals @ totals / totals.sum())

    def settings(self, kernel: DistanceKernel) -> list[Setting]:
        weights = kernel.normalised(self._distances, self._row_weight)
        n_slots = len(self._ks) * len(self._is_true_class)
        added = np.bincount(self._slots.ravel(), weights.ravel(), n_slots)
        votes = added.reshape(len(self._ks), -1).cumsum(axis=0)  # (ks, pairs)

        totals = self._sums_by_query(votes)  # (ks, queries)
        squares = self._sums_by_query(votes**2)
        for_truth = self._sums_by_query(votes * self._is_true_class)
        brier = squares / totals**2 - 2 * for_truth / totals + 1
        losses = brier.clip(0) @ self._query_weight
        return [
            Setting(k, kernel, 0.0, float(loss)) for k, loss in zip(self._ks, losses, strict=True)
        ]

    def _sums_by_query(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self._first_pairs, axis=1)
