import pickle
from concurrent.futures import ThreadPoolExecutor

import naive
import numpy as np
import pytest
from checks import assert_same, pairs_of
from numpy.testing import assert_array_equal

from nearkin import Index, distances

POINTS = np.random.default_rng(0).integers(0, 100, (700, 11))


@pytest.mark.parametrize(
    ("given", "stored"),
    [("f8", "f8"), ("f4", "f4"), ("f2", "f2"), ("u1", "u1"), ("i1", "i1"), ("?", "i1"),
     ("i2", "f4"), ("i8", "f8"), (">f4", "f4"), ("O", "f8")],
)  # fmt: skip
@pytest.mark.parametrize("width", [3, 8, 11])
def test_any_type_is_stored_narrowly_and_without_loss(given, stored, width):
    points = (POINTS[:, :width] * 2 - (0 if given == "u1" else 100)).astype(given)
    index = Index(points)
    assert index.points.dtype == stored
    assert_array_equal(index.points, points)
    assert_same(index.search(points[:9], 4), naive.nearest(naive.distances(points[:9], points), 4))


def test_every_float16_is_read_exactly():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)]
    assert_array_equal(distances([-1], values[:, None], "dot")[0], values.astype(float))


def test_layout_does_not_matter_and_the_rows_are_copied():
    expected = naive.nearest(naive.distances(POINTS[:9], POINTS), 3)
    for points in (
        np.asfortranarray(POINTS * 1.0),
        (POINTS * 1.0).repeat(2, 1)[:, ::2],
        POINTS * 1.0,
    ):
        index, queries = Index(points), points[:9].copy(order="K")
        points[:] = 0
        assert_same(index.search(queries, 3), expected)


def test_one_query_and_none():
    index = Index(POINTS)
    assert index.search(POINTS[4].tolist(), 2)[1].shape == (1, 2)
    assert index.search(POINTS[:0], 2)[1].shape == (0, 2)
    assert index.within(POINTS[:0], 1).shape == (0, 700)
    assert distances(POINTS[:0], POINTS).shape == distances(POINTS, POINTS[:0]).T.shape == (0, 700)


def test_queries_that_are_converted_in_parts(monkeypatch):
    monkeypatch.setattr("nearkin.search.engines.cpu._CONVERTED_VALUES", 500)
    index = Index(POINTS)
    assert_same(index.search(POINTS, 3), index.search(POINTS * 1.0, 3))
    parts, whole = index.within(POINTS, 70), index.within(POINTS * 1.0, 70)
    assert_same((parts.data, parts.indices), (whole.data, whole.indices))
    with pytest.raises(ValueError, match="row 700"):
        index.search(np.asfortranarray(np.r_[POINTS, np.full((1, 11), np.nan)]))


def test_a_large_graph_is_gathered_in_parts(monkeypatch):
    points = POINTS.repeat(2, 0)
    monkeypatch.setattr("nearkin.search.engines.radius._PAIRS_AT_ONCE", 9000)
    expected = naive.within(naive.distances(points, points), 95, skip_own=True)
    assert sum(map(len, expected)) > 5 * 9000
    assert pairs_of(Index(points).within(radius=95)) == expected


def test_pickle_keeps_the_metric():
    index = Index(POINTS, "minkowski", p=3, w=np.arange(11), threads=1)
    loaded = pickle.loads(pickle.dumps(index))
    assert_same(loaded.search(k=3), index.search(k=3))
    assert loaded.threads == 1


def test_threads_share_an_index():
    index, expected = Index(POINTS), naive.nearest(naive.distances(POINTS, POINTS), 5, True)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: index.search(k=5), range(12)):
            assert_same(found, expected)


def test_progress_counts_up_to_all_queries():
    calls = []
    Index(POINTS).search(POINTS.repeat(20, 0), 2, progress=lambda *call: calls.append(call))
    assert len(calls) > 1
    assert calls == sorted(calls)
    assert calls[-1] == (14_000, 14_000)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: Index([[1, 2], [3, np.nan]]),
            "points contains NaN in row 1, column 1.*nan_euclidean",
        ),
        (lambda: Index(np.float16([[1], [np.inf]]), "nan_euclidean"), "infinity in row 1"),
        (lambda: Index(np.ma.masked_equal([[1], [2]], 2)), "NaN in row 1"),
        (lambda: Index([[1, 2]]).search([[0, -np.inf]]), "queries contains infinity in row 0"),
        (lambda: distances([[1]], [[np.nan]]), "b contains NaN"),
        (lambda: Index(np.empty((3, 0))), "points is empty"),
        (lambda: Index([1, 2, 3]), r"shape \(3,\).*reshape"),
        (lambda: Index([["a", "b"]]), "not a table of numbers"),
        (lambda: Index([[1, 2], [3]]), "not a table of numbers"),
        (lambda: Index([[1j]]), "complex"),
        (lambda: Index(POINTS).search([1, 2]), "has 2 columns.*have 11"),
        (lambda: Index(POINTS).search(POINTS, 701), "k=701.*700 rows.*k <= 700"),
        (lambda: Index(POINTS).search(k=700), "699 other rows"),
        (lambda: Index(POINTS).search(k=0), "k=0 is not a count"),
        (lambda: Index(POINTS).search(k=2.5), "k=2.5 is not a count"),
        (lambda: Index(POINTS).within(radius=-1), "0 or more"),
        (lambda: Index(POINTS).within(radius=np.nan), "0 or more"),
        (lambda: Index(POINTS).within(radius=[1, 2]), "one for each of the 700"),
        (lambda: Index(POINTS, "euclidian"), "Did you mean 'euclidean'"),
        (lambda: Index(POINTS, "cosine", p=3), "takes no option 'p'"),
        (lambda: Index(POINTS, "minkowski", p=0), "above 0"),
        (lambda: Index(POINTS, "minkowski", w=[1, 2]), r"shape \(11,\)"),
        (lambda: Index(POINTS, "mahalanobis"), "needs VI"),
        (lambda: Index(POINTS, "haversine"), "2 dimensions"),
        (lambda: Index([[45, 9]], "haversine"), "radians"),
        (lambda: Index(POINTS, threads=0), "threads=0"),
        (lambda: Index(POINTS, device="tpu"), "'cpu', 'cuda' or a GPU's number"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_bad_query_is_named_by_its_own_row_at_any_k():
    rng = np.random.default_rng(0)
    queries = rng.random((140_000, 2))
    queries[135_000, 1] = np.nan
    with pytest.raises(ValueError, match="NaN in row 135000, column 1"):
        Index(rng.random((2000, 2))).search(queries, 100)
