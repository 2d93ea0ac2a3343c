"""A fitted kNN whose votes come only from the rows that pass a filter."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from nearkin.tables.filters.eligibility import Eligibility, equal_sets
from nearkin.tables.knn import FittedKnn
from nearkin.tables.refits import random_folds
from nearkin.tables.uncertainty.conformal import Calibration
from nearkin.tables.vote import Vote

Refit = Callable[[np.ndarray], tuple[FittedKnn, np.ndarray]]  # `refit`, for some of its rows

_ENOUGH_ERRORS, _MOST_ERRORS = 1000, 3000
_FEWEST_OF_A_SIDE = 50


@dataclass(kw_only=True)
class FilteredKnn(FittedKnn):
    """A query's row of the matrix ends with its keys, so that the two stay together."""

    whole: FittedKnn
    eligibility: Eligibility
    refit: Refit | None  # None where the encoder has not seen the targets

    @classmethod
    def of(cls, knn: FittedKnn, eligibility: Eligibility, refit: Refit | None = None) -> Self:
        fields: dict[str, Any] = vars(knn) | {"calibration": None}
        return cls(**fields, whole=knn, eligibility=eligibility, refit=refit)

    def counts_eligible(self, keys: np.ndarray) -> np.ndarray:
        """Return how many rows each query has to choose from."""
        counts = np.zeros(len(keys), np.int64)
        for queries, rows in self.eligibility.strata(keys):
            counts[queries] = len(rows) if self.counts is None else self.counts[rows].sum()
        return counts

    def votes(self, matrix: np.ndarray, own: np.ndarray | None = None) -> Iterator[Vote]:
        assert own is None  # Rows are left out by fold here.
        values, keys = np.hsplit(matrix, [self.sample.matrix.shape[1]])
        for queries in equal_sets(keys):
            allowed = self.eligibility.allowed(keys[queries[:1]])
            for vote in replace(self.whole, allowed=allowed).votes(values[queries]):
                vote.found.queries = queries[vote.found.queries]
                yield vote

    def calibrated(self) -> Calibration:
        """Return the errors of rows that were left out by fold, and predicted under the filter."""
        if self.calibration is None:
            rows, errors = self._left_out_errors()
            passes = self.eligibility.passes
            self.calibration = _WiderOfSides.of(
                errors,
                self.sample_weight[rows],
                self.targets[rows] if self.n_classes else None,
                np.ones(len(rows), bool) if passes is None else passes[rows],
            )
        return self.calibration

    def _left_out_errors(self) -> tuple[np.ndarray, np.ndarray]:
        assert self.matrix is not None
        random = np.random.default_rng(0)
        n_rows = len(self.targets)
        folds = random_folds(n_rows, self.groups, random)
        candidates = random.permutation(n_rows) if self.counts is None else self.sample.rows
        # Pools stand for many rows, and are never left out.
        is_pool = np.zeros(n_rows, bool) if self.counts is None else self.counts > 1
        rows, errors = [np.empty(0, np.int64)], [np.empty((0, 3))]
        for fold in folds.filled:
            is_kept = is_pool | (folds.fold_of_row != fold)
            queries = candidates[~is_kept[candidates]][:_MOST_ERRORS]
            if sum(map(len, rows)) >= _ENOUGH_ERRORS or len(queries) in (0, n_rows):
                continue
            knn = self._among(is_kept)
            queries = queries[knn.counts_eligible(self.eligibility.keys[queries]) > 0]
            matrix = np.hstack([self.matrix[queries], self.eligibility.keys[queries]])
            rows.append(queries)
            errors.append(knn.errors(matrix, self.targets[queries]))
        return np.concatenate(rows), np.concatenate(errors)

    def _among(self, is_kept: np.ndarray) -> "FilteredKnn":
        knn, eligibility = self.whole, self.eligibility
        if self.refit is not None:
            knn, singles = self.refit(np.flatnonzero(is_kept))
            is_kept = np.arange(len(knn.targets)) < len(singles)
            eligibility = eligibility.take(np.resize(singles, len(is_kept)))
        passes = is_kept if eligibility.passes is None else is_kept & eligibility.passes
        return FilteredKnn.of(knn, replace(eligibility, passes=passes))


@dataclass
class _WiderOfSides(Calibration):
    """A new row may be like those that pass `where` or like the others, so it must cover both."""

    sides: list[Calibration] = field(default_factory=list)

    @classmethod
    def of(
        cls, errors: np.ndarray, weights: np.ndarray, classes: np.ndarray | None, passes: np.ndarray
    ) -> Self:
        whole = cls.fit(errors, weights, classes)
        scores = whole.scores(errors)
        order = np.argsort(scores, kind="stable")
        for side in (order[passes[order]], order[~passes[order]]):
            if _FEWEST_OF_A_SIDE <= len(side) < len(order):
                own = None if classes is None else classes[side]
                whole.sides.append(Calibration(scores[side], weights[side], whole.floor, own))
        return whole

    def limit(self, coverage: float) -> float:
        return max([super().limit(coverage), *(side.limit(coverage) for side in self.sides)])

    def class_limits(self, coverage: float, n_classes: int) -> np.ndarray:
        limits = [side.class_limits(coverage, n_classes) for side in self.sides]
        return np.max([super().class_limits(coverage, n_classes), *limits], axis=0)
