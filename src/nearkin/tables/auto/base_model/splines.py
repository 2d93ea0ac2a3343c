"""An additive model: a linear spline for each number, and an offset for each category's code.

It is fitted by ridge regression on ramps and indicators, and then kept as a table of its values.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse

from nearkin.tables.auto.base_model.ridge import RidgePath, cross_validated_error, solve_ridge
from nearkin.tables.auto.effort import Effort
from nearkin.tables.auto.folds import FULL_FIT, N_FITS, N_FOLDS, PerFit, for_each_fit
from nearkin.tables.auto.preprocessing.scaling import quantile_knots
from nearkin.tables.auto.preprocessing.target_encoding import sums_by_code
from nearkin.tables.auto.sample import Sample
from nearkin.tables.auto.screening import is_wide

_MOST_SPLINES = 1000
_MOST_RAMPS_EACH = 32
_MOST_INDICATORS_EACH = 100

_SURE_PRIOR = 2  # A number with a higher prior weight always gets a spline.
_PRIOR_UPDATES = 2
_FEW_ROWS = 200  # Priors that saw so few held-out rows would flatter them, so each fit has its own.
_PENALTY_STEP = 4.0
_MOST_PENALTY_STEPS = 10


@dataclass
class SplineBasis:
    """A hat function for each knot of each spline, an indicator for each code, and a constant."""

    features: np.ndarray  # the numbers that have a spline
    knots: list[np.ndarray]
    n_codes: list[int]

    @property
    def size(self) -> int:
        return sum(map(len, self.knots)) + sum(self.n_codes) + 1

    def transform(self, numbers: np.ndarray, codes: list[np.ndarray]) -> sparse.csr_array:
        """Return (rows, basis functions). A sparse product adds alike in any batch."""
        n_rows = numbers.shape[1]
        n_entries = 2 * len(self.knots) + len(codes) + 1  # in each row
        indices = np.empty((n_entries, n_rows), np.int32)
        entries = np.ones((n_entries, n_rows))
        offset = 0
        for spline, (feature, knots) in enumerate(zip(self.features, self.knots, strict=True)):
            position = np.interp(numbers[feature], knots, np.arange(len(knots)))
            left = np.minimum(position.astype(np.int32), len(knots) - 2)
            indices[2 * spline] = offset + left
            entries[2 * spline] = left + 1 - position
            indices[2 * spline + 1] = offset + left + 1
            entries[2 * spline + 1] = position - left
            offset += len(knots)
        for category, (code, n_codes) in enumerate(zip(codes, self.n_codes, strict=True)):
            indices[2 * len(self.knots) + category] = offset + code
            offset += n_codes
        indices[-1] = offset
        row_starts = np.arange(n_rows + 1) * n_entries
        parts = entries.T.ravel(), indices.T.ravel(), row_starts
        return sparse.csr_array(parts, shape=(n_rows, offset + 1))


@dataclass
class SplineModel:
    basis: SplineBasis
    coefficients: np.ndarray  # (basis functions, outputs)

    def predict(self, numbers: np.ndarray, codes: list[np.ndarray]) -> np.ndarray:
        return self.basis.transform(numbers, codes) @ self.coefficients


@dataclass
class SplineFit:
    model: SplineModel  # the full fit
    predictions: PerFit  # (rows, outputs)
    target_matrix: np.ndarray  # what was fitted: the sample's, or its logarithm
    log_target: bool


class _Design:
    """The ridge's columns: for a number, ramps and a straight line; for a category, indicators."""

    def __init__(
        self, numbers: np.ndarray, n_codes: list[int], priors: np.ndarray, effort: Effort
    ) -> None:
        stride = len(numbers) // _MOST_SPLINES + 1
        features = np.flatnonzero((np.arange(len(numbers)) % stride == 0) | (priors > _SURE_PRIOR))
        priors = priors[features]
        n_segments = (effort.ramps * priors // priors.sum()).clip(1, _MOST_RAMPS_EACH).astype(int)
        self._inner_knots = [
            quantile_knots(numbers[feature], count)
            for feature, count in zip(features, n_segments, strict=True)
        ]
        self._deviations = numbers[features].std(axis=1)
        self.basis = SplineBasis(features, list(map(_extended, self._inner_knots)), n_codes)

        fair_share = max(effort.indicators // max(len(n_codes), 1), 1)
        self.n_indicators = [min(count, fair_share, _MOST_INDICATORS_EACH) for count in n_codes]
        n_ramps = [len(knots) - 1 if len(knots) > 2 else 0 for knots in self._inner_knots]
        block_widths = [count + 1 for count in n_ramps] + self.n_indicators
        self._block_bounds = np.cumsum([0, *block_widths])

        # A group shares a prior: a number's ramps, its straight line, or a category's indicators.
        group_widths = [width for count in n_ramps for width in (count, 1)] + self.n_indicators
        group_priors = [*np.repeat(priors, 2), *np.ones(len(n_codes))]
        self.groups = np.repeat(np.arange(len(group_widths)), group_widths)
        self.prior_scales = np.sqrt(group_priors)[self.groups]

    def blocks(self, numbers: list[np.ndarray], codes: list[np.ndarray]) -> list[np.ndarray]:
        """Return (columns, rows) for each number that has a spline, then for each category."""
        blocks = []
        for x, knots, deviation in zip(numbers, self._inner_knots, self._deviations, strict=True):
            along_segments = (x - knots[:-1, None]) / np.diff(knots)[:, None]
            if len(knots) > 2:
                ramps = along_segments.clip(0, 1) / 2
                line = (x - knots[0]) / deviation
                blocks.append(np.vstack([ramps, line]))
            else:
                blocks.append(along_segments)  # One segment is the straight line.
        for code, count in zip(codes, self.n_indicators, strict=True):
            blocks.append(code == np.arange(count)[:, None])
        return blocks

    def in_basis(self, coefficients: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        """Return the ridge's value at each knot and code, which are the basis's coefficients."""
        all_codes = [np.arange(count) for count in self.basis.n_codes]
        blocks = self.blocks(self.basis.knots, all_codes)
        values = [
            block.T @ coefficients[start:end]
            for block, (start, end) in zip(blocks, pairwise(self._block_bounds), strict=True)
        ]
        return np.vstack([*values, intercepts])


def fit_splines(
    numbers: np.ndarray,
    codes: list[np.ndarray],
    n_codes: list[int],
    sample: Sample,
    priors: np.ndarray,
    effort: Effort,
    numbers_per_fit: PerFit | None = None,
) -> SplineFit:
    """Fit the target matrix or, for a positive target where that does better, its logarithm.

    The few coefficients are learned from `numbers`. A fit that has its own predicts from those.
    """
    design = _Design(numbers, n_codes, priors, effort)
    targets = sample.target_matrix
    may_log = not sample.n_classes and targets.min() > 0
    if may_log:
        targets = np.hstack([targets, np.log(targets)])
    means = targets.mean(axis=0)

    def weighted_rows(rows: np.ndarray) -> np.ndarray:
        """Return these rows of the matrix Z of `ridge.py`."""
        own_numbers = [numbers[feature, rows] for feature in design.basis.features]
        blocks = design.blocks(own_numbers, [code[rows] for code in codes])
        columns = np.vstack([np.ones(len(rows)), *blocks, (targets[rows] - means).T])
        columns *= np.sqrt(sample.sample_weight[rows])
        return columns.T

    by_fold = (weighted_rows(sample.folds.held_out(fold)) for fold in range(N_FOLDS))
    fold_grams = [rows.T @ rows for rows in by_fold]
    gram = np.sum(fold_grams, axis=0)
    validation = weighted_rows(np.arange(min(len(sample), effort.penalty_rows)))

    path = RidgePath(gram, validation, design.prior_scales)
    log_target = bool(may_log and _logarithm_fits_better(path, sample))
    outputs = slice(None)
    if may_log:
        outputs = slice(1, 2) if log_target else slice(0, 1)
    n_updates = 0 if is_wide(len(numbers) + len(codes), len(sample)) else _PRIOR_UPDATES

    def learned_penalties(path: RidgePath, gram: np.ndarray, rows: np.ndarray) -> np.ndarray:
        prior_scales = design.prior_scales
        for _ in range(n_updates):
            prior_scales = path.updated_prior_scales(outputs, design.groups)
            path = RidgePath(gram, rows, prior_scales)
        return path.best_penalty(outputs).penalty / prior_scales**2

    full_penalties = learned_penalties(path, gram, validation)
    factor = 1 if sample.groups is None else _factor_for_groups(full_penalties, fold_grams, outputs)

    numbers_per_fit = numbers_per_fit or [numbers] * N_FITS
    basis_rows = for_each_fit(lambda own: design.basis.transform(own, codes), numbers_per_fit)
    targets = targets[:, outputs]
    predictions = []
    for fit in range(N_FITS):
        training_gram = np.sum([g for fold, g in enumerate(fold_grams) if fold != fit], axis=0)
        penalties = full_penalties
        if n_updates and len(sample) <= _FEW_ROWS and fit != FULL_FIT:
            seen = validation[sample.folds.seen(fit)]
            path = RidgePath(training_gram, seen, design.prior_scales)
            penalties = learned_penalties(path, training_gram, seen)
        slopes, intercepts = solve_ridge(training_gram, factor * penalties)
        coefficients = design.in_basis(slopes[:, outputs], (intercepts + means)[outputs])
        weight = sample.training_weight(fit)
        _add_rare_offsets(coefficients, design, basis_rows[fit], codes, targets, weight)
        predictions.append(basis_rows[fit] @ coefficients)
    return SplineFit(SplineModel(design.basis, coefficients), predictions, targets, log_target)


def _extended(knots: np.ndarray) -> np.ndarray:
    """A spline goes on for half the range past each end, and is flat from there."""
    below = 1.5 * knots[0] - knots[-1] / 2
    above = 1.5 * knots[-1] - knots[0] / 2
    return np.unique([*knots, below, above])


def _factor_for_groups(
    penalties: np.ndarray, fold_grams: list[np.ndarray], outputs: slice
) -> float:
    """Leaving out one row of a group favours too low a penalty. Raise it while the folds gain."""
    factor = 1.0
    error = cross_validated_error(fold_grams, penalties)[outputs].sum()
    for _ in range(_MOST_PENALTY_STEPS):
        raised = factor * _PENALTY_STEP
        raised_error = cross_validated_error(fold_grams, raised * penalties)[outputs].sum()
        if raised_error >= error:
            break
        factor = raised
        error = raised_error
    return factor


def _logarithm_fits_better(path: RidgePath, sample: Sample) -> bool:
    """Compare the path's two outputs by their leave-one-out error in the target's own unit."""
    plain_residuals = path.best_penalty(slice(0, 1)).residuals[:, 0]
    log_residuals = path.best_penalty(slice(1, 2)).residuals[:, 0]
    targets = sample.targets[: len(plain_residuals)]
    weight = sample.sample_weight[: len(plain_residuals)]

    logs = np.log(targets)
    predicted_logs = logs - log_residuals / np.sqrt(weight)
    predictions = np.exp(predicted_logs.clip(logs.min(), logs.max()))
    predictions *= (weight @ targets) / (weight @ predictions)  # exp(mean log) is too low.
    return bool(weight @ (targets - predictions) ** 2 < plain_residuals @ plain_residuals)


def _add_rare_offsets(
    coefficients: np.ndarray,
    design: _Design,
    basis_rows: sparse.csr_array,
    codes: list[np.ndarray],
    targets: np.ndarray,
    weight: np.ndarray,
) -> None:
    """Backfit, in place, the codes that were too rare to get an indicator."""
    start = sum(map(len, design.basis.knots))
    for code, n_codes, n_common in zip(
        codes, design.basis.n_codes, design.n_indicators, strict=True
    ):
        if n_common < n_codes:
            residuals = targets - basis_rows @ coefficients
            offsets = _random_effects(code, n_codes, n_common, residuals, weight)
            coefficients[start + n_common : start + n_codes] += offsets
        start += n_codes


def _random_effects(
    code: np.ndarray, n_codes: int, first: int, residuals: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """Return the mean residuals of the codes from `first` on, shrunk by what chance explains.

    The variance between codes is a moment estimate. It leaves out the last code, which is a mix.
    """
    counts = np.bincount(code, weight, n_codes)[first:]
    squared_weights = np.bincount(code, weight**2, n_codes)[first:]
    sums = sums_by_code(code, n_codes, residuals * weight[:, None])[first:]
    total_variance = weight @ (residuals**2).sum(axis=1) / weight.sum()

    beyond_chance = (sums[:-1] ** 2).sum() - total_variance * squared_weights[:-1].sum()
    if beyond_chance <= 0:
        return np.zeros_like(sums)
    pairs_within_codes = (counts[:-1] ** 2 - squared_weights[:-1]).sum().clip(1e-9)
    variance_between = beyond_chance / pairs_within_codes
    prior_rows = max(total_variance / variance_between - 1, 0.1)
    return sums / (counts + prior_rows)[:, None]
