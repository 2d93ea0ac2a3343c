"""Place a category's levels by their mean target, so that levels that act alike lie close."""

import numpy as np
from scipy import sparse

from nearkin.tables.learned.lesson import VERSIONS, Lesson

_MOST_AXES = 4
_PRIOR_ROWS = 5  # A level is pulled towards the overall mean as if by this many rows.


def level_sums(codes: np.ndarray, size: int, values: np.ndarray) -> np.ndarray:
    """Add up each column of `values` by level."""
    if values.shape[1] == 1:
        return np.bincount(codes, values[:, 0], size)[:, None]
    members = np.ones(len(codes)), codes, np.arange(len(codes) + 1)
    return sparse.csc_array(members, shape=(size, len(codes))) @ values


def level_places(
    codes: list[np.ndarray], sizes: list[int], lesson: Lesson
) -> list[list[np.ndarray]]:
    """Return, for each version and category, an array of (levels, axes)."""
    goals = lesson.goals()
    goals = goals - np.average(goals, axis=0, weights=lesson.masses)
    if goals.shape[1] > _MOST_AXES:
        goals = goals @ np.linalg.eigh(goals.T @ goals).eigenvectors[:, -_MOST_AXES:]
    return [
        [
            level_sums(code, size, goals * masses[:, None])
            / (np.bincount(code, masses, size) + _PRIOR_ROWS)[:, None]
            for code, size in zip(codes, sizes, strict=True)
        ]
        for masses in map(lesson.masses_seen, range(VERSIONS))
    ]


def level_columns(codes: list[np.ndarray], places: list[np.ndarray]) -> list[np.ndarray]:
    return [axis[code] for code, place in zip(codes, places, strict=True) for axis in place.T]
