"""The training rows as a panel that answers queries.

Every prediction, interval and explanation is computed from `Panel.ballots` and from nothing
else, which is why an explanation reproduces its prediction.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nearkin.search import Index
from nearkin.tables.conformal import Calibration, disagreement
from nearkin.tables.encoding import TextbookEncoder
from nearkin.tables.learned.encoder import LearnedEncoder
from nearkin.tables.learned.kernel import Kernel, trend_shifts
from nearkin.voting.tally import WeightedNeighbours
from nearkin.voting.ties import PAIRS_AT_ONCE, Neighbourhoods, distinct_rows, neighbourhoods
from nearkin.voting.weights import neighbour_weights

# Shares of a tied place are fractions, so equal votes can differ in the last digits.
_VOTE_TOLERANCE = 1e-9


@dataclass
class Ballots:
    """The neighbours of some queries, with what each says and how much it counts."""

    found: Neighbourhoods
    weights: np.ndarray  # add up to 1 for each query
    targets: np.ndarray
    adjustments: np.ndarray

    def means(self) -> np.ndarray:
        return self.found.total(self.weights * (self.targets + self.adjustments))

    def disagreements(self) -> np.ndarray:
        return disagreement(self.targets + self.adjustments, self.weights, self.found.starts)

    def reaches(self) -> np.ndarray:
        """The distance of each query's furthest neighbour."""
        return self.found.distances[self.found.starts[1:] - 1]

    def shares(self, n_classes: int) -> np.ndarray:
        return WeightedNeighbours(self.targets, self.weights, self.found.starts).shares(
            self.targets, n_classes
        )

    def winners(self, n_classes: int) -> np.ndarray:
        # A sparse tally, as a target may have thousands of classes.
        parts = self.weights, self.targets, self.found.starts
        votes = sparse.csr_array(parts, shape=(len(self.found.queries), n_classes), copy=True)
        votes.sum_duplicates()
        most = np.repeat(np.maximum.reduceat(votes.data, votes.indptr[:-1]), np.diff(votes.indptr))
        leads = votes.data >= most * (1 - _VOTE_TOLERANCE)
        return WeightedNeighbours(votes.indices, leads.astype(float), votes.indptr).winners(
            votes.indices, n_classes
        )


@dataclass
class Adjuster:
    """Moves a neighbour's target by the trend between it and the query."""

    trends: np.ndarray
    trust: float
    logged: bool


@dataclass
class Panel:
    encoder: TextbookEncoder | LearnedEncoder
    index: Index
    k: int
    weighting: str | Kernel | Callable | None
    targets: np.ndarray  # class numbers, or values of about unit size
    n_classes: int  # 0 in regression
    never_negative: bool
    masses: np.ndarray  # sample weights, of which the largest is 1
    copies: np.ndarray | None  # how many of the k places each row takes, unless that is 1 for all
    adjuster: Adjuster | None
    probe_rows: np.ndarray  # a sample of the rows, to put questions to the panel itself
    probe_cells: np.ndarray
    calibration: Calibration | None

    def ballots(self, cells: np.ndarray, own: np.ndarray | None = None) -> Iterator[Ballots]:
        """Yield every query once, in any order. `own` names a row for each to leave out."""
        k = min(self.k, len(self.index) - (own is not None))
        step = max(PAIRS_AT_ONCE // max(k, cells.shape[1], self.n_classes), 1)
        for start in range(0, len(cells), step):
            rows = slice(start, start + step)
            points, trends = self.encoder.place(cells[rows])
            for found in neighbourhoods(self.index, points, k, None if own is None else own[rows]):
                ballots = self._cast(found if self.copies is None else found.cut(k, self.copies))
                if self.adjuster is not None and trends is not None:
                    self._adjust(ballots, self.adjuster, trends[found.queries])
                found.queries = found.queries + start
                yield ballots

    def answer(
        self,
        cells: np.ndarray,
        summary: Callable[[Ballots], np.ndarray],
        *shape: int,
        own: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return `summary` of each query's ballots, which has `shape` for one query."""
        twins: np.ndarray | slice = slice(None)
        if own is None:  # Equal rows have the largest ties, and need only one search between them.
            firsts, twins = distinct_rows(cells)
            cells = cells[firsts]
        answers = np.empty((len(cells), *shape))
        for ballots in self.ballots(cells, own):
            answers[ballots.found.queries] = summary(ballots)
        return answers[twins]

    def calibrated(self) -> Calibration:
        """Return the errors from learning, or else those of the probe rows, left out in turn."""
        if self.calibration is None:
            self.calibration = self._leave_one_out()
        return self.calibration

    def _leave_one_out(self) -> Calibration:
        if len(self.index) == 1:
            return Calibration(np.empty(0), np.empty(0), 1.0)
        cells, own = self.probe_cells, self.probe_rows
        truth, masses = self.targets[own], self.masses[own]

        def true_share_and_reach(ballots: Ballots) -> np.ndarray:
            right = ballots.targets == ballots.found.spread(truth[ballots.found.queries])
            shares = ballots.found.total(ballots.weights * right)
            return np.column_stack([shares, ballots.reaches()])

        if self.n_classes:
            shares, reaches = self.answer(cells, true_share_and_reach, 2, own=own).T
            return Calibration.of_votes(shares, reaches, masses)
        means, disagreements = self.answer(cells, mean_and_disagreement, 2, own=own).T
        return Calibration.of_means(means - truth, disagreements, masses)

    def _cast(self, found: Neighbourhoods) -> Ballots:
        if isinstance(self.weighting, Kernel):
            nearness: np.ndarray | None = self.weighting(found.distances)
        else:
            nearness = neighbour_weights(found.distances, self.weighting, found.starts)
        weights = found.shares * self.masses[found.rows] * (1.0 if nearness is None else nearness)
        totals = found.total(weights)
        if not totals.all():
            raise ValueError(
                "The weights function gave all of a row's neighbours a weight of 0, so they have "
                "no answer. Make it positive at every distance."
            )
        weights /= found.spread(totals)
        return Ballots(found, weights, self.targets[found.rows], np.zeros(len(weights)))

    def _adjust(self, ballots: Ballots, adjuster: Adjuster, trends: np.ndarray) -> None:
        found = ballots.found
        gaps = found.spread(trends) - adjuster.trends[found.rows]
        shifts = adjuster.trust * trend_shifts(gaps, ballots.targets, adjuster.logged)
        if self.never_negative:  # Follow the trend only as far as a mean of zero.
            plain, fall = (found.total(ballots.weights * x) for x in (ballots.targets, -shifts))
            shifts *= found.spread(np.divide(plain, fall, np.ones(len(fall)), where=fall > plain))
        ballots.adjustments = shifts


def mean_and_disagreement(ballots: Ballots) -> np.ndarray:
    return np.column_stack([ballots.means(), ballots.disagreements()])
