"""Bad input is refused, by the quick checks as by scikit-learn's, with its cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.exceptions import EfficiencyWarning, NotFittedError
from sklearn.preprocessing import StandardScaler

import nearkin
from nearkin import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

X = np.arange(12.0).reshape(6, 2) / 10
y = np.array([0, 1] * 3)


@pytest.mark.parametrize(
    ("name", "params", "cause"),
    [
        ("NearestNeighbors", {"n_neighbors": 0}, "n_neighbors"),
        ("NearestNeighbors", {"n_neighbors": 2.0}, "n_neighbors"),
        ("NearestNeighbors", {"radius": np.nan}, "radius"),
        ("NearestNeighbors", {"algorithm": "fast"}, "kd_tree"),
        ("NearestNeighbors", {"metric": "euclidian"}, "euclidean"),
        ("NearestNeighbors", {"metric": 3}, "metric"),
        ("NearestNeighbors", {"metric": "pyfunc"}, "func"),
        ("NearestNeighbors", {"metric": "precomputed"}, "square"),
        ("NearestNeighbors", {"metric": "cosine", "algorithm": "kd_tree"}, "algorithm='auto'"),
        ("NearestNeighbors", {"p": 0.5, "algorithm": "ball_tree"}, "0 < p < 1"),
        ("NearestNeighbors", {"p": None}, "'p'"),
        ("NearestNeighbors", {"n_jobs": 0}, "n_jobs"),
        ("NearestNeighbors", {"device": "abacus"}, "device"),
        ("NearestNeighbors", {"recall": 95}, "recall"),
        ("KNeighborsClassifier", {"weights": "near"}, "gaussian"),
        ("KNeighborsClassifier", {"class_weight": {0: -1}}, "class_weight"),
        ("KNeighborsClassifier", {"class_weight": {7: 2}}, "class_weight"),
        ("KNeighborsClassifier", {"class_weight": [{}, {}]}, "each output"),
        ("KNeighborsClassifier", {"class_weight": [3]}, "class_weight"),
        ("KNeighborsTransformer", {"mode": "both"}, "connectivity"),
        ("LocalOutlierFactor", {"contamination": 0.6}, "contamination"),
        ("KNNImputer", {"metric": "euclidean"}, "nan_euclidean"),
        ("KNNImputer", {"missing_values": "?"}, "missing_values"),
        ("KNNImputer", {"device": "abacus"}, "device"),
    ],
)
def test_bad_parameters(name, params, cause):
    with pytest.raises(ValueError, match=cause):
        getattr(nearkin, name)(**params).fit(X, y)


@pytest.mark.parametrize(
    ("queries", "cause"),
    [
        (np.array([[0, np.nan]]), "NaN"),
        ([[0, None]], "NaN"),
        ([[0, np.inf]], "infinity"),
        (sparse.csr_array([[0, np.inf]]), "infinity"),
        (np.zeros((1, 3)), "expecting 2 features"),
        (np.zeros((0, 2)), "0 sample"),
        ([0.0, 1.0], "Reshape"),
        ([[0, 1], [2]], "inhomogeneous"),
        ([["a", "b"]], "string"),
        (np.zeros((1, 2), complex), "Complex"),
    ],
)
def test_bad_queries(queries, cause):
    with pytest.raises(ValueError, match=cause):
        KNeighborsClassifier().fit(X, y).predict(queries)


@pytest.mark.parametrize(
    ("kind", "targets", "sample_weight", "cause"),
    [
        (KNeighborsClassifier, y[:5], None, "inconsistent numbers"),
        (KNeighborsClassifier, y + 0.5, None, "continuous"),
        (KNeighborsClassifier, np.array(["a", None] * 3), None, "mixes text with None"),
        (KNeighborsRegressor, np.array(["a", "b"] * 3), None, "classifier"),
        (KNeighborsRegressor, np.array([1, None] * 3), None, "None"),
        (KNeighborsRegressor, y.astype("datetime64[D]"), None, "datetime"),
        (KNeighborsRegressor, y, y - 1, "negative"),
        (KNeighborsRegressor, y, y * np.nan, "NaN"),
    ],
)
def test_a_fit_with_bad_targets_leaves_no_model(kind, targets, sample_weight, cause):
    model = kind().fit(X, y)
    with pytest.raises(ValueError, match=cause):
        model.fit(X, targets, sample_weight)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
@pytest.mark.parametrize(
    ("weights", "cause"),
    [(np.zeros_like, "zero weights"), (np.ravel, "shape"), (lambda d: d * np.nan, "NaN")],
)
def test_bad_weight_functions(kind, weights, cause):
    with pytest.raises(ValueError, match=cause):
        kind(weights=weights).fit(X, y).predict(X)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_are_matched_by_name(frame):
    model = KNeighborsRegressor(1).fit(frame({"a": X[:, 0], "b": X[:, 1]}), np.arange(6))
    assert model.predict(frame({"a": [1], "b": [1.1]})).tolist() == [5]
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame({"b": [1.1], "a": [1]}))
    with pytest.raises(ValueError, match="NaN"):
        model.predict(frame({"a": [1, None], "b": [1.1, 1.1]}))
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_bad_precomputed_queries():
    model = NearestNeighbors(n_neighbors=2, metric="precomputed").fit(np.ones((3, 3)))
    with pytest.raises(ValueError, match="Negative values"):
        model.kneighbors([[1, -1, 2]])
    with pytest.raises(ValueError, match="per samples"):
        model.kneighbors(sparse.csr_array([[0, 1, 0]]))
    with pytest.raises(TypeError, match="explicit zeros"):
        model.kneighbors(sparse.dok_array(np.ones((1, 3))))
    with pytest.raises(ValueError, match="radius"):
        model.radius_neighbors([[1, 1, 1]], radius=[1, 2])
    with pytest.warns(EfficiencyWarning):
        model.kneighbors(sparse.csr_array([[3, 2, 1]]))


def test_haversine_takes_two_dense_columns():
    model = NearestNeighbors(metric="haversine")
    with pytest.raises(ValueError, match="2 dimensions"):
        model.fit(np.zeros((6, 3))).kneighbors()
    with pytest.raises(ValueError, match="sparse input"):
        model.fit(sparse.csr_array(X))


def test_an_estimator_as_x_must_hold_rows_under_the_same_metric():
    with pytest.raises(TypeError, match="no training rows"):
        NearestNeighbors().fit(StandardScaler().fit(X))
    with pytest.raises(ValueError, match="p=2 differs"):
        nearkin.kneighbors_graph(NearestNeighbors(p=1).fit(X), 2)
