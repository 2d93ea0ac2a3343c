"""The part of the trend that no column gives alone: steps on several thresholds at once.

A rule asks a few yes/no questions of the scaled columns and has a step for each combination of
answers. Rules are added one at a time to what the curves leave unexplained, in all versions side
by side, for as long as the error falls on the rows that each version does not see.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.tables.learned.lesson import VERSIONS, Lesson
from nearkin.tables.learned.levels import level_sums

_QUESTIONS = 5
_ANSWERS = 2**_QUESTIONS
_MOST_RULES, _PATIENCE = 120, 8
_RATE, _PRIOR_ROWS = 0.25, 25.0
_KEPT_SHARE = 0.85  # of each step. The neighbours make up the rest, and more smoothly.
_LEAST_GAIN = 0.01  # of the squared error; less may be chance
# The questions are chosen on a sample of the rows and columns. The steps use all rows.
_ROWS, _COLUMNS = 1800, 14
_ANSWERS_AT_ONCE = 20_000
_STRETCHES, _FINE = 32, 8  # bins in a stretch


@dataclass
class Rules:
    columns: np.ndarray  # (rules, questions)
    thresholds: np.ndarray  # likewise
    steps: np.ndarray  # (rules, combinations of answers, goals)

    def apply(self, table: np.ndarray) -> np.ndarray:
        """Return (rows, goals) for a table with one row a column."""
        total = np.zeros((table.shape[1], self.steps.shape[2]))
        together = _ANSWERS_AT_ONCE // table.shape[1] + 1
        for first in range(0, len(self.steps), together):
            some = slice(first, first + together)
            answers = _answers(table[self.columns[some].T], self.thresholds[some].T[..., None])
            for steps, own in zip(self.steps[some], answers, strict=True):  # alike in any batch
                total += steps.take(own, axis=0)
        return total


def _answers(values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Number each row's combination of answers, the first question in the highest bit."""
    answers = np.zeros(values.shape[1:], np.uint8)
    for column, threshold in zip(values, thresholds, strict=True):
        answers += answers + (column > threshold)
    return answers


class _Questioner:
    """Chooses each version's questions, from its columns sorted into bins."""

    def __init__(self, tables: list[np.ndarray], masses: np.ndarray) -> None:
        width, n_rows = tables[-1].shape
        self._n_stretches = int(np.clip(n_rows // 40, 8, _STRETCHES))
        self.edges = _edges(tables[-1], (self._n_stretches - 1) * _FINE)  # Leaves room to shift.
        self._masses, self._uses = masses, np.ones(width)
        self._bins = np.empty((VERSIONS, width, n_rows), np.uint8)
        for column, edges in enumerate(self.edges):
            self._bins[:, column] = edges.searchsorted(last := tables[-1][column])
            for version, table in enumerate(tables):
                if not np.array_equal(table[column], last):
                    self._bins[version, column] = edges.searchsorted(table[column])

    def ask(self, errors: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the columns, and the last bins that say no, as (versions, questions)."""
        (_, width, n_rows), uses = self._bins.shape, self._uses
        rows = random.choice(n_rows, min(n_rows, _ROWS), replace=False)
        offered = random.choice(width, min(width, _COLUMNS), replace=False, p=uses / uses.sum())
        aim = errors[:, rows] @ random.choice([-1.0, 1.0], errors.shape[2])
        shift = random.integers(_FINE, dtype=np.uint8)  # so that stretches end in new places
        bins = self._bins[:, offered].take(rows, axis=2) + shift
        asked, cuts = _questions(bins, aim, self._masses[:, rows], self._n_stretches)
        uses += np.bincount(offered[asked].ravel(), minlength=width) / (4 * VERSIONS)
        return offered[asked], (cuts - shift).clip(0, self.edges.shape[1] - 1).astype(np.uint8)

    def answers(self, columns: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        """Return all versions' rows end to end, each version with a range of answers of its own."""
        versions = np.arange(VERSIONS)
        answers = _answers(self._bins[versions, columns.T], cuts.T[..., None])
        return (answers + versions[:, None] * _ANSWERS).ravel()


def fit_rules(
    tables: list[np.ndarray],
    curved: list[np.ndarray],
    goals: np.ndarray,
    lesson: Lesson,
    random: np.random.Generator,
) -> tuple[Rules, list[np.ndarray]]:
    """Return the last version's rules, and every version's `curved` scores with its rules added."""
    masses = np.array([lesson.masses_seen(version) for version in range(VERSIONS)])
    questioner, scores, n_goals = _Questioner(tables, masses), np.array(curved), goals.shape[1]
    left, best_scores, kept = lesson.misses(goals, scores), scores.copy(), 0
    columns = np.zeros((_MOST_RULES, _QUESTIONS), np.int64)
    thresholds = np.zeros(columns.shape, np.float32)
    steps = np.zeros((_MOST_RULES, _ANSWERS, n_goals))
    losses = [_unseen_loss(left, lesson)]
    for rule in range(_MOST_RULES):
        asked, cuts = questioner.ask(left, random)
        answers = questioner.answers(asked, cuts)
        left *= masses[..., None]
        sums = level_sums(answers, VERSIONS * _ANSWERS, left.reshape(-1, n_goals))
        counts = np.bincount(answers, masses.ravel(), len(sums)) + _PRIOR_ROWS
        moves = _RATE * sums / counts[:, None]
        scores += moves.take(answers, axis=0).reshape(scores.shape)
        columns[rule], thresholds[rule] = asked[-1], questioner.edges[asked[-1], cuts[-1]]
        left, steps[rule] = lesson.misses(goals, scores), moves[-_ANSWERS:]
        losses.append(_unseen_loss(left, lesson))
        if losses[-1] < min(losses[0] * (1 - _LEAST_GAIN), losses[kept]):
            kept, best_scores[:] = rule + 1, scores
        if len(losses) > _PATIENCE and losses[-1] >= losses[-1 - _PATIENCE] * 0.998:
            break
    rules = Rules(columns[:kept], thresholds[:kept], steps[:kept] * _KEPT_SHARE)
    return rules, [a + _KEPT_SHARE * (b - a) for a, b in zip(curved, best_scores, strict=True)]


def _edges(table: np.ndarray, count: int) -> np.ndarray:
    """Return (columns, count) thresholds at even ranks, each half way to the next value up."""
    ordered = np.sort(table, axis=1)
    marks = ordered[:, np.arange(count) * (table.shape[1] - 1) // count]
    above = [
        x[x.searchsorted(at, "right").clip(max=len(x) - 1)]
        for x, at in zip(ordered, marks, strict=True)
    ]
    return (marks + above) / 2


def _unseen_loss(errors: np.ndarray, lesson: Lesson) -> float:
    unseen = lesson.unseen(list(errors))
    return float(np.einsum("r,rg,rg->", lesson.masses, unseen, unseen))


def _questions(
    bins: np.ndarray, errors: np.ndarray, masses: np.ndarray, n_stretches: int
) -> tuple[np.ndarray, np.ndarray]:
    """Choose each version's (column, last bin that says no), each the best given those before.

    The column is chosen on stretches of several bins, and only its cut on single ones.
    """
    versions, width = np.arange(VERSIONS), bins.shape[1]
    # One tally for all versions and columns, laid out as (answers so far, bin, version, column).
    lanes = VERSIONS * width
    slots = bins // _FINE * np.intp(lanes) + np.arange(lanes).reshape(VERSIONS, width, 1)
    # One complex tally adds up the errors and the masses in a single pass.
    pairs = (masses * (errors + 1j)).astype(np.complex64)
    all_pairs = np.broadcast_to(pairs[:, None], bins.shape).ravel()
    groups = np.zeros(errors.shape, np.intp)
    asked, cuts = np.empty((2, VERSIONS, _QUESTIONS), np.int64)
    for question in range(_QUESTIONS):
        tally = np.zeros((2**question, n_stretches, lanes), np.complex64)
        np.add.at(tally.ravel(), slots.ravel(), all_pairs)
        best = _gains(tally).max(axis=0).reshape(VERSIONS, width).argmax(axis=1)
        chosen, fine = (
            bins[versions, best],
            np.zeros((2**question, n_stretches * _FINE, VERSIONS), np.complex64),
        )
        places = (groups * fine.shape[1] + chosen) * VERSIONS + versions[:, None]
        np.add.at(fine.ravel(), places.ravel(), pairs.ravel())
        asked[:, question], cuts[:, question] = best, _gains(fine).argmax(axis=0)
        said_yes = chosen > cuts[:, question, None]
        groups += said_yes * 2**question
        slots += (said_yes * tally.size)[:, None]
    return asked, cuts


def _gains(tally: np.ndarray) -> np.ndarray:
    """Return (bins, lanes): the squared error that a cut after each bin would explain."""
    below = tally.cumsum(axis=1)
    above = below[:, -1:] - below
    no, yes = (side.real**2 / (side.imag + _PRIOR_ROWS) for side in (below, above))
    return (no + yes).sum(axis=0)
