"""The base model: a rough prediction that helps to place a row, and adjusts its neighbours.

It is a convex blend of four candidates, in the shares that do best out of fold: the splines, the
splines plus trees, kernel ridge alone, and the splines plus kernel ridge on their residuals.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from nearkin.tables.auto.base_model.kernel_ridge import (
    PENALTIES,
    KernelRidge,
    fit_kernel_ridge,
    initial_axes,
)
from nearkin.tables.auto.base_model.splines import SplineFit, SplineModel
from nearkin.tables.auto.base_model.trees import ObliviousTrees, fit_trees
from nearkin.tables.auto.folds import FULL_FIT, N_FITS, PerFit
from nearkin.tables.auto.preprocessing.scaling import Scaler, stack_features
from nearkin.tables.auto.sample import Sample

_PRIOR_ROWS = 3.0  # The shares are pulled towards equal ones as if by this many rows.
_LEAST_KERNEL_SHARE = 0.05  # Kernel ridge with less is not worth its time in each prediction.


@dataclass
class BaseModel:
    """The trees' and the kernel ridge's shares are multiplied into their own values."""

    splines: SplineModel
    spline_share: float
    spline_scaler: Scaler  # The trees may split on the splines' prediction too.
    trees: ObliviousTrees
    kernel_ridge: KernelRidge | None
    intercept: np.ndarray  # (outputs,)

    def predict(
        self, numbers: np.ndarray, codes: list[np.ndarray], features: np.ndarray
    ) -> np.ndarray:
        """Return (rows, outputs), given the rows' numbers and codes, and their scaled features."""
        additive = self.splines.predict(numbers, codes)
        boosted = self.trees.predict(_tree_inputs(features, additive, self.spline_scaler))
        smooth = 0.0 if self.kernel_ridge is None else self.kernel_ridge.predict(features)
        return self.spline_share * additive + boosted + smooth + self.intercept


def fit_base_model(
    splines: SplineFit,
    features: PerFit,
    n_differences: int,
    sample: Sample,
    random: np.random.Generator,
    advance: Callable[[], object],
) -> tuple[BaseModel, PerFit]:
    """Return the full fit, and each fit's predictions. The differences are the last features."""
    targets = splines.target_matrix
    spline_scaler = Scaler.fit(splines.predictions[FULL_FIT].T)
    tree_inputs = [
        _tree_inputs(own, additive, spline_scaler)
        for own, additive in zip(features, splines.predictions, strict=True)
    ]
    trees, with_trees = fit_trees(tree_inputs, splines.predictions, targets, sample, random)
    advance()

    mean = np.average(targets, axis=0, weights=sample.sample_weight)
    # Kernel ridge finds such mixes by itself.
    without_differences = [own[: len(own) - n_differences] for own in features]
    both_ridges, ridge_alone, with_ridge = _fit_ridges(without_differences, splines, mean, sample)

    candidates = [splines.predictions, with_trees, ridge_alone, with_ridge]
    shares = blend_shares(candidates, targets, sample)
    kernel_ridge = None
    if shares[2:].sum() < _LEAST_KERNEL_SHARE:
        shares = np.append(shares[:2] / shares[:2].sum(), [0, 0])
    else:
        coefficients = np.tensordot(shares[2:], both_ridges.coefficients, 1)
        kernel_ridge = replace(both_ridges, coefficients=coefficients)
    _, tree_share, ridge_alone_share, _ = shares
    model = BaseModel(
        splines=splines.model,
        spline_share=float(1 - ridge_alone_share),  # All other candidates include the splines.
        spline_scaler=spline_scaler,
        trees=replace(trees, leaf_values=trees.leaf_values * tree_share),
        kernel_ridge=kernel_ridge,
        intercept=mean * ridge_alone_share,
    )
    advance()
    return model, [np.tensordot(shares, of_fit, 1) for of_fit in zip(*candidates, strict=True)]


def blend_shares(candidates: list[PerFit], targets: np.ndarray, sample: Sample) -> np.ndarray:
    """Return the shares, from 0 up and adding to 1, with the least squared error out of fold."""
    root_weight = np.sqrt(sample.sample_weight)[:, None]
    held_out = [sample.folds.out_of_fold(candidate) for candidate in candidates]
    residuals = np.array([(sample.residuals(targets, p) * root_weight).ravel() for p in held_out])
    gram = residuals @ residuals.T  # Shares s have the squared error s'Gs.
    gram /= gram.diagonal().min() + 1e-9 * gram.trace() + 1e-300
    prior = _PRIOR_ROWS / len(sample) * np.eye(len(candidates))

    # The least s'Gs - 2 sum(s) lies in the direction of the least s'Gs with sum(s) = 1.
    root = np.linalg.cholesky(gram + prior)
    shares, _ = nnls(root.T, np.linalg.solve(root, np.ones(len(candidates))))
    return shares / shares.sum()


def _tree_inputs(features: np.ndarray, additive: np.ndarray, scaler: Scaler) -> np.ndarray:
    return stack_features(features, scaler.transform(additive.T))


def _fit_ridges(
    features: PerFit, splines: SplineFit, mean: np.ndarray, sample: Sample
) -> tuple[KernelRidge, PerFit, PerFit]:
    """Fit kernel ridge from two baselines, the mean and the splines, each at its best penalty.

    Return the full fit, with coefficients of (baselines, outputs, landmarks), and the predictions
    from each baseline.
    """
    targets = splines.target_matrix
    axes = initial_axes(features[FULL_FIT])
    grid = (len(PENALTIES), 2, len(mean))  # penalties, baselines, outputs
    corrections = []  # for each fit, (rows, *grid)
    for fit in range(N_FITS):
        residuals = [targets - mean, targets - splines.predictions[fit]]
        weight = sample.training_weight(fit)
        model, predicted = fit_kernel_ridge(features[fit], axes, residuals, weight)
        corrections.append(predicted.reshape(-1, *grid).astype(np.float32))

    additive = sample.folds.out_of_fold(splines.predictions)
    baselines = np.stack(np.broadcast_arrays(mean, additive), axis=1)  # (rows, 2, outputs)
    held_out = baselines[:, None] + sample.folds.out_of_fold(corrections)  # (rows, *grid)
    errors = sample.residuals(targets[:, None, None], held_out)
    losses = np.einsum("r,rpbo,rpbo->pb", sample.sample_weight, errors, errors)
    best = losses.argmin(axis=0)  # the penalty for each baseline

    from_mean = [mean + correction[:, best[0], 0] for correction in corrections]
    from_splines = [
        baseline + correction[:, best[1], 1]
        for baseline, correction in zip(splines.predictions, corrections, strict=True)
    ]
    coefficients = model.coefficients.reshape(*grid, -1)[best, [0, 1]]
    return replace(model, coefficients=coefficients), from_mean, from_splines
