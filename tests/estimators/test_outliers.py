"""The local outlier factor, against its definition."""

import math
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from nearkin import LocalOutlierFactor


def naive_factor(points, k, query, own_row=None):
    def nearest(point, skip):
        others = ((math.dist(point, p), row) for row, p in enumerate(points) if row != skip)
        return sorted(others)[:k]

    def density(point, skip):
        return 1 / fmean(max(d, nearest(points[r], r)[-1][0]) for d, r in nearest(point, skip))

    around = fmean(density(points[row], row) for _, row in nearest(query, own_row))
    return around / density(query, own_row)


@settings(max_examples=10, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 2**32), k=st.integers(1, 6), unit=st.sampled_from([1e-300, 1, 1e307]))
def test_scores_follow_the_definition_in_any_unit(seed, k, unit):
    points, queries = np.split(np.random.default_rng(seed).normal(size=(20, 2)), [16])
    model = LocalOutlierFactor(k, novelty=True).fit(points * unit)
    expected = [naive_factor(points, k, point, row) for row, point in enumerate(points)]
    assert_allclose(-model.negative_outlier_factor_, expected)
    expected = np.array([naive_factor(points, k, query) for query in queries])
    assert_allclose(-model.score_samples(queries * unit), expected)
    assert_array_equal(model.predict(queries * unit), np.where(expected > 1.5, -1, 1))


def test_scores_beside_copies_are_finite_ordered_and_free_of_the_unit():
    X = np.array([5.0] * 4 + [6.0, 2.0])[:, None]
    with pytest.warns(UserWarning, match="Duplicate values"):
        scores, tiny = (
            LocalOutlierFactor(2).fit(X * u).negative_outlier_factor_ for u in (1, 1e-30)
        )
    assert_allclose(tiny, scores)
    assert scores[:4].tolist() == [-1] * 4
    assert -np.inf < scores[5] < scores[4] < -1e7


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_model_of_nothing_but_copies_rejects_anything_else(dtype):
    model = LocalOutlierFactor(2, novelty=True).fit(np.ones((5, 1), dtype))
    scores = model.score_samples(np.array([[1], [2]], dtype))
    assert scores.dtype == dtype
    assert scores[0] == -1
    assert -np.inf < scores[1] < -1e7


@pytest.mark.filterwarnings("error")
def test_novelty_takes_a_frame_with_gaps():
    frame = pd.DataFrame({"a": [0, 1, 2, 3, 4.0], "b": [0, np.nan, 2, 3, 4]})
    model = LocalOutlierFactor(2, novelty=True, metric="nan_euclidean").fit(frame)
    assert model.predict(pd.DataFrame({"a": [2.5, 90], "b": np.nan})).tolist() == [1, -1]


def test_a_failed_refit_leaves_no_scores_in_use():
    model = LocalOutlierFactor(1, novelty=True).fit([[0], [1]])
    with pytest.raises(ValueError, match="n_samples_fit = 1"):
        model.fit([[0]])
    with pytest.raises(NotFittedError):
        model.predict([[0]])


def test_contamination_is_the_share_of_outliers():
    X = np.random.default_rng(0).normal(size=(100, 3))
    assert (LocalOutlierFactor(contamination=0.13).fit_predict(X) == -1).sum() == 13
