"""A cell's score: the target as the terms of *other* cells predict it.

A regression on so many terms fits its own rows almost perfectly, so no training cell may get a
score that saw its rows. Each distinct cell belongs to a fold, that of its first row, and is scored
by a regression that saw neither that fold's rows nor its cells. In the fit that holds out fold i,
the regression has not seen fold i either. So there is one for each pair of folds.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from nearkin.search import run_tasks, usable_threads
from nearkin.tables.auto.composites.ridge import Design, Ridges
from nearkin.tables.auto.folds import FULL_FIT, N_FITS, N_FOLDS, PerFit
from nearkin.tables.auto.preprocessing.scaling import Scaler
from nearkin.tables.auto.preprocessing.target_encoding import sums_by_code
from nearkin.tables.auto.sample import Sample

MOST_SCORED_CLASSES = 300

_PENALTIES = np.array([0.5, 1.7, 6.0], np.float32)
_PAIRS = list(combinations_with_replacement(range(N_FOLDS), 2))
_OUTPUTS_AT_ONCE = 2  # With more, the coefficients outgrow the cache.
_PILOT_OUTPUTS = 3
# Rows with one cell share much of their error, so the second adds less than the first.
_CORRELATION_WITHIN_CELL = 0.3
_SIGNIFICANT_Z_SCORE = 2.5


class Scores(NamedTuple):
    coefficients: np.ndarray  # (terms, outputs), for cells that the sample lacks
    per_fit: PerFit  # (cells, outputs)

    @classmethod
    def none(cls, n_cells: int, n_terms: int) -> "Scores":
        return cls(
            np.empty((n_terms, 0), np.float32), [np.empty((n_cells, 0), np.float32)] * N_FITS
        )


class Pilot(NamedTuple):
    penalty: np.float32  # the best
    z_score: float  # of the scores' correlation with the targets

    @property
    def is_significant(self) -> bool:
        return self.z_score > _SIGNIFICANT_Z_SCORE


def scored_targets(sample: Sample) -> np.ndarray:
    """Return (rows, outputs): the commonest classes' indicators, or the target."""
    if not sample.n_classes:  # Half way to ranks, so that a long tail does not rule.
        targets = sample.target_matrix.T
        return Scaler.fit(targets).transform(targets).T
    classes = sample.commonest_classes(MOST_SCORED_CLASSES)
    return (sample.targets[:, None] == classes).astype(np.float32)


@dataclass
class _Training:
    """What some regressions may see. The last axis has one entry for each."""

    weights: np.ndarray  # (cells, regressions)
    targets: np.ndarray  # (cells, outputs, regressions)


class CellScorer:
    """Fits the scores of one column. `cell_of_row` is -1 for a gap."""

    def __init__(self, design: Design, cell_of_row: np.ndarray, sample: Sample) -> None:
        self._ridges = Ridges(design)
        self._rows = np.flatnonzero(cell_of_row >= 0)
        self._cell_of_row = cell_of_row[self._rows]
        self._fold_of_row = sample.folds.fold_of_row[self._rows]
        self._sample_weight = sample.sample_weight[self._rows]
        _, first_rows = np.unique(self._cell_of_row, return_index=True)
        self._fold_of_cell = self._fold_of_row[first_rows]
        self._cells = np.arange(len(first_rows))

    def fit(self, targets: np.ndarray, penalty: np.float32) -> Scores:
        """`targets` are (rows, outputs)."""
        targets = targets[self._rows]
        is_adaptive = self._is_adaptive(targets)

        def fit_some(start: int) -> tuple[int, Scores]:
            outputs = slice(start, start + _OUTPUTS_AT_ONCE)
            return start, self._fit(targets[:, outputs], penalty, is_adaptive)

        starts = range(0, targets.shape[1], _OUTPUTS_AT_ONCE)
        by_start = dict(run_tasks(fit_some, starts, usable_threads(None)))
        parts = [by_start[start] for start in starts]
        return Scores(
            np.hstack([part.coefficients for part in parts]),
            [np.hstack([part.per_fit[fit] for part in parts]) for fit in range(N_FITS)],
        )

    def _fit(self, targets: np.ndarray, penalty: np.float32, is_adaptive: bool) -> Scores:
        training = self._training(targets, _PAIRS)
        coefficients, scores = self._solve(training, np.full(len(_PAIRS), penalty), is_adaptive)

        def pairs_of(fit: int) -> np.ndarray:
            """Return which regression scores each fold's cells."""
            pairs = [(fold, fold if fit == FULL_FIT else fit) for fold in range(N_FOLDS)]
            return np.array([_PAIRS.index((min(pair), max(pair))) for pair in pairs])

        return Scores(
            coefficients[:, :, pairs_of(FULL_FIT)].mean(axis=2),
            [scores[self._cells, :, pairs_of(fit)[self._fold_of_cell]] for fit in range(N_FITS)],
        )

    def _is_adaptive(self, targets: np.ndarray) -> bool:
        """With more classes, a term has too few cells in each to learn its own penalty from."""
        return self._ridges.is_sparse and targets.shape[1] == 1

    def pilot(self, targets: np.ndarray, random: np.random.Generator) -> Pilot:
        """Judge scores by their correlation with the targets, since they are rescaled later."""
        targets = targets[self._rows]
        is_adaptive = self._is_adaptive(targets)
        if targets.shape[1] > _PILOT_OUTPUTS:
            targets = targets @ random.standard_normal(
                (targets.shape[1], _PILOT_OUTPUTS), np.float32
            )
        singles = [(fold, fold) for fold in range(N_FOLDS)]
        training = self._training(targets, singles * len(_PENALTIES))
        _, scores = self._solve(training, _PENALTIES.repeat(N_FOLDS), is_adaptive)
        by_penalty = scores.reshape(*scores.shape[:2], len(_PENALTIES), N_FOLDS)
        held_out = by_penalty[self._cells, :, :, self._fold_of_cell]  # (cells, outputs, penalties)

        everything = self._training(targets, [(FULL_FIT, FULL_FIT)])
        weights = everything.weights[:, 0].astype(np.float64)
        agreement = weights[:, None] * (held_out * everything.targets).sum(axis=1)
        lengths = np.sqrt(weights @ (held_out**2).sum(axis=1)) + 1e-30
        best = int(np.argmax(agreement.sum(axis=0) / lengths))
        # Each cell's target stands in the others' scores too, which doubles the sum's variance.
        by_chance = np.sqrt(2 * np.sum(agreement[:, best] ** 2))
        return Pilot(_PENALTIES[best], agreement[:, best].sum() / (by_chance + 1e-300))

    def _training(self, targets: np.ndarray, pairs: list[tuple[int, int]]) -> _Training:
        """Give each cell its rows' mean target, without each pair of folds' rows and cells."""
        n_cells = len(self._cells)
        is_kept = (np.array(pairs)[:, :, None] != np.arange(N_FOLDS)).all(axis=1).T  # by fold
        row_weights = is_kept[self._fold_of_row] * self._sample_weight[:, None]
        row_weights *= is_kept[self._fold_of_cell[self._cell_of_row]]  # (rows, pairs)

        totals = sums_by_code(self._cell_of_row, n_cells, row_weights)
        counts = sums_by_code(self._cell_of_row, n_cells, (row_weights > 0).astype(float))
        weights = totals / (1 + _CORRELATION_WITHIN_CELL * (counts - 1))
        means = np.stack(
            [sums_by_code(self._cell_of_row, n_cells, row_weights * t[:, None]) for t in targets.T],
            axis=1,
        ) / totals[:, None].clip(1e-300)
        means -= np.einsum("cp,cop->op", weights, means) / weights.sum(axis=0).clip(1e-300)
        return _Training(weights.astype(np.float32), means.astype(np.float32))

    def _solve(
        self, training: _Training, penalties: np.ndarray, is_adaptive: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return (terms, outputs, regressions), and the scores as (cells, outputs, regressions)."""
        n_cells, n_outputs, _ = training.targets.shape
        coefficients = self._ridges.solve(
            np.tile(training.weights, n_outputs),
            training.targets.reshape(n_cells, -1),
            np.tile(penalties, n_outputs),
            is_adaptive,
        )
        scores = self._ridges.design @ coefficients
        by_output = n_outputs, len(penalties)
        return coefficients.reshape(-1, *by_output), scores.reshape(-1, *by_output)
