"""The out-of-fold search, the column weights' gradients, and the choice of k and kernel."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import huber

from nearkin.tables.auto import DistanceKernel, adjustments
from nearkin.tables.auto.effort import THOROUGH
from nearkin.tables.auto.folds import N_FITS
from nearkin.tables.auto.neighbours import tuning
from nearkin.tables.auto.neighbours.column_weights import Batch, fit_column_weights
from nearkin.tables.auto.neighbours.search import Neighbours, OutOfFoldSearch
from nearkin.tables.auto.sample import Sample

WEIGHTS = np.array([3, 0.5, 1], np.float32)


def make_search(n_classes, n_rows=200):
    """The target follows the first of three columns. Each fit has slightly other points."""
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (n_rows, 3))
    signal = points[:, 0] + rng.normal(size=n_rows) / 5
    targets = np.digitize(signal, [-0.3, 0.3]) if n_classes else signal
    sample = Sample.of(targets, n_classes, rng.uniform(0.5, 2, n_rows))
    per_fit = (points + rng.normal(size=(N_FITS, n_rows, 3)) / 100).astype(np.float32)
    return OutOfFoldSearch(sample, list(per_fit), list(per_fit[..., :1] * 2.0), False, "cpu")


def naive_shares(kernel, distances, row_weight):
    weights = (1 + distances / kernel.tail) ** (-kernel.sharpness * kernel.tail) * row_weight
    return weights / weights.sum(axis=1, keepdims=True)


def test_the_kernel_is_a_power_law_and_learning_cannot_underflow():
    kernel = DistanceKernel(1.5, 2.0)
    np.testing.assert_allclose(kernel(np.array([0, 2, 6])), [1, 1 / 8, 1 / 64])
    far = np.array([[1e20, 2e20]])
    np.testing.assert_allclose(kernel.normalised(far, np.array([[1, 8]])), 0.5, rtol=1e-4)


def test_adjustments_add_a_gap_or_multiply_by_a_capped_ratio():
    gaps = np.log([0.1, 1, 1.5, 10])
    targets = np.full(4, 8.0)
    np.testing.assert_array_equal(adjustments(gaps, targets, False, np.log(2)), gaps)
    np.testing.assert_allclose(
        targets + adjustments(gaps, targets, True, np.log(2)), [4, 8, 12, 16]
    )


@pytest.mark.parametrize("k", [7, 500])
def test_the_search_finds_the_nearest_rows_that_a_fit_saw(k):
    search = make_search(0)
    queries = search.sample.folds.held_out(2)
    points = search.points[2] * WEIGHTS
    distances = cdist(points[queries], points, "cityblock")
    distances[:, queries] = np.inf
    rows = np.argsort(distances, axis=1)[:, : min(k, 160)]
    found = search.neighbours(2, queries, WEIGHTS, k)
    np.testing.assert_array_equal(found.rows, rows)
    np.testing.assert_allclose(found.distances, np.take_along_axis(distances, rows, 1))
    base = search.base_predictions[2][:, 0]
    np.testing.assert_array_equal(found.adjustments, base[queries, None] - base[rows])


@pytest.mark.parametrize("n_classes", [0, 3])
def test_gradients_equal_finite_differences(n_classes):
    search = make_search(n_classes)
    sample = search.sample
    found = search.neighbours(0, sample.folds.held_out(0), WEIGHTS, 20)
    points = search.points[0].astype(float)
    differences = np.abs(points[found.rows] - points[found.queries, None])
    truth = sample.targets[found.queries]

    def outcomes(parameters):
        shrinkage, *log_weights = parameters
        distances = differences @ np.exp(log_weights)
        shares = naive_shares(DistanceKernel(1, 12), distances, sample.sample_weight[found.rows])
        theirs = sample.targets[found.rows]
        if n_classes:
            return (shares * (theirs == truth[:, None])).sum(axis=1)
        return (shares * (theirs + shrinkage * found.adjustments)).sum(axis=1) - truth

    start = np.r_[0.7, np.log(WEIGHTS.astype(float))]
    # Huber's knee and the loss's unit are set by the present errors, and then held still.
    knee = 2 * np.sqrt(np.mean(outcomes(start) ** 2))
    unit = np.mean(outcomes(start).clip(-knee, knee) ** 2)
    assert n_classes or np.abs(outcomes(start)).max() > knee

    def loss(parameters):
        found_outcomes = outcomes(parameters)
        each = -np.log(found_outcomes + 0.02) if n_classes else huber(knee, found_outcomes) / unit
        return 2 * np.average(each, weights=sample.sample_weight[found.queries])

    expected = [(loss(start + step) - loss(start - step)) / 2e-6 for step in np.eye(4) * 1e-6]
    by_shrinkage, by_log_weight = Batch(search.points[0], found, sample).gradient(WEIGHTS, 0.7)
    np.testing.assert_allclose([by_shrinkage, *by_log_weight], expected, rtol=1e-3, atol=1e-6)


def test_descent_favours_the_column_that_matters():
    rng = np.random.default_rng(0)
    search = make_search(3, 600)
    useful, useless, _ = fit_column_weights(search, np.ones(2), THOROUGH, rng, lambda: None)
    assert useful > 2 * useless


def naive_losses(found, sample, kernel, k):
    """Return the least loss, and the shrinkage that gives it."""
    rows = found.rows[:, :k]
    shares = naive_shares(kernel, found.distances[:, :k], sample.sample_weight[rows])
    truth = sample.targets[found.queries]
    query_weight = sample.sample_weight[found.queries]
    if sample.n_classes:
        one_hot = np.eye(sample.n_classes)
        votes = (shares[..., None] * one_hot[sample.targets[rows]]).sum(axis=1)
        return query_weight @ ((votes - one_hot[truth]) ** 2).sum(axis=1), 0
    errors = (shares * sample.targets[rows]).sum(axis=1) - truth
    moves = (shares * found.adjustments[:, :k]).sum(axis=1)
    return min((query_weight @ (errors + s * moves) ** 2, s) for s in np.linspace(0, 1, 201))


@pytest.mark.parametrize("n_classes", [0, 3])
def test_the_smallest_k_that_is_nearly_the_best_wins(n_classes):
    search = make_search(n_classes)
    sample = search.sample
    if not n_classes:  # Bounded noise, so that no query is weighted down as an outlier.
        sample.targets[:] = search.points[0][:, 0] + np.tile([-0.3, 0.3], 100)
    found = tuning.validation_neighbours(search, WEIGHTS, THOROUGH)
    grid = {
        (k, kernel): naive_losses(found, sample, kernel, k)
        for k in tuning.KS
        for kernel in tuning.KERNELS
    }
    least = min(loss for loss, _ in grid.values())
    close = [key for key, (loss, _) in grid.items() if loss <= least * 1.003]
    expected = min(close, key=lambda key: (key[0], grid[key][0]))
    best = tuning.best_setting(found, sample, 3)
    assert (best.k, best.kernel) == expected
    assert best.loss == pytest.approx(grid[expected][0], rel=1e-4)
    assert best.shrinkage == pytest.approx(grid[expected][1], abs=0.005)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_random_neighbours_have_no_best_setting(n_classes):
    rng = np.random.default_rng(1)
    queries = np.arange(200)
    rows = (queries[:, None] + rng.integers(1, 200, (200, 128))) % 200
    found = Neighbours(queries, rows, np.sort(rng.random(rows.shape)), np.zeros(rows.shape))
    assert tuning.best_setting(found, make_search(n_classes).sample, 3) is None
