"""With up to four columns, float32 coordinates also bound distances from above. They never lie."""

import naive
import numpy as np
import pytest
import shapes
from checks import assert_like_full_matrix, assert_same
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import nearkin
from nearkin import Index
from nearkin.search.kernels.bounds.coordinate_filter import Coordinates


def assert_counts_like_full_matrix(points, queries, ranks):
    index, matrix = Index(points), nearkin.distances(queries, points)
    for radii in np.sort(matrix, axis=1)[:, ranks].T:
        for near_radii in (radii, np.nextafter(radii, 0)):
            expected = (matrix <= near_radii[:, None]).sum(axis=1)
            assert_array_equal(index.count(queries, near_radii), expected)


@pytest.mark.parametrize("width", [1, 2, 3, 4])
@pytest.mark.parametrize("shape", shapes.ALL)
def test_every_k_that_the_scan_bounds(shape, width):
    rows = shape(np.random.default_rng(width), 1560, width)
    points, queries = rows[:1500], rows[1500:]
    index, matrix = Index(points), nearkin.distances(queries, points)
    distances, nearest = naive.nearest(matrix, 25)
    for k in (1, 2, 4, 5, 15, 16, 17, 24, 25):
        assert_same(index.search(queries, k), (distances[:, :k], nearest[:, :k]))


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**32),
    scale=st.sampled_from([5e-324, 1e-310, 1e-40, 1.0, 1e40, 1e290, 1e304]),
    far=st.sampled_from([1.0, 1e7, 2.0**50, 2.0**52, 1e30]),
    jitter=st.sampled_from([0, 1e-15, 1e-9, 1e-7]),
)
def test_near_ties_beside_far_rows_at_any_scale(seed, scale, far, jitter):
    """A grid ties in float32 where float64 does not, and far rows and queries are clamped."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(-9, 10, (740, 2)) * (1 + jitter * rng.normal(size=(740, 2)))
    rows[::7] *= far * rng.integers(1, 1000, (106, 1))
    with np.errstate(over="ignore"):
        rows = (rows * scale).clip(-1.7e308, 1.7e308)
    for k in (1, 3, 9):
        assert_like_full_matrix(rows[:700], rows[700:], k)
    assert_counts_like_full_matrix(rows[:700], rows[700:], [0, 5, 650])


def test_cells_of_several_strips_with_copies(monkeypatch):
    rng = np.random.default_rng(0)
    points = np.r_[40 * rng.random((1500, 2)), rng.integers(1, 40, (1200, 2))]
    monkeypatch.setattr(Coordinates, "SMALLEST_CELL", 2000)
    assert_like_full_matrix(points, points[::30], 6)
    assert_counts_like_full_matrix(points, points[::30], [2, 100])
    first, second, _ = Index(points).pairs(1)
    expected = np.nonzero(np.triu(nearkin.distances(points) <= 1, 1))
    assert_array_equal((first, second), expected)
