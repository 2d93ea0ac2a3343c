"""No filter ever rules out a true neighbour. test_processes.py reruns these on each path."""

import naive
import numpy as np
import pytest
import shapes
from checks import assert_like_full_matrix, assert_same, pairs_of
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin import Index, distances
from nearkin.search.engines.cpu import CpuEngine

FILTERED = ["euclidean", "manhattan", "chebyshev", "dot", "hamming", "nan_euclidean"]


@pytest.mark.parametrize("metric", FILTERED)
@pytest.mark.parametrize("shape", shapes.ALL)
@pytest.mark.parametrize("width", [2, 7, 26, 130])
def test_every_shape_of_data(metric, shape, width):
    rng = np.random.default_rng(width)
    rows = shape(rng, 2540, width)
    if metric == "nan_euclidean":
        rows[rng.random(rows.shape) < 0.15] = np.nan
    assert_like_full_matrix(rows[:2500], rows[2500:], 7, metric)


@pytest.mark.parametrize("metric", FILTERED)
@pytest.mark.parametrize("shift", [3, 100, 1e6, 1e18, 1e150])
@pytest.mark.parametrize("width", [3, 40])
def test_queries_from_elsewhere(metric, shift, width):
    rng = np.random.default_rng(1)
    queries = rng.normal(size=(20, width)) + shift * rng.normal(size=(20, width))
    assert_like_full_matrix(rng.normal(size=(2000, width)), queries, 5, metric)


@pytest.mark.parametrize("metric", FILTERED)
@pytest.mark.parametrize("n_rows", [1, 2, 15, 16, 17, 31, 32, 33, 255, 256, 257, 511, 513])
def test_whole_numbers_equal_the_formula_around_each_block_edge(metric, n_rows):
    rng = np.random.default_rng(n_rows)
    for width in (1, 3, 4, 5, 8, 9, 63, 64, 65):
        points, queries = (
            shapes.whole_numbers(rng, n_rows, width),
            shapes.whole_numbers(rng, 13, width),
        )
        k = min(n_rows, 18)
        expected = naive.nearest(naive.distances(queries, points, metric), k)
        assert_same(Index(points, metric).search(queries, k), expected)


@pytest.mark.parametrize("shape", [shapes.normal, shapes.duplicates, shapes.whole_numbers])
@pytest.mark.parametrize("k", [1, 16, 17, 100, 1000, 1499])
@pytest.mark.parametrize("width", [3, 20])
def test_each_row_against_the_others(shape, k, width):
    points = shape(np.random.default_rng(k), 1500, width)
    found = Index(points).search(k=k)
    assert_same(found, naive.nearest(distances(points), k, skip_own=True))
    assert found[0].dtype == np.float64
    assert found[1].dtype == np.int64


@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**32),
    shape=st.sampled_from(shapes.ALL),
    metric=st.sampled_from([*FILTERED, "cosine", "correlation", "sqeuclidean"]),
    n_rows=st.integers(2, 1200),
    width=st.integers(1, 70),
    k=st.integers(1, 40),
    own=st.booleans(),
)
def test_any_size(seed, shape, metric, n_rows, width, k, own):
    own = own and n_rows < 300
    rows = shape(np.random.default_rng(seed), n_rows + 9, width)
    queries = None if own else rows[n_rows - 2 :]
    assert_like_full_matrix(rows[:n_rows], queries, min(k, n_rows - own), metric)


@pytest.mark.parametrize("width", [1, 31, 32, 33, 1100])
def test_hamming_on_rows_that_seem_to_be_bits(width):
    rng = np.random.default_rng(width)
    rows = rng.integers(0, 2, (1230, width), np.uint8)
    rows[1201:1210], rows[1:5] = 1 - rows[:9], 2 * rows[1:5]
    expected = naive.nearest(naive.distances(rows[1200:], rows[:1200], "hamming"), 8)
    assert_same(Index(rows[:1200], "hamming").search(rows[1200:], 8), expected)


def test_a_guessed_bound_that_falls_short_loses_nothing(monkeypatch):
    rows = shapes.normal(np.random.default_rng(5), 3000, 6)
    for guess in (0.0, 1.7, np.nan):
        monkeypatch.setattr(CpuEngine, "_guess", lambda *_, guess=guess: np.full(50, guess))
        assert_like_full_matrix(rows[50:], rows[:50], 200)


@pytest.mark.parametrize("metric", FILTERED)
def test_very_wide_rows(metric):
    rows = shapes.extreme_codes(np.random.default_rng(2), 48, 150_000).astype(np.float32)
    assert_like_full_matrix(rows[:40], rows[40:], 3, metric)


@pytest.mark.parametrize("width", [2, 30])
def test_threads_and_batches_do_not_change_the_answer(width):
    rng = np.random.default_rng(3)
    points, queries = (
        shapes.whole_numbers(rng, 20_000, width),
        shapes.whole_numbers(rng, 900, width),
    )
    expected = naive.nearest(naive.distances(queries[:100], points), 9)
    for threads in (1, 2, 7):
        index = Index(points, threads=threads)
        found, rows = index.search(queries, 9)
        assert_same((found[:100], rows[:100]), expected)
        assert_same(index.search(queries[-1], 9), (found[-1:], rows[-1:]))


@pytest.mark.parametrize("shape", [shapes.normal, shapes.whole_numbers])
@pytest.mark.parametrize("radius", [0, 10, 30, np.inf])
def test_a_radius_may_hold_any_number_of_rows(shape, radius):
    rng = np.random.default_rng(4)
    points, queries = np.rint(10 * shape(rng, 6000, 3)), np.rint(10 * shape(rng, 12, 3))
    expected = naive.within(naive.distances(queries, points), radius)
    index = Index(points)
    assert pairs_of(index.within(queries, radius)) == expected
    by_row = [sorted(pairs, key=lambda pair: pair[1]) for pairs in expected]
    assert pairs_of(index.within(queries, radius, order="row")) == by_row


@pytest.mark.parametrize("metric", FILTERED)
@pytest.mark.parametrize(("n_rows", "n_queries"), [(1, 3), (128, 256), (129, 5), (60, 257), (9, 0)])
def test_a_radius_among_few_rows_on_each_side_of_the_shortcut(metric, n_rows, n_queries):
    rng = np.random.default_rng(n_rows)
    points, queries = shapes.whole_numbers(rng, n_rows, 5), shapes.whole_numbers(rng, n_queries, 5)
    radius, index = 0.6 if metric == "hamming" else 3, Index(points, metric)
    expected = naive.within(naive.distances(queries, points, metric), radius)
    points += 1  # The index has its own copy.
    assert pairs_of(index.within(queries, radius)) == expected
    by_row = [sorted(pairs, key=lambda pair: pair[1]) for pairs in expected]
    assert pairs_of(index.within(queries, radius, order="row")) == by_row
