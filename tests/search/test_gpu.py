"""The GPU gives the CPU's answers, bit for bit. All but the first test need one."""

import pickle
import sys

import naive
import numpy as np
import pytest
import shapes
from checks import assert_like_full_matrix, assert_same

import nearkin
from nearkin import Index

METRICS = ["euclidean", "cosine", "manhattan"]


def test_asking_for_a_missing_gpu_names_the_remedy(monkeypatch):
    with pytest.raises(ValueError, match="use device='cpu'"):
        Index([[1.0]], device="cuda:99")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ValueError, match=r"pip install 'nearkin\[gpu\]'"):
        Index([[1.0]], device="cuda")


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("there is no GPU")
    return module


@pytest.fixture
def gpu_only(torch, monkeypatch):
    """Send even small and narrow searches to the GPU."""
    monkeypatch.setattr("nearkin.search.engines.cuda._GPU_LATENCY", 0)
    monkeypatch.setattr("nearkin.search.engines.cuda._TREE_COLUMNS", 0)


def engine_of(index):
    return index._snapshot.plain_engine()


def assert_like_cpu(points, queries, k, metric="euclidean"):
    index = Index(points, metric, device="cuda")
    assert_same(index.search(queries, k), Index(points, metric).search(queries, k))
    assert "_cpu" not in vars(engine_of(index))


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", shapes.ALL)
@pytest.mark.parametrize("width", [3, 128, 200])
def test_every_shape_of_data(gpu_only, metric, shape, width):
    rows = shape(np.random.default_rng(width), 60_300, width)
    assert_like_cpu(rows[:60_000], rows[59_990:], 10, metric)
    assert_like_full_matrix(rows[:900], rows[-20:], 3, metric, device="cuda")


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shift", [3, 100, 1e6, 1e18, 1e150])
def test_queries_from_elsewhere(gpu_only, metric, shift):
    rng = np.random.default_rng(1)
    assert_like_cpu(rng.normal(size=(20_000, 128)), shift * rng.normal(size=(50, 128)), 5, metric)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("n_rows", [1, 2, 63, 64, 65, 127, 128, 129, 255, 256, 257])
@pytest.mark.parametrize("width", [3, 200])
def test_whole_numbers_equal_the_formula_around_each_tile_edge(gpu_only, metric, n_rows, width):
    rng = np.random.default_rng(n_rows)
    points, queries = (
        shapes.whole_numbers(rng, n_rows, width),
        shapes.whole_numbers(rng, n_rows, width),
    )
    expected = naive.nearest(naive.distances(queries, points, metric), n_rows)
    assert_same(Index(points, metric, device="cuda").search(queries, n_rows), expected)


@pytest.mark.parametrize("shape", [shapes.normal, shapes.duplicates, shapes.clusters])
@pytest.mark.parametrize("k", [1, 100, 1024])
def test_each_row_against_the_others(gpu_only, shape, k):
    assert_like_cpu(shape(np.random.default_rng(k), 6000, 128), None, k)


def test_queries_whose_notes_overflow_go_again(gpu_only, monkeypatch):
    monkeypatch.setattr("nearkin.search.engines.gpu.shard._PROGRAMS", 1)
    monkeypatch.setattr("nearkin.search.engines.gpu.shard._PAIRS_AT_ONCE", 2**20)
    rng = np.random.default_rng(2)
    rows = rng.normal(size=(400_200, 3)) * 1e-3 + rng.integers(0, 2, (400_200, 1))
    assert_like_cpu(rows[:400_000], rows[400_000:], 2)


@pytest.mark.parametrize("dtype", ["f4", "f2", "u1", "i1", "i8"])
def test_any_stored_type(gpu_only, dtype):
    rows = (np.random.default_rng(3).random((5100, 128)) * 200 - 100 * (dtype != "u1")).astype(
        dtype
    )
    assert_like_cpu(rows[:5000], rows[5000:], 4)


@pytest.mark.parametrize("metric", METRICS)
def test_rows_that_do_not_fit_stream_through(gpu_only, monkeypatch, metric):
    monkeypatch.setattr("nearkin.search.engines.gpu.engine._free_bytes", lambda device: 2**24)
    points = shapes.whole_numbers(np.random.default_rng(4), 9000, 128)
    assert engine_of(Index(points, metric, device="cuda"))._gpu._resident is None
    assert_like_cpu(points, points[:300], 1024, metric)
    assert_like_cpu(points, None, 3, metric)


@pytest.mark.parametrize("width", [3, 128])
def test_tensors_in_give_tensors_out(torch, width):
    rows = shapes.normal(np.random.default_rng(5), 5000, width).astype(np.float32)
    tensor = torch.tensor(rows, device="cuda")
    index, queries = Index(tensor, device="cuda"), tensor[:50].clone()
    tensor.zero_()
    for asked, plain in ((queries, rows[:50]), (None, None)):
        found = index.search(asked, 3)
        assert all(part.is_cuda for part in found)
        assert_same([part.cpu().numpy() for part in found], Index(rows).search(plain, 3))
    assert_same(index.search(rows[:9], 3), Index(rows).search(rows[:9], 3))
    assert_same(pickle.loads(pickle.dumps(index)).search(rows[:9], 3), index.search(rows[:9], 3))


def test_the_cpu_takes_what_it_does_sooner(torch):
    rng = np.random.default_rng(6)
    for points, metric in [
        (rng.random((200_000, 3)), "euclidean"), (rng.random((300, 20)), "euclidean"),
        (rng.random((20_000, 128)), "chebyshev"),
    ]:  # fmt: skip
        index = Index(points, metric, device="cuda")
        assert_same(index.search(points[:50], 3), Index(points, metric).search(points[:50], 3))
        assert "_gpu" not in vars(engine_of(index))


def test_bad_values_are_refused(gpu_only, torch):
    rows = np.ones((50, 128))
    index = Index(rows, device="cuda")
    rows[7, 9] = np.nan
    with pytest.raises(ValueError, match="points contains NaN in row 7, column 9"):
        Index(torch.tensor(rows, device="cuda"), device="cuda")
    with pytest.raises(ValueError, match="queries contains NaN in row 7, column 9"):
        index.search(rows)


def test_estimators_take_the_device(gpu_only):
    rng = np.random.default_rng(7)
    X, y = rng.normal(size=(3000, 128)), rng.normal(size=3000)
    on_gpu, on_cpu = (
        nearkin.KNeighborsRegressor(device=name).fit(X, y) for name in ("cuda", "cpu")
    )
    assert on_gpu.predict(X + 1).tolist() == on_cpu.predict(X + 1).tolist()
