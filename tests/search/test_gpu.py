"""The GPU gives the CPU's answers, bit for bit.

Each test that takes a `device` also runs on the CPU, on fewer rows, so that it cannot go stale
where there is no GPU.
"""

import pickle
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import naive
import numpy as np
import pytest
import shapes
from checks import assert_like_full_matrix, assert_same
from processes import run

import nearkin
from nearkin import Index

METRICS = ["euclidean", "cosine", "manhattan"]
# Limits in `engines.gpu` that some tests lower, to reach what only huge inputs would.
FEW_NOTES = {"shard._PROGRAMS": 1, "shard._PAIRS_AT_ONCE": 2**20}
LITTLE_MEMORY = {"engine._free_bytes": lambda device: 2**24}


class Cpu:
    name = "cpu"

    def rows(self, on_gpu):
        """How many rows to test with."""
        return min(on_gpu, 1100)

    def tensor(self, rows):
        return rows.copy()

    def array(self, tensor):
        return tensor

    def lower(self, limits):
        pass

    @contextmanager
    def working_on_gpu(self, expected):
        yield

    def expected(self, points, queries, k, metric):
        matrix = nearkin.distances(points if queries is None else queries, points, metric)
        return naive.nearest(matrix, k, skip_own=queries is None)


class Gpu:
    name = "cuda"

    def __init__(self, torch, monkeypatch):
        self.torch = torch
        self.monkeypatch = monkeypatch

    def rows(self, on_gpu):
        return on_gpu

    def tensor(self, rows):
        return self.torch.tensor(rows, device="cuda")

    def array(self, tensor):
        assert tensor.is_cuda
        return tensor.cpu().numpy()

    def lower(self, limits):
        for name, value in limits.items():
            self.monkeypatch.setattr(f"nearkin.search.engines.gpu.{name}", value)

    @contextmanager
    def working_on_gpu(self, expected):
        """Check whether the GPU's memory is used meanwhile."""
        self.torch.cuda.reset_peak_memory_stats()
        before = self.torch.cuda.memory_allocated()
        yield
        assert (self.torch.cuda.max_memory_allocated() > before) == expected

    def expected(self, points, queries, k, metric):
        return Index(points, metric).search(queries, k)


@pytest.fixture(params=["cpu", "cuda"])
def device(request, monkeypatch):
    if request.param == "cpu":
        return Cpu()
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return Gpu(torch, monkeypatch)


@pytest.fixture
def no_fallback(monkeypatch):
    """Send even small and narrow searches to the GPU."""
    monkeypatch.setattr("nearkin.search.engines.cuda._GPU_LATENCY", 0)
    monkeypatch.setattr("nearkin.search.engines.cuda._TREE_COLUMNS", 0)


def assert_exact(device, points, queries, k, metric="euclidean", on_gpu=True):
    index = Index(points, metric, device=device.name)
    with device.working_on_gpu(on_gpu):
        found = index.search(queries, k)
    assert_same(found, device.expected(points, queries, k, metric))


def test_asking_for_a_missing_gpu_names_the_remedy(monkeypatch):
    with pytest.raises(ValueError, match="use device='cpu'"):
        Index([[1.0]], device="cuda:99")
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ValueError, match=r"pip install 'nearkin\[gpu\]'"):
        Index([[1.0]], device="cuda")


def test_the_gpu_modules_import_and_have_the_limits_that_tests_lower():
    run(
        f"""
        import operator, sys
        from unittest.mock import MagicMock
        for name in "torch torch.nn.functional triton triton.language".split():
            sys.modules[name] = MagicMock()
        sys.modules["triton.tools.tensor_descriptor"] = MagicMock()
        import nearkin.search.engines.gpu.engine
        operator.attrgetter(*{[*FEW_NOTES, *LITTLE_MEMORY]!r})(nearkin.search.engines.gpu)
        """
    )


def test_a_gpu_is_chosen_by_its_number(monkeypatch, tmp_path):
    """Rows this narrow stay on the CPU, so PyTorch is only asked which GPUs there are."""

    def parsed(name, number=None):
        return SimpleNamespace(index=int(name.partition(":")[2] or number))

    cuda = SimpleNamespace(
        is_available=lambda: True,
        device_count=lambda: 2,
        get_device_capability=[(7, 5), (8, 0)].__getitem__,
        get_device_name=["Tesla T4", "A100"].__getitem__,
    )
    monkeypatch.setattr("nearkin.search.engines.cuda.sys", SimpleNamespace(platform="linux"))
    tensor = type("Tensor", (), {})
    torch = SimpleNamespace(cuda=cuda, device=parsed, Tensor=tensor, __version__="0")
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setitem(sys.modules, "triton", SimpleNamespace())
    X = shapes.whole_numbers(np.random.default_rng(0), 200, 3)
    assert_like_full_matrix(X, X[:9], 3, device="cuda:1")
    Index(X, device="cuda:1").save(tmp_path / "index")
    assert nearkin.load(tmp_path / "index", device="cuda:1").device == "cuda:1"
    for kind, method in [
        (nearkin.KNeighborsClassifier, "predict"),
        (nearkin.RadiusNeighborsRegressor, "predict"),
        (nearkin.KNNImputer, "transform"),
    ]:
        models = [kind(device=name).fit(X, X[:, 0]) for name in ("cuda:1", "cpu")]
        np.testing.assert_array_equal(*(getattr(model, method)(X) for model in models))
    with pytest.raises(ValueError, match="finds 2"):
        Index(X, device="cuda:2")
    with pytest.raises(ValueError, match=r"capability 8\.0 or more, but Tesla T4 has 7\.5"):
        Index(X, device="cuda:0")


def test_other_systems_than_linux_are_told_so(monkeypatch):
    monkeypatch.setattr("nearkin.search.engines.cuda.sys", SimpleNamespace(platform="win32"))
    with pytest.raises(ValueError, match=r"needs Linux.*win32.*device='cpu'"):
        Index([[0.0]], device="cuda")


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", shapes.ALL)
@pytest.mark.parametrize("width", [3, 128, 200])
def test_every_shape_of_data(device, no_fallback, metric, shape, width):
    n_rows = device.rows(60_000)
    rows = shape(np.random.default_rng(width), n_rows + n_rows // 200, width)
    assert_exact(device, rows[:n_rows], rows[n_rows - 10 :], 10, metric)
    assert_like_full_matrix(rows[:900], rows[-20:], 3, metric, device=device.name)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shift", [3, 100, 1e6, 1e18, 1e150])
def test_queries_from_elsewhere(device, no_fallback, metric, shift):
    rng = np.random.default_rng(1)
    points = rng.normal(size=(device.rows(20_000), 128))
    assert_exact(device, points, shift * rng.normal(size=(50, 128)), 5, metric)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("n_rows", [1, 2, 63, 64, 65, 127, 128, 129, 255, 256, 257])
@pytest.mark.parametrize("width", [3, 200])
def test_whole_numbers_equal_the_formula_around_each_tile_edge(
    device, no_fallback, metric, n_rows, width
):
    rng = np.random.default_rng(n_rows)
    points = shapes.whole_numbers(rng, n_rows, width)
    queries = shapes.whole_numbers(rng, n_rows, width)
    expected = naive.nearest(naive.distances(queries, points, metric), n_rows)
    assert_same(Index(points, metric, device=device.name).search(queries, n_rows), expected)


@pytest.mark.parametrize("shape", [shapes.normal, shapes.duplicates, shapes.clusters])
@pytest.mark.parametrize("k", [1, 100, 1024])
def test_each_row_against_the_others(device, no_fallback, shape, k):
    assert_exact(device, shape(np.random.default_rng(k), device.rows(6000), 128), None, k)


def test_queries_whose_notes_overflow_go_again(device, no_fallback):
    device.lower(FEW_NOTES)
    rng = np.random.default_rng(2)
    n_rows = device.rows(400_200)
    rows = rng.normal(size=(n_rows, 3)) * 1e-3 + rng.integers(0, 2, (n_rows, 1))
    assert_exact(device, rows[:-200], rows[-200:], 2)


@pytest.mark.parametrize("dtype", ["f4", "f2", "u1", "i1", "i8"])
def test_any_stored_type(device, no_fallback, dtype):
    values = np.random.default_rng(3).random((device.rows(5100), 128)) * 200
    rows = (values if dtype == "u1" else values - 100).astype(dtype)
    assert_exact(device, rows[:-100], rows[-100:], 4)


@pytest.mark.parametrize("metric", METRICS)
def test_rows_that_do_not_fit_stream_through(device, no_fallback, metric):
    device.lower(LITTLE_MEMORY)
    points = shapes.whole_numbers(np.random.default_rng(4), device.rows(9000), 128)
    assert_exact(device, points, points[:300], 1024, metric)
    assert_exact(device, points, None, 3, metric)


@pytest.mark.parametrize("width", [3, 128])
def test_tensors_in_give_tensors_out(device, width):
    rows = shapes.normal(np.random.default_rng(5), device.rows(5000), width).astype(np.float32)
    tensor = device.tensor(rows)
    index = Index(tensor, device=device.name)
    tensor[:] = 0
    for asked, plain in ((device.tensor(rows[:50]), rows[:50]), (None, None)):
        found = [device.array(part) for part in index.search(asked, 3)]
        assert_same(found, Index(rows).search(plain, 3))
    assert_same(index.search(rows[:9], 3), Index(rows).search(rows[:9], 3))
    assert_same(pickle.loads(pickle.dumps(index)).search(rows[:9], 3), index.search(rows[:9], 3))


@pytest.mark.parametrize(
    ("n_rows", "width", "metric"),
    [(200_000, 3, "euclidean"), (300, 20, "euclidean"), (20_000, 128, "chebyshev")],
)
def test_the_cpu_takes_what_it_does_sooner(device, n_rows, width, metric):
    points = np.random.default_rng(6).random((device.rows(n_rows), width))
    assert_exact(device, points, points[:50], 3, metric, on_gpu=False)


def test_bad_values_are_refused(device, no_fallback):
    rows = np.ones((50, 128))
    index = Index(rows, device=device.name)
    rows[7, 9] = np.nan
    with pytest.raises(ValueError, match="points contains NaN in row 7, column 9"):
        Index(device.tensor(rows), device=device.name)
    with pytest.raises(ValueError, match="queries contains NaN in row 7, column 9"):
        index.search(rows)


def test_estimators_take_the_device(device, no_fallback):
    rng = np.random.default_rng(7)
    X = rng.normal(size=(device.rows(3000), 128))
    y = rng.normal(size=len(X))
    model = nearkin.KNeighborsRegressor(device=device.name).fit(X, y)
    with device.working_on_gpu(True):
        found = model.predict(X + 1)
    _, rows = device.expected(X, X + 1, 5, "euclidean")
    np.testing.assert_allclose(found, y[rows].mean(axis=1), atol=1e-14)
