"""The folds, the sample that is learned from, and the screening of its features."""

import numpy as np
import pytest

from nearkin.tables.auto.folds import FULL_FIT, N_FITS, N_FOLDS, Folds
from nearkin.tables.auto.sample import Sample, shuffled_rows
from nearkin.tables.auto.screening import informative_gaps, prior_weights


@pytest.mark.parametrize("n_rows", [3, 10, 13, 104])
def test_even_folds_hold_out_each_row_once(n_rows):
    folds = Folds.consecutive(n_rows)
    held_out = [folds.held_out(fold) for fold in range(N_FOLDS)]
    assert np.concatenate(held_out).tolist() == list(range(n_rows))
    assert np.ptp([len(rows) for rows in held_out]) <= 1
    assert not len(folds.held_out(FULL_FIT))


def test_a_row_gets_its_values_from_the_fit_that_held_it_out():
    rng = np.random.default_rng(0)
    fold_of_row = rng.integers(0, N_FOLDS, 40)
    per_fit = list(rng.normal(size=(N_FITS, 40, 2)))
    expected = [per_fit[fold][row] for row, fold in enumerate(fold_of_row)]
    np.testing.assert_array_equal(Folds(fold_of_row).out_of_fold(per_fit), expected)


def test_only_an_outlying_target_is_clipped():
    targets = np.append(np.linspace(0, 1, 200), 1e6)
    clipped = Sample.of(targets, 0, np.ones(201)).targets
    np.testing.assert_array_equal(clipped[:-1], targets[:-1])
    assert 5 < clipped[-1] < 6


def test_the_target_matrix_has_the_commonest_classes():
    def matrix(classes):
        return Sample.of(np.array(classes), 50, np.ones(len(classes))).target_matrix

    assert matrix([0, 3, 3]).tolist() == [[0], [1], [1]]
    assert matrix([0, 2, 2, 1]).tolist() == [[0, 1, 0], [1, 0, 0], [1, 0, 0], [0, 0, 1]]
    assert matrix(list(range(50))).shape == (50, 32)


def test_the_shuffle_depends_on_neither_the_order_nor_the_unit():
    x = np.random.default_rng(0).normal(size=50)
    first = shuffled_rows([x], np.random.default_rng(1))
    second = shuffled_rows([x[::-1] * 1000], np.random.default_rng(1))
    np.testing.assert_array_equal(x[first], x[::-1][second])
    assert sorted(first) == list(range(50))


def test_gaps_get_a_flag_if_they_are_informative_or_many():
    targets = np.tile([0.0, 1.0], 200)
    numbers = np.ones((400, 4))
    numbers[:40, 1] = np.nan
    numbers[:80:2, 2] = np.nan
    numbers[:100, 3] = np.nan
    assert informative_gaps(numbers, Sample.of(targets, 0, np.ones(400))).tolist() == [2, 3]


def test_a_slope_and_a_valley_get_prior_weight_among_many_features():
    features = np.random.default_rng(0).normal(size=(252, 400))
    sample = Sample.of(features[7] + 2 * np.abs(features[30]), 0, np.ones(400))
    expected = np.ones(252)
    expected[[7, 30]] = (252 - 2 - 50) / 2
    np.testing.assert_array_equal(prior_weights(features, sample), expected)
    np.testing.assert_array_equal(prior_weights(features[:50], sample), 1)
