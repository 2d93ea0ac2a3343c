"""The part of the trend that no column gives alone: steps on several thresholds at once.

A rule asks a few yes/no questions of the scaled columns and has a step for each combination of
answers. Rules are added one at a time to what the curves leave unexplained, in all versions side
by side, for as long as the error falls on the rows that each version does not see.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.tables.learned.lesson import FOLDS, VERSIONS, Lesson
from nearkin.tables.learned.levels import level_sums

_QUESTIONS = 5
_MOST_RULES, _PATIENCE = 120, 8
_RATE, _PRIOR_ROWS = 0.25, 25.0
_KEPT_SHARE = 0.85  # of each step. The neighbours make up the rest, and more smoothly.
_LEAST_GAIN = 0.01  # of the squared error; less may be chance
# The questions are chosen on a sample of the rows and columns. The steps use all rows.
_ROWS, _COLUMNS, _BINS = 1800, 14, 80


@dataclass
class Rules:
    columns: np.ndarray  # (rules, questions)
    thresholds: np.ndarray  # likewise
    steps: np.ndarray  # (rules, combinations of answers, goals)

    def apply(self, table: np.ndarray) -> np.ndarray:
        """Return (rows, goals) for a table with one row a column."""
        total = np.zeros((table.shape[1], self.steps.shape[2]))
        for columns, thresholds, steps in zip(
            self.columns, self.thresholds, self.steps, strict=True
        ):
            total += steps.take(_answers(table[columns], thresholds), axis=0)
        return total


def _answers(values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Number each row's combination of answers, the first question in the highest bit."""
    answers = np.zeros(values.shape[1], np.uint8)
    for column, threshold in zip(values, thresholds, strict=True):
        answers += answers + (column > threshold)
    return answers


def fit_rules(
    tables: list[np.ndarray], errors: list[np.ndarray], lesson: Lesson, random: np.random.Generator
) -> list[Rules]:
    """Return each version's rules for the `errors` that its curves leave."""
    (width, n_rows), n_goals = tables[-1].shape, errors[-1].shape[1]
    n_bins = int(np.clip(n_rows // 40, 8, _BINS))
    edges = np.sort(tables[-1], axis=1)[:, np.arange(1, n_bins + 1) * (n_rows - 1) // n_bins]
    bins = np.array([_binned(table, edges) for table in tables])
    masses = np.array([lesson.masses_seen(version) for version in range(VERSIONS)])
    left, uses = np.array(errors), np.ones(width)
    columns = np.zeros((VERSIONS, _MOST_RULES, _QUESTIONS), np.int64)
    thresholds = np.zeros(columns.shape, np.float32)
    steps = np.zeros((VERSIONS, _MOST_RULES, 2**_QUESTIONS, n_goals))
    losses = [_unseen_loss(left, lesson)]
    for rule in range(_MOST_RULES):
        rows = random.choice(n_rows, min(n_rows, _ROWS), replace=False)
        offered = random.choice(width, min(width, _COLUMNS), replace=False, p=uses / uses.sum())
        aim = left[:, rows] @ random.choice([-1.0, 1.0], n_goals)
        asked, cuts = _questions(bins[:, offered].take(rows, axis=2), aim, masses[:, rows], n_bins)
        columns[:, rule], thresholds[:, rule] = offered[asked], edges[offered[asked], cuts]
        uses += np.bincount(columns[:, rule].ravel(), minlength=width) / (4 * VERSIONS)
        for version, table in enumerate(tables):
            answers = _answers(table[columns[version, rule]], thresholds[version, rule])
            answers, seen = answers.astype(np.intp), masses[version]
            sums = level_sums(answers, 2**_QUESTIONS, left[version] * seen[:, None])
            counts = np.bincount(answers, seen, 2**_QUESTIONS) + _PRIOR_ROWS
            steps[version, rule] = _RATE * sums / counts[:, None]
            left[version] -= steps[version, rule].take(answers, axis=0)
        losses.append(_unseen_loss(left, lesson))
        if len(losses) > _PATIENCE and losses[-1] > losses[-1 - _PATIENCE] * 0.998:
            break
    kept = int(np.argmin(losses)) if min(losses) < losses[0] * (1 - _LEAST_GAIN) else 0
    steps *= _KEPT_SHARE
    return [
        Rules(*(part[:kept] for part in rules))
        for rules in zip(columns, thresholds, steps, strict=True)
    ]


def _binned(table: np.ndarray, edges: np.ndarray) -> np.ndarray:
    bins = np.zeros(table.shape, np.uint8)
    for edge in edges.T[:-1]:
        bins += table > edge[:, None]
    return bins


def _unseen_loss(errors: np.ndarray, lesson: Lesson) -> float:
    unseen = np.concatenate([errors[version, lesson.fold(version)] for version in range(FOLDS)])
    return float(np.einsum("r,rg,rg->", lesson.masses, unseen, unseen))


def _questions(
    bins: np.ndarray, errors: np.ndarray, masses: np.ndarray, n_bins: int
) -> tuple[np.ndarray, np.ndarray]:
    """Choose each version's (column, last bin that says no), each the best given those before."""
    versions, width = np.arange(VERSIONS), bins.shape[1]
    # One tally for all versions and columns, laid out as (answers so far, bin, version, column).
    lanes = VERSIONS * width
    slots = bins * np.intp(lanes) + np.arange(lanes).reshape(VERSIONS, width, 1)
    # One complex tally adds up the errors and the masses in a single pass.
    pairs = np.broadcast_to(
        (masses * (errors + 1j)).astype(np.complex64)[:, None], bins.shape
    ).ravel()
    asked, cuts = np.empty((2, VERSIONS, _QUESTIONS), np.int64)
    for question in range(_QUESTIONS):
        tally = np.zeros((2**question, n_bins, lanes), np.complex64)
        np.add.at(tally.ravel(), slots.ravel(), pairs)
        below = tally
        for edge in range(1, n_bins):  # Several times as fast as cumsum along this axis.
            below[:, edge] += below[:, edge - 1]
        gains = sum(
            (side.real**2 / (side.imag + _PRIOR_ROWS)).sum(axis=0)
            for side in (below, below[:, -1:] - below)
        )
        best = np.reshape(gains, (n_bins, VERSIONS, width)).swapaxes(0, 1).reshape(VERSIONS, -1)
        cuts[:, question], asked[:, question] = np.divmod(best.argmax(axis=1), width)
        said_yes = bins[versions, asked[:, question]] > cuts[:, question, None]
        slots += (said_yes * tally.size)[:, None]
    return asked, cuts
