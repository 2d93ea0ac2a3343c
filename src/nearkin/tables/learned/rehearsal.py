"""Let training rows play the query, each against the version that was fitted without it."""

from dataclasses import dataclass

import numpy as np

from nearkin.search import Index
from nearkin.tables.learned.kernel import trend_shifts
from nearkin.tables.learned.lesson import Lesson
from nearkin.voting.ties import nearest_others


@dataclass
class Trial:
    """Some queries, and their neighbours in arrays of (queries, k)."""

    queries: np.ndarray
    rows: np.ndarray
    distances: np.ndarray
    shifts: np.ndarray  # zeros for classes


@dataclass
class Rehearsal:
    lesson: Lesson
    tables: list[np.ndarray]  # for each version, (rows, columns), before column weights
    trends: list[np.ndarray]
    logged: bool
    device: str

    def trial(self, version: int, queries: np.ndarray, weights: np.ndarray, k: int) -> Trial:
        """Ties go to the earlier row, which is fair here since the rows are shuffled."""
        points = self.tables[version] * weights
        index = Index(points, "manhattan", device=self.device)
        distances, rows = nearest_others(index, points[queries], min(k, len(points) - 1), queries)
        shifts = np.zeros(rows.shape)
        if not self.lesson.n_classes:
            trend = self.trends[version][:, 0]
            gaps = trend[queries, None] - trend[rows]
            shifts = trend_shifts(gaps, self.lesson.targets[rows], self.logged)
        return Trial(queries, rows, distances, shifts)
