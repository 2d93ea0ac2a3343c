"""One query takes a short way, which gives what the full matrix of distances gives."""

from concurrent.futures import ThreadPoolExecutor

import naive
import numpy as np
import pytest
import shapes
from checks import assert_same, pairs_of
from numpy.testing import assert_array_equal
from scipy import sparse

import nearkin
from nearkin import Index
from nearkin.search.segments import spec


def assert_each_like_full_matrix(index, points, queries, k):
    """`points` has every row that was ever added. Loops of more than eight calls are bound."""
    alive = index.rows
    matrix = nearkin.distances(queries, points[alive], index.metric, **index.options)
    distances, places = naive.nearest(matrix, k)
    for number, query in enumerate(queries):
        nearest = distances[[number]], alive[places[[number]]]
        assert_same(index.search(query, k), nearest)
        radius = float(np.nan_to_num(distances[number, k // 2], posinf=np.inf, neginf=-np.inf))
        inside = [(gap, alive[place]) for gap, place in naive.within(matrix[[number]], radius)[0]]
        assert pairs_of(index.within(query, radius)) == [inside]
        by_row = sorted(inside, key=lambda pair: pair[1])
        assert pairs_of(index.within(query[None], radius, order="row")) == [by_row]
        assert_array_equal(index.count(query, radius), [len(inside)], strict=True)
        bounded = index.search(query, k, max_distance=radius)
        assert (
            list(zip(bounded[0][0], bounded[1][0], strict=True))
            == (inside + [(np.inf, -1)] * k)[:k]
        )


@pytest.mark.parametrize(
    ("metric", "width"),
    [("euclidean", 3), ("euclidean", 20), ("cosine", 2), ("manhattan", 5), ("dot", 9)],
)
@pytest.mark.parametrize("shape", [shapes.normal, shapes.duplicates, shapes.all_magnitudes])
def test_whole_changed_and_tiny_indexes(monkeypatch, shape, metric, width):
    monkeypatch.setattr(spec, "_BUILD_COST", 1e15)  # Or the segments would soon become one.
    rows = shape(np.random.default_rng(0), 1412, width)
    points, queries = rows[:1400], rows[1400:]
    index = Index(points[:1000], metric)
    assert_each_like_full_matrix(index, points, queries, 7)
    index.add(points[1000:1380])
    for row in points[1380:]:
        index.add(row)
    index.remove(np.arange(0, 1400, 9))
    assert len(index._snapshot.segments) == 3
    assert_each_like_full_matrix(index, points, queries, 7)
    assert_each_like_full_matrix(Index(points[:9], metric), points, queries, 7)


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "u1", "i8", ">f8", list])
def test_a_query_of_any_type_and_layout(dtype):
    points = np.random.default_rng(0).integers(0, 50, (900, 3))
    index = Index(points)
    for query in np.asfortranarray(points[:12] + 1):
        found = index.search(query.tolist() if dtype is list else query.astype(dtype), 4)
        assert_same(found, naive.nearest(naive.distances([query], points), 4))
        assert (found[0].dtype, found[1].dtype) == (np.float64, np.int64)


def test_wide_rows_with_structure_and_rows_at_unknown_distances():
    rows = shapes.low_rank(np.random.default_rng(0), 20_012, 128).astype("f4")
    assert_each_like_full_matrix(Index(rows[:-12]), rows, rows[-12:], 5)
    gappy = np.where(np.random.default_rng(0).random((212, 2)) < 0.6, np.nan, rows[:212, :2])
    index = Index(gappy[:190], "nan_euclidean")
    index.add(gappy[190:200])
    assert_each_like_full_matrix(index, gappy, gappy[200:], 195)


def test_more_rows_within_the_radius_than_the_short_way_holds():
    points = np.random.default_rng(0).random((3000, 2))
    assert Index(points).within([0.5, 0.5], 2).nnz == 3000


def test_a_graph_of_one_line_is_a_sound_scipy_array():
    index = Index([[0], [3], [1], [9]])
    first, second = index.within([0], 3), index.within([4], 3)
    first.sort_indices()
    assert not index.within([0], 3).has_sorted_indices
    second.check_format()
    assert sparse.vstack([first, second]).toarray().tolist() == [[0, 3, 1, 0], [0, 1, 3, 0]]


@pytest.mark.parametrize("n_rows", [5, 500])
def test_a_bad_query_is_refused_in_a_loop_too(n_rows):
    index = Index(np.random.default_rng(0).random((n_rows, 2)), "haversine")
    for _ in range(12):
        index.search(np.zeros(2))
    for query, message in (([0, np.nan], "NaN"), ([0, np.inf], "infinity"), ([9, 0], "radians")):
        for call in (index.search, index.count, index.within):
            with pytest.raises(ValueError, match=message):
                call(np.array(query, float))


def test_threads_do_not_share_working_memory():
    points = np.random.default_rng(0).random((3000, 3))
    index = Index(points)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda query: index.search(query, 3)[1][0], points))
    assert_array_equal(found, index.search(points, 3)[1])


@pytest.mark.parametrize("searches", [False, True])
def test_rows_that_come_one_by_one_leave_few_segments(searches):
    points = np.random.default_rng(0).random((4000, 2))
    index = Index(points[:0])
    for row, point in enumerate(points):
        index.add(point)
        assert not searches or index.search(points[row // 2])[1].item() == row // 2
    assert len(index._snapshot.segments) <= 4
    assert_array_equal(index.points, points)


def test_an_add_that_is_interrupted_leaves_no_row_behind():
    """The latest rows share their memory from one snapshot to the next."""
    index = Index([[0.0]])
    index.add([1])
    earlier = index._snapshot
    index.add([2])
    later, index._snapshot = index._snapshot, earlier
    assert index.add([9]).tolist() == [2]
    assert (index.points.ravel().tolist(), later.points().ravel().tolist()) == (
        [0, 1, 9],
        [0, 1, 2],
    )
