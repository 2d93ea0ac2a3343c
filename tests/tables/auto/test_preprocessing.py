"""Features, scaling, the imputer, target encoding and differences, against plain formulas."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from nearkin.schema.matrix import MatrixColumns
from nearkin.tables.auto.folds import FULL_FIT, N_FITS
from nearkin.tables.auto.preprocessing.differences import Differences
from nearkin.tables.auto.preprocessing.features import FeatureExtractor
from nearkin.tables.auto.preprocessing.imputer import GaussianImputer
from nearkin.tables.auto.preprocessing.scaling import Scaler
from nearkin.tables.auto.preprocessing.target_encoding import fit_target_encoders
from nearkin.tables.auto.sample import Sample

NO_COLUMNS = np.empty(0, np.int64)


def test_a_date_gives_its_time_weekday_and_season():
    times = [datetime(1969, 12, 28, 6), datetime(2024, 2, 29, 23, 59, 59), datetime(2031, 7, 1)]
    days = np.array([[(time - datetime(1970, 1, 1)) / timedelta(1)] for time in times])
    extractor = FeatureExtractor.fit(days, MatrixColumns(1, [0], []), NO_COLUMNS)
    _, seconds, weekdays, sines, cosines = extractor.expansion.transform(days)
    assert seconds.tolist() == [t.hour * 3600 + t.minute * 60 + t.second for t in times]
    assert weekdays.tolist() == [time.weekday() for time in times]
    angles = [2 * np.pi * (time.timetuple().tm_yday - 1) / 365 for time in times]
    np.testing.assert_allclose([sines, cosines], [np.sin(angles), np.cos(angles)], atol=0.02)


def test_labels_become_a_number_or_codes_by_frequency():
    matrix = np.array([[7.0] * 7, [0, 1, 0, 1, 0, 1, 0], [2, 2, 2, 0, 0, 1, 3]]).T
    extractor = FeatureExtractor.fit(matrix, MatrixColumns(1, [], [2, 4]), NO_COLUMNS)
    new = np.array([[7.0] * 5, [0, 1, 2, 0, 0], [2, 0, 1, 3, 4]]).T
    assert extractor.numbers(new).tolist() == [[0, 1, 0.5, 0, 0]]  # The constant is dropped.
    assert extractor.codes(new)[0].tolist() == [0, 1, 2, 2, 2]
    assert extractor.n_codes == [3]


def test_a_lone_number_fills_its_gaps_with_the_median():
    matrix = np.array([[1.0], [np.nan], [1.25], [1.75]])
    extractor = FeatureExtractor.fit(matrix, MatrixColumns(1, [], []), NO_COLUMNS)
    assert extractor.numbers(matrix).tolist() == [[1, 1.25, 1.25, 1.75]]


def test_scaling_is_half_way_between_z_scores_and_ranks():
    x = np.random.default_rng(0).choice([0, 1, 2, 5, 9, 40.0], 300)
    scaled = Scaler.fit([x]).transform([x])[0]
    expected = (x / x.std() + rankdata(x) / len(x) * np.sqrt(12)) / 2
    np.testing.assert_allclose(scaled - scaled.mean(), expected - expected.mean(), atol=1e-5)


@given(st.lists(st.integers(-1000, 1000), min_size=1, max_size=60))
def test_scaling_rises_and_is_flat_past_the_ends(values):
    x = np.array(values, float)
    below, *inside, above = Scaler.fit([x]).transform([[-1e9, *np.unique(x), 1e9]])[0]
    assert (np.diff(inside) > 0).all()
    assert (below, above) == (inside[0], inside[-1])


def test_sweeps_reach_the_conditional_mean_of_a_gaussian():
    rng = np.random.default_rng(0)
    covariance = np.cov(rng.normal(size=(4, 12)))
    precision = np.linalg.inv(covariance)
    identity = Scaler([np.array([-9.0, 9.0])] * 4, [np.array([-9.0, 9.0])] * 4)
    imputer = GaussianImputer(identity, np.eye(4) - precision / np.diag(precision)[:, None], 50)
    numbers = np.array([[np.nan], [np.nan], [0.5], [-1.0]])
    imputer.fill(numbers)
    expected = covariance[:2, 2:] @ np.linalg.solve(covariance[2:, 2:], [0.5, -1.0])
    np.testing.assert_allclose(numbers[:, 0], [*expected, 0.5, -1.0])


def test_the_imputer_learns_to_guess_from_related_numbers():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=500) * [[1], [-30], [2]] + rng.normal(size=(3, 500)) / 10
    numbers = truth.copy()
    numbers[1, :50] = np.nan
    GaussianImputer.fit(numbers).fill(numbers)
    assert np.std(numbers[1, :50] - truth[1, :50]) < 0.2 * truth[1].std()
    np.testing.assert_array_equal(numbers[:, 50:], truth[:, 50:])


@pytest.mark.parametrize("n_classes", [0, 3])
def test_a_target_encoding_is_a_shrunk_mean_of_the_training_rows(n_classes):
    rng = np.random.default_rng(0)
    code = rng.integers(0, 6, 60)
    targets = rng.integers(0, 3, 60) if n_classes else rng.normal(size=60)
    sample = Sample.of(targets, n_classes, rng.uniform(1, 3, 60))
    weight = sample.sample_weight
    centred = sample.target_matrix - weight @ sample.target_matrix / weight.sum()
    encoders = fit_target_encoders([code], [7], sample)
    for fit in range(N_FITS):
        for label in range(7):
            rows = [r for r in range(60) if code[r] == label and r // 12 != fit]
            expected = weight[rows] @ centred[rows] / (weight[rows].sum() + 5)
            np.testing.assert_allclose(encoders[fit].encodings[0][label], expected, atol=1e-12)


def test_held_out_targets_do_not_reach_their_own_encoding():
    rng = np.random.default_rng(0)
    code = rng.integers(0, 30, 100)
    sample = Sample.of(rng.normal(size=100), 0, np.ones(100))
    targets = sample.targets.copy()
    targets[:20] = targets[:20][::-1]
    before = fit_target_encoders([code], [30], sample)
    after = fit_target_encoders([code], [30], replace(sample, targets=targets))
    np.testing.assert_allclose(after[0].encodings, before[0].encodings, atol=1e-12)
    assert not np.allclose(after[FULL_FIT].encodings, before[FULL_FIT].encodings)


@pytest.mark.parametrize("sign", [1, -1])
def test_numbers_that_move_together_give_their_difference(sign):
    size, extra, other = np.random.default_rng(0).normal(size=(3, 1000))
    numbers = np.array([size, other, sign * (size + extra / 3)])
    scaler = Scaler.fit(numbers)
    scaled = scaler.transform(numbers)
    differences = Differences.fit(scaled, scaler)
    assert differences.pairs.tolist() == [[0], [2]]
    assert np.corrcoef(differences.transform(scaled)[0], extra)[0, 1] < -0.9


def test_a_number_and_its_copy_in_another_unit_have_no_difference():
    numbers = np.random.default_rng(0).normal(size=300) * [[1], [2.54]]
    scaler = Scaler.fit(numbers)
    scaled = scaler.transform(numbers)
    assert not Differences.fit(scaled, scaler).transform(scaled).any()
