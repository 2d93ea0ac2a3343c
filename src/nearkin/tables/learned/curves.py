"""The additive part of the trend: a broken line for each number, an offset for each level."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from nearkin.tables.learned import ridge
from nearkin.tables.learned.lesson import FOLDS, VERSIONS, Lesson
from nearkin.tables.learned.levels import level_sums
from nearkin.tables.learned.scales import knots
from nearkin.tables.learned.screening import is_crowded

# Fitting takes the cube of the number of features, so all columns share these budgets.
_RAMPS, _MOST_RAMPS_EACH, _MOST_LINES = 500, 32, 1000
_INDICATORS, _MOST_INDICATORS_EACH = 600, 100
_JUDGING_ROWS = 2000
_PASSES = 3
_LEADING = 2  # A column with more of a head start always gets a line.


@dataclass
class Curves:
    """`heights` has a row for each knot of each line, then for each level, then the intercept."""

    columns: np.ndarray  # the numbers that have a line
    knots: list[np.ndarray]
    sizes: list[int]
    heights: np.ndarray

    def blend(self, numbers: np.ndarray, codes: list[np.ndarray]) -> sparse.csr_array:
        """Return each row's mix of `heights`. A sparse product adds alike in any batch."""
        n_rows, count = numbers.shape[1], 2 * len(self.knots) + len(codes) + 1
        places, shares = np.empty((count, n_rows), np.int32), np.ones((count, n_rows))
        start = 0
        for line, (column, at) in enumerate(zip(self.columns, self.knots, strict=True)):
            position = np.interp(numbers[column], at, np.arange(len(at)))
            left = np.minimum(position.astype(np.int32), len(at) - 2)
            places[2 * line], places[2 * line + 1] = start + left, start + left + 1
            shares[2 * line], shares[2 * line + 1] = left + 1 - position, position - left
            start += len(at)
        for slot, (code, size) in enumerate(zip(codes, self.sizes, strict=True)):
            places[2 * len(self.knots) + slot] = start + code
            start += size
        places[-1] = start
        parts = shares.T.ravel(), places.T.ravel(), np.arange(n_rows + 1) * count
        return sparse.csr_array(parts, shape=(n_rows, start + 1))


class _Design:
    """The ridge's features: for a number, ramps and a straight line; for a category, indicators."""

    def __init__(self, numbers: np.ndarray, sizes: list[int], starts: np.ndarray) -> None:
        step = len(numbers) // _MOST_LINES + 1
        self.columns = np.flatnonzero((np.arange(len(numbers)) % step == 0) | (starts > _LEADING))
        starts = starts[self.columns]
        segments = (_RAMPS * starts // starts.sum()).clip(1, _MOST_RAMPS_EACH).astype(int)
        self.inner = [knots(numbers[c], n) for c, n in zip(self.columns, segments, strict=True)]
        self.spreads = numbers[self.columns].std(axis=1)
        # A line goes on for half the range past each end, and is flat from there.
        self.knots = [
            np.unique([*at, 1.5 * at[0] - at[-1] / 2, 1.5 * at[-1] - at[0] / 2])
            for at in self.inner
        ]
        most = max(_INDICATORS // max(len(sizes), 1), 1)
        self.indicators = [min(size, most, _MOST_INDICATORS_EACH) for size in sizes]
        ramps = [len(at) - 1 if len(at) > 2 else 0 for at in self.inner]
        widths = [*(width for count in ramps for width in (count, 1)), *self.indicators]
        self.groups = np.repeat(np.arange(len(widths)), widths)
        self.priors = np.sqrt([*np.repeat(starts, 2), *np.ones(len(sizes))])[self.groups]
        self.cuts = np.cumsum([0, *(count + 1 for count in ramps), *self.indicators])

    def features(self, numbers: list[np.ndarray], codes: list[np.ndarray]) -> list[np.ndarray]:
        """Return a block of (features, rows) for each of `columns`, then for each category."""
        blocks = []
        for x, at, spread in zip(numbers, self.inner, self.spreads, strict=True):
            block = (x - at[:-1, None]) / np.diff(at)[:, None]
            if len(at) > 2:
                block = np.vstack([block.clip(0, 1) / 2, (x - at[0]) / spread])
            blocks.append(block)
        pairs = zip(codes, self.indicators, strict=True)
        return blocks + [code == np.arange(count)[:, None] for code, count in pairs]

    def heights(self, slopes: np.ndarray, intercepts: np.ndarray, sizes: list[int]) -> np.ndarray:
        blocks = self.features(self.knots, [np.arange(size) for size in sizes])
        parts = zip(blocks, pairwise(self.cuts), strict=True)
        return np.vstack([*(block.T @ slopes[a:b] for block, (a, b) in parts), intercepts])


@dataclass
class FittedCurves:
    curves: Curves  # the last version
    scores: list[np.ndarray]  # for each version, (rows, goals)
    goals: np.ndarray
    logged: bool


def fit_curves(
    numbers: np.ndarray,
    codes: list[np.ndarray],
    sizes: list[int],
    lesson: Lesson,
    starts: np.ndarray,
) -> FittedCurves:
    """Fit the goals or, for a positive target where that does better, its logarithm."""
    design, goals = _Design(numbers, sizes, starts), lesson.goals()
    may_log = not lesson.n_classes and goals.min() > 0
    if may_log:
        goals = np.hstack([goals, np.log(goals)])
    centres = goals.mean(axis=0)

    def weighted(rows: slice) -> np.ndarray:
        blocks = design.features(list(numbers[design.columns, rows]), [c[rows] for c in codes])
        stack = np.vstack([np.ones(len(goals[rows])), *blocks, (goals[rows] - centres).T])
        stack *= np.sqrt(lesson.masses[rows])
        return stack.T

    products = [part.T @ part for part in map(weighted, map(lesson.fold, range(FOLDS)))]
    total, judges = np.sum(products, axis=0), weighted(slice(_JUDGING_ROWS))
    spreads = design.priors
    path = ridge.RidgePath(total, judges, spreads)
    logged = bool(may_log and _logs_fit_better(path, lesson))
    chosen = slice(int(logged), logged + 1) if may_log else slice(None)
    for _ in range(0 if is_crowded(len(numbers) + len(codes), lesson) else _PASSES - 1):
        spreads = path.better_spreads(chosen, design.groups)
        path = ridge.RidgePath(total, judges, spreads)
    penalties = path.best(chosen)[0] / spreads**2

    curves = Curves(design.columns, design.knots, sizes, np.empty(0))
    blend, goals, scores = curves.blend(numbers, codes), goals[:, chosen], []
    for version in range(VERSIONS):
        seen = np.sum([p for fold, p in enumerate(products) if fold != version], axis=0)
        slopes, intercepts = ridge.solve(seen, penalties)
        curves.heights = design.heights(slopes[:, chosen], (intercepts + centres)[chosen], sizes)
        ends = len(curves.heights) - 1 - sum(sizes) + np.cumsum(sizes, dtype=np.int64)
        for code, size, count, end in zip(codes, sizes, design.indicators, ends, strict=True):
            if count < size:
                errors = goals - blend @ curves.heights
                offsets = _rare_offsets(code, size, count, errors, lesson.masses_seen(version))
                curves.heights[end - len(offsets) : end] += offsets
        scores.append(blend @ curves.heights)
    return FittedCurves(curves, scores, goals, logged)


def _logs_fit_better(path: ridge.RidgePath, lesson: Lesson) -> bool:
    plain, in_logs = (path.best(slice(goal, goal + 1))[1][:, 0] for goal in (0, 1))
    truth, masses = lesson.targets[: len(plain)], lesson.masses[: len(plain)]
    logs = np.log(truth)
    guesses = np.exp((logs - in_logs / np.sqrt(masses)).clip(logs.min(), logs.max()))
    guesses *= (masses @ truth) / (masses @ guesses)
    return bool(masses @ (truth - guesses) ** 2 < plain @ plain)


def _rare_offsets(
    codes: np.ndarray, size: int, first: int, errors: np.ndarray, masses: np.ndarray
) -> np.ndarray:
    """Offsets for the levels from `first` on, which have no indicator: their mean errors, shrunk
    by as much as chance would explain."""
    counts = np.bincount(codes, masses, size)[first:]
    sums = level_sums(codes, size, errors * masses[:, None])[first:]
    variance = masses @ (errors**2).sum(axis=1) / masses.sum()
    chance = np.bincount(codes, masses**2, size)[first:]
    excess = (sums[:-1] ** 2).sum() - variance * chance[:-1].sum()  # The last is a mixed bag.
    if excess <= 0:
        return np.zeros_like(sums)
    between = excess / (counts[:-1] ** 2 - chance[:-1]).sum().clip(1e-9)
    return sums / (counts + max(variance / between - 1, 0.1))[:, None]
