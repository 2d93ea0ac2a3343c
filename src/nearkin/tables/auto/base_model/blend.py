"""The base model: a rough prediction that helps to place a row, and adjusts its neighbours.

It blends five candidates: the splines, trees that may split on the splines' prediction, trees that
may not, kernel ridge alone, and the splines plus kernel ridge on their residuals. For a number the
blend is convex, in the shares that do best out of fold. For classes it adds up log odds.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy  # Its parts load on first use, which a mere prediction never pays for.

from nearkin.search import run_tasks, usable_threads
from nearkin.tables.auto.base_model.kernel_ridge import (
    PENALTIES,
    KernelRidge,
    fit_kernel_ridge,
    initial_axes,
)
from nearkin.tables.auto.base_model.splines import SplineFit, SplineModel
from nearkin.tables.auto.base_model.splits import BinnedFeatures
from nearkin.tables.auto.base_model.stacking import fit_stack, softmax
from nearkin.tables.auto.base_model.trees import Booster, BoosterFit, fit_booster
from nearkin.tables.auto.effort import Effort
from nearkin.tables.auto.folds import FULL_FIT, N_FITS, PerFit
from nearkin.tables.auto.preprocessing.scaling import Scaler, stack_features
from nearkin.tables.auto.sample import Sample

_PRIOR_ROWS = 12.0  # The shares are pulled towards equal ones as if by this many rows.
_LEAST_SHARE = 0.04  # A part with less is not worth its time in each prediction.
_INDICATOR_SLOPE = 5.0  # Times this, a least-squares fit of an indicator is roughly log odds.
_FEWEST_ROWS_FOR_THREADS = 800  # With fewer, they would only wait for the interpreter's lock.


@dataclass
class BaseModel:
    """The sum of its parts. The kernel ridge's share is multiplied into its coefficients."""

    splines: SplineModel
    spline_share: float
    spline_scaler: Scaler  # Trees may split on the splines' prediction too.
    boosters: list[Booster]
    kernel_ridge: KernelRidge | None
    intercept: np.ndarray  # (outputs,)
    logistic: bool  # whether the sum is log odds, which become probabilities

    def predict(
        self, numbers: np.ndarray, codes: list[np.ndarray], features: np.ndarray
    ) -> np.ndarray:
        """Return (rows, outputs), given the rows' numbers and codes, and their scaled features."""
        additive = self.splines.predict(numbers, codes)
        tree_inputs = _tree_inputs(features, additive, self.spline_scaler)
        boosted = sum(booster.predict(tree_inputs) for booster in self.boosters)
        smooth = 0.0 if self.kernel_ridge is None else self.kernel_ridge.predict(features)
        scores = self.spline_share * additive + boosted + smooth + self.intercept
        return softmax(scores) if self.logistic else scores


class _RidgeFit(NamedTuple):
    """Kernel ridge from two baselines: the mean, and the splines."""

    model: KernelRidge  # the full fit, with coefficients of (baselines, outputs, landmarks)
    mean: np.ndarray  # (outputs,)
    from_mean: PerFit
    from_splines: PerFit


@dataclass
class Candidates:
    splines: SplineFit
    spline_scaler: Scaler
    boosters: list[BoosterFit]
    ridge: _RidgeFit | None
    importances: np.ndarray  # (fits, features), as the first booster found them

    @property
    def predictions(self) -> list[PerFit]:
        ridges = [] if self.ridge is None else [self.ridge.from_mean, self.ridge.from_splines]
        return [self.splines.predictions, *(fit.predictions for fit in self.boosters), *ridges]

    def best_shares(self, sample: Sample) -> np.ndarray:
        """Return the shares whose own predictions do best out of fold."""
        residuals = self.splines.target_matrix - self._out_of_fold(sample)
        return blend_shares(residuals, sample.sample_weight)

    def best_shares_beside(
        self, sample: Sample, queries: np.ndarray, rows: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Return the shares that do best once the neighbours' mean residual is added.

        Neighbours mend a smooth model's bias, but not the noise of trees that fit them closely.
        `rows` and `weights` are (queries, k).
        """
        targets = self.splines.target_matrix
        fits = sample.folds.fold_of_row[queries]
        corrected = []
        for own in map(np.array, self.predictions):  # (fits, rows, outputs)
            of_neighbours = (targets - own)[fits[:, None], rows]  # (queries, k, outputs)
            corrected.append(own[fits, queries] + np.einsum("qk,qko->qo", weights, of_neighbours))
        return blend_shares(targets[queries] - np.array(corrected), sample.sample_weight[queries])

    def blend(self, shares: np.ndarray) -> tuple[BaseModel, PerFit]:
        """Return the full fit for a number, and each fit's predictions."""
        shares = np.where(shares < _LEAST_SHARE, 0, shares)
        return self._sum(shares / shares.sum())

    def stack(self, sample: Sample) -> tuple[BaseModel, PerFit]:
        """Return the full fit for classes, and each fit's probabilities."""
        is_booster = np.isin(np.arange(len(self.predictions)), 1 + np.arange(len(self.boosters)))
        slopes = np.where(is_booster, 1.0, _INDICATOR_SLOPE)
        origins = np.where(is_booster, 0.0, 0.5)
        log_odds = slopes[:, None, None] * (self._out_of_fold(sample) - origins[:, None, None])
        factors, offsets = fit_stack(log_odds, sample)

        model, sums = self._sum(factors * slopes)
        offsets = offsets - (factors * slopes) @ origins
        model = replace(model, intercept=model.intercept + offsets, logistic=True)
        return model, [softmax(of_fit + offsets) for of_fit in sums]

    def _out_of_fold(self, sample: Sample) -> np.ndarray:
        """Return (candidates, rows, outputs)."""
        return np.array([sample.folds.out_of_fold(own) for own in self.predictions])

    def _sum(self, shares: np.ndarray) -> tuple[BaseModel, PerFit]:
        spline_share = shares[0]
        booster_shares, ridge_shares = np.split(shares[1:], [len(self.boosters)])

        kernel_ridge = None
        intercept = np.zeros(self.splines.target_matrix.shape[1])
        if self.ridge is not None and ridge_shares.any():
            coefficients = np.tensordot(ridge_shares, self.ridge.model.coefficients, 1)
            kernel_ridge = replace(self.ridge.model, coefficients=coefficients)
            intercept += ridge_shares[0] * self.ridge.mean
            spline_share += ridge_shares[1]
        model = BaseModel(
            splines=self.splines.model,
            spline_share=float(spline_share),
            spline_scaler=self.spline_scaler,
            boosters=[
                replace(booster.model, share=float(share))
                for booster, share in zip(self.boosters, booster_shares, strict=True)
                if share
            ],
            kernel_ridge=kernel_ridge,
            intercept=intercept,
            logistic=False,
        )
        by_fit = zip(*self.predictions, strict=True)
        return model, [np.tensordot(shares, of_fit, 1) for of_fit in by_fit]


def fit_candidates(
    splines: SplineFit,
    features: PerFit,
    n_differences: int,
    sample: Sample,
    effort: Effort,
    random: np.random.Generator,
) -> Candidates:
    """The differences are the last features."""
    targets = splines.target_matrix
    spline_scaler = Scaler.fit(splines.predictions[FULL_FIT].T)
    per_fit = zip(features, splines.predictions, strict=True)
    binned = BinnedFeatures.of([_tree_inputs(*inputs, spline_scaler) for inputs in per_fit])
    n_features = len(features[FULL_FIT])

    jobs: list[Callable[[], BoosterFit | _RidgeFit]] = []
    runs = [(effort.plain_trees, n_features), (effort.stacked_trees, len(binned.edges))]
    for schedule, n_used in runs:
        if schedule is not None:
            own_random = np.random.default_rng(random.integers(2**63))
            jobs.append(partial(fit_booster, binned, n_used, targets, sample, schedule, own_random))
    if effort.kernel_ridge:  # It finds mixes such as the differences by itself.
        without_differences = [own[: n_features - n_differences] for own in features]
        jobs.insert(0, partial(_fit_ridges, without_differences, splines, sample))
    threads = usable_threads(None) if len(sample) >= _FEWEST_ROWS_FOR_THREADS else 1
    by_job = dict(run_tasks(lambda job: (job, job()), jobs, threads))
    fits = [by_job[job] for job in jobs]

    boosters = [fit for fit in fits if isinstance(fit, BoosterFit)]
    ridge = next((fit for fit in fits if isinstance(fit, _RidgeFit)), None)
    importances = boosters[0].importances[:, :n_features]
    return Candidates(splines, spline_scaler, boosters, ridge, importances)


def blend_shares(residuals: np.ndarray, sample_weight: np.ndarray) -> np.ndarray:
    """Return the shares, from 0 up and adding to 1, with the least squared error.

    `residuals` is (candidates, rows, outputs).
    """
    n_candidates, n_rows, _ = residuals.shape
    residuals = (residuals * np.sqrt(sample_weight)[:, None]).reshape(n_candidates, -1)
    gram = residuals @ residuals.T  # Shares s have the squared error s'Gs.
    gram /= gram.diagonal().min() + 1e-9 * gram.trace() + 1e-300
    prior = _PRIOR_ROWS / n_rows * np.eye(n_candidates)

    # The least s'Gs - 2 sum(s) lies in the direction of the least s'Gs with sum(s) = 1.
    root = np.linalg.cholesky(gram + prior)
    shares, _ = scipy.optimize.nnls(root.T, np.linalg.solve(root, np.ones(n_candidates)))
    return shares / shares.sum()


def _tree_inputs(features: np.ndarray, additive: np.ndarray, scaler: Scaler) -> np.ndarray:
    return stack_features(features, scaler.transform(additive.T))


def _fit_ridges(features: PerFit, splines: SplineFit, sample: Sample) -> _RidgeFit:
    """Each baseline gets its best penalty."""
    targets = splines.target_matrix
    mean = np.average(targets, axis=0, weights=sample.sample_weight)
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
    return _RidgeFit(replace(model, coefficients=coefficients), mean, from_mean, from_splines)
