"""The out-of-fold search: a held-out row is a query, among the rows that its fit saw."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.search import Index
from nearkin.tables.auto.folds import PerFit
from nearkin.tables.auto.neighbours.adjustment import LARGEST_LOG_GAP, adjustments
from nearkin.tables.auto.sample import Sample

METRIC = "manhattan"


@dataclass
class Neighbours:
    """Row numbers are positions in the sample."""

    queries: np.ndarray  # (queries,)
    rows: np.ndarray  # (queries, k)
    distances: np.ndarray  # likewise
    adjustments: np.ndarray  # likewise, before shrinkage; zeros for classes

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        return cls(
            np.concatenate([part.queries for part in parts]),
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.distances for part in parts]),
            np.concatenate([part.adjustments for part in parts]),
        )


@dataclass
class OutOfFoldSearch:
    sample: Sample
    points: PerFit  # (rows, columns), before the column weights
    base_predictions: PerFit  # (rows, outputs)
    log_target: bool
    device: str

    def neighbours(
        self, fit: int, queries: np.ndarray, column_weights: np.ndarray, k: int
    ) -> Neighbours:
        """Find up to k of the rows that a fit saw. Ties go to the earlier, shuffled, row."""
        points = self.points[fit] * column_weights
        seen = self.sample.folds.seen(fit)
        index = Index(points[seen], METRIC, device=self.device)
        distances, found = index.search(points[queries], k=min(k, self.sample.folds.fewest_seen))
        rows = seen[found]
        if self.sample.n_classes:
            return Neighbours(queries, rows, distances, np.zeros(rows.shape))
        predictions = self.base_predictions[fit][:, 0]
        gaps = predictions[queries, None] - predictions[rows]
        moves = adjustments(gaps, self.sample.targets[rows], self.log_target, LARGEST_LOG_GAP)
        return Neighbours(queries, rows, distances, moves)
