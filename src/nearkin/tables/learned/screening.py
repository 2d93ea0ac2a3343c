"""Find what plainly bears on the target, where there is too much to try it all.

These tests see every fold. They are strict, so that on noise they pick next to nothing, and the
folds are not misled.
"""

import numpy as np

from nearkin.tables.learned.lesson import Lesson
from nearkin.tables.learned.scales import Scales

_HARMLESS = 50  # useless columns, which learning copes with unaided
_FALSE_ALARMS = 0.05  # roughly, for each table
_FEWEST_WITNESSES = 8  # rows' worth of evidence, so that a few outliers prove nothing
_MOST_COLUMNS_A_ROW = 0.3
_ROWS = 5000
_MANY_GAPS, _TELLING_GAP = 100, 2.5  # rows, and standard errors


def telling_gaps(numbers: np.ndarray, lesson: Lesson) -> np.ndarray:
    """Return the columns whose gaps deserve a flag: they go with the target, or are many."""
    gaps = np.isnan(numbers.T)
    columns = np.flatnonzero(gaps.any(axis=1))
    likeness = _standardised(gaps[columns].astype(np.float32)) @ _standardised(lesson.goals().T).T
    telling = np.abs(likeness).max(axis=1) * np.sqrt(len(lesson)) > _TELLING_GAP
    return columns[telling | (gaps[columns].sum(axis=1) >= _MANY_GAPS)]


def is_crowded(width: int, lesson: Lesson) -> bool:
    """Tell whether a setting for each column could fit the rows by chance alone."""
    return width > max(_HARMLESS, _MOST_COLUMNS_A_ROW * len(lesson))


def head_starts(table: np.ndarray, lesson: Lesson) -> np.ndarray:
    """Return 1 for each column, or more for the proven ones: together as much as all others.

    Among thousands of useless columns, a useful one is lost unless it starts ahead.
    """
    if len(table) <= _HARMLESS:
        return np.ones(len(table))
    goals = lesson.goals()[:_ROWS].T
    goals, table = _standardised(Scales.learn(goals).apply(goals)), _standardised(table[:, :_ROWS])
    bar = 2 * np.log(len(table) * len(goals) / _FALSE_ALARMS)
    proven = np.zeros(len(table), bool)
    for shape in (table, _standardised(np.abs(table))):  # a slope, or a valley
        likeness = (shape @ goals.T) ** 2
        evidence = -shape.shape[1] * np.log((1 - likeness).clip(1e-9))
        spread_out = likeness > _FEWEST_WITNESSES * (shape**2 @ goals.T**2)
        proven |= ((evidence > bar) & spread_out).any(axis=1)
    count = int(proven.sum())
    return np.where(proven, max((len(table) - count - _HARMLESS) / max(count, 1), 1), 1.0)


def _standardised(table: np.ndarray) -> np.ndarray:
    centred = table - table.mean(axis=1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-30)
