"""Choose k, the kernel's sharpness and the trust in the trend, from one search."""

from dataclasses import dataclass, replace

import numpy as np

from nearkin.tables.conformal import Calibration, disagreement
from nearkin.tables.learned.kernel import KERNELS, Kernel
from nearkin.tables.learned.lesson import FOLDS, Lesson
from nearkin.tables.learned.rehearsal import Rehearsal, Trial

_KS = (8, 12, 16, 24, 32, 48, 64, 96, 128)
_MOST_QUERIES, _FEWEST_QUERIES, _QUERY_CELLS = 1000, 500, 300_000  # in each fold
# Someone has to read the neighbours, so a smaller k wins if its squared error is this close.
_CLOSE_ENOUGH = 1.003
# On pure noise, tuning seems to gain up to about this many rows' worth of squared error.
_CHANCE, _CHANCE_A_COLUMN = 9.0, 1.5
_SURE_GAIN = 0.3  # in the log of that error; enough however few the rows
_WILD_ERROR = 3.0  # times the usual one


@dataclass
class Choice:
    k: int
    kernel: Kernel
    trust: float
    error: float


def choose(
    rehearsal: Rehearsal, weights: np.ndarray, true_targets: np.ndarray
) -> tuple[Choice, Calibration] | None:
    """Return the best settings, and their errors on the queries' targets as they were given.

    Return None if they predict no better than the overall mean would.
    """
    lesson = rehearsal.lesson
    count = np.clip(_QUERY_CELLS // len(weights), _FEWEST_QUERIES, _MOST_QUERIES)
    trials = [
        rehearsal.trial(version, lesson.queries(version)[:count], weights, _KS[-1])
        for version in range(FOLDS)
    ]
    trial = Trial(*map(np.concatenate, zip(*(vars(t).values() for t in trials), strict=True)))
    ks = sorted({min(k, trial.rows.shape[1]) for k in _KS})
    judge = (_VoteJudge if lesson.n_classes else _MeanJudge)(trial, lesson, ks)
    choices = [choice for kernel in KERNELS for choice in judge.choices(kernel)]
    bar = min(choice.error for choice in choices) * _CLOSE_ENOUGH
    best = min((c for c in choices if c.error <= bar), key=lambda c: (c.k, c.error))
    # The weights were learned on these same rows, so a slight gain over the mean may be chance.
    chance = _CHANCE + _CHANCE_A_COLUMN * np.sqrt(len(weights))
    if best.error > judge.blind_error() * np.exp(-min(chance / len(trial.queries), _SURE_GAIN)):
        return None
    return best, _calibration(trial, replace(lesson, targets=true_targets), best)


class _MeanJudge:
    """Scores by squared error, with the wildest queries turned down so that they cannot rule."""

    def __init__(self, trial: Trial, lesson: Lesson, ks: list[int]) -> None:
        self._trial, self._ks, self._masses = trial, ks, lesson.masses[trial.rows]
        self._truth = lesson.targets[trial.queries]
        self._misses = self._truth[:, None] - lesson.targets[trial.rows]
        errors, shifts = (x[:, len(ks) // 2] for x in self._means(Kernel(0.5)))
        sizes = np.maximum(np.abs(errors - shifts), np.abs(errors - shifts / 2))
        wild = _WILD_ERROR * np.sqrt(np.mean(sizes**2)) + 1e-300
        self._says = lesson.masses[trial.queries] / np.maximum(sizes / wild, 1) ** 2

    def blind_error(self) -> float:
        """The error of one answer for all queries."""
        return float(self._says @ (self._truth - np.average(self._truth, weights=self._says)) ** 2)

    def choices(self, kernel: Kernel) -> list[Choice]:
        (errors, shifts), says = self._means(kernel), self._says
        trusts = (says @ (errors * shifts) / (says @ shifts**2 + 1e-300)).clip(0, 1)
        losses = says @ (errors - trusts * shifts) ** 2
        return [
            Choice(k, kernel, float(trust), float(loss))
            for k, trust, loss in zip(self._ks, trusts, losses, strict=True)
        ]

    def _means(self, kernel: Kernel) -> tuple[np.ndarray, np.ndarray]:
        """Return the errors without the trend, and its shifts, as (queries, ks)."""
        weights = kernel.shares(self._trial.distances, self._masses)
        totals, errors, shifts = (
            np.add.reduceat(weights * values, [0, *self._ks[:-1]], axis=1).cumsum(axis=1)
            for values in (1.0, self._misses, self._trial.shifts)
        )
        return errors / totals, shifts / totals


class _VoteJudge:
    """Scores by Brier's rule."""

    def __init__(self, trial: Trial, lesson: Lesson, ks: list[int]) -> None:
        self._trial, self._ks, self._masses = trial, ks, lesson.masses[trial.rows]
        self._says, count = lesson.masses[trial.queries], len(trial.queries)
        # There may be thousands of classes, so only the (query, class) pairs with votes are kept.
        classes = lesson.targets[trial.rows] + np.arange(count)[:, None] * lesson.n_classes
        pairs, slots = np.unique(classes, return_inverse=True)
        owners, voted = np.divmod(pairs, lesson.n_classes)
        self._starts = np.searchsorted(owners, np.arange(count))
        self._truth = lesson.targets[trial.queries]
        self._right = voted == self._truth[owners]
        self._slots = slots + len(pairs) * np.searchsorted(ks, np.arange(ks[-1]), "right")

    def blind_error(self) -> float:
        totals = np.bincount(self._truth, self._says)
        return float(totals.sum() - totals @ totals / totals.sum())

    def choices(self, kernel: Kernel) -> list[Choice]:
        weights = kernel.shares(self._trial.distances, self._masses)
        votes = np.bincount(self._slots.ravel(), weights.ravel(), len(self._ks) * len(self._right))
        votes = votes.reshape(len(self._ks), -1).cumsum(axis=0)
        totals, squares, right = (
            np.add.reduceat(x, self._starts, axis=1) for x in (votes, votes**2, votes * self._right)
        )
        losses = (squares / totals**2 - 2 * right / totals + 1).clip(0) @ self._says
        return [Choice(k, kernel, 0.0, float(x)) for k, x in zip(self._ks, losses, strict=True)]


def _calibration(trial: Trial, lesson: Lesson, choice: Choice) -> Calibration:
    rows, truth = trial.rows[:, : choice.k], lesson.targets[trial.queries]
    shares = choice.kernel.shares(trial.distances[:, : choice.k], lesson.masses[rows])
    says = lesson.masses[trial.queries]
    if lesson.n_classes:
        right = lesson.targets[rows] == truth[:, None]
        reaches = trial.distances[:, choice.k - 1]
        return Calibration.of_votes((shares * right).sum(axis=1), reaches, says)
    values = lesson.targets[rows] + choice.trust * trial.shifts[:, : choice.k]
    starts = np.arange(len(rows) + 1) * choice.k
    spreads = disagreement(values.ravel(), shares.ravel(), starts)
    return Calibration.of_means((shares * values).sum(axis=1) - truth, spreads, says)
