"""Choose k, the kernel's sharpness and the trust in the trend, from one search."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from nearkin.tables.conformal import Calibration, disagreement
from nearkin.tables.learned.kernel import SHARPNESSES, Kernel
from nearkin.tables.learned.lesson import FOLDS, Lesson
from nearkin.tables.learned.rehearsal import Rehearsal, Trial

_KS = (3, 5, 8, 12, 16, 24, 32, 48, 64, 96, 128)
_QUERIES_A_FOLD = 1000
# Someone has to read the neighbours, so a smaller k wins if its squared error is this close.
_CLOSE_ENOUGH = 1.003
# On pure noise, tuning seems to gain up to about this many rows' worth of squared error.
_CHANCE, _CHANCE_A_COLUMN = 9.0, 1.5
_SURE_GAIN = 0.3  # in the log of that error; enough however few the rows
_FLAT = Kernel(0.05)


@dataclass
class Choice:
    k: int
    kernel: Kernel
    trust: float
    error: float


def choose(
    rehearsal: Rehearsal, weights: np.ndarray, true_targets: np.ndarray
) -> tuple[Choice, Calibration]:
    """Return the best settings, and their errors on the queries' targets as they were given."""
    lesson = rehearsal.lesson
    trials = [
        rehearsal.trial(version, lesson.queries(version)[:_QUERIES_A_FOLD], weights, _KS[-1])
        for version in range(FOLDS)
    ]
    trial = Trial(*map(np.concatenate, zip(*(vars(t).values() for t in trials), strict=True)))
    ks = sorted({min(k, trial.rows.shape[1]) for k in _KS})
    judge = _judge_votes if lesson.n_classes else _judge_means
    choices = [c for s in SHARPNESSES for c in judge(trial, lesson, Kernel(s), ks)]
    bar = min(choice.error for choice in choices) * _CLOSE_ENOUGH
    best = min((c for c in choices if c.error <= bar), key=lambda c: (c.k, c.error))
    # The weights were learned on these same rows, so a slight gain over the mean may be chance.
    flat = judge(replace(trial, shifts=trial.shifts * 0), lesson, _FLAT, ks[-1:])[0]
    chance = _CHANCE + _CHANCE_A_COLUMN * np.sqrt(len(weights))
    if best.error > flat.error * np.exp(-min(chance / len(trial.queries), _SURE_GAIN)):
        best = flat
    return best, _calibration(trial, replace(lesson, targets=true_targets), best)


def _judge_means(trial: Trial, lesson: Lesson, kernel: Kernel, ks: list[int]) -> list[Choice]:
    weights = kernel.shares(trial.distances, lesson.masses[trial.rows])
    misses = lesson.targets[trial.queries, None] - lesson.targets[trial.rows]
    totals, errors, shifts = (
        np.add.reduceat(weights * values, [0, *ks[:-1]], axis=1).cumsum(axis=1)
        for values in (1.0, misses, trial.shifts)
    )
    errors, shifts, says = errors / totals, shifts / totals, lesson.masses[trial.queries]
    trusts = (says @ (errors * shifts) / (says @ shifts**2 + 1e-300)).clip(0, 1)
    losses = says @ (errors - trusts * shifts) ** 2
    return [
        Choice(k, kernel, float(trust), float(loss))
        for k, trust, loss in zip(ks, trusts, losses, strict=True)
    ]


def _judge_votes(trial: Trial, lesson: Lesson, kernel: Kernel, ks: list[int]) -> list[Choice]:
    """Score by Brier's rule. The tally is sparse, as there may be thousands of classes."""
    weights = kernel.shares(trial.distances, lesson.masses[trial.rows])
    classes, truth = lesson.targets[trial.rows], lesson.targets[trial.queries]
    queries, says = np.arange(len(truth)), lesson.masses[trial.queries]
    votes, choices = sparse.csr_array((len(truth), lesson.n_classes)), []
    for first, k in zip([0, *ks], ks, strict=False):
        starts = np.arange(len(truth) + 1) * (k - first)
        more = weights[:, first:k].flatten(), classes[:, first:k].flatten(), starts
        votes = votes + sparse.csr_array(more, shape=votes.shape)
        totals = votes.sum(axis=1)
        losses = votes.power(2).sum(axis=1) / totals**2 - 2 * votes[queries, truth] / totals + 1
        choices.append(Choice(k, kernel, 0.0, float(says @ losses.clip(0))))
    return choices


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
