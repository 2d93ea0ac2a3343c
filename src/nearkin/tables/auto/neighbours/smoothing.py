"""From the shares of a vote to probabilities, none of which is 0. The winner never changes."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import scipy  # Its parts load on first use, which a mere prediction never pays for.

_HIGHEST_POWER = 3.0
_TIE_TOLERANCE = 1e-9  # as in the vote
_LEAD = 1e-6  # the least share of its probability by which the winner leads

# The parameters that are fitted: the base model's share, and the logarithms of prior and power.
_START = np.array([0.5, np.log(0.01), 0.0])
_BOUNDS = [(0.0, 0.9), (np.log(1e-4), 0.0), (-np.log(_HIGHEST_POWER), np.log(_HIGHEST_POWER))]
_PULLS = np.array([4.0, 0.25, 20.0])  # back to the start, in units of one row's loss
_MOST_VALUES = 30_000  # queries times classes
_FEWEST_QUERIES = 200


class HeldOutVotes(NamedTuple):
    shares: np.ndarray  # (queries, classes)
    base_predictions: np.ndarray  # (queries, outputs)
    truth: np.ndarray  # (queries,)
    sample_weight: np.ndarray  # likewise


@dataclass
class Smoothing:
    """Mixes the base model's probabilities and an even prior into the shares, and takes a power.

    `n_votes` is always each query's effective number of neighbours, 1 / sum(weight ** 2). Ties can
    raise it beyond `k`, and then all three changes fade in proportion. So the defaults add one
    vote that is split evenly among the classes.
    """

    k: int = 1
    prior: float = 1.0  # beside shares that add up to 1
    power: float = 1.0
    base_share: float = 0.0
    # The class of each of the base model's outputs
    output_classes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def fit(cls, votes: HeldOutVotes, k: int, output_classes: np.ndarray) -> "Smoothing":
        """Minimise the mean of the log loss and twice the Brier score."""
        unfitted = cls(k, output_classes=output_classes)
        # Class by class in memory, where sums over a few classes are fastest.
        shares = np.asfortranarray(votes.shares)
        base = np.asfortranarray(unfitted._base_probabilities(shares, votes.base_predictions))
        is_true_class = np.asfortranarray(votes.truth[:, None] == np.arange(shares.shape[1]))

        def with_parameters(parameters: np.ndarray) -> "Smoothing":
            prior, power = np.exp(parameters[1:]).tolist()
            return replace(unfitted, base_share=float(parameters[0]), prior=prior, power=power)

        def loss(parameters: np.ndarray) -> float:
            probabilities = with_parameters(parameters)._mixed(shares, base, 1.0)
            log_loss = -np.log((probabilities * is_true_class).sum(axis=1))
            brier = ((probabilities - is_true_class) ** 2).sum(axis=1)
            pull = _PULLS @ (parameters - _START) ** 2
            return float(votes.sample_weight @ (log_loss / 2 + brier) + pull)

        found = scipy.optimize.minimize(
            loss, _START, method="L-BFGS-B", bounds=_BOUNDS, options={"ftol": 1e-5}
        )
        return with_parameters(found.x.round(3))  # so that rounding errors give no other model

    @staticmethod
    def most_queries(n_classes: int) -> int:
        """How many votes are enough to fit to."""
        return max(_MOST_VALUES // n_classes, _FEWEST_QUERIES)

    def apply(
        self, shares: np.ndarray, n_votes: np.ndarray, base_predictions: np.ndarray | None
    ) -> np.ndarray:
        """`shares` are (queries, classes), and `base_predictions` (queries, outputs) or None."""
        shares = np.ascontiguousarray(shares)  # so that a row's sums are alike in any batch
        strength = np.minimum(self.k / n_votes, 1)[:, None]
        if base_predictions is None or not self.base_share:
            return self._mixed(shares, shares, strength)
        base = self._base_probabilities(shares, base_predictions)
        return _with_the_same_winners(self._mixed(shares, base, strength), shares)

    def _mixed(
        self, shares: np.ndarray, base: np.ndarray, strength: np.ndarray | float
    ) -> np.ndarray:
        change = self.base_share * (base - shares) + self.prior / shares.shape[1]
        power = 1 + strength * (self.power - 1)
        raised = np.exp(power * np.log(shares + strength * change))
        return raised / raised.sum(axis=1, keepdims=True)

    def _base_probabilities(self, shares: np.ndarray, base_predictions: np.ndarray) -> np.ndarray:
        """Classes without an output split what the others leave, as the vote does."""
        outputs = base_predictions.clip(0, 1)
        probabilities = shares + 1e-9
        probabilities[:, self.output_classes] = 0
        left_over = (1 - outputs.sum(axis=1, keepdims=True)).clip(0)
        probabilities *= left_over / probabilities.sum(axis=1, keepdims=True).clip(1e-9)
        probabilities[:, self.output_classes] = outputs + 1e-9
        return probabilities / probabilities.sum(axis=1, keepdims=True)


def _with_the_same_winners(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Where another class leads, raise the vote's winner just above it."""
    queries = np.arange(len(shares))
    winners = (shares >= shares.max(axis=1, keepdims=True) * (1 - _TIE_TOLERANCE)).argmax(axis=1)
    of_winner = probabilities[queries, winners]
    probabilities[queries, winners] = 0
    best_rival = probabilities.max(axis=1)
    probabilities[queries, winners] = np.maximum(of_winner, best_rival * (1 + _LEAD))
    return probabilities / probabilities.sum(axis=1, keepdims=True)
