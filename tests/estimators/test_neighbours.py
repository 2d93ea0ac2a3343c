"""Neighbours and graphs, from rows, precomputed distances and metric functions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors
from sklearn.metrics import DistanceMetric

from nearkin import (
    Index,
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from nearkin.search.engines import precomputed

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.EfficiencyWarning")
quick = settings(max_examples=10, deadline=None, derandomize=True, database=None)


def taxicab(a, b):
    return float(abs(a - b).sum())


def all_pairs(queries, points):
    return np.abs(queries[:, None].astype(float) - points).sum(axis=2)


def as_graph(matrix):
    """Store every entry, zeros too."""
    return sparse.coo_array((matrix.ravel(), np.indices(matrix.shape).reshape(2, -1)))


# For each way to give taxicab distances: the metric, and how to present rows.
SOURCES = {
    "rows": ("manhattan", lambda rows, points: rows),
    "sparse rows": ("manhattan", lambda rows, points: sparse.csc_array(rows)),
    "function": (taxicab, lambda rows, points: rows),
    "matrix": ("precomputed", all_pairs),
    "graph": ("precomputed", lambda rows, points: as_graph(all_pairs(rows, points))),
}


def fit(source, seed):
    rng = np.random.default_rng(seed)
    points, queries = np.split(rng.integers(0, 3, (32, 2), dtype=np.uint8), [25])
    metric, present = SOURCES[source]
    model = NearestNeighbors(metric=metric).fit(present(points, points))
    among_others = all_pairs(points, points) + np.diag([np.inf] * len(points))
    return model, [(present(queries, points), all_pairs(queries, points)), (None, among_others)]


@pytest.fixture(autouse=True, scope="module")
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(precomputed, "_BLOCK_CELLS", 100)
        yield


@pytest.mark.parametrize("source", SOURCES)
@quick
@given(seed=st.integers(0, 2**32), k=st.integers(1, 24))
def test_k_neighbours_go_by_distance_then_row(source, seed, k):
    model, cases = fit(source, seed)
    for queries, matrix in cases:
        distances, rows = model.kneighbors(queries, k)
        assert_array_equal(rows, np.argsort(matrix, axis=1, kind="stable")[:, :k])
        assert_array_equal(distances, np.sort(matrix, axis=1)[:, :k])
        graph = model.kneighbors_graph(queries, k, mode="distance")
        assert_array_equal(graph.indices, rows.ravel())
        assert_array_equal(graph.data, distances.ravel())


@pytest.mark.parametrize("source", SOURCES)
@quick
@given(seed=st.integers(0, 2**32), nearest_first=st.booleans())
def test_radius_neighbours_include_the_boundary(source, seed, nearest_first):
    model, cases = fit(source, seed)
    for queries, matrix in cases:
        radii = np.arange(len(matrix)) % 3
        distances, rows = model.radius_neighbors(queries, radii, sort_results=nearest_first)
        assert rows.shape == distances.shape == radii.shape
        for query, line in enumerate(matrix):
            expected = np.flatnonzero(line <= radii[query]).tolist()
            if nearest_first or source == "graph":
                expected.sort(key=line.__getitem__)
            assert rows[query].tolist() == expected
            assert_array_equal(distances[query], line[expected])


def test_a_row_comes_first_in_its_own_graph_however_many_copies_it_has():
    X = [[4.0]] * 4 + [[9.0]]
    for graph in (
        kneighbors_graph(X, 2, include_self="auto"),
        KNeighborsTransformer(n_neighbors=1).fit_transform(X),
    ):
        assert graph.indices.reshape(5, 2).tolist() == [[0, 1], [1, 0], [2, 0], [3, 0], [4, 0]]


def test_radius_graphs_store_zero_distances():
    X = [[1.0], [1.0], [0.0]]
    assert RadiusNeighborsTransformer().fit_transform(X).data.tolist() == [0, 0, 1] * 2 + [0, 1, 1]
    assert radius_neighbors_graph(X, 0.0, mode="distance").indices.tolist() == [1, 0]


def test_repeated_entries_of_a_graph_are_summed_in_a_copy():
    model = NearestNeighbors(n_neighbors=2, metric="precomputed").fit(np.ones((2, 2)))
    graph = sparse.csr_array(([2.0, 2.0, 3.0], [0, 0, 1], [0, 3]), shape=(1, 2))
    assert_array_equal(model.kneighbors(graph), [[[3, 4]], [[1, 0]]])
    assert graph.data.tolist() == [2, 2, 3]


@pytest.mark.parametrize("source", SOURCES)
def test_the_training_data_is_copied(source):
    metric, present = SOURCES[source]
    points = np.array([[1.0], [2.0], [5.0]])
    X = present(points, points)
    X = X.tocsr() if sparse.issparse(X) else X
    model = NearestNeighbors(n_neighbors=1, metric=metric).fit(X)
    (X.data if sparse.issparse(X) else X)[:] = 0
    assert model.kneighbors()[0].ravel().tolist() == [1, 1, 3]


def test_a_function_may_return_nan_which_ranks_last():
    model = NearestNeighbors(metric=lambda a, b: np.nan if b[0] < 2 else b[0] - a[0])
    model.fit([[0], [1], [3], [2]])
    assert_array_equal(model.kneighbors([[0]], 3), [[[2, 3, np.nan]], [[3, 2, 0]]])
    assert model.radius_neighbors([[0]], np.inf)[1][0].tolist() == [2, 3]


def test_a_function_gets_its_parameters_and_sparse_rows():
    def scaled(a, b, by):
        assert sparse.issparse(a) and sparse.issparse(b)
        return by * abs(a - b).sum()

    X = sparse.csr_matrix([[0.0, 1.0], [3.0, 0.0]])
    for metric, extra in ((scaled, {}), ("pyfunc", {"func": scaled})):
        model = NearestNeighbors(metric=metric, metric_params={"by": 10, **extra}).fit(X)
        assert model.kneighbors([[0, 0]], 2)[0].tolist() == [[10, 30]]


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("manhattan", {}),
        ("minkowski", {"p": 3}),
        ("minkowski", {"p": 2, "w": np.array([1.0, 5.0])}),
        ("seuclidean", {"V": np.array([1.0, 5.0])}),
        ("mahalanobis", {"V": np.array([[2.0, 1.0], [1.0, 3.0]])}),
        ("haversine", {}),
        ("pyfunc", {"func": taxicab}),
    ],
)
def test_every_way_to_state_a_metric_agrees(name, params):
    X = np.random.default_rng(0).random((20, 2))
    metric = DistanceMetric.get_metric(name, **params)
    expected = np.sort(metric.pairwise(X), axis=1)[:, :5]
    for model in (
        NearestNeighbors(metric=metric).fit(X),
        NearestNeighbors(metric=name, p=None, metric_params=params).fit(X),
        NearestNeighbors().fit(neighbors.BallTree(X, metric=name, **params)),
    ):
        assert_allclose(model.kneighbors(X)[0], expected, atol=1e-12)


@pytest.mark.parametrize(
    "params", [{}, {"p": 1}, {"p": np.inf}, {"p": 3}, {"metric": "l2"}, {"metric": "cosine"}]
)
def test_the_effective_metric_is_that_of_scikit_learn(params):
    ours = NearestNeighbors(**params).fit(np.eye(2))
    theirs = neighbors.NearestNeighbors(**params).fit(np.eye(2))
    assert ours.effective_metric_ == theirs.effective_metric_
    assert ours.effective_metric_params_ == theirs.effective_metric_params_


@pytest.mark.parametrize(
    "kind", [NearestNeighbors, KNeighborsTransformer, neighbors.NearestNeighbors]
)
def test_graph_functions_take_a_fitted_estimator(kind):
    X = np.random.default_rng(0).random((20, 2))
    options = {"metric": "seuclidean", "metric_params": {"V": np.array([1.0, 5.0])}}
    model = kind(**options).fit(X)
    for function, size in ((kneighbors_graph, 3), (radius_neighbors_graph, 0.2)):
        found = function(model, size, include_self=True, **options)
        expected = function(X, size, include_self=True, **options)
        assert_array_equal(found.toarray(), expected.toarray())


def test_a_covariance_gives_the_bits_that_an_index_gives():
    rows = np.random.default_rng(0).normal(size=(60, 7))
    options = {"V": np.cov(rows.T)}
    model = NearestNeighbors(metric="mahalanobis", metric_params=options).fit(rows)
    expected = Index(rows, "mahalanobis", **options).search(k=5)
    assert_array_equal(model.kneighbors(), expected)
