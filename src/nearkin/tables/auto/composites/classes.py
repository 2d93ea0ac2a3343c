"""Probabilities for many classes, from the cells' scores and the base model's probabilities.

A score for each of fifty classes would drown the trees in features, and the base model has outputs
for the commonest classes alone. So the scores bypass it, and meet it in a softmax whose few factors
are the same for all classes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from nearkin.tables.auto.folds import PerFit
from nearkin.tables.auto.preprocessing.scaling import Scaler
from nearkin.tables.auto.sample import Sample

_MOST_VALUES = 200_000  # rows times classes, to fit to
_LEAST_SPREAD = 0.01
_PULL = 0.05  # on each factor, in units of one row's loss
_LEAST_ODDS = 0.05  # of the base model's probability, against the class's share of the rows


@dataclass
class ClassMixer:
    priors: np.ndarray  # (classes,): their shares of the rows. The base model's outputs come first.
    factors: np.ndarray  # for each piece of evidence
    least_odds: float

    @classmethod
    def fit(
        cls, indicators: np.ndarray, scores: list[PerFit], base_predictions: PerFit, sample: Sample
    ) -> Self:
        """Minimise the out-of-fold log loss. `indicators` and each score are (rows, classes)."""
        priors = np.average(indicators, axis=0, weights=sample.sample_weight).clip(1e-12)
        unfitted = cls(priors.astype(np.float64), np.empty(0), _LEAST_ODDS)
        rows = np.flatnonzero(indicators.any(axis=1))[: _MOST_VALUES // len(priors)]
        held_out = [sample.folds.out_of_fold(own)[rows] for own in (*scores, base_predictions)]
        evidence = np.array(unfitted._evidence(held_out[:-1], held_out[-1]))
        truth = indicators[rows]
        weight = sample.sample_weight[rows, None]

        def loss_and_gradient(factors: np.ndarray) -> tuple[float, np.ndarray]:
            logs = scipy.special.log_softmax(np.tensordot(factors, evidence, 1), axis=1)
            gradient = np.tensordot(evidence, weight * (np.exp(logs) - truth), 2)
            loss = _PULL * factors @ factors - np.sum(weight * truth * logs)
            return loss / len(rows), (gradient + 2 * _PULL * factors) / len(rows)

        start = np.ones(len(evidence)) / 2
        found = scipy.optimize.minimize(
            loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-6}
        )
        # Rounded, so that rounding errors give no other model.
        return cls(unfitted.priors, found.x.round(2), _LEAST_ODDS)

    @staticmethod
    def n_factors(n_scored_columns: int) -> int:
        return 3 + 3 * n_scored_columns

    def predict(self, scores: list[np.ndarray], base_predictions: np.ndarray) -> np.ndarray:
        """Return (rows, classes), which leave the classes without a score their share."""
        logs = np.zeros(scores[0].shape)
        for factor, part in zip(
            self.factors, self._evidence(scores, base_predictions), strict=True
        ):
            logs += factor * part
        return scipy.special.softmax(logs, axis=1) * self.priors.sum()

    def _evidence(self, scores: list[np.ndarray], base_predictions: np.ndarray) -> list[np.ndarray]:
        """Return arrays of (rows, classes), whose weighted sum is the log probability."""
        shape = scores[0].shape
        n_outputs = base_predictions.shape[1]
        odds = np.ones(shape)
        odds[:, :n_outputs] = (base_predictions / self.priors[:n_outputs]).clip(self.least_odds)
        evidence = [np.log(odds), np.log(self.priors), self.priors]
        for own in scores:
            shares = own + self.priors  # as least squares predicts them, so some are negative
            evidence += [shares, shares.clip(max=0), np.sqrt(shares.clip(0))]
        return [np.broadcast_to(part, shape) for part in evidence]


def fit_linear_scaler(probabilities: np.ndarray) -> Scaler:
    """One line for all (classes, rows). Logarithms would let the many unlikely classes rule."""
    ends = np.array([0.0, 1.0])
    spread = max(np.sqrt(probabilities.var(axis=1).mean()), _LEAST_SPREAD)
    return Scaler([ends] * len(probabilities), [ends / spread] * len(probabilities))
