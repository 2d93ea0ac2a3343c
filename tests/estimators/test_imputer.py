"""Imputation, against a reference that sorts every donor of every gap."""

import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils import estimator_checks

from nearkin import KNNImputer
from nearkin.estimators import imputer


def gap_distance(a, b, missing_values=None):
    shared = [(x - y) ** 2 for x, y in zip(a, b, strict=True) if not math.isnan(x - y)]
    return math.sqrt(sum(shared) * len(a) / len(shared)) if shared else math.nan


def naive_fill(train, new, k, weights):
    filled = new.copy()
    for row, column in np.argwhere(np.isnan(new)):
        measured = [(gap_distance(new[row], donor), i) for i, donor in enumerate(train)]
        donors = sorted((d, i) for d, i in measured if not math.isnan(d + train[i, column]))[:k]
        if not donors:
            filled[row, column] = np.nanmean(train[:, column])
            continue
        say = [1 if weights == "uniform" else 1 / d if donors[0][0] else d == 0 for d, _ in donors]
        filled[row, column] = np.average([train[i, column] for _, i in donors], weights=say)
    return filled


def with_gaps(seed, n_rows):
    rng = np.random.default_rng(seed)
    # With three columns every scale is exact in binary, so that ties stay ties.
    X = rng.integers(0, 6, (n_rows, 3)).astype(float)
    X[1:][rng.random((n_rows - 1, 3)) < rng.choice([0.1, 0.5, 0.9], 3)] = np.nan
    X[1:, 1][X[1:, 0] < 2] = np.nan  # rows with this gap have neighbours with it too
    return X


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("metric", ["nan_euclidean", gap_distance])
@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 2**32), k=st.integers(1, 6), n_rows=st.sampled_from([4, 20, 60]))
def test_gaps_get_the_mean_of_the_nearest_donors(weights, metric, seed, k, n_rows):
    train, new = with_gaps(seed, n_rows), with_gaps(seed + 1, 10)
    model = KNNImputer(n_neighbors=k, weights=weights, metric=metric)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(imputer, "_CANDIDATES_AT_ONCE", 100)
        assert_allclose(model.fit_transform(train), naive_fill(train, train, k, weights))
    assert_allclose(model.transform(new), naive_fill(train, new, k, weights))


@pytest.mark.parametrize("marker", [-1, -0.1, None, pd.NA])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_marker_fills_alike(marker, dtype):
    X = with_gaps(0, 40).astype(dtype)
    marked = np.nan_to_num(X, nan=marker) if isinstance(marker, int | float) else X
    found = KNNImputer(missing_values=marker).fit_transform(marked)
    assert found.dtype == dtype
    assert_allclose(found, naive_fill(X.astype(float), X.astype(float), 5, "uniform"), rtol=1e-6)


def test_a_metric_function_sees_the_marker():
    def metric(a, b, missing_values):
        return abs(a - b)[(a != missing_values) & (b != missing_values)].sum()

    model = KNNImputer(missing_values=-99, n_neighbors=1, metric=metric)
    assert model.fit([[1, -99, 7], [2, 5, 8]]).transform([[1, 5, -99]]).tolist() == [[1, 5, 7]]


@pytest.mark.parametrize("keep", [False, True])
def test_output_columns_and_their_names(keep):
    frame = pd.DataFrame({"a": [1, 2, 9], "empty": np.nan, "b": [4, np.nan, 8]})
    model = KNNImputer(n_neighbors=1, add_indicator=True, keep_empty_features=keep)
    found = model.set_output(transform="pandas").fit_transform(frame)
    expected = {"a": [1, 2, 9], "empty": [0, 0, 0], "b": [4, 4, 8]}
    expected |= {"missingindicator_empty": [1, 1, 1], "missingindicator_b": [0, 1, 0]}
    if not keep:
        del expected["empty"]
    assert list(found.to_dict("list").items()) == list(expected.items())


@pytest.mark.filterwarnings("ignore:.*feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
def test_frames_come_out_when_asked_for(check):
    check("KNNImputer", KNNImputer(add_indicator=True))


def test_only_copy_false_fills_in_place():
    X = with_gaps(0, 30)
    filled = KNNImputer().fit_transform(X)
    assert_array_equal(X, with_gaps(0, 30))
    model = KNNImputer(copy=False).fit(X)
    assert model.transform(X) is X
    assert_array_equal(X, filled)
    assert_array_equal(model.transform(with_gaps(0, 30)), filled)


def test_memory_stays_far_below_a_distance_matrix():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((8000, 4)) < 0.1, np.nan, rng.normal(size=(8000, 4)))
    model = KNNImputer().fit(X)
    model.transform(X)  # compile outside the measurement
    tracemalloc.start()
    filled = model.transform(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(filled).all()
    assert peak < 8 * len(X) ** 2 / 10
