"""With an empty cache, small jobs are measured pair by pair, and get the compiled search's bits."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from itertools import count

import naive
import numpy as np
import pytest
import shapes
from checks import assert_same, pairs_of
from hypothesis import given, settings
from hypothesis import strategies as st
from processes import run
from scipy import sparse

from nearkin import Index, load
from nearkin.search.engines import cpu, scan
from nearkin.search.runtime import first_run

SPARSE_METRICS = ["euclidean", "sqeuclidean", "manhattan", "cosine", "dot"]
OPTIONS = {
    "minkowski": {"p": 1.5, "w": np.arange(11)},
    "seuclidean": {"V": np.arange(1, 12)},
    "mahalanobis": {"VI": np.eye(11) + 0.3},
    "mixed": {"levels": [0, 4] * 5 + [0]},
}


@contextmanager
def uncompiled(seconds=None):
    """As if the cache were empty. Without `seconds`, only a scan may answer."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(first_run, "COMPILE_SECONDS", seconds or np.inf)
        budget = first_run.CompileBudget(None)
        patch.setattr(scan, "compile_budget", lambda *_: budget)
        patch.setattr(scan, "_VALUES_AT_ONCE", 50_000)
        if seconds is None:
            patch.delattr(cpu.CpuEngine, "_jobs")
        token = first_run.eager.set(False)
        try:
            yield patch
        finally:
            first_run.eager.reset(token)


def as_bytes(answer):
    parts = (answer.data, answer.indices, answer.indptr) if sparse.issparse(answer) else answer
    return [(part.dtype, part.shape, part.tobytes()) for part in parts]


def answers(points, queries, k, metric, **options):
    """What an index says to each kind of request, before and after it has changed."""
    n_rows = points.shape[0]
    index = Index(points[: n_rows - 9], metric, **options)
    radii = np.nan_to_num(index.search(queries, k)[0][:, -1], nan=np.inf, posinf=np.inf)
    found = [index.search(k=k), index.within(radius=radii[0])]
    found += [index.search(k=k, max_distance=radii[0]), index.pairs(radii[0])]
    found += [[index.count(radius=radii[0])], index.search(queries[:1], k)]
    index.add(points[n_rows - 9 :])
    index.remove([3, 20])
    allowed = np.arange(n_rows) % 4 > 0
    groups = np.arange(n_rows) % 5
    grouped = {"groups": groups, "query_groups": groups[: queries.shape[0]]}
    found.append(index.search(queries, k, max_distance=radii, same_group=True, **grouped))
    found += [index.pairs(radii[0]), [index.count(radius=radii[0], groups=groups)]]
    for filters in ({}, {"allowed": allowed}, grouped, {"allowed": allowed, **grouped}):
        found.append(index.search(queries, k, **filters))
        found.append([index.count(queries, radii, **filters)])
        found.append(index.within(queries, radii, **filters))
    found += [index.search(k=k, groups=groups), index.within(queries, radii, order="row")]
    return [as_bytes(answer) for answer in found]


def assert_scan_changes_nothing(points, queries, k, metric, **options):
    compiled = answers(points, queries, k, metric, **options)
    with uncompiled():
        assert answers(points, queries, k, metric, **options) == compiled


@pytest.mark.parametrize("metric", naive.FORMULAS)
def test_each_metric_gives_the_same_bits(metric):
    rng = np.random.default_rng(0)
    rows = rng.integers(-2, 3, (330, 2 if metric == "haversine" else 11)) * 0.7
    if metric == "nan_euclidean":
        rows[rng.random(rows.shape) < 0.8] = np.nan
    assert_scan_changes_nothing(rows[:300], rows[300:], 7, metric, **OPTIONS.get(metric, {}))


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**32),
    shape=st.sampled_from(shapes.ALL),
    metric=st.sampled_from(SPARSE_METRICS),
    width=st.integers(1, 30),
    k=st.integers(1, 40),
    forms=st.tuples(*[st.sampled_from([np.asarray, sparse.csr_array])] * 2),
)
def test_any_rows_dense_or_sparse_give_the_same_bits(seed, shape, metric, width, k, forms):
    rng = np.random.default_rng(seed)
    rows = shape(rng, 170, width) * (rng.random((170, width)) < 0.4)
    assert_scan_changes_nothing(forms[0](rows[:150]), forms[1](rows[150:]), k, metric)


def test_a_scan_equals_the_reference_and_keeps_its_own_copy(tmp_path):
    rows = shapes.whole_numbers(np.random.default_rng(1), 400, 5).astype(np.float32)
    matrix = naive.distances(rows, rows)
    with uncompiled():
        index = Index(rows)
        rows += 1
        assert_same(index.search(k=399), naive.nearest(matrix, 399, skip_own=True))
        assert pairs_of(index.within(radius=2)) == naive.within(matrix, 2, skip_own=True)
        assert index.search(np.empty((0, 5)), 2)[1].shape == (0, 2)
        assert index.within(np.empty((0, 5))).shape == (0, 400)
        assert index.points.dtype == np.float32
        index.save(tmp_path / "index")
    assert_same(load(tmp_path / "index").search(k=3), naive.nearest(matrix, 3, skip_own=True))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_scan_names_the_faulty_row(form):
    rows = np.ones((300, 4))
    with uncompiled():
        index = Index(form(rows))
        rows[250, 2] = np.nan
        with pytest.raises(ValueError, match="queries contains NaN in row 250, column 2"):
            index.search(form(rows))
        with pytest.raises(ValueError, match="points contains NaN in row 250, column 2"):
            Index(form(rows))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("calls", [[200], [1] * 9], ids=["one long job", "many short jobs"])
def test_the_search_is_compiled_once_scans_would_cost_as_much(form, calls):
    rows = shapes.whole_numbers(np.random.default_rng(2), 300, 4)
    with uncompiled(seconds=5) as patch:
        patch.setattr(scan, "thread_time", count().__next__)  # Each block takes a second.
        index = Index(form(rows))
        engine = index._snapshot.segments[0].engine
        assert engine._scan
        for size in calls:
            told = []
            found = index.search(rows[:size], 3, progress=lambda *done, to=told: to.append(done))
            assert_same(found, naive.nearest(naive.distances(rows[:size], rows), 3))
            assert told[-1] == (size, size)
        assert not engine._scan


def test_threads_share_an_index_while_its_scan_ends():
    rows = shapes.whole_numbers(np.random.default_rng(3), 2000, 6)
    expected = naive.nearest(naive.distances(rows[:40], rows), 3)
    with uncompiled(seconds=30) as patch, ThreadPoolExecutor(6) as pool:
        patch.setattr(scan, "thread_time", count().__next__)
        index = Index(rows)
        calls = [
            pool.submit(copy_context().run, index.search, rows[i : i + 2], 3)
            for i in range(0, 40, 2)
            for _ in range(3)
        ]
        found = zip(*(call.result() for call in calls[::3]), strict=True)
        assert_same([np.vstack(parts) for parts in found], expected)
    assert not index._snapshot.segments[0].engine._scan


def test_short_runs_add_up(tmp_path, monkeypatch):
    with uncompiled(seconds=4):
        for _ in range(3):
            budget = first_run.CompileBudget(tmp_path / "ledger")
            assert budget.covers()
            for _ in range(150):
                budget.spend(0.01)
        assert not first_run.CompileBudget(tmp_path / "ledger").covers()
        (tmp_path / "ledger").write_bytes(b"\xff damaged")
        assert first_run.CompileBudget(tmp_path / "ledger").covers()
        first_run.CompileBudget(tmp_path / "no folder" / "ledger").spend(1)


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
def test_an_empty_cache_is_filled_only_when_that_pays_and_a_terminal_is_told(tmp_path):
    code = """
        import os, sys, numpy, nearkin
        from scipy.sparse import csr_array
        from nearkin.search.runtime import first_run
        first_run.COMPILE_SECONDS = {}
        screen, terminal = os.openpty()
        sys.stderr = open(terminal, "w")
        index = nearkin.Index(csr_array(numpy.arange(500.0)[:, None]))
        print(index.search([7.2], 2)[1], index._snapshot.segments[0].engine._scan is not None)
        print("end", file=sys.stderr, flush=True)
        print(os.read(screen, 9).split()[0].decode())
        """
    place = {"NUMBA_CACHE_DIR": str(tmp_path), "NEARKIN_EAGER_COMPILE": ""}
    assert run(code.format(60), **place) == "[[7 8]] True\nend\n"
    assert not list(tmp_path.rglob("search.find*.nbc"))
    assert run(code.format(0), **place) == "[[7 8]] False\nCompiling\n"
    assert run(code.format(60), **place) == "[[7 8]] False\nend\n"
