import math

import naive
import numpy as np
import pytest
import shapes
from checks import assert_like_full_matrix, assert_same
from numpy.testing import assert_allclose, assert_array_equal

from nearkin import Index, distances, load

WIDTH = 11
_rng = np.random.default_rng(0)
WEIGHTS = np.r_[0, _rng.random(WIDTH - 1) * 100]
_factor = _rng.normal(size=(WIDTH, WIDTH)) * np.logspace(-3, 3, WIDTH)
WITH_OPTIONS = [
    *(("minkowski", {"p": p}) for p in (0.5, 1, 1.5, 2, 3, 20.5, np.inf)),
    *(("minkowski", {"p": p, "w": WEIGHTS}) for p in (0.5, 1, 2, 3, np.inf)),
    ("seuclidean", {"V": WEIGHTS + 0.01}),
    ("mahalanobis", {"VI": _factor.T @ _factor}),
    ("mahalanobis", {"VI": _rng.random((WIDTH, WIDTH))}),  # Not positive definite.
]
PLAIN = [(name, {}) for name in naive.FORMULAS if name not in {*dict(WITH_OPTIONS), "mixed"}]


def rows_for(metric, count):
    rng = np.random.default_rng(1)
    if metric == "haversine":
        return rng.uniform([-np.pi / 2, -10], [np.pi / 2, 10], (count, 2))
    rows = rng.normal(size=(count, WIDTH))
    rows[rng.random(rows.shape) < 0.4] = np.nan if metric == "nan_euclidean" else 0
    rows[5] = rows[-1] = np.nan if metric == "nan_euclidean" else 0
    return rows


@pytest.mark.parametrize(("metric", "options"), PLAIN + WITH_OPTIONS)
def test_each_metric_follows_its_formula(metric, options):
    rows = rows_for(metric, 1540)
    points, queries = rows[:1500], rows[1500:]
    expected = naive.distances(queries, points, metric, **options)
    assert_allclose(distances(queries, points, metric, **options), expected, rtol=1e-9, atol=1e-14)
    assert_like_full_matrix(points, queries, 6, metric, **options)


@pytest.mark.parametrize(("metric", "options"), WITH_OPTIONS)
@pytest.mark.parametrize("shape", [shapes.offset, shapes.clusters, shapes.huge, shapes.tiny])
def test_changes_of_coordinates_lose_no_neighbour(metric, options, shape):
    rows = shape(np.random.default_rng(2), 1520, WIDTH)
    assert_like_full_matrix(rows[:1500], rows[1500:], 4, metric, **options)


@pytest.mark.parametrize("unit", [2.0**-700, 2.0**700])
@pytest.mark.parametrize(("metric", "options"), [*WITH_OPTIONS, ("nan_euclidean", {})])
def test_a_distance_is_right_where_its_powers_leave_the_range(metric, options, unit):
    rows = rows_for(metric, 30)
    expected = naive.distances(rows, rows, metric, **options) * unit
    assert_allclose(distances(rows * unit, None, metric, **options), expected, rtol=1e-9)


@pytest.mark.parametrize("unit", [5e-324, 2.0**-700, 2.0**700, 2.0**1021])
@pytest.mark.parametrize("metric", ["cosine", "correlation", "braycurtis", "canberra"])
def test_metrics_without_a_unit_ignore_it(metric, unit):
    rows = shapes.whole_numbers(np.random.default_rng(3), 20, WIDTH) * 3
    assert_allclose(distances(rows * unit, None, metric), distances(rows, None, metric), atol=1e-14)


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("shape", [shapes.normal, shapes.clusters, shapes.huge, shapes.tiny])
@pytest.mark.parametrize("levels", [[2], [0, 3], [0, 0, 500, 0, 9], [40, 0] * 9, [1, 0, 0]])
def test_mixed_measures_labels_as_if_they_were_one_hot(tmp_path, p, shape, levels):
    rng, options = np.random.default_rng(5), {"levels": levels, "p": p}
    labels = rng.integers(0, np.add(levels, 2), (1530, len(levels)))  # `levels` may be too low.
    labels = np.where(labels == 2, rng.choice([-1, 0.5, 1e300], labels.shape), labels)
    rows = np.where(np.greater(levels, 0), labels, shape(rng, *labels.shape))
    points, queries = rows[:1500], rows[1500:]
    assert_like_full_matrix(points, queries, 6, "mixed", **options)
    (index := Index(points, "mixed", **options)).save(tmp_path / "index")
    assert_same(load(tmp_path / "index", mmap=True).search(queries, 3), index.search(queries, 3))
    if shape in (shapes.normal, shapes.clusters):
        with np.errstate(over="ignore"):
            expected = naive.distances(queries, points, "mixed", **options)
        assert_allclose(distances(queries, points, "mixed", **options), expected, rtol=1e-12)


@pytest.mark.parametrize("unit", [2.0**-700, 2.0**700])
def test_mixed_is_right_where_its_squares_leave_the_range(unit):
    found = distances([0, 0, 7], [3 * unit, 4 * unit, 7], "mixed", levels=[0, 0, 9])
    assert found.item() == 5 * unit


def test_a_very_large_power():
    assert_allclose(
        distances([0, 0], [[3, 3], [0.1, 0]], "minkowski", p=5000), [[3 * 2**0.0002, 0.1]]
    )


@pytest.mark.parametrize(("metric", "options"), PLAIN + WITH_OPTIONS)
def test_a_row_is_at_zero_from_itself(metric, options):
    if metric not in ("dot", "russellrao"):
        rows = rows_for(metric, 20)[6:-1] * (1 if metric == "haversine" else 1e9)
        assert_array_equal(distances(rows, None, metric, **options).diagonal(), 0)


def test_cosine_is_accurate_near_zero_and_exactly_one_without_overlap():
    found = distances([2, 0, 0], [[1, 1e-9, 0], [49, 0, 0], [0, 0.3, 0.7], [0, 0, 0]], "cosine")
    assert_allclose(found[0, 0], 0.5e-18, rtol=1e-12)
    assert found[0, 1:].tolist() == [0, 1, 1]


def test_a_constant_row_has_no_correlation():
    assert distances([0.1] * 3, [[1, 2, 4], [7, 7, 7]], "correlation").tolist() == [[1, 0]]


def test_products_that_cancel_do_not_overflow():
    assert distances([2.0**600, 2.0**600], [[2.0**600, -(2.0**600)]], "dot").tolist() == [[0]]


def test_haversine_near_the_poles_and_far_round_the_globe():
    rng = np.random.default_rng(4)
    rows = np.c_[np.pi / 2 - rng.random(900) * 1e-7, rng.normal(size=900) * 1e9]
    assert_like_full_matrix(rows, np.r_[rows[:9], -rows[:9]], 5, "haversine")
    assert_allclose(distances([0, 0], [[1e-200, 0]], "haversine"), [[1e-200]], rtol=1e-15)
    assert len(Index(np.float32([[math.pi / 2, 0]]), "haversine")) == 1


def test_other_names_for_a_metric():
    for name, options, expected in [
        ("L2", {}, 5), ("euclidean", {"p": 1}, 7), ("cityblock", {"p": 1}, 7),
        ("infinity", {}, 4), ("manhattan", {"w": [2, 1]}, 10),
    ]:  # fmt: skip
        assert distances([0, 0], [3, 4], name, **options) == expected


def test_a_covariance_is_inverted_without_the_blas(monkeypatch):
    rows = rows_for("mahalanobis", 200) * np.logspace(-3, 3, WIDTH)
    covariance = np.cov(rows.T)
    expected = naive.distances(rows[:9], rows, "mahalanobis", VI=np.linalg.inv(covariance))
    for name in ("inv", "solve", "pinv"):
        monkeypatch.delattr(np.linalg, name)
    assert_allclose(distances(rows[:9], rows, "mahalanobis", V=covariance), expected, rtol=1e-9)
    with pytest.raises(ValueError, match="V has no inverse"):
        distances([[1, 2]], metric="mahalanobis", V=[[1, 2], [2, 4]])


@pytest.mark.parametrize("dtype", [np.float64, np.float16, np.int8])
def test_a_matrix_of_distances_is_whole_across_its_parts(dtype):
    rows = np.random.default_rng(3).integers(-9, 9, (150, 3001)).astype(dtype)
    expected = naive.distances(rows[:100], rows, "manhattan")
    for threads in (1, 3):
        assert_array_equal(distances(rows[:100], rows, "manhattan", threads=threads), expected)
