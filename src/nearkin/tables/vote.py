"""What some queries' neighbours say, and how much each counts.

Every prediction, interval and explanation of a table model is computed from a `Vote` and from
nothing else, which is why an explanation reproduces its prediction.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.tables.auto import DistanceKernel, Smoothing
from nearkin.voting.tally import WeightedNeighbours
from nearkin.voting.ties import Neighbourhoods
from nearkin.voting.weights import Weights, neighbour_weights

Weighting = Weights | DistanceKernel

# Shares of a tied place are fractions, so equal votes can differ in the last digits.
_VOTE_TOLERANCE = 1e-9


@dataclass
class Vote:
    """Each array has an entry for each neighbour in `found`."""

    found: Neighbourhoods
    weights: np.ndarray  # add up to 1 for each query
    targets: np.ndarray  # class numbers, or values of about unit size
    adjustments: np.ndarray
    n_classes: int  # 0 in regression
    counts: np.ndarray | None = None  # of the rows that each neighbour stands for, unless 1
    base_predictions: np.ndarray | None = None  # (queries, outputs), in the automatic model

    @classmethod
    def cast(
        cls,
        found: Neighbourhoods,
        weighting: Weighting,
        targets: np.ndarray,
        n_classes: int,
        sample_weight: np.ndarray | None = None,
    ) -> Self:
        """`targets` and `sample_weight` have an entry for each training row."""
        weights = (
            found.shares if sample_weight is None else found.shares * sample_weight[found.rows]
        )
        if isinstance(weighting, DistanceKernel):
            weights = weights * weighting(found.distances)
        elif (nearness := neighbour_weights(found.distances, weighting, found.starts)) is not None:
            weights = weights * nearness
        totals = found.total(weights)
        if not totals.all():
            raise ValueError(
                "The weights function gave all of a row's neighbours a weight of 0, so they have "
                "no answer. Make it positive at every distance."
            )
        weights = weights / found.spread(totals)
        return cls(found, weights, targets[found.rows], np.zeros(len(weights)), n_classes)

    def predictions(self) -> np.ndarray:
        """Return each query's winning class, or its mean."""
        if self.n_classes:
            return self._tally.winners(self.targets, self.n_classes, _VOTE_TOLERANCE)
        return self._tally.means(self.targets + self.adjustments)

    def shares(self) -> np.ndarray:
        """Return each class's share of the vote, as (queries, classes)."""
        return self._tally.shares(self.targets, self.n_classes)

    def probabilities(self, smoothing: Smoothing | None) -> np.ndarray:
        shares = self.shares()
        if smoothing is None:
            return shares
        return smoothing.apply(shares, 1 / self.concentrations(), self.base_predictions)

    def concentrations(self) -> np.ndarray:
        """Return 1 over each query's effective number of neighbours."""
        squares = self.weights**2 if self.counts is None else self.weights**2 / self.counts
        return self.found.total(squares)

    def deviations(self) -> np.ndarray:
        """Return how far each query's neighbours lie from their mean, on average."""
        return self._tally.deviations(self.targets + self.adjustments)

    def reaches(self) -> np.ndarray:
        """Return the distance of each query's furthest neighbour."""
        return self.found.distances[self.found.starts[1:] - 1]

    @property
    def _tally(self) -> WeightedNeighbours:
        return WeightedNeighbours(self.found.rows, self.weights, self.found.starts)
