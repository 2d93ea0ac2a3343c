"""The fitted kNN: from rows of a matrix to their neighbours' vote, and from that to answers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from nearkin.search import Index
from nearkin.tables.auto import LearnedEncoder, Smoothing, adjustments
from nearkin.tables.textbook import TextbookEncoder
from nearkin.tables.uncertainty.conformal import (
    LONE_FLOORS,
    Calibration,
    count_floors,
    errors_and_scales,
)
from nearkin.tables.vote import Vote, Weighting
from nearkin.voting.ties import PAIRS_AT_ONCE, count_others, distinct_rows, neighbourhoods


@dataclass
class Adjuster:
    """Moves a neighbour's target by what the base model sees between it and the query."""

    base_predictions: np.ndarray  # of the training rows
    shrinkage: float
    log_target: bool
    largest_log_gap: float

    def adjustments(self, vote: Vote, base_predictions: np.ndarray) -> np.ndarray:
        """`base_predictions` are those of the vote's queries."""
        gaps = vote.found.spread(base_predictions) - self.base_predictions[vote.found.rows]
        return self.shrinkage * adjustments(
            gaps, vote.targets, self.log_target, self.largest_log_gap
        )


@dataclass
class RowSample:
    """Some training rows, for the model to answer as if they were new."""

    rows: np.ndarray
    matrix: np.ndarray
    n_random: int  # The first so many are a random sample. Rows of rare classes follow.


@dataclass
class FittedKnn:
    """Works on `to_matrix`'s rows and on encoded targets, so it knows no names or labels."""

    encoder: TextbookEncoder | LearnedEncoder
    index: Index
    k: int
    weighting: Weighting
    targets: np.ndarray  # class numbers, or values of about unit size
    n_classes: int  # 0 in regression
    never_negative: bool
    sample_weight: np.ndarray
    sample: RowSample
    matrix: np.ndarray | None = None  # of its rows, to show their values
    groups: np.ndarray | None = None  # A row is left out together with its group.
    counts: np.ndarray | None = None  # how many of the k places each row takes, unless 1 for all
    adjuster: Adjuster | None = None
    smoothing: Smoothing | None = None  # None leaves probabilities the plain shares of the vote
    calibration: Calibration | None = None  # None leaves it to the first interval or set
    lone_floors: float = LONE_FLOORS  # widens an interval that rests on one or two neighbours
    allowed: np.ndarray | None = None  # marks the only rows that may vote, under a filter

    @property
    def is_learned(self) -> bool:
        """Where there is nothing to learn, an automatic model is a textbook one too."""
        return not isinstance(self.encoder, TextbookEncoder)

    @property
    def n_rows(self) -> int:
        """Count the training rows that it kept, single or pooled."""
        return len(self.targets) if self.counts is None else int(self.counts.sum())

    def predict(self, matrix: np.ndarray, own: np.ndarray | None = None) -> np.ndarray:
        """Return class numbers or means. `own` names a training row for each query to leave out."""
        predictions = self.answer(matrix, Vote.predictions, own=own)
        return predictions.astype(np.int64) if self.n_classes else self.bounded(predictions)

    def probabilities(self, matrix: np.ndarray, own: np.ndarray | None = None) -> np.ndarray:
        return self.answer(
            matrix, lambda v: v.probabilities(self.smoothing), self.n_classes, own=own
        )

    def classify(
        self, matrix: np.ndarray, own: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return what `predict` and `probabilities` would, from one search."""

        def both(vote: Vote) -> np.ndarray:
            return np.column_stack([vote.predictions(), vote.probabilities(self.smoothing)])

        answers = self.answer(matrix, both, 1 + self.n_classes, own=own)
        return answers[:, 0].astype(np.int64), answers[:, 1:]

    def means_and_half_widths(
        self, matrix: np.ndarray, coverage: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the intervals for rows like the training rows."""
        calibration = self.calibrated()
        limit = calibration.limit(coverage)

        def both(vote: Vote) -> np.ndarray:
            units = calibration.units(vote.deviations(), count_floors(vote, self.lone_floors))
            return np.column_stack([vote.predictions(), units])

        answers = self.answer(matrix, both, 2)
        return answers[:, 0], limit * answers[:, 1]

    def winners_and_nonconformity(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        calibration = self.calibrated()

        def both(vote: Vote) -> np.ndarray:
            scores = calibration.of_classes(vote.probabilities(self.smoothing), vote.reaches())
            return np.column_stack([vote.predictions(), scores])

        answers = self.answer(matrix, both, 1 + self.n_classes)
        return answers[:, 0].astype(np.int64), answers[:, 1:]

    def errors(
        self, matrix: np.ndarray, truth: np.ndarray, own: np.ndarray | None = None
    ) -> np.ndarray:
        """Return `errors_and_scales` for rows whose targets are known."""
        errors = np.empty((len(matrix), 3))
        for vote in self.votes(matrix, own):
            queries = vote.found.queries
            errors[queries] = errors_and_scales(
                vote, truth[queries], self.smoothing, self.lone_floors
            )
        return errors

    def answer(
        self,
        matrix: np.ndarray,
        summary: Callable[[Vote], np.ndarray],
        *shape: int,
        own: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return `summary` of each query's vote, which has `shape` for one query."""
        twins: np.ndarray | slice = slice(None)
        if own is None:  # Equal rows have the largest ties, and need only one search between them.
            firsts, twins = distinct_rows(matrix)
            matrix = matrix[firsts]
        answers = np.empty((len(matrix), *shape))
        for vote in self.votes(matrix, own):
            answers[vote.found.queries] = summary(vote)
        return answers[twins]

    def votes(self, matrix: np.ndarray, own: np.ndarray | None = None) -> Iterator[Vote]:
        """Yield every query once, in any order."""
        k = min(self.k, count_others(self.index, own, self.groups, self.allowed))
        step = max(PAIRS_AT_ONCE // max(k, matrix.shape[1], self.n_classes), 1)
        for start in range(0, len(matrix), step):
            rows = slice(start, start + step)
            points, base_predictions = self.encoder.transform(matrix[rows])
            left_out = None if own is None else own[rows]
            for found in neighbourhoods(self.index, points, k, left_out, self.groups, self.allowed):
                if self.counts is not None:
                    found = found.cut(self.k, self.counts)
                vote = Vote.cast(
                    found, self.weighting, self.targets, self.n_classes, self.sample_weight
                )
                if self.counts is not None:
                    vote.counts = self.counts[found.rows]
                if base_predictions is not None:
                    vote.base_predictions = base_predictions[found.queries]
                    if self.adjuster is not None:
                        self._adjust(vote, self.adjuster, vote.base_predictions[:, 0])
                found.queries = found.queries + start
                yield vote

    def calibrated(self) -> Calibration:
        """Return the errors from learning, or else those of the sample's rows, left out in turn."""
        if self.calibration is None:
            own = self.sample.rows if len(self.index) > 1 else self.sample.rows[:0]
            truth = self.targets[own]
            errors = self.errors(self.sample.matrix[: len(own)], truth, own)
            classes = truth if self.n_classes else None
            self.calibration = Calibration.fit(errors, self.sample_weight[own], classes)
        return self.calibration

    def _adjust(self, vote: Vote, adjuster: Adjuster, base_predictions: np.ndarray) -> None:
        moves = adjuster.adjustments(vote, base_predictions)
        if self.never_negative:  # Follow the base model only as far as a mean of zero.
            plain = vote.found.total(vote.weights * vote.targets)
            fall = vote.found.total(vote.weights * -moves)
            allowed = np.divide(plain, fall, np.ones(len(fall)), where=fall > plain)
            moves *= vote.found.spread(allowed)
        vote.adjustments = moves

    def bounded(self, values: np.ndarray) -> np.ndarray:
        return values.clip(0) if self.never_negative else values
