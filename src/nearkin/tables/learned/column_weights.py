"""Learn how much each column counts in the distance, by gradient descent on unseen rows' errors."""

from collections.abc import Callable

import numpy as np

from nearkin.tables.learned.kernel import TAIL, Kernel
from nearkin.tables.learned.lesson import FOLDS
from nearkin.tables.learned.rehearsal import Rehearsal, Trial
from nearkin.tables.learned.screening import is_crowded

ROUNDS = 3  # Each searches anew, under the weights so far.
_STEPS_A_ROUND = 30
_CANDIDATES = 48
_MOST_QUERIES, _FEWEST_QUERIES, _GAPS_A_BATCH = 600, 100, 5_000_000
_FIRST_SPAN = 4.0  # from the nearest candidate to the furthest
_PRIOR_ROWS = 4.0  # pull each log weight back to its start
_VOTE_FLOOR = 0.02  # keeps a hopeless query from ruling the log loss


class _Adam:
    """Adam's steps, with a rate that falls to zero over the second half."""

    def __init__(self, rates: np.ndarray, n_steps: int) -> None:
        self._rates, self._n_steps, self._taken = rates, n_steps, 0
        self._mean, self._square = np.zeros((2, len(rates)))

    def step(self, gradient: np.ndarray) -> np.ndarray:
        fading = min(1, 2 * (1 - self._taken / self._n_steps))
        self._taken += 1
        self._mean += 0.2 * (gradient - self._mean)
        self._square += 0.02 * (gradient**2 - self._square)
        size = np.sqrt(self._square / (1 - 0.98**self._taken)) + 1e-8
        return -self._rates * fading * self._mean / (1 - 0.8**self._taken) / size


class _Batch:
    """Queries with fixed candidates, so that a step needs no search."""

    def __init__(self, rehearsal: Rehearsal, version: int, trial: Trial) -> None:
        table, lesson = rehearsal.tables[version], rehearsal.lesson
        gaps = table.take(trial.rows, axis=0)
        gaps -= table[trial.queries, None]
        self._gaps = np.abs(gaps, out=gaps).reshape(-1, table.shape[1])
        self._classes, self._shifts = bool(lesson.n_classes), trial.shifts
        self._masses, self._says = lesson.masses[trial.rows], lesson.masses[trial.queries, None]
        truth, theirs = lesson.targets[trial.queries, None], lesson.targets[trial.rows]
        # A neighbour's value is its agreement with the true class, or else its error.
        self._values = (theirs == truth).astype(float) if self._classes else theirs - truth
        self._least_error = 1e-6 * lesson.targets.var() + 1e-30

    def gradient(self, weights: np.ndarray, trust: float) -> tuple[float, np.ndarray]:
        """Return the loss's slope by the trust in the trend, and by each log weight."""
        distances = np.einsum("pc,c->p", self._gaps, weights).reshape(self._values.shape)
        shares = Kernel(1.0).shares(distances, self._masses)
        values = self._values if self._classes else self._values + trust * self._shifts
        outcome = np.einsum("qk,qk->q", shares, values)[:, None]
        if self._classes:
            slope = -2 / (outcome + _VOTE_FLOOR)
        else:  # Huber's loss, relative to its own size so that the target's unit cannot matter.
            knee = 2 * np.sqrt(np.mean(outcome**2))
            error = outcome.clip(-knee, knee)
            slope = 2 * error / (np.mean(error**2) + self._least_error)
        pull = shares * (slope * self._says / self._says.sum())
        by_distance = (pull * (outcome - values)).astype(np.float32) / (1 + distances / TAIL)
        by_column = np.einsum("p,pc->c", by_distance.ravel(), self._gaps)
        return float(np.einsum("qk,qk->", pull, self._shifts)), by_column * weights


def learn_weights(
    rehearsal: Rehearsal,
    starts: np.ndarray,
    random: np.random.Generator,
    advance: Callable[[], object],
) -> np.ndarray:
    """Return each column's float32 weight. The trend's columns follow `starts`, and share one."""
    lesson, width = rehearsal.lesson, rehearsal.tables[-1].shape[1]
    owners = np.minimum(np.arange(width), len(starts))
    if is_crowded(len(starts), lesson):  # So do all columns without a head start.
        owners[np.flatnonzero(starts == 1)] = starts.argmin()
    weights = first = _first_weights(rehearsal, starts)
    n_queries = np.clip(_GAPS_A_BATCH // (_CANDIDATES * width), _FEWEST_QUERIES, _MOST_QUERIES)
    trust, overall, logs = 0.7, 0.0, np.zeros(owners[-1] + 1)
    adam = _Adam(np.append(0.03, np.full(len(logs) + 1, 0.1)), ROUNDS * _STEPS_A_ROUND)
    for _ in range(ROUNDS):
        batches: list[_Batch] = []
        for step in range(_STEPS_A_ROUND):
            if step < FOLDS:
                queries = random.permutation(lesson.queries(step))[:n_queries]
                trial = rehearsal.trial(step, queries, weights, _CANDIDATES)
                batches.append(_Batch(rehearsal, step, trial))
            by_trust, by_column = batches[step % FOLDS].gradient(weights, trust)
            by_log = np.bincount(owners, by_column) + 2 * _PRIOR_ROWS / len(lesson) * logs
            move = adam.step(np.r_[by_trust, by_column.sum(), by_log])
            trust, overall, logs = trust + move[0], overall + move[1], logs + move[2:]
            weights = (first * np.exp(overall + logs[owners])).astype(np.float32)
        advance()
    return weights


def _first_weights(rehearsal: Rehearsal, starts: np.ndarray) -> np.ndarray:
    n_rows, width = rehearsal.tables[-1].shape
    n_trends = width - len(starts)
    trend = max(np.sqrt(width / n_trends), starts.max() / n_trends)
    weights = np.append(starts, [trend] * n_trends).astype(np.float32)
    found = rehearsal.trial(-1, np.arange(min(n_rows, 300)), weights, _CANDIDATES).distances
    return weights * np.float32(_FIRST_SPAN / max(np.mean(found[:, -1] - found[:, 0]), 0.05))
