import naive
import numpy as np
import pytest
import shapes
from checks import assert_like_full_matrix, assert_same
from numpy.testing import assert_array_equal
from scipy import sparse

from nearkin import Index, distances

METRICS = ["euclidean", "sqeuclidean", "manhattan", "cosine", "dot"]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("density", [0.005, 0.2])
@pytest.mark.parametrize(
    "shape", [shapes.normal, shapes.whole_numbers, shapes.offset, shapes.all_magnitudes]
)
def test_sparse_rows_give_the_bits_of_dense_ones(metric, density, shape):
    rng = np.random.default_rng(0)
    rows = shape(rng, 730, 150) * (rng.random((730, 150)) < density)
    points, queries = sparse.csr_array(rows[:700]), sparse.coo_matrix(rows[700:])
    matrix = distances(rows[700:], rows[:700], metric)
    assert_array_equal(distances(queries, points, metric), matrix)
    assert_like_full_matrix(points, queries, 12, metric)
    assert_like_full_matrix(points[:150], None, 3, metric)
    assert_same(Index(points, metric).search(rows[700:], 5), naive.nearest(matrix, 5))
    assert_same(Index(rows[:700], metric).search(queries, 5), naive.nearest(matrix, 5))


@pytest.mark.parametrize("k", [1, 10, 900])
def test_cosine_on_rows_that_share_a_column_with_few_others(k):
    rng = np.random.default_rng(0)
    rows = rng.integers(-1, 3, (3040, 60)) * (rng.random((3040, 60)) < 0.06)
    assert_like_full_matrix(sparse.csr_array(rows[40:]), sparse.csr_array(rows[:40]), k, "cosine")


@pytest.mark.parametrize("metric", METRICS)
def test_rows_with_no_entries(metric):
    assert_like_full_matrix(sparse.csr_array((9, 4)), np.eye(4)[:2] * [[0], [1]], 3, metric)


def test_billions_of_columns_cost_nothing():
    points = sparse.csr_array(([3.0, 4.0], [5, 2**40], [0, 1, 2]), shape=(2, 2**41))
    assert_same(Index(points).search(k=1), ([[5], [5]], [[1], [0]]))


def test_repeated_entries_are_summed_and_the_input_is_left_alone():
    points = sparse.csr_array(([1.0, 4.0, 2.0], [2, 0, 2], [0, 3]), shape=(1, 3))
    assert Index(points).search([0, 0, 0])[0] == 5
    assert points.data.tolist() == [1, 4, 2]


def test_bad_sparse_input():
    with pytest.raises(ValueError, match="sparse input"):
        Index(sparse.eye_array(3), "chebyshev")
    with pytest.raises(ValueError, match="NaN in row 1, column 2"):
        Index(sparse.csr_array([[0, 1, 0], [0, 0, np.nan]]))
