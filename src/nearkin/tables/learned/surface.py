"""The smooth part of the trend: bumps around landmark rows, in a learned slanted space.

Curves and rules follow the columns' own axes. A surface sees what depends on a mix of columns,
such as a difference or a ratio. It is a kernel ridge regression, fitted after rougher ones have
stretched the space along the directions in which the target changes.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.search import distances

PENALTIES = (0.003, 0.05, 1.0)
_MOST_AXES = 48
_LANDMARKS, _ROWS = 400, 6000
_ROUGH_FITS, _ROUGH_LANDMARKS, _ROUGH_ROWS, _ROUGH_PENALTY = 2, 150, 1200, 0.1
_FLATTEST, _STRETCH = 0.3, 0.25  # An axis grows by (relative steepness + the first) ** the second.
_JITTER = 1e-3  # keeps the system solvable when landmarks coincide
_ROWS_AT_ONCE = 1000


@dataclass
class Surface:
    axes: np.ndarray  # (axes, the first columns of a table)
    landmarks: np.ndarray  # (landmarks, axes)
    heights: np.ndarray  # (goals, landmarks)

    def apply(self, table: np.ndarray) -> np.ndarray:
        """Return (rows, goals). Unlike BLAS, `distances` and `einsum` add alike in any batch."""
        total = np.empty((table.shape[1], len(self.heights)))
        for start in range(0, len(total), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            columns = np.ascontiguousarray(table[: self.axes.shape[1], rows].T, np.float64)
            apart = distances(np.einsum("rc,ac->ra", columns, self.axes), self.landmarks)
            total[rows] = np.einsum("rl,gl->rg", _bumps(apart), self.heights)
        return total


def main_axes(table: np.ndarray) -> np.ndarray:
    """Return the axes to start from: the columns, or in a wide table its principal components."""
    if len(table) <= _MOST_AXES:
        return np.eye(len(table))
    from sklearn.utils.extmath import randomized_svd  # slow to import, and seldom needed

    sample = table[:, :_ROWS] - table.mean(axis=1, keepdims=True)
    return randomized_svd(sample.T, _MOST_AXES, n_iter=2, random_state=0)[2].astype(np.float64)


def fit_surface(
    table: np.ndarray, axes: np.ndarray, goals: list[np.ndarray], masses: np.ndarray
) -> tuple[Surface, np.ndarray]:
    """Fit each of `goals` at each penalty, in a space that is stretched for the first.

    Return one surface with all those heights, by penalty and then by goal, and its values.
    """
    seen = np.flatnonzero(masses)[:_ROWS]
    points, turn = table.T @ axes.T, np.eye(len(axes))
    centre = points[seen].mean(axis=0)
    points -= centre
    rough = seen[:_ROUGH_ROWS]
    for _ in range(_ROUGH_FITS):
        turn /= _size(points[rough] @ turn)
        turn = turn @ _stretch(points[rough] @ turn, goals[0][rough], masses[rough])
    turn /= _size(points[rough] @ turn)
    points = points @ turn

    marks = points[seen[:_LANDMARKS]]
    bumps = _bumps(_apart(points[seen], marks))
    heights = _ridge(bumps, np.hstack(goals)[seen], masses[seen], PENALTIES)
    values = np.empty((len(points), heights.shape[1]))
    values[seen], others = bumps @ heights, np.delete(np.arange(len(points)), seen)
    for rows in np.array_split(others, len(others) // _ROWS_AT_ONCE + 1):
        values[rows] = _bumps(_apart(points[rows], marks)) @ heights
    return Surface(np.ascontiguousarray(turn.T @ axes), marks + centre @ turn, heights.T), values


def _size(points: np.ndarray) -> float:
    return max(float(np.sqrt(points.var(axis=0).sum())), 1e-3)


def _stretch(points: np.ndarray, goals: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Return a map that lengthens the directions in which a rough fit is steep, on average."""
    marks = points[:_ROUGH_LANDMARKS]
    apart = _apart(points, marks)
    heights = _ridge(_bumps(apart), goals, masses, (_ROUGH_PENALTY,))
    falls = np.exp(-apart[: len(marks)])
    slopes = np.vstack([(falls * h) @ marks - (falls @ h)[:, None] * marks for h in heights.T])
    steepness, directions = np.linalg.eigh(slopes.T @ slopes)
    return directions * (steepness.clip(0) / (steepness.mean() + 1e-300) + _FLATTEST) ** _STRETCH


def _apart(points: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Distances in float32 from a matrix product: fast, and close enough for learning."""
    left = np.column_stack([points, (points**2).sum(axis=1), np.ones(len(points))])
    squares = left @ np.vstack([-2 * marks.T, np.ones(len(marks)), (marks**2).sum(axis=1)])
    return np.sqrt(np.abs(squares, out=squares).astype(np.float32))


def _bumps(apart: np.ndarray) -> np.ndarray:
    """The Matérn 3/2 kernel."""
    return (np.exp(-apart) * (1 + apart)).astype(np.float64, copy=False)


def _ridge(
    bumps: np.ndarray, goals: np.ndarray, masses: np.ndarray, penalties: tuple[float, ...]
) -> np.ndarray:
    """Return the heights at each penalty, side by side. The first rows are the landmarks."""
    count, roots = bumps.shape[1], np.sqrt(masses)[:, None]
    roughness, weighted = bumps[:count] + _JITTER * np.eye(count), bumps * roots
    products, moments = weighted.T @ weighted, weighted.T @ (goals * roots)
    # Not SciPy's Cholesky: its BLAS has threads of its own, which would compete with NumPy's.
    return np.hstack([np.linalg.solve(products + p * roughness, moments) for p in penalties])
