"""Bounding each pair once changes no answer. test_processes.py reruns these on each path."""

import naive
import numpy as np
import pytest
import shapes
from checks import assert_same
from hypothesis import given, settings
from hypothesis import strategies as st

from nearkin import Index, distances
from nearkin.search.engines import cpu, graph


def watch(patch):
    """A list that gets, for each search with pairs bounded once, the rows that it left unproven."""
    unproven = []

    def search(*arguments):
        unproven.append(graph.search_pairs_once(*arguments))
        return unproven[-1]

    patch.setattr(cpu, "search_pairs_once", search)
    return unproven


def assert_graph_is_exact(points, k, metric, length, threads=2):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu, "shortlist_length", lambda *_: length)
        patch.setattr(graph, "_NEAR_ROWS", 64)
        patch.setattr(graph, "_GROUP_ROWS", 200)
        unproven = watch(patch)
        found = Index(points, metric, threads=threads).search(k=k)
    assert_same(found, naive.nearest(distances(points, metric=metric), k, skip_own=True))
    return len(unproven[0])


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
@pytest.mark.parametrize("shape", shapes.ALL)
def test_every_shape_of_data(metric, shape):
    assert_graph_is_exact(shape(np.random.default_rng(0), 1100, 20), 5, metric, 16)


@settings(max_examples=50)
@given(
    seed=st.integers(0, 2**32),
    shape=st.sampled_from(shapes.ALL),
    metric=st.sampled_from(["euclidean", "sqeuclidean", "correlation", "dot"]),
    n_rows=st.integers(500, 900),
    width=st.integers(5, 70),
    k=st.integers(1, 30),
    length=st.integers(2, 70),
    threads=st.integers(1, 4),
)
def test_any_size(seed, shape, metric, n_rows, width, k, length, threads):
    points = shape(np.random.default_rng(seed), n_rows, width)
    points[::7] = points[1]
    assert_graph_is_exact(points, k, metric, length, threads)


@pytest.mark.parametrize("metric", ["euclidean", "dot"])
def test_only_rows_whose_shortlist_is_too_short_are_searched_again(metric):
    points = shapes.normal(np.random.default_rng(1), 1500, 30)
    assert assert_graph_is_exact(points, 10, metric, 40) == 0
    assert 0 < assert_graph_is_exact(points, 10, metric, 12) < len(points)


@pytest.mark.parametrize(
    ("shape", "metric", "chosen"),
    [
        (shapes.normal, "euclidean", True),
        (shapes.normal, "cosine", True),
        (shapes.normal, "dot", True),
        (shapes.clusters, "euclidean", False),
        (shapes.low_rank, "euclidean", False),
        (shapes.duplicates, "euclidean", False),
    ],
)
def test_it_is_chosen_where_the_scan_is_most_of_the_work(monkeypatch, shape, metric, chosen):
    points = shape(np.random.default_rng(2), 9000, 128).astype(np.float32)
    unproven = watch(monkeypatch)
    told = []
    found = Index(points, metric, threads=2).search(k=2, progress=lambda *now: told.append(now))
    assert len(unproven) == chosen
    assert told[-1] == (len(points), len(points))
    matrix = distances(points[:50], points, metric)
    np.fill_diagonal(matrix, np.inf)
    assert_same((found[0][:50], found[1][:50]), naive.nearest(matrix, 2))
