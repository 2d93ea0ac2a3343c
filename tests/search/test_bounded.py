"""`max_distance`, `count` and `pairs` say what the full matrix of distances says."""

import tracemalloc
from functools import partial

import naive
import numpy as np
import pytest
import shapes
from checks import assert_same, pairs_of
from numpy.testing import assert_array_equal
from scipy import sparse

import nearkin
from nearkin import Index


def nearest_within(matrix, k, bounds, own=False):
    distances, rows = naive.nearest(matrix, k, own)
    inside = distances <= np.reshape(bounds, (-1, 1))
    return np.where(inside, distances, np.inf), np.where(inside, rows, -1)


def assert_bounded_like_full_matrix(index, matrix, queries, radius, k=6):
    own = queries is None
    inside = matrix <= np.reshape(radius, (-1, 1))
    if own:
        np.fill_diagonal(inside, False)
    assert_same(
        index.search(queries, k, max_distance=radius), nearest_within(matrix, k, radius, own)
    )
    assert_array_equal(index.count(queries, radius), inside.sum(axis=1))
    if own and not np.ndim(radius):
        first, second = np.nonzero(np.triu(inside))
        for found, expected in zip(
            index.pairs(radius), (first, second, matrix[first, second]), strict=True
        ):
            assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("metric", "width"),
    [("euclidean", 2), ("euclidean", 3), ("euclidean", 12), ("manhattan", 3), ("cosine", 4),
     ("dot", 12), ("nan_euclidean", 5), ("russellrao", 12)],
)  # fmt: skip
@pytest.mark.parametrize("shape", shapes.ALL)
def test_every_shape_of_data(shape, metric, width):
    rng = np.random.default_rng(0)
    rows = shape(rng, 1030, width)
    points, queries = rows[:1000], rows[1000:]
    index = Index(points, metric)
    for asked in (None, queries):
        matrix = nearkin.distances(points if asked is None else asked, points, metric)
        ordered = np.nan_to_num(np.sort(matrix, axis=1), posinf=np.inf, neginf=-np.inf)
        # Each radius is some pair's distance, so the boundary is always tested.
        for radius in (ordered[7, 3], ordered[7, 600], ordered[:, 4]):
            assert_bounded_like_full_matrix(index, matrix, asked, radius)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "dot"])
def test_sparse_rows_count_those_that_share_no_column(metric):
    values = np.random.default_rng(0).random((600, 300))
    points = sparse.csr_array(np.where(values < 0.01, 100 * values, 0))
    matrix = nearkin.distances(points, points, metric)
    for radius in (0.0, 0.5, 1.0, np.inf):
        assert_bounded_like_full_matrix(Index(points, metric), matrix, None, radius)
        assert_bounded_like_full_matrix(Index(points, metric), matrix[:40], points[:40], radius)


def test_with_a_recall_counts_are_exact_and_no_row_is_beyond_the_bound():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(20_000, 32)) + 4 * rng.normal(size=(50, 32))[np.arange(20_000) % 50]
    index, queries = Index(points, recall=0.9), points[:200] + 0.1
    matrix = nearkin.distances(queries, points)
    assert_array_equal(index.count(queries, 6), (matrix <= 6).sum(axis=1))
    distances, rows = index.search(queries, 10, max_distance=6)
    found = rows >= 0
    assert_array_equal(distances, np.where(found, np.take_along_axis(matrix, rows, 1), np.inf))
    true_rows = nearest_within(matrix, 10, 6)[1]
    assert 0 < (true_rows < 0).sum() <= (~found).sum() < (true_rows < 0).sum() + 150


def test_answers_are_short_where_rows_are():
    index = Index([[0], [1], [5]])
    assert index.search([0], 5, max_distance=np.inf)[1].tolist() == [[0, 1, 2, -1, -1]]
    assert index.search(k=3, max_distance=4)[1].tolist() == [[1, -1, -1], [0, 2, -1], [1, -1, -1]]
    assert index.search([0], max_distance=9, allowed=[False] * 3)[1].tolist() == [[-1]]
    index.remove([0, 1, 2])
    assert_same(index.search([0], 2, max_distance=9), ([[np.inf] * 2], [[-1] * 2]))
    assert index.count([0], 9).tolist() == [0]
    assert [len(part) for part in index.pairs(9)] == [0, 0, 0]


def test_a_count_holds_no_neighbours():
    index = Index(np.random.default_rng(0).random((4000, 2)))
    index.count(radius=0.01)
    tracemalloc.start()
    counts = index.count(radius=2)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (counts == 3999).all()
    assert peak < 4000 * 3999 / 4


def test_a_graph_of_own_rows_has_one_numbering():
    index = Index([[0], [10], [11], [20], [22], [99]])
    index.remove([0, 5])
    graph = index.within(radius=2)
    assert graph.shape == (6, 6)
    assert pairs_of(graph) == [[], [(1, 2)], [(1, 1)], [(2, 4)], [(2, 3)], []]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_tenants_of_every_size_get_only_their_own_rows(form):
    rng = np.random.default_rng(1)
    points = rng.integers(0, 30, (3000, 3)) * 1.0
    tenants = rng.zipf(1.4, 3000).clip(max=200).astype(str)
    queries, asking = points[:80] + 0.5, np.r_[tenants[:79], ["unknown"]]
    index, told = Index(form(points)), []
    for asked, labels in ((queries, asking), (None, tenants)):
        matrix = naive.distances(points if asked is None else asked, points)
        matrix[labels[:, None] != tenants] = np.nan
        given = {} if asked is None else {"query_groups": labels}
        found = index.search(
            asked, 4, max_distance=np.inf, groups=tenants, same_group=True, **given,
            progress=lambda *counts: told.append(counts),
        )  # fmt: skip
        assert_same(found, nearest_within(matrix, 4, np.inf, asked is None))
        assert told[-1] == (len(labels), len(labels))
    with pytest.raises(ValueError, match=r"query 79 can have: 0 .* in its group.*max_distance"):
        index.search(queries, groups=tenants, query_groups=asking, same_group=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index: index.search([0], max_distance=-1), "max_distance=-1 is not a distance"),
        (lambda index: index.search([0], max_distance=np.nan), "not a distance"),
        (lambda index: index.search([0], max_distance=[1, 2]), "one for each of the 1 queries"),
        (lambda index: index.count([np.nan]), "queries contains NaN"),
        (lambda index: index.count([0], -1.0), "radius=-1.0 is not a distance"),
        (lambda index: index.pairs([1, 2]), "one radius"),
        (lambda index: index.search([0], same_group=True), "same_group needs them"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call(Index([[0], [1]]))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "filters",
    [
        {"groups": [0, 1, 1], "query_groups": [0, 0, 1], "same_group": True},
        {"groups": [0, 1, 1], "query_groups": [0, 0, 7], "same_group": True},  # It has no rows.
        {"allowed": [False] * 3},
    ],
)
def test_a_bad_query_is_refused_by_its_own_number_whatever_rows_it_may_have(form, filters):
    index, queries = Index(form(np.eye(3))), np.eye(3)
    queries[2, 1] = np.nan
    for ask in (index.count, index.within, partial(index.search, max_distance=1)):
        with pytest.raises(ValueError, match="queries contains NaN in row 2, column 1"):
            ask(form(queries), **filters)
