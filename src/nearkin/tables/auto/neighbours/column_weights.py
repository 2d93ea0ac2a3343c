"""Learn how much each column counts in the distance, by gradient descent on out-of-fold errors.

A weight is its initial value times exp(overall log scale + its own log factor). The shrinkage is
learned alongside, so that the weights suit adjusted targets, and is chosen anew in `tuning.py`.
"""

from collections.abc import Callable
from itertools import cycle, islice

import numpy as np

from nearkin.tables.auto.effort import Effort
from nearkin.tables.auto.folds import FULL_FIT, N_FOLDS
from nearkin.tables.auto.neighbours.kernel import LONG_TAIL, DistanceKernel
from nearkin.tables.auto.neighbours.search import Neighbours, OutOfFoldSearch
from nearkin.tables.auto.sample import Sample
from nearkin.tables.auto.screening import is_wide

_STEPS_A_ROUND = 30
_CANDIDATES = 48
_FEWEST_QUERIES = 100  # in a batch
_DIFFERENCES_A_BATCH = 5_000_000

_KERNEL = DistanceKernel(1.0, LONG_TAIL)
# Each log factor is pulled back to 0 as if by some rows: more where there are few to learn from.
_LEAST_PRIOR_ROWS = 4.0
_MOST_PRIOR_ROWS = 15.0
_FEW_QUERIES = 400
_VOTE_FLOOR = 0.02  # keeps a hopeless query from ruling the log loss
_SHRINKAGE_RATE = 0.03
_LOG_RATE = 0.1

_INITIAL_SHRINKAGE = 0.7
_INITIAL_SPAN = 4.0  # from the nearest candidate to the furthest, on average
_SPAN_QUERIES = 200

# A feature is stretched by (its relative importance + the floor) ** the power.
_IMPORTANCE_FLOOR = 0.1
_STRETCH_POWER = 0.35


class Batch:
    """Queries with fixed candidates for neighbours, so that a step needs no search."""

    def __init__(self, points: np.ndarray, candidates: Neighbours, sample: Sample) -> None:
        differences = points.take(candidates.rows, axis=0)
        differences -= points[candidates.queries, None]
        np.abs(differences, out=differences)
        self._differences = differences.reshape(-1, points.shape[1])  # (pairs, columns)
        self._adjustments = candidates.adjustments
        self._row_weight = sample.sample_weight[candidates.rows]
        self._query_weight = sample.sample_weight[candidates.queries, None]
        self._has_classes = bool(sample.n_classes)
        self._least_error = 1e-6 * sample.targets.var() + 1e-30

        # A candidate's value is its agreement with the true class, or else its error.
        truth = sample.targets[candidates.queries, None]
        theirs = sample.targets[candidates.rows]
        self._values = (theirs == truth).astype(float) if self._has_classes else theirs - truth

    def gradient(self, column_weights: np.ndarray, shrinkage: float) -> tuple[float, np.ndarray]:
        """Return the loss's derivative by the shrinkage, and by the logarithm of each weight."""
        values = self._values  # (queries, candidates)
        if not self._has_classes:
            values = values + shrinkage * self._adjustments
        distances = np.einsum("pc,c->p", self._differences, column_weights).reshape(values.shape)
        shares = _KERNEL.normalised(distances, self._row_weight)
        outcomes = np.einsum("qk,qk->q", shares, values)[:, None]

        # The chain rule, backwards. Each `by_x` is the derivative of the loss by x.
        by_outcome = self._loss_slopes(outcomes) * self._query_weight / self._query_weight.sum()
        by_value = shares * by_outcome
        by_shrinkage = float(np.einsum("qk,qk->", by_value, self._adjustments))
        against_log_kernel = (by_value * (outcomes - values)).astype(np.float32)
        # The log of a kernel of sharpness 1 falls with a slope of 1 / (1 + distance / tail).
        by_distance = against_log_kernel / (1 + distances / _KERNEL.tail)
        by_weight = np.einsum("p,pc->c", by_distance.ravel(), self._differences)
        return by_shrinkage, by_weight * column_weights

    def _loss_slopes(self, outcomes: np.ndarray) -> np.ndarray:
        """The outcome is the true class's share of the vote, or else the prediction's error."""
        if self._has_classes:  # Twice the log loss.
            return -2 / (outcomes + _VOTE_FLOOR)
        # Huber's loss, relative to its own size so that the target's unit cannot matter.
        knee = 2 * np.sqrt(np.mean(outcomes**2))
        clipped = outcomes.clip(-knee, knee)
        return 2 * clipped / (np.mean(clipped**2) + self._least_error)


class _Adam:
    """Adam's steps, with decays of 0.8 and 0.98, and a rate that fades over the second half."""

    def __init__(self, rates: np.ndarray, n_steps: int) -> None:
        self._rates = rates
        self._n_steps = n_steps
        self._n_taken = 0
        self._mean = np.zeros(len(rates))
        self._mean_square = np.zeros(len(rates))

    def step(self, gradient: np.ndarray) -> np.ndarray:
        rates = self._rates * min(1, 2 * (1 - self._n_taken / self._n_steps))
        self._n_taken += 1
        self._mean += 0.2 * (gradient - self._mean)
        self._mean_square += 0.02 * (gradient**2 - self._mean_square)
        mean_bias = 1 - 0.8**self._n_taken
        square_bias = 1 - 0.98**self._n_taken
        size = np.sqrt(self._mean_square / square_bias) + 1e-8
        return -rates * self._mean / mean_bias / size


def stretches(importances: np.ndarray, n_outputs: int, n_rows: int, effort: Effort) -> np.ndarray:
    """Return float32 factors for (fits, columns), given the trees' importances of the features.

    Each fit has its own, so unlike the learned weights they have seen no held-out row. They fade
    where the weights have many queries to learn from, which then do better alone.
    """
    relative = importances / (importances.mean(axis=1, keepdims=True) + 1e-300)
    factors = (relative + _IMPORTANCE_FLOOR) ** (_STRETCH_POWER * _scarcity(n_rows, effort))
    factors /= factors.mean(axis=1, keepdims=True)
    return np.hstack([factors, np.ones((len(factors), n_outputs))], dtype=np.float32)


def fit_column_weights(
    search: OutOfFoldSearch,
    priors: np.ndarray,
    effort: Effort,
    random: np.random.Generator,
    advance: Callable[[], object],
) -> np.ndarray:
    """Return each column's float32 weight. `priors` covers all but the base predictions."""
    sample = search.sample
    n_columns = search.points[FULL_FIT].shape[1]
    groups = _parameter_groups(priors, n_columns, len(sample))
    affordable = _DIFFERENCES_A_BATCH // (_CANDIDATES * n_columns)
    n_queries = min(max(affordable, _FEWEST_QUERIES), effort.weight_queries)

    prior_rows = max(_MOST_PRIOR_ROWS * _scarcity(len(sample), effort), _LEAST_PRIOR_ROWS)

    weights = initial = _initial_weights(search, priors)
    shrinkage = _INITIAL_SHRINKAGE
    log_scale = 0.0
    log_factors = np.zeros(groups[-1] + 1)
    rates = np.r_[_SHRINKAGE_RATE, _LOG_RATE, np.full(len(log_factors), _LOG_RATE)]
    adam = _Adam(rates, effort.weight_rounds * _STEPS_A_ROUND)
    for _ in range(effort.weight_rounds):
        batches: dict[int, Batch] = {}
        for fold in islice(cycle(sample.folds.filled), _STEPS_A_ROUND):
            if fold not in batches:
                queries = random.permutation(sample.folds.held_out(fold))[:n_queries]
                candidates = search.neighbours(fold, queries, weights, _CANDIDATES)
                batches[fold] = Batch(search.points[fold], candidates, sample)

            by_shrinkage, by_log_weight = batches[fold].gradient(weights, shrinkage)
            from_prior = 2 * prior_rows / len(sample) * log_factors
            by_log_factor = np.bincount(groups, by_log_weight) + from_prior
            move = adam.step(np.r_[by_shrinkage, by_log_weight.sum(), by_log_factor])
            shrinkage += move[0]
            log_scale += move[1]
            log_factors += move[2:]
            weights = (initial * np.exp(log_scale + log_factors[groups])).astype(np.float32)
        advance()
    return weights


def _scarcity(n_rows: int, effort: Effort) -> float:
    """Return 1 if the weights are learned from few queries, and less the more there are."""
    return min(_FEW_QUERIES / min(n_rows, N_FOLDS * effort.weight_queries), 1)


def _parameter_groups(priors: np.ndarray, n_columns: int, n_rows: int) -> np.ndarray:
    """Return which log factor each column has. The base predictions share the last."""
    groups = np.minimum(np.arange(n_columns), len(priors))
    if is_wide(len(priors), n_rows):  # All features that screening did not raise share one too.
        groups[np.flatnonzero(priors == 1)] = priors.argmin()
    return groups


def _initial_weights(search: OutOfFoldSearch, priors: np.ndarray) -> np.ndarray:
    n_columns = search.points[FULL_FIT].shape[1]
    n_outputs = n_columns - len(priors)
    prediction_weight = max(np.sqrt(n_columns / n_outputs), priors.max() / n_outputs)
    weights = np.append(priors, [prediction_weight] * n_outputs).astype(np.float32)

    fold = search.sample.folds.filled[0]
    queries = search.sample.folds.held_out(fold)[:_SPAN_QUERIES]
    distances = search.neighbours(fold, queries, weights, _CANDIDATES).distances
    span = max(np.mean(distances[:, -1] - distances[:, 0]), 0.05)
    return weights * np.float32(_INITIAL_SPAN / span)
