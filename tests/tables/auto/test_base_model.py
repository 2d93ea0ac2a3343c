"""Ridge, splines, kernel ridge and their blend, against slow and obvious code."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from nearkin.tables.auto.base_model import kernel_ridge, ridge
from nearkin.tables.auto.base_model.blend import Candidates, blend_shares, fit_candidates
from nearkin.tables.auto.base_model.splines import SplineBasis, SplineFit, SplineModel, fit_splines
from nearkin.tables.auto.base_model.stacking import fit_stack, softmax
from nearkin.tables.auto.base_model.trees import BoosterFit
from nearkin.tables.auto.effort import QUICK, THOROUGH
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


@pytest.mark.parametrize("n_copies", [1, 10])  # With ten, there are more features than rows.
def test_the_ridge_path_equals_leaving_each_row_out(linear, n_copies):
    x, y, weight, _ = linear
    x = np.tile(x, n_copies) + np.random.default_rng(1).normal(size=(30, 4 * n_copies))
    rows = np.column_stack([np.ones(30), x, y]) * np.sqrt(weight)[:, None]
    scales = np.tile([2, 1, 0.5, 1], n_copies)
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
    fit = fit_splines(numbers, [code], [130], sample, np.ones(2), THOROUGH)
    assert fit.log_target == multiplicative
    assert rms(sample.folds.out_of_fold(fit.predictions)[:, 0] - truth) < 0.15 * truth.std()
    np.testing.assert_array_equal(fit.model.predict(numbers, [code]), fit.predictions[FULL_FIT])


def test_splines_do_not_fit_held_out_rows():
    rng = np.random.default_rng(0)
    code = np.arange(200) // 2  # A label's two rows share a fold.
    targets = rng.normal(size=100)[code]
    sample = regression(targets)
    predictions = fit_splines(
        np.empty((0, 200)), [code], [100], sample, np.empty(0), THOROUGH
    ).predictions
    assert rms(predictions[FULL_FIT][:, 0] - targets) < 0.1
    assert rms(sample.folds.out_of_fold(predictions)[:, 0] - targets) >= targets.std()


def test_the_cross_validated_error_equals_refitting(linear):
    x, y, weight, rows = linear
    folds = np.arange(30) % 3
    penalties = np.array([0.1, 1, 10, 100])
    expected = np.zeros(2)
    for fold in range(3):
        fitted = naive_ridge(x, y, weight * (folds != fold), penalties)
        expected += weight * (folds == fold) @ (y - fitted[0] - x @ fitted[1:]) ** 2
    grams = [rows[folds == fold].T @ rows[folds == fold] for fold in range(3)]
    np.testing.assert_allclose(ridge.cross_validated_error(grams, penalties), expected)


def test_rows_of_one_group_do_not_talk_the_splines_into_fitting_noise():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(400) % 80)
    numbers = rng.normal(size=(6, 80))[:, groups]
    targets = numbers[0] + rng.normal(size=80)[groups]
    new = rng.normal(size=(6, 500))
    errors = []
    for known_groups in [groups, None]:
        sample = Sample.of(targets, 0, np.ones(400), known_groups)
        model = fit_splines(numbers, [], [], sample, np.ones(6), THOROUGH).model
        errors.append(rms(model.predict(new, [])[:, 0] - new[0]))
    assert errors[0] < 0.8 < errors[1]


def matern(points, others):
    return (1 + cdist(points, others)) * np.exp(-cdist(points, others))


@pytest.mark.parametrize("n_rows", [80, 500])  # Beyond 300, not all rows are landmarks.
def test_kernel_ridge_solves_its_least_squares_problem(n_rows):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3, n_rows))
    targets = np.sin(features[0] - features[1])[:, None]
    weight = rng.uniform(0.5, 2, n_rows)
    weight[:10] = 0
    model, predictions = kernel_ridge.fit_kernel_ridge(features, np.eye(3), [targets], weight)

    points = features.T @ model.projection.T
    np.testing.assert_allclose(model.landmarks, points[10:310], atol=1e-12)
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
    weight = rng.uniform(0.5, 1.5, 200)
    least = (errors**2 @ weight).min()

    def loss(shares):
        return (shares @ errors) ** 2 @ weight / least + 12 / 200 * shares @ shares

    whole = {"type": "eq", "fun": lambda shares: shares.sum() - 1}
    expected = minimize(loss, [0.25] * 4, bounds=[(0, 1)] * 4, constraints=whole, tol=1e-12).x
    shares = blend_shares(errors[..., None], weight)
    np.testing.assert_allclose(shares, expected, atol=1e-5)
    assert shares[2] == 0


@pytest.mark.parametrize("effort", [THOROUGH, QUICK])
@pytest.mark.parametrize("n_classes", [0, 3])
def test_the_kept_base_model_predicts_as_the_full_fit_did(n_classes, effort):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 400)).astype(np.float32)
    numbers = x.astype(float)
    signal = numbers[0] * numbers[1] + 2 * (x[2] > 0) * (x[0] > 0)
    targets = np.digitize(signal, [0, 1]) if n_classes else signal
    sample = Sample.of(targets, n_classes, np.ones(400))
    splines = fit_splines(numbers, [], [], sample, np.ones(3), effort)
    candidates = fit_candidates(splines, [x] * N_FITS, 0, sample, effort, rng)
    if n_classes:
        model, predictions = candidates.stack(sample)
    else:
        model, predictions = candidates.blend(candidates.best_shares(sample))
    assert (model.kernel_ridge is not None) == effort.kernel_ridge
    assert model.boosters
    np.testing.assert_allclose(model.predict(numbers, [], x), predictions[FULL_FIT], atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 4, 40])  # The last has classes with no output.
def test_stacking_finds_the_log_odds_and_ignores_noise(n_classes):
    rng = np.random.default_rng(0)
    log_odds = 2 * rng.normal(size=(3000, n_classes))
    log_odds[:, 0] += 1
    log_odds[:, 32:] = -1.0
    truth = np.exp(log_odds) / np.exp(log_odds).sum(axis=1, keepdims=True)
    classes = (rng.random((3000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    sample = Sample.of(classes, n_classes, np.ones(3000))
    truth = truth[:, sample.output_classes]
    rest = 1 if n_classes == 4 else 1 - truth.sum(axis=1, keepdims=True)
    timid = np.log(truth / rest) / 3
    scores = np.array([timid, rng.normal(size=timid.shape)])
    factors, offsets = fit_stack(scores, sample)
    np.testing.assert_allclose(factors, [3, 0], atol=0.3)
    found = softmax(np.tensordot(factors, scores, 1) + offsets)
    assert np.abs(found - truth).mean() < 0.02
    if n_classes == 4:
        np.testing.assert_allclose(found.sum(axis=1), 1)


def test_beside_neighbours_a_smooth_bias_is_better_than_noise():
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, 500)[:, None]
    sample = regression(x[:, 0])
    biased = SplineFit(None, [x + np.sin(5 * x)] * N_FITS, x, False)
    noisy = BoosterFit(None, [x + rng.normal(size=x.shape) / 10] * N_FITS, None)
    candidates = Candidates(biased, None, [noisy], None, None)
    queries = np.arange(1, 499)
    rows = np.column_stack([queries - 1, queries + 1])
    assert candidates.best_shares(sample)[0] < 0.1
    assert candidates.best_shares_beside(sample, queries, rows, np.full(rows.shape, 0.5))[0] > 0.9
