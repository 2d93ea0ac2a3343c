"""Ridge, splines, trees, kernel ridge and their blend, against slow and obvious code."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from nearkin.tables.auto.base_model import kernel_ridge, ridge
from nearkin.tables.auto.base_model.blend import blend_shares, fit_base_model
from nearkin.tables.auto.base_model.splines import SplineBasis, SplineModel, fit_splines
from nearkin.tables.auto.base_model.splits import greedy_splits
from nearkin.tables.auto.base_model.trees import ObliviousTrees, fit_trees
from nearkin.tables.auto.folds import FULL_FIT, N_FITS
from nearkin.tables.auto.sample import Sample


def regression(targets):
    return Sample.of(targets, 0, np.ones(len(targets)))


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def naive_ridge(x, y, weight, penalties):
    """Return the intercept, then the coefficients."""
    design = np.column_stack([np.ones(len(x)), x])
    system = design.T * weight @ design + np.diag([0, *penalties])
    return np.linalg.solve(system, design.T * weight @ y)


@pytest.fixture
def linear():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 4))
    y = x[:, :1] + rng.normal(size=(30, 2))
    weight = rng.uniform(0.5, 2, 30)
    return x, y, weight, np.column_stack([np.ones(30), x, y]) * np.sqrt(weight)[:, None]


def test_ridge_from_a_gram_matrix(linear):
    x, y, weight, rows = linear
    penalties = np.array([0.1, 1, 10, 100])
    coefficients, intercepts = ridge.solve_ridge(rows.T @ rows, penalties)
    np.testing.assert_allclose([intercepts, *coefficients], naive_ridge(x, y, weight, penalties))


def test_the_ridge_path_equals_leaving_each_row_out(linear):
    x, y, weight, rows = linear
    scales = np.array([2, 1, 0.5, 1])
    residuals = np.empty((len(ridge.PENALTIES), *y.shape))
    for place, penalty in enumerate(ridge.PENALTIES):
        for row in range(30):
            without = np.where(np.arange(30) == row, 0, weight)
            fitted = naive_ridge(x, y, without, penalty / scales**2)
            residuals[place, row] = (y[row] - np.r_[1, x[row]] @ fitted) * np.sqrt(weight[row])
    best = (residuals**2).sum(axis=(1, 2)).argmin()
    found = ridge.RidgePath(rows.T @ rows, rows, scales).best_penalty(slice(None))
    assert found.penalty == ridge.PENALTIES[best]
    np.testing.assert_allclose(found.residuals, residuals[best])


def test_a_useful_group_gets_the_wider_prior(linear):
    *_, rows = linear
    path = ridge.RidgePath(rows.T @ rows, rows, np.ones(4))
    useful, *useless = path.updated_prior_scales(slice(None), np.array([0, 1, 1, 1]))
    assert len(set(useless)) == 1
    assert useful > 2 * useless[0]


def test_splines_interpolate_and_codes_add_offsets():
    rng = np.random.default_rng(0)
    knots = [np.array([-1.0, 0.2, 0.5, 1.0]), np.array([0.0, 1.0])]
    values = rng.normal(size=4 + 2 + 3 + 1)
    model = SplineModel(SplineBasis(np.array([0, 2]), knots, [3]), values[:, None])
    numbers = rng.normal(size=(3, 50))
    code = rng.integers(0, 3, 50)
    first = np.interp(numbers[0], knots[0], values[:4])
    second = np.interp(numbers[2], knots[1], values[4:6])
    expected = first + second + values[6:9][code] + values[9]
    np.testing.assert_allclose(model.predict(numbers, [code])[:, 0], expected)


@pytest.mark.parametrize("multiplicative", [False, True])
def test_splines_recover_an_additive_function_or_its_logarithm(multiplicative):
    rng = np.random.default_rng(0)
    numbers = rng.uniform(-2, 2, (2, 1500))
    code = rng.integers(0, 130, 1500)  # more than get an indicator
    truth = 5 + np.sin(2 * numbers[0]) / 2 + np.abs(numbers[1]) / 2 + rng.random(130)[code]
    sample = regression(np.exp(truth) if multiplicative else truth)
    fit = fit_splines(numbers, [code], [130], sample, np.ones(2))
    assert fit.log_target == multiplicative
    assert rms(sample.folds.out_of_fold(fit.predictions)[:, 0] - truth) < 0.15 * truth.std()
    np.testing.assert_array_equal(fit.model.predict(numbers, [code]), fit.predictions[FULL_FIT])


def test_splines_do_not_fit_held_out_rows():
    rng = np.random.default_rng(0)
    code = np.arange(200) // 2  # A label's two rows share a fold.
    targets = rng.normal(size=100)[code]
    sample = regression(targets)
    predictions = fit_splines(np.empty((0, 200)), [code], [100], sample, np.empty(0)).predictions
    assert rms(predictions[FULL_FIT][:, 0] - targets) < 0.1
    assert rms(sample.folds.out_of_fold(predictions)[:, 0] - targets) >= targets.std()


def naive_splits(bins, residuals, weight):
    """The feature is the best at every eighth cut, and its cut is the best of all."""
    nodes = np.zeros(len(residuals), int)

    def gain(feature, cut):
        leaves = 2 * nodes + (bins[feature] > cut)
        sums = np.bincount(leaves, weight * residuals)
        return (sums**2 / (np.bincount(leaves, weight) + 25)).sum()

    for _ in range(5):
        best = np.argmax([max(gain(f, c) for c in range(7, 32, 8)) for f in range(len(bins))])
        cut = np.argmax([gain(best, c) for c in range(32)])
        nodes = 2 * nodes + (bins[best] > cut)
        yield best, cut


def test_splits_equal_a_brute_force_search():
    rng = np.random.default_rng(0)
    bins = rng.integers(0, 32, (2, 6, 8000), np.uint8)  # With few rows, no cut beats none: a tie.
    residuals = np.sin(bins / 6).sum(axis=1) + (bins[:, 0] > 9) * (bins[:, 1] > 20)
    residuals -= residuals.mean(axis=1, keepdims=True)
    weights = rng.integers(0, 3, (2, 8000)).astype(float)
    features, cuts = greedy_splits(bins, residuals, weights, 4)
    for fit in range(2):
        expected = list(naive_splits(bins[fit], residuals[fit], weights[fit]))
        assert list(zip(features[fit], cuts[fit], strict=True)) == expected


def test_trees_add_up_their_leaves():
    rng = np.random.default_rng(0)
    trees = ObliviousTrees(
        rng.integers(0, 4, (7, 3)), rng.normal(size=(7, 3)), rng.normal(size=(7, 8, 2))
    )
    features = rng.normal(size=(4, 20))
    expected = np.zeros((20, 2))
    for row, tree in np.ndindex(20, 7):
        goes_right = features[trees.features[tree], row] > trees.thresholds[tree]
        expected[row] += trees.leaf_values[tree, goes_right @ [4, 2, 1]]
    np.testing.assert_allclose(trees.predict(features), expected)


@pytest.mark.parametrize("learnable", [True, False])
def test_boosting_learns_an_interaction_and_no_noise(learnable):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3, 800)).astype(np.float32)
    corner = (features[0] > 0) * (features[1] > 0) - 0.25
    sample = regression(corner if learnable else rng.normal(size=800))
    zeros = [np.zeros((800, 1))] * N_FITS
    trees, predictions = fit_trees([features] * N_FITS, zeros, sample.target_matrix, sample, rng)
    np.testing.assert_allclose(trees.predict(features), predictions[FULL_FIT], atol=1e-12)
    if learnable:
        assert rms(sample.folds.out_of_fold(predictions)[:, 0] - corner) < 0.3 * corner.std()
    else:
        assert not len(trees.features)


def matern(points, others):
    return (1 + cdist(points, others)) * np.exp(-cdist(points, others))


@pytest.mark.parametrize("n_rows", [80, 500])  # Beyond 400, not all rows are landmarks.
def test_kernel_ridge_solves_its_least_squares_problem(n_rows):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3, n_rows))
    targets = np.sin(features[0] - features[1])[:, None]
    weight = rng.uniform(0.5, 2, n_rows)
    weight[:10] = 0
    model, predictions = kernel_ridge.fit_kernel_ridge(features, np.eye(3), [targets], weight)

    points = features.T @ model.projection.T
    np.testing.assert_allclose(model.landmarks, points[10:410], atol=1e-12)
    design = matern(points, model.landmarks)
    prior = matern(model.landmarks, model.landmarks) + 1e-3 * np.eye(len(model.landmarks))
    for output, penalty in enumerate(kernel_ridge.PENALTIES):
        system = design.T * weight @ design + penalty * prior
        expected = design @ np.linalg.solve(system, design.T * weight @ targets[:, 0])
        np.testing.assert_allclose(predictions[:, output], expected, atol=1e-3)
        np.testing.assert_allclose(model.predict(features)[:, output], expected, atol=1e-3)
    steep, flat = np.linalg.norm(model.projection @ [[1, 1], [-1, 1], [0, 0]], axis=0)
    assert steep > 2 * flat


def test_blend_shares_equal_a_constrained_optimiser():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(4, 200))
    errors = np.array([noise[0], noise[1] * 2, noise[0] * 2 + noise[2] / 9, noise[3]])
    sample = replace(regression(rng.normal(size=200)), sample_weight=rng.uniform(0.5, 1.5, 200))
    candidates = [[sample.target_matrix + error[:, None]] * N_FITS for error in errors]
    least = (errors**2 @ sample.sample_weight).min()

    def loss(shares):
        return (shares @ errors) ** 2 @ sample.sample_weight / least + 3 / 200 * shares @ shares

    whole = {"type": "eq", "fun": lambda shares: shares.sum() - 1}
    expected = minimize(loss, [0.25] * 4, bounds=[(0, 1)] * 4, constraints=whole, tol=1e-12).x
    shares = blend_shares(candidates, sample.target_matrix, sample)
    np.testing.assert_allclose(shares, expected, atol=1e-5)
    assert shares[2] == 0


def test_the_kept_base_model_predicts_as_the_full_fit_did():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 400)).astype(np.float32)
    numbers = x.astype(float)
    sample = regression(numbers[0] * numbers[1] + 2 * (x[2] > 0) * (x[0] > 0))
    splines = fit_splines(numbers, [], [], sample, np.ones(3))
    model, predictions = fit_base_model(splines, [x] * N_FITS, 0, sample, rng, lambda: None)
    assert model.kernel_ridge is not None
    assert model.trees.leaf_values.any()
    np.testing.assert_allclose(model.predict(numbers, [], x), predictions[FULL_FIT], atol=1e-3)
