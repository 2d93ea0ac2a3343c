"""From the shares of a vote to probabilities, none of which is 0. The winner never changes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_PRIOR_VOTES = np.geomspace(0.003, 10, 30)


@dataclass
class Smoothing:
    """Adds some votes that are split evenly among the classes: a symmetric Dirichlet prior.

    `n_votes` is always each query's effective number of neighbours, 1 / sum(weight ** 2).
    """

    prior_votes: float = 1.0

    @classmethod
    def fit(
        cls, true_shares: np.ndarray, n_votes: np.ndarray, sample_weight: np.ndarray, n_classes: int
    ) -> Self:
        """Minimise the log loss, given the true class's share of each out-of-fold vote."""
        priors = _PRIOR_VOTES[:, None]
        probabilities = (true_shares * n_votes + priors / n_classes) / (n_votes + priors)
        losses = -np.log(probabilities) @ sample_weight
        return cls(float(_PRIOR_VOTES[losses.argmin()]))

    def apply(
        self, shares: np.ndarray, n_votes: np.ndarray, base_predictions: np.ndarray | None
    ) -> np.ndarray:
        """`shares` are (queries, classes), and `base_predictions` (queries, outputs) or None."""
        votes = shares * n_votes[:, None] + self.prior_votes / shares.shape[1]
        return votes / (n_votes[:, None] + self.prior_votes)
