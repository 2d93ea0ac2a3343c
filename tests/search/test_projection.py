"""A projection changes no answer. test_processes.py reruns these on each path."""

import naive
import numpy as np
import pytest
import shapes
from checks import assert_like_full_matrix, assert_same, pairs_of
from hypothesis import given, settings
from hypothesis import strategies as st

import nearkin
from nearkin import Index, distances
from nearkin.archive.container import read_archive, write_archive
from nearkin.search.engines.packing import draw_sample
from nearkin.search.engines.projected import packing
from nearkin.search.engines.projected.axes import projection_onto
from nearkin.search.metrics import find_metric

ROWS, WIDTH = 9000, 100
POINTS, QUERIES = np.split(shapes.curved(np.random.default_rng(0), ROWS + 300, WIDTH), [ROWS])


def screen_of(index):
    return index._snapshot.segments[0].engine.packed.screen


def force_projection(patch, count=15, exact=False):
    """Project any rows: onto a sample's true axes, or onto ones that are far from orthonormal."""

    def choose(points, metric, threads):
        space, sample = draw_sample(points, metric, min(len(points), 64))
        sample = (sample[:-1] * space.unit).clip(-(2.0**48), 2.0**48)
        centre = np.zeros(space.stride) if metric.signed else np.median(sample, axis=0)
        found = np.linalg.svd((sample - centre)[:, : space.width])[2][:count]
        axes = np.zeros((count, space.width), np.float32)
        axes[: len(found)] = found
        if not exact:
            axes[1:] += axes[:-1] / 3
        return space, projection_onto(axes, centre)

    patch.setattr(packing, "choose_projection", choose)


@pytest.fixture(scope="module")
def index():
    index = Index(POINTS)
    assert screen_of(index)
    return index


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "dot"])
@pytest.mark.parametrize("shape", [*shapes.ALL, shapes.curved])
@pytest.mark.parametrize("exact", [False, True])
def test_every_shape_of_data(monkeypatch, metric, shape, exact):
    force_projection(monkeypatch, exact=exact)
    rows = shape(np.random.default_rng(0), 2540, 21 if exact else 70)
    assert_like_full_matrix(rows[:2500], rows[2500:], 7, metric)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    shape=st.sampled_from([*shapes.ALL, shapes.curved]),
    metric=st.sampled_from(["euclidean", "sqeuclidean", "correlation", "dot"]),
    n_rows=st.integers(300, 1500),
    width=st.integers(7, 140),
    count=st.sampled_from([15, 23, 47]),
    n_queries=st.sampled_from([0, 1, 2, 5, 50]),
    k=st.integers(1, 40),
)
def test_any_size(seed, shape, metric, n_rows, width, count, n_queries, k):
    rows = shape(np.random.default_rng(seed), n_rows + n_queries, width)
    with pytest.MonkeyPatch.context() as patch:
        force_projection(patch, count, exact=True)
        if n_queries:
            assert_like_full_matrix(rows[:n_rows], rows[n_rows - 1 : -1], k, metric)
        else:
            assert_like_full_matrix(rows[:300], None, k, metric)


@pytest.mark.parametrize("metric", ["euclidean", "dot"])
@pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-7])
def test_neighbours_that_are_nearer_than_the_projection_is_exact(monkeypatch, metric, gap):
    force_projection(monkeypatch, exact=True)
    random = np.random.default_rng(1)
    flat = random.normal(size=(6, 3)).repeat(500, axis=0) + gap * random.normal(size=(3000, 3))
    rows = flat @ random.normal(size=(3, 300))
    assert_like_full_matrix(rows, rows[::75] * (1 + gap), 3, metric)


@pytest.mark.parametrize("width", [64, 777])
@pytest.mark.parametrize("shape", [shapes.low_rank, shapes.extreme_codes, shapes.mixed_units])
def test_projected_rows_are_within_the_stated_error(shape, width):
    rows = shape(np.random.default_rng(2), 100, width)
    centre = np.pad(rows[0] / 2, (0, -width % 8))
    projection = projection_onto(np.linalg.svd(rows)[2][:31].astype(np.float32) * 1.01, centre)
    metric = find_metric("euclidean", width, {}, sparse=False)
    found = packing.projected_rows(rows, metric, metric.space(width), projection, ("rows", 0), 1)
    axes = projection.axes.reshape(width, -1)[:, :31].astype(float)
    assert np.linalg.norm(axes, 2) ** 2 <= 1 - 2**-7
    offsets = rows - centre[:width]
    lengths = np.linalg.norm(offsets, axis=1)
    true = np.c_[offsets @ axes, np.sqrt(lengths**2 - ((offsets @ axes) ** 2).sum(axis=1))]
    assert (np.linalg.norm(found - true, axis=1) <= (projection.stretch - 1) * lengths).all()


@pytest.mark.parametrize(
    ("metric", "options"),
    [("euclidean", {}), ("cosine", {}), ("dot", {}), ("seuclidean", {"V": POINTS.var(axis=0)})],
)
@pytest.mark.parametrize("dtype", ["f8", "f2", "i1"])
def test_rows_with_structure_are_projected(metric, options, dtype):
    points, queries = (100 * POINTS).astype(dtype), (100 * QUERIES[:40]).astype(dtype)
    assert screen_of(Index(points, metric, **options))
    assert_like_full_matrix(points, queries, 10, metric, **options)


@pytest.mark.parametrize(
    "shape",
    [shapes.normal, shapes.uniform, shapes.clusters, shapes.duplicates, shapes.mixed_units],
)
def test_rows_that_would_not_gain_are_not(shape):
    assert not screen_of(Index(shape(np.random.default_rng(0), 20_000, WIDTH)))


def test_rows_that_are_all_alike_are_not():
    assert not screen_of(Index(np.ones((ROWS, WIDTH))))


@pytest.mark.parametrize("metric", ["euclidean", "dot"])
@pytest.mark.parametrize("scale", [0, 1e-40, 1, 100, 1e18, 1e150])
def test_queries_from_elsewhere(metric, scale):
    queries = scale * np.random.default_rng(1).normal(size=(10, WIDTH))
    assert_like_full_matrix(POINTS, np.r_[queries, QUERIES[:9]], 5, metric)


def test_batches_threads_and_large_k(index):
    matrix = distances(QUERIES, POINTS)
    assert_same(index.search(QUERIES, 300), naive.nearest(matrix, 300))
    assert_same(Index(POINTS, threads=3).search(QUERIES, 4), naive.nearest(matrix, 4))
    for row in range(5):
        assert_same(index.search(QUERIES[row], 4), naive.nearest(matrix[row : row + 1], 4))


def test_filters_adds_and_removals():
    index = Index(POINTS)
    index.add(QUERIES + 0.01)
    index.remove(np.arange(0, ROWS, 11))
    allowed = np.r_[POINTS[:, 0], QUERIES[:, 0]] > -0.5
    groups, query_groups = np.arange(len(allowed)) % 3, np.arange(len(QUERIES)) % 3
    matrix = distances(QUERIES, np.r_[POINTS, QUERIES + 0.01])
    matrix[:, ~allowed] = matrix[:, :ROWS:11] = matrix[query_groups[:, None] == groups] = np.inf
    filters = {"allowed": allowed, "groups": groups, "query_groups": query_groups}
    assert_same(
        index.search(QUERIES[:30], 6, **filters | {"query_groups": query_groups[:30]}),
        naive.nearest(matrix[:30], 6),
    )
    assert pairs_of(index.within(QUERIES, 2.5, **filters)) == naive.within(matrix, 2.5)


def test_gaps_are_reported_by_their_row(index):
    rows = POINTS.copy()
    rows[7001, 3] = np.inf
    with pytest.raises(ValueError, match="points contains infinity in row 7001, column 3"):
        Index(rows)
    with pytest.raises(ValueError, match="queries contains infinity in row 7001, column 3"):
        index.search(rows)
    with pytest.raises(ValueError, match="queries contains infinity in row 0, column 3"):
        index.search(rows[7001])
    with pytest.raises(ValueError, match="points contains NaN in row 0, column 0"):
        Index(rows * np.nan)


def test_a_file_keeps_the_projection(index, tmp_path):
    index.save(tmp_path / "saved")
    for copy in (
        nearkin.load(tmp_path / "saved"),
        nearkin.load(tmp_path / "saved", mmap=True),
        Index(POINTS, path=tmp_path / "built"),
    ):
        assert screen_of(copy)
        assert_same(copy.search(QUERIES, 5), index.search(QUERIES, 5))


@pytest.mark.parametrize("field", ["width", "centre", "axes", "nodes", "cells", "boxes", "blocks"])
def test_a_projection_that_does_not_fit_its_file_is_refused(index, tmp_path, field):
    index.save(tmp_path / "saved")
    content = read_archive(tmp_path / "saved").content
    screen = content["parts"][0]["cache"]["screen"]
    screen[field] = screen[field] + 8 if field == "width" else screen[field][:-8]
    write_archive(tmp_path / "altered", "Index", content)
    with pytest.raises(ValueError, match="is damaged"):
        nearkin.load(tmp_path / "altered")
