"""Blend the candidates' scores for classes, by logistic regression on their out-of-fold values.

Least squares stays unsure even where it separates the classes. In an average of probabilities it
would lose its share to the trees, although it may rank the rows better. As log odds, each
candidate is scaled to the confidence that it has earned.
"""

from typing import NamedTuple

import numpy as np
import scipy

from nearkin.tables.auto.sample import Sample

# Pulls are in units of one row's loss.
_FACTOR_PULL = 2.0
_OFFSET_PULL = 1.0
_PRIOR_TOTAL = 1.1  # of the factors. Scores that agree are a little surer together.
_MOST_VALUES = 100_000  # rows times outputs
_NO_REST = 50.0  # added to all log odds, this leaves nothing for a class without an output


class Stack(NamedTuple):
    factors: np.ndarray  # (candidates,), from 0 up
    offsets: np.ndarray  # (outputs,)


def softmax(log_odds: np.ndarray) -> np.ndarray:
    """Return probabilities for (rows, outputs) of log odds against the classes with no output."""
    return _softmax_and_log_total(log_odds)[0]


def _softmax_and_log_total(log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    columns = np.ascontiguousarray(log_odds.T)
    top = columns.max(axis=0).clip(0)
    odds = np.exp(columns - top)
    total = sum(odds, np.exp(-top))  # output by output, so that it is alike in any batch
    return (odds / total).T, top + np.log(total)


def fit_stack(scores: np.ndarray, sample: Sample) -> Stack:
    """`scores` are (candidates, rows, outputs), each roughly log odds. Minimise the log loss."""
    n_candidates, _, n_outputs = scores.shape
    shift = _NO_REST if sample.target_matrix.any(axis=1).all() else 0.0
    rows = slice(_MOST_VALUES // n_outputs)
    scores = np.ascontiguousarray(scores[:, rows])
    indicators = sample.target_matrix[rows]
    weight = sample.sample_weight[rows]
    start = np.r_[np.full(n_candidates, _PRIOR_TOTAL / n_candidates), np.zeros(n_outputs)]
    pulls = np.repeat([_FACTOR_PULL, _OFFSET_PULL], [n_candidates, n_outputs])

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        factors, offsets = np.split(parameters, [n_candidates])
        log_odds = np.tensordot(factors, scores, 1) + offsets + shift
        probabilities, log_total = _softmax_and_log_total(log_odds)
        log_losses = log_total - np.einsum("ro,ro->r", log_odds, indicators)
        errors = (probabilities - indicators) * weight[:, None]
        gradient = np.r_[np.tensordot(scores, errors, 2), errors.sum(axis=0)]
        moves = parameters - start
        return weight @ log_losses + pulls @ moves**2, gradient + 2 * pulls * moves

    bounds = [(0, None)] * n_candidates + [(None, None)] * n_outputs
    found = scipy.optimize.minimize(
        loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-7}
    )
    factors, offsets = np.split(found.x.round(2), [n_candidates])  # so that rounding errors vanish
    return Stack(factors, offsets + shift)
