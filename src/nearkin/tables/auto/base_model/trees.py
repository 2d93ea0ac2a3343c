"""Gradient-boosted oblivious trees, for the thresholds and interactions that splines cannot see.

Trees are added in all fits side by side, for as long as the out-of-fold error falls. Numbers have
the squared loss. Each class has a logistic loss against the rest.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from nearkin.tables.auto.base_model.splits import BinnedFeatures, Tree, TreeGrower
from nearkin.tables.auto.effort import Schedule
from nearkin.tables.auto.folds import FULL_FIT, N_FITS, PerFit
from nearkin.tables.auto.sample import Sample

_LEAF_PENALTY = 1.5  # A leaf's value is pulled towards 0 as if by this many rows.
_HESSIAN_A_ROW = 0.2  # of the logistic loss, at a row that is still in doubt
_TREES_A_CHECK = 5  # of the out-of-fold error
_PATIENCE = 2.0  # Boosting stops unless trees whose rates add up to this bring the loss below...
_PROGRESS = 0.998  # ...this share of what it was.
# With many rows and outputs, there are fewer trees at a higher rate.
_MOST_UPDATES = 40_000_000  # trees times rows times outputs
_FEWEST_TREES = 80
_HIGHEST_RATE = 0.3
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
            leaves = _leaf_numbers(tested, self.thresholds[trees].T[..., None])
            # Tree by tree, so that a row's sum is alike in any batch.
            for values, leaf in zip(self.leaf_values[trees], leaves, strict=True):
                total += values.take(leaf, axis=0)
        return total


@dataclass
class Booster:
    """Predicts `share` times a number, or times each class's log odds."""

    trees: ObliviousTrees
    initial: np.ndarray  # (outputs,), added to the trees' sum
    share: float = 1.0

    def predict(self, features: np.ndarray) -> np.ndarray:
        return self.share * (self.initial + self.trees.predict(features))


class BoosterFit(NamedTuple):
    model: Booster  # the full fit
    predictions: PerFit  # (rows, outputs); log odds for classes
    importances: np.ndarray  # (fits, features): the gains of the splits on each


def fit_booster(
    binned: BinnedFeatures,
    n_features: int,
    target_matrix: np.ndarray,
    sample: Sample,
    schedule: Schedule,
    random: np.random.Generator,
) -> BoosterFit:
    """Boost on the first `n_features`, starting from the mean."""
    schedule = _within_budget(schedule, target_matrix.size)
    logistic = bool(sample.n_classes)
    penalty = _LEAF_PENALTY * (_HESSIAN_A_ROW if logistic else 1)
    grower = TreeGrower(binned, n_features, schedule, penalty, random)

    # Boosting is in float32, so numbers are centred and scaled first.
    mean = np.average(target_matrix, axis=0, weights=sample.sample_weight)
    origin = np.zeros_like(mean) if logistic else mean
    unit = 1.0 if logistic else float(target_matrix.std()) or 1.0
    initial = scipy.special.logit(mean.clip(1e-6, 1 - 1e-6)) if logistic else np.zeros_like(mean)
    targets = ((target_matrix - origin) / unit).T.astype(np.float32, order="C")  # (outputs, rows)
    weights = np.array([[sample.training_weight(fit)] for fit in range(N_FITS)], np.float32)
    held_out_weights = weights[FULL_FIT] - weights  # (fits, 1, rows)

    scores = np.empty((N_FITS, *targets.shape), np.float32)
    scores[:] = initial[:, None]
    hessians = weights.repeat(len(targets), axis=1)
    trees: list[Tree] = []
    stopping = _EarlyStopping(round(_PATIENCE / schedule.rate / _TREES_A_CHECK))
    while True:
        predictions = _fast_expit(scores) if logistic else scores
        gradients = targets - predictions
        if len(trees) % _TREES_A_CHECK == 0:
            loss = float((gradients**2 * held_out_weights).sum(dtype=np.float64))
            stopping.record(loss, len(trees), scores)
            if stopping.has_stalled or len(trees) >= schedule.most_trees:
                break
        gradients *= weights
        if logistic:
            np.multiply(predictions, 1 - predictions, out=hessians)
            hessians *= weights
        trees.append(grower.grow(gradients, hessians, scores))

    features, thresholds, leaf_values = (
        np.array(part)[: stopping.n_trees] for part in zip(*trees, strict=True)
    )
    kept = ObliviousTrees(features, thresholds, leaf_values.astype(np.float64) * unit)
    best = stopping.scores.transpose(0, 2, 1).astype(np.float64, order="C")
    per_fit = origin + unit * best
    return BoosterFit(Booster(kept, origin + initial), list(per_fit), grower.importances)


def _within_budget(schedule: Schedule, n_values: int) -> Schedule:
    """`n_values` is rows times outputs."""
    n_trees = min(max(_MOST_UPDATES // n_values, _FEWEST_TREES), schedule.most_trees)
    rate = min(schedule.rate * schedule.most_trees / n_trees, _HIGHEST_RATE)
    return replace(schedule, rate=rate, most_trees=n_trees)


class _EarlyStopping:
    """Remembers the number of trees with the least loss, and the scores then."""

    def __init__(self, patience: int) -> None:
        self._patience = max(patience, 1)  # in checks
        self._losses: list[float] = []
        self.n_trees = 0
        self.scores = np.empty(0)

    def record(self, loss: float, n_trees: int, scores: np.ndarray) -> None:
        if not self._losses or loss < min(self._losses):
            self.n_trees = n_trees
            self.scores = scores.copy()
        self._losses.append(loss)

    @property
    def has_stalled(self) -> bool:
        earlier = self._losses[: -self._patience]
        return bool(earlier) and self._losses[-1] >= earlier[-1] * _PROGRESS


def _fast_expit(scores: np.ndarray) -> np.ndarray:
    """Several times as fast as SciPy's on float32, and close enough for learning."""
    halves = np.tanh(scores / 2)
    halves += 1
    halves /= 2
    return halves


def _leaf_numbers(values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Number the leaves for arrays of (depth, ...). The first split gives the highest bit."""
    leaves = np.zeros(values.shape[1:], np.uint8)
    for value, threshold in zip(values, thresholds, strict=True):
        leaves += leaves
        leaves += value > threshold
    return leaves
