"""Gradient-boosted oblivious trees, for the interactions that an additive model cannot see.

Trees are added to the splines' predictions, in all fits side by side, for as long as the
out-of-fold error falls.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.tables.auto.base_model.splits import (
    DEPTH,
    LEAF_PENALTY,
    N_LEAVES,
    SplitFinder,
    leaf_numbers,
)
from nearkin.tables.auto.folds import FULL_FIT, N_FITS, PerFit
from nearkin.tables.auto.preprocessing.target_encoding import sums_by_code
from nearkin.tables.auto.sample import Sample

_MOST_TREES = 120
_LEARNING_RATE = 0.25
_PATIENCE = 8  # Boosting stops unless this many trees bring the loss below...
_PROGRESS = 0.998  # ...this share of what it was.
_LEAST_GAIN = 0.01  # of the squared error, by all trees together; less may be chance
_KEPT_SHARE = 0.85  # of each leaf's value. The neighbours make up the rest, and more smoothly.
_LEAVES_AT_ONCE = 20_000


@dataclass
class ObliviousTrees:
    features: np.ndarray  # (trees, depth)
    thresholds: np.ndarray  # likewise
    leaf_values: np.ndarray  # (trees, leaves, outputs)

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Return (rows, outputs) for (features, rows)."""
        n_rows = features.shape[1]
        n_trees, _, n_outputs = self.leaf_values.shape
        total = np.zeros((n_rows, n_outputs))
        step = _LEAVES_AT_ONCE // n_rows + 1
        for start in range(0, n_trees, step):
            trees = slice(start, start + step)
            tested = features[self.features[trees].T]  # (depth, trees, rows)
            leaves = leaf_numbers(tested, self.thresholds[trees].T[..., None])
            # Tree by tree, so that a row's sum is alike in any batch.
            for values, leaf in zip(self.leaf_values[trees], leaves, strict=True):
                total += values.take(leaf, axis=0)
        return total


def fit_trees(
    features: PerFit,
    initial: PerFit,
    target_matrix: np.ndarray,
    sample: Sample,
    random: np.random.Generator,
) -> tuple[ObliviousTrees, PerFit]:
    """Return the full fit's trees, and each fit's `initial` predictions with its trees added."""
    weights = np.array([sample.training_weight(fit) for fit in range(N_FITS)])
    finder = SplitFinder(features, weights)
    split_features = np.zeros((_MOST_TREES, DEPTH), np.int64)
    thresholds = np.zeros((_MOST_TREES, DEPTH), np.float32)
    leaf_values = np.zeros((_MOST_TREES, N_LEAVES, target_matrix.shape[1]))

    predictions = np.array(initial)  # (fits, rows, outputs)
    residuals = sample.residuals(target_matrix, predictions)
    losses = [_out_of_fold_loss(residuals, sample)]  # by the number of trees
    best_predictions = predictions.copy()
    n_kept = 0
    for tree in range(_MOST_TREES):
        chosen, cuts = finder.choose(residuals, random)
        leaves = finder.leaves(chosen, cuts)
        values = _boost(predictions, residuals, leaves, weights)
        split_features[tree] = chosen[FULL_FIT]
        thresholds[tree] = finder.edges[chosen[FULL_FIT], cuts[FULL_FIT]]
        leaf_values[tree] = values[FULL_FIT]

        residuals = sample.residuals(target_matrix, predictions)
        losses.append(_out_of_fold_loss(residuals, sample))
        if losses[-1] < min(losses[0] * (1 - _LEAST_GAIN), losses[n_kept]):
            n_kept = tree + 1
            best_predictions[:] = predictions
        if len(losses) > _PATIENCE and losses[-1] >= losses[-1 - _PATIENCE] * _PROGRESS:
            break

    trees = ObliviousTrees(
        split_features[:n_kept], thresholds[:n_kept], leaf_values[:n_kept] * _KEPT_SHARE
    )
    damped = [
        before + _KEPT_SHARE * (after - before)
        for before, after in zip(initial, best_predictions, strict=True)
    ]
    return trees, damped


def _boost(
    predictions: np.ndarray, residuals: np.ndarray, leaves: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Add a tree to each fit's `predictions`, and return its values as (fits, leaves, outputs).

    `residuals` is overwritten.
    """
    n_outputs = residuals.shape[2]
    # Each fit's leaves get numbers of their own, so that one pass adds up all fits.
    slots = (leaves + np.arange(N_FITS)[:, None] * N_LEAVES).ravel()
    residuals *= weights[..., None]
    sums = sums_by_code(slots, N_FITS * N_LEAVES, residuals.reshape(-1, n_outputs))
    counts = np.bincount(slots, weights.ravel(), N_FITS * N_LEAVES) + LEAF_PENALTY
    values = _LEARNING_RATE * sums / counts[:, None]
    predictions += values.take(slots, axis=0).reshape(predictions.shape)
    return values.reshape(N_FITS, N_LEAVES, n_outputs)


def _out_of_fold_loss(residuals: np.ndarray, sample: Sample) -> float:
    held_out = sample.folds.out_of_fold(list(residuals))
    return float(np.einsum("r,ro,ro->", sample.sample_weight, held_out, held_out))
