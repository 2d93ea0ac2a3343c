"""The trend: a rough prediction that places a row, and moves its neighbours' targets.

It blends curves, rules and a surface, in the shares that do best on rows that they did not see.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from nearkin.tables.learned.curves import Curves, FittedCurves
from nearkin.tables.learned.lesson import Lesson
from nearkin.tables.learned.rules import Rules, fit_rules
from nearkin.tables.learned.scales import Scales, stacked
from nearkin.tables.learned.surface import PENALTIES, Surface, fit_surface, main_axes

_EVEN_ROWS = 3.0  # The shares are pulled towards equal ones as if by this many rows.
_LEAST_SHARE = 0.05  # A surface with less is not worth its time in each prediction.

Scores = list[np.ndarray]  # for each version, (rows, goals)


@dataclass
class Trend:
    curves: Curves
    curve_scales: Scales  # The rules may ask about the curves' sum too.
    curve_share: float
    rules: Rules
    surface: Surface | None
    base: np.ndarray

    def apply(self, numbers: np.ndarray, codes: list[np.ndarray], table: np.ndarray) -> np.ndarray:
        """Return (rows, goals), given the features and the same rows' scaled columns."""
        score = self.curves.blend(numbers, codes) @ self.curves.heights
        steps = self.rules.apply(stacked(table, self.curve_scales.apply(score.T)))
        smooth = 0.0 if self.surface is None else self.surface.apply(table)
        return self.curve_share * score + steps + smooth + self.base


def fit_trend(
    additive: FittedCurves,
    tables: list[np.ndarray],
    n_differences: int,
    lesson: Lesson,
    random: np.random.Generator,
    advance: Callable[[], object],
) -> tuple[Trend, Scores]:
    """Return the last version, and every version's values."""
    goals, curved = additive.goals, additive.scores
    curve_scales = Scales.learn(curved[-1].T)
    asked = [stacked(t, curve_scales.apply(s.T)) for t, s in zip(tables, curved, strict=True)]
    rules, stepped = fit_rules(asked, curved, goals, lesson, random)
    advance()

    mean = np.average(goals, axis=0, weights=lesson.masses)
    plain = [table[: len(table) - n_differences] for table in tables]  # It finds its own.
    surface, alone, on_curves = _surfaces(plain, goals, mean, curved, lesson)
    parts = [curved, stepped, alone, on_curves]
    shares = _shares(parts, goals, lesson)
    if shares[2:].sum() < _LEAST_SHARE:
        shares = np.append(shares[:2] / shares[:2].sum(), [0, 0])
    heights = np.tensordot(shares[2:], surface.heights, 1)
    trend = Trend(
        additive.curves,
        curve_scales,
        float(1 - shares[2]),
        replace(rules, steps=rules.steps * shares[1]),
        replace(surface, heights=heights) if shares[2:].any() else None,
        mean * shares[2],
    )
    advance()
    return trend, [np.tensordot(shares, version, 1) for version in zip(*parts, strict=True)]


def _surfaces(
    tables: list[np.ndarray], goals: np.ndarray, mean: np.ndarray, curved: Scores, lesson: Lesson
) -> tuple[Surface, Scores, Scores]:
    """Fit a surface to the goals, and one to what the curves leave, each at its best penalty.

    The last version is returned with both sets of heights, as (2, goals, landmarks).
    """
    axes, shape, values = main_axes(tables[-1]), (len(PENALTIES), 2, len(mean)), []
    for version, (table, score) in enumerate(zip(tables, curved, strict=True)):
        left = [goals - mean, goals - score]
        surface, fitted = fit_surface(table, axes, left, lesson.masses_seen(version))
        values.append(fitted.reshape(-1, *shape).astype(np.float32))
    starts = np.stack(np.broadcast_arrays(mean, lesson.unseen(curved)), axis=1)
    errors = lesson.misses(goals[:, None, None], starts[:, None] + lesson.unseen(values))
    best = np.einsum("r,rpsg,rpsg->ps", lesson.masses, errors, errors).argmin(axis=0)
    alone = [mean + fitted[:, best[0], 0] for fitted in values]
    on_curves = [a + fitted[:, best[1], 1] for a, fitted in zip(curved, values, strict=True)]
    heights = surface.heights.reshape(*shape, -1)[best, [0, 1]]
    return replace(surface, heights=heights), alone, on_curves


def _shares(parts: list[Scores], goals: np.ndarray, lesson: Lesson) -> np.ndarray:
    """Return the shares, from 0 up and adding to 1, with the least squared error on unseen rows."""
    roots = np.sqrt(lesson.masses)[:, None]
    errors = np.array([(lesson.misses(goals, lesson.unseen(p)) * roots).ravel() for p in parts])
    products = errors @ errors.T
    products /= products.diagonal().min() + 1e-9 * products.trace() + 1e-300
    root = np.linalg.cholesky(products + _EVEN_ROWS / len(lesson) * np.eye(len(parts)))
    # The least s'Ps - 2 sum(s) lies in the direction of the least s'Ps with sum(s) = 1.
    shares = nnls(root.T, np.linalg.solve(root, np.ones(len(parts))))[0]
    return shares / shares.sum()
