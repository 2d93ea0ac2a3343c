"""The sparse search's bounds drop no neighbour, however the columns are held."""

import naive
import numpy as np
import pytest
from checks import assert_like_full_matrix, assert_same, pairs_of
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import sparse

from nearkin import Index, distances

METRICS = ["euclidean", "sqeuclidean", "manhattan", "cosine", "dot"]


def words(rng, n, width=400, length=8):
    """Unit rows whose columns follow Zipf's law, so that some are common and most are listed."""
    columns = (width ** rng.random((n, length))).astype(int) - 1
    rows = np.zeros((n, width))
    np.put_along_axis(rows, columns, np.log(columns + 2), axis=1)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def rare_words(rng, n):
    return np.eye(300)[rng.integers(0, 300, (2, n))].sum(0) / 2**0.5


def signed_words(rng, n):
    return words(rng, n) * rng.choice([-1, 1], (n, 400))


def counts(rng, n):
    return np.ceil(words(rng, n) * rng.integers(1, 9, (n, 1)))


def nearly_equal_words(rng, n):
    return words(rng, 5)[rng.integers(0, 5, n)] * rng.normal(1, 1e-5, (n, 400))


def z_scores(rng, n):
    return rng.standard_t(3, (n, 3))


def timestamps(rng, n):
    return 1.7e9 + rng.integers(0, 5, (n, 1))


def years(rng, n):
    return rng.normal(2000, 5, (n, 2)).round() * (rng.random((n, 2)) < 0.95)


def labels(rng, n):
    return np.eye(4)[rng.integers(0, 4, n)]


def embedding(rng, n):
    return rng.normal(0, 0.1, (n, 70))


def whole_numbers(rng, n):
    return rng.integers(-1, 2, (n, 12)) * (rng.random((n, 12)) < 0.2)


def emptied(rng, rows):
    return rows * (rng.random((len(rows), 1)) < 0.8)


def copied(rng, rows):
    return rows[rng.integers(0, len(rows) // 3 + 1, len(rows))]


def weighted(rng, rows):
    return rows * rng.lognormal(0, 1, (len(rows), 1))


def with_extreme_rows(rng, rows):
    return rows * 10.0 ** rng.choice([0] * 12 + [-310, -160, -58, 11, 150, 290], (len(rows), 1))


def with_extreme_cells(rng, rows):
    return rows * 10.0 ** rng.choice([0] * 60 + [-320, -200, -40, 10], rows.shape)


PARTS = [
    words, rare_words, signed_words, counts, nearly_equal_words,
    z_scores, timestamps, years, labels, embedding, whole_numbers,
]  # fmt: skip
CHANGES = [emptied, copied, weighted, with_extreme_rows, with_extreme_cells]


@settings(max_examples=150)
@example(
    metric="cosine",
    parts=[rare_words],
    changes=[with_extreme_rows],
    scale=1,
    n_rows=129,
    k=10,
    seed=617,
)
@given(
    metric=st.sampled_from(METRICS),
    parts=st.lists(st.sampled_from(PARTS), min_size=1, max_size=3),
    changes=st.lists(st.sampled_from(CHANGES), max_size=2, unique=True),
    scale=st.sampled_from([1, 1, 1, 1e-150, 1e150]),
    n_rows=st.sampled_from([1, 20, 128, 129, 700, 1500]),
    k=st.sampled_from([1, 3, 10, 200]),
    seed=st.integers(0, 2**32),
)
def test_any_mix_of_columns(metric, parts, changes, scale, n_rows, k, seed):
    rng = np.random.default_rng(seed)
    rows = np.hstack([part(rng, n_rows + 12) for part in parts]) * scale
    with np.errstate(over="ignore"):
        for change in changes:
            rows = change(rng, rows).clip(-1e300, 1e300)
    points, queries = rows[12:], rows[:12]
    k = min(k, n_rows)
    matrix = distances(queries, points, metric)  # The dense rows' formula.
    expected = naive.nearest(matrix, k)
    index = Index(sparse.csr_array(points), metric)
    assert_same(index.search(sparse.csr_array(queries), k), expected)
    # A radius that a row just meets shows any bound that is too tight for that row.
    radii = expected[0][:, -1]
    assert pairs_of(index.within(queries, radii)) == naive.within(matrix, radii)
    allowed = rng.random(n_rows) < 0.5
    if allowed.sum() >= k:
        near, places = naive.nearest(matrix[:, allowed], k)
        assert_same(index.search(queries, k, allowed=allowed), (near, allowed.nonzero()[0][places]))


@pytest.mark.parametrize("metric", ["sqeuclidean", "manhattan", "dot"])
def test_whole_numbers_tie_as_in_the_naive_search(metric):
    rng = np.random.default_rng(0)
    rows = np.hstack([counts(rng, 600), 20 * labels(rng, 600), whole_numbers(rng, 600)])
    rows = copied(rng, emptied(rng, rows))
    expected = naive.nearest(naive.distances(rows, rows, metric), 7, skip_own=True)
    assert_same(Index(sparse.csr_array(rows), metric).search(k=7), expected)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "dot"])
@pytest.mark.parametrize("with_numbers", [False, True])
def test_rows_in_several_blocks_with_terms_skipped(metric, with_numbers):
    rng = np.random.default_rng(0)
    n_rows = 140_000
    columns = (3000 ** rng.random((n_rows, 6))).astype(int).ravel() - 1
    rows = sparse.csr_array((np.log(columns + 2), (np.arange(len(columns)) // 6, columns)))
    rows = sparse.diags_array(1 / np.sqrt((rows * rows).sum(1))) @ rows
    if with_numbers:
        rows = sparse.hstack([rows, rng.normal(0, 1, (n_rows, 1))], format="csr")
    assert_like_full_matrix(rows, rows[::14_000], 3, metric)
    expected = naive.nearest(distances(rows[:5], rows, metric), 300)
    assert_same(Index(rows, metric, threads=3).search(rows[:5], 300), expected)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "dot"])
@pytest.mark.parametrize("width", [2000, 6000])
def test_long_rows_that_are_nearly_equal_do_not_overflow_the_sums(metric, width):
    rng = np.random.default_rng(0)
    rows = rng.choice([-1, 1], width) * rng.normal(1, 0.01, (40, width))
    rows[::4] *= -1
    assert_like_full_matrix(sparse.csr_array(rows), None, 4, metric)


@pytest.mark.parametrize("fault", [None, "zero", "short repeat", "long repeat"])
def test_many_entries_in_no_order_are_sorted_and_summed(fault):
    rng = np.random.default_rng(0)
    lengths = np.r_[5, 100, rng.integers(0, 60, 1500)]
    columns = np.concatenate([rng.permutation(300)[:length] for length in lengths])
    values = rng.integers(1, 4, len(columns)).astype(float)
    if fault == "zero":
        values[0] = 0
    elif fault:
        at = 0 if fault == "short repeat" else 5
        columns[at] = columns[at + 3]
    points = sparse.csr_array((values, columns, np.r_[0, lengths.cumsum()]))
    rows = points.toarray()
    expected = naive.nearest(naive.distances(rows[:20], rows, "sqeuclidean"), 5)
    assert_same(Index(points, "sqeuclidean").search(rows[:20], 5), expected)
    assert not points.has_sorted_indices


@pytest.mark.parametrize("k", [6, 10, 14, 18, 22])
def test_rows_whose_bounds_differ_in_the_last_place_are_found_once(k):
    rng = np.random.default_rng(k)
    n_rows = 6000
    weights = np.full(n_rows, 2.0)
    weights[::128] = 1 + 1e-6 * (np.arange(47) // 4)  # One near row in each strip.
    own_word = sparse.diags_array(weights)
    rows = sparse.hstack([own_word, np.full((n_rows, 1), 5.0)], format="csr")
    queries = sparse.hstack([sparse.csr_array((30, n_rows)), rng.random((30, 1)) / 20])
    assert_like_full_matrix(rows, queries, k)
