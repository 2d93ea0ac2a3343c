"""Splits, leaves and boosting, against slow and obvious code."""

import numpy as np
import pytest

from nearkin.tables.auto.base_model.histograms import Workspace, add_tree, choose_splits
from nearkin.tables.auto.base_model.splits import BinnedFeatures
from nearkin.tables.auto.base_model.trees import ObliviousTrees, fit_booster
from nearkin.tables.auto.effort import Schedule
from nearkin.tables.auto.folds import FULL_FIT, N_FITS
from nearkin.tables.auto.sample import Sample

PENALTY = np.float32(2)


def naive_splits(bins, gradients, hessians, shift):
    """The feature is the best at every eighth cut, and its cut the best of 16 around that one."""
    nodes = np.zeros(len(gradients), int)

    def gain(feature, cut):
        leaves = 2 * nodes + (bins[feature] > cut)
        sums = np.bincount(leaves, gradients)
        return (sums**2 / (np.bincount(leaves, hessians) + PENALTY)).sum()

    for _ in range(4):
        coarse = [(f, cut) for cut in range(7 - shift, 248, 8) for f in range(len(bins))]
        feature, rough = max(coarse, key=lambda split: gain(*split))
        lowest = max(rough - 7, 0)
        cut = max(range(lowest, lowest + 16), key=lambda cut: gain(feature, cut))
        yield feature, cut, gain(feature, cut) - gain(feature, 255)
        nodes = 2 * nodes + (bins[feature] > cut)


@pytest.mark.parametrize("shift", [0, 5])
def test_splits_equal_a_brute_force_search(shift):
    rng = np.random.default_rng(shift)
    bins = rng.integers(0, 249, (6, 5000), np.uint8)
    rows = rng.permutation(5000)[:4000].astype(np.uint32)
    seen = bins[:, rows].astype(int)
    signal = np.sin(seen / 40).sum(axis=0) + 3 * (seen[0] > 70) * (seen[1] > 190)
    hessians = rng.integers(0, 3, 4000).astype(np.float32)
    gradients = (hessians * (signal - signal.mean())).astype(np.float32)

    splits = np.empty(4, np.int64), np.empty(4, np.int64)
    importances = np.zeros(6)
    work = Workspace.of(4000, 5000, 4)
    sampled = rows, gradients, hessians
    choose_splits(bins, sampled, np.arange(16) % 6, shift, PENALTY, work, splits, importances)
    features, cuts, gains = zip(*naive_splits(seen, gradients, hessians, shift), strict=True)
    np.testing.assert_array_equal(splits, [features, cuts])
    np.testing.assert_allclose(importances, np.bincount(features, gains, 6), rtol=1e-3)


def test_a_leaf_takes_a_damped_newton_step():
    rng = np.random.default_rng(0)
    bins = rng.integers(0, 249, (3, 200), np.uint8)
    gradients, hessians = rng.random((2, 2, 200), np.float32)
    values = np.empty((2, 4), np.float32)
    scores = np.ones((2, 200), np.float32)
    splits = np.array([2, 0]), np.array([100, 30])
    work = Workspace.of(1, 200, 2)
    add_tree(bins, splits, (gradients, hessians), PENALTY, 0.5, work, values, scores)
    leaves = 2 * (bins[2] > 100) + (bins[0] > 30)
    for leaf in range(4):
        inside = leaves == leaf
        step = gradients[:, inside].sum(axis=1) / (hessians[:, inside].sum(axis=1) + PENALTY)
        np.testing.assert_allclose(values[:, leaf], step / 2, rtol=1e-5)
    np.testing.assert_allclose(scores, 1 + values[:, leaves])


def test_a_bin_counts_the_edges_below_a_value():
    features = np.random.default_rng(0).normal(size=(N_FITS, 2, 700)).astype(np.float32)
    features[:, 1] = features[:, 1].round()
    binned = BinnedFeatures.of(list(features))
    expected = (features[..., None] > binned.edges[:, None]).sum(axis=-1)
    np.testing.assert_array_equal(binned.bins, expected)


def test_rare_values_get_bins_of_their_own():
    feature = np.r_[np.zeros(5000), 1, 2, 3].astype(np.float32)
    bins = BinnedFeatures.of([feature[None]] * N_FITS).bins[FULL_FIT, 0]
    assert (np.diff(bins[-4:].astype(int)) > 0).all()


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


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("learnable", [True, False])
def test_boosting_learns_an_interaction_and_no_noise(learnable, n_classes):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3, 800)).astype(np.float32)
    flags = (features[0] > 0) ^ (features[1] > 0.5) if learnable else rng.random(800) > 0.5
    sample = Sample.of(flags.astype(int) if n_classes else 1e9 + flags, n_classes, np.ones(800))
    binned = BinnedFeatures.of([features] * N_FITS)
    targets = sample.target_matrix
    fit = fit_booster(binned, 3, targets, sample, Schedule(4, 0.2, 100, 500), rng)
    kept = fit.model.predict(features)
    np.testing.assert_allclose(kept, fit.predictions[FULL_FIT], rtol=0, atol=1e-5)

    held_out = sample.folds.out_of_fold(fit.predictions)
    if n_classes:
        held_out = 1 / (1 + np.exp(-held_out))
    error = (held_out - targets).std() / targets.std()
    if learnable:
        assert error < 0.25
        assert (fit.importances.argmin(axis=1) == 2).all()
    else:
        assert 0.99 < error < 1.001
