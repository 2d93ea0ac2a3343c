"""Votes and means, against a reference that works one query and one neighbour at a time."""

import math
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)

WEIGHTS = ["uniform", "distance", "gaussian", "triangular", "epanechnikov", "rank"]
seeds = st.integers(0, 2**32)
quick = settings(max_examples=12, deadline=None, derandomize=True, database=None)


def grid(seed, n_rows=40):
    """Small whole numbers, which tie and repeat often."""
    rng = np.random.default_rng(seed)
    return rng, rng.integers(0, 5, (n_rows, 2)), rng.integers(0, 6, (12, 2))


def naive_voters(points, query, weights, k=None, radius=None):
    """Return {row: weight}."""
    ranked = sorted((math.sqrt(((p - query) ** 2).sum()), row) for row, p in enumerate(points))
    near = ranked[:k] if k else [(d, row) for d, row in ranked if d <= radius]
    if not near:
        return {}
    bandwidth = radius or near[-1][0] * (1 + 1 / k) or 1
    formulas = {
        "uniform": lambda d: 1,
        "distance": lambda d: float(d == 0) if near[0][0] == 0 else 1 / d,
        "gaussian": lambda d: math.exp(-0.5 * (d / (bandwidth / 2)) ** 2),
        "triangular": lambda d: 1 - d / bandwidth,
        "epanechnikov": lambda d: 1 - (d / bandwidth) ** 2,
        "rank": lambda d: sum(other >= d for other, _ in near),
    }
    return {row: formulas[weights](d) for d, row in near}


def naive_mean(voters, targets):
    total = sum(voters.values())
    weighted = sum(weight * targets[row] for row, weight in voters.items())
    return weighted / total if total else targets[0] * np.nan


def naive_winner(voters, labels):
    totals = defaultdict(float)
    for row, weight in voters.items():
        totals[labels[row]] += weight
    return min(totals, key=lambda label: (-totals[label], label))


@pytest.mark.parametrize("weights", WEIGHTS)
@quick
@given(seed=seeds, k=st.integers(1, 40))
def test_k_neighbours_predict_the_weighted_mean(weights, seed, k):
    rng, X, queries = grid(seed)
    labels, targets = rng.integers(0, 3, len(X)), rng.normal(size=(len(X), 2))
    voters = [naive_voters(X, query, weights, k=k) for query in queries]
    found = KNeighborsRegressor(k, weights=weights).fit(X, targets).predict(queries)
    assert_allclose(found, [naive_mean(v, targets) for v in voters], atol=1e-12)
    shares = KNeighborsClassifier(k, weights=weights).fit(X, labels).predict_proba(queries)
    assert_allclose(shares, [naive_mean(v, np.eye(3)[labels]) for v in voters], atol=1e-12)


@pytest.mark.filterwarnings("ignore:.*no neighbors", "ignore:Outlier label")
@pytest.mark.parametrize("weights", WEIGHTS)
@quick
@given(seed=seeds, radius=st.sampled_from([0.5, 1.0, 2.0, 2.5]))
def test_radius_neighbours_predict_the_weighted_mean(weights, seed, radius):
    rng, X, queries = grid(seed)
    labels, targets = rng.integers(0, 3, len(X)), rng.normal(size=(len(X), 2))
    voters = [naive_voters(X, query, weights, radius=radius) for query in queries]
    found = RadiusNeighborsRegressor(radius, weights=weights).fit(X, targets).predict(queries)
    assert_allclose(found, [naive_mean(v, targets) for v in voters], atol=1e-12)
    model = RadiusNeighborsClassifier(radius, weights=weights, outlier_label=-1).fit(X, labels)
    expected = np.nan_to_num([naive_mean(v, np.eye(3)[labels]) for v in voters])
    assert_allclose(model.predict_proba(queries), expected, atol=1e-12)
    assert_array_equal(model.predict(queries) == -1, ~expected.any(axis=1))


@pytest.mark.parametrize("weights", ["uniform", "rank"])
@pytest.mark.parametrize("n_classes", [3, 128, 129, 400])
@pytest.mark.parametrize(("dtype", "k"), [(str, 6), (object, 9), (int, 9), (float, 2), (bytes, 3)])
def test_the_winner_has_most_votes_and_then_sorts_first(weights, n_classes, dtype, k):
    rng = np.random.default_rng(n_classes)
    X, queries = rng.integers(0, 30, (800, 1)), np.arange(-4, 34)[:, None]
    labels = rng.permutation(np.arange(800) % n_classes)
    labels = (labels.astype(str) if dtype is object else labels).astype(dtype)
    many = np.tile(queries, (20, 1))  # enough for the votes to be sorted, not tabulated

    expected = [naive_winner(naive_voters(X, q, weights, k=k), labels) for q in queries]
    found = KNeighborsClassifier(k, weights=weights).fit(X, labels).predict(many)
    assert found.dtype == labels.dtype
    assert found.tolist() == expected * 20

    model = RadiusNeighborsClassifier(0.5, weights=weights, outlier_label=labels[0])
    voters = [naive_voters(X, q, weights, radius=0.5) for q in queries]
    expected = [naive_winner(v, labels) if v else labels[0] for v in voters]
    assert model.fit(X, labels).predict(many).tolist() == expected * 20


@pytest.mark.filterwarnings("ignore:.*no neighbors")
@pytest.mark.parametrize("weights", WEIGHTS)
@quick
@given(
    seed=seeds,
    k=st.integers(1, 6),
    share_kept=st.sampled_from([0.3, 1.0]),
    unit=st.sampled_from([2.0**-1060, 0.1, 1, 100, 5e307]),
)
def test_a_sample_weight_multiplies_a_vote_and_zero_leaves_the_row_out(
    weights, seed, k, share_kept, unit
):
    rng, X, queries = grid(seed, 60)
    y = rng.normal(size=60)
    counts = rng.integers(1, 4, 60) * (rng.random(60) < share_kept)
    kept = np.flatnonzero(counts)

    def expected(query, rows, **reach):
        voters = naive_voters(X[rows], query, weights, **reach)
        return naive_mean({rows[at]: vote * counts[rows[at]] for at, vote in voters.items()}, y)

    for model, reach in (
        (KNeighborsRegressor(k, weights=weights), {"k": k}),
        (RadiusNeighborsRegressor(5.5, weights=weights), {"radius": 5.5}),
    ):
        model.fit(X, y, counts * unit)
        means = [expected(query, kept, **reach) for query in queries]
        assert_allclose(model.predict(queries), means, atol=1e-12)
        means = [expected(X[row], kept[kept != row], **reach) for row in range(60)]
        assert_allclose(model.predict(None), means, atol=1e-12)


@pytest.mark.parametrize("unit", [0.1, 1, 100, 1 / 3])
def test_a_tied_vote_stays_tied_in_any_unit_of_weight(unit):
    X, y = [[0], [1], [2]], ["b", "b", "a"]
    sample_weight = np.array([1, 2, 3]) * unit
    assert KNeighborsClassifier(3).fit(X, y, sample_weight).predict([[0]]).tolist() == ["a"]
    model = RadiusNeighborsClassifier(9, outlier_label="most_frequent").fit(X, y, sample_weight)
    assert model.predict([[0], [99]]).tolist() == ["a", "a"]


def test_equal_sample_weights_change_nothing():
    model = KNeighborsRegressor(3).fit([[0], [1], [2]], [0, 10, 50], [100] * 3)
    assert model.predict([[0]]).tolist() == [20]


@pytest.mark.parametrize("k", [1, 3, 7, 8, 20])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_a_prediction_does_not_depend_on_the_batch(k, weights):
    rng = np.random.default_rng(k)
    X, queries = rng.normal(size=(2, 300, 3))
    for y in (rng.normal(size=300), rng.normal(size=(300, 2))):
        model = KNeighborsRegressor(k, weights=weights).fit(X, y)
        in_parts = np.concatenate([model.predict(part) for part in np.split(queries, [1, 150])])
        assert_array_equal(model.predict(queries), in_parts)


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_a_row_never_votes_for_itself_when_few_rows_have_a_weight(k, weights):
    model = KNeighborsRegressor(k, weights=weights)
    model.fit([[0], [2], [2], [4]], [10, 20, 30, 40], [1, 0, 0, 1])
    assert_allclose(model.predict(None), [40, 25, 25, 10])


def test_rows_of_weight_zero_are_passed_over_but_keep_their_numbers():
    X, y, sample_weight = np.array([[0.0], [1], [3], [7], [15]]), [1, 2, 3, 4, 5], [1, 0, 0, 1, 1]
    model = KNeighborsRegressor(1).fit(X, y, sample_weight)
    assert_array_equal(model.predict(None), [4, 1, 1, 1, 4])
    assert model.kneighbors([[3]], return_distance=False).tolist() == [[2]]
    graph = KNeighborsTransformer(n_neighbors=3).fit_transform(X)
    model = KNeighborsRegressor(1, metric="precomputed").fit(graph, y, sample_weight)
    assert_array_equal(model.predict(None), [4, 1, 1, 1, 4])
    assert_array_equal(model.predict(graph), [1, 1, 1, 4, 5])


@pytest.mark.parametrize("model", [KNeighborsClassifier(4), RadiusNeighborsClassifier(9)])
def test_class_weights_scale_the_votes(model):
    X, y = [[0], [1], [2], [3]], np.array(["a", "a", "a", "b"])
    model.set_params(class_weight={"b": 9}).fit(X, y)
    assert_allclose(model.predict_proba([[0]]), [[0.25, 0.75]])
    assert model.predict([[0]]).tolist() == ["b"]
    model.set_params(class_weight="balanced").fit(X, y, sample_weight=[0.1, 0.2, 0.3, 0.9])
    assert_allclose(model.predict_proba([[0]]), [[0.5, 0.5]])
    model.set_params(class_weight=[{"b": 9}, None]).fit(X, np.column_stack([y, y]))
    assert model.predict([[0]]).tolist() == [["b", "a"]]


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("unit", [2.0**-1030, 2.0**1000])
def test_weights_do_not_depend_on_the_unit(weights, unit):
    X, y = np.array([[1.0], [2.0], [4.0]]), [1e10, 2e10, 7e10]
    model = KNeighborsRegressor(3, weights=weights)
    assert_allclose(model.fit(X * unit, y).predict([[0]]), model.fit(X, y).predict([[0]]))


def test_infinite_custom_weights_share_the_vote():
    def inverse(distances):
        with np.errstate(divide="ignore"):
            return 1 / distances

    for model in (KNeighborsRegressor(3), RadiusNeighborsRegressor(9)):
        model.set_params(weights=inverse).fit([[0], [0], [3]], [2, 4, 12])
        assert_allclose(model.predict([[0], [1]]), [3, 4.8])


@pytest.mark.parametrize("weights", WEIGHTS[1:])
def test_a_neighbour_with_no_shared_column_weighs_nothing(weights):
    model = KNeighborsRegressor(2, weights=weights, metric="nan_euclidean")
    model.fit([[1, np.nan], [np.nan, 1]], [5, 70])
    assert_allclose(model.predict([[0, np.nan]]), [5])


def test_an_outlier_label_may_be_longer_than_the_classes():
    model = RadiusNeighborsClassifier(outlier_label="unknown").fit([[0], [5]], ["a", "b"])
    with pytest.warns(UserWarning, match="Outlier label"):
        assert model.predict([[0], [99]]).tolist() == ["a", "unknown"]


@pytest.mark.parametrize("dtype", ["str", "category", object])
def test_pandas_text_labels(dtype):
    labels = pd.Series(["oak", "ash", "oak"], dtype=dtype, index=[5, 3, 1])
    model = KNeighborsClassifier(1).fit([[0], [1], [2]], labels)
    assert model.classes_.tolist() == ["ash", "oak"]
    assert model.predict([[1], [2]]).tolist() == ["ash", "oak"]


@pytest.mark.parametrize("model", [KNeighborsRegressor(2), RadiusNeighborsRegressor(2)])
@pytest.mark.parametrize(("given", "returned"), [("f4", "f4"), ("u1", "f8"), ("O", "f8")])
def test_a_mean_is_a_float_whatever_the_targets_are(model, given, returned):
    found = model.fit([[0], [1]], np.array([200, 255], given)).predict([[0]])
    assert found.dtype == returned
    assert found.tolist() == [227.5]


def test_targets_and_weights_are_copied():
    y, sample_weight = np.array([1, 0, 0]), np.array([0.9, 0.1, 0.1])
    models = [
        kind(3).fit(np.eye(3), y, sample_weight)
        for kind in (KNeighborsClassifier, KNeighborsRegressor)
    ]
    y[:], sample_weight[:] = 7, [0, 1, 1]
    assert_allclose([model.predict(np.eye(3))[0] for model in models], [1, 9 / 11])
