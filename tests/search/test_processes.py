"""What only a fresh process can show."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from processes import TESTS, finish, run, start

import nearkin
from nearkin.search.kernels.simd.byte_math import INSTRUCTION_SET

NARROWER = {
    "avx512-vnni": ["avx2", "portable"],
    "avx2": ["portable"],
    "portable": [],
}[INSTRUCTION_SET]
LAYOUT_TEST = "test_the_cache_changes_only_with_its_layout_number"
TARGETS = {
    "avx2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"},
    "portable": {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
}


@pytest.mark.parametrize("path", NARROWER)
def test_each_narrower_instruction_set_is_exact_and_gives_the_same_bits(path):
    digest = """
        import hashlib, numpy, nearkin
        rows = numpy.random.default_rng(0).random((900, 77))
        for metric in ("euclidean", "manhattan", "cosine", "dot"):
            found = nearkin.Index(rows, metric).search(k=5)
            print(hashlib.sha256(found[0].tobytes() + found[1].tobytes()).hexdigest())
        """
    assert run(digest, **TARGETS[path]) == run(digest)
    run(
        f"""
        import sys, pytest
        from nearkin.search.kernels.simd.byte_math import INSTRUCTION_SET
        assert INSTRUCTION_SET == {path!r}
        tests = {str(TESTS / "search/test_exactness.py")!r}
        projected = {str(TESTS / "search/test_projection.py")!r}
        graphs = {str(TESTS / "search/test_graph.py")!r}
        sparse = {str(TESTS / "search/test_sparse_bounds.py")!r}
        layout = {str(TESTS / "search/test_released_files.py") + "::" + LAYOUT_TEST!r}
        chosen = [tests, projected, graphs, sparse, layout]
        sys.exit(pytest.main(["-qx", "-p", "no:cacheprovider", *chosen]))
        """,
        **TARGETS[path],
    )


def test_index_loads_no_table_or_model_library(tmp_path):
    loaded = run(
        f"""
        import sys, nearkin
        nearkin.Index([[1.0], [2.0]], path={str(tmp_path / "index")!r})
        nearkin.load({str(tmp_path / "index")!r}).search(k=1)
        print(*sys.modules)
        """
    )
    assert not {"sklearn", "polars", "torch", "dask"} & set(loaded.split())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX processes")
def test_ctrl_c_stops_a_long_search_and_a_forked_child_can_still_search():
    run(
        """
        import os, signal, threading, numpy, nearkin
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rows = numpy.random.default_rng(0).random((600_000, 24))
        index = nearkin.Index(rows, "canberra", threads=2)
        index.search(rows[:2], 1)
        signal.alarm(120)  # All rows against each other would take hours.
        try:
            threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
            index.search(k=1)
            raise SystemExit("the search was not stopped")
        except KeyboardInterrupt:
            pass
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(index.search(rows[:4], 1)[1].ravel().tolist() != [0, 1, 2, 3])
        assert os.waitpid(child, 0)[1] == 0
        """
    )


def test_the_cache_is_used_goes_stale_with_any_kernel_and_is_optional(tmp_path):
    shutil.copytree(
        Path(nearkin.__file__).parent,
        tmp_path / "nearkin",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    code = """
        import nearkin
        from numba.core.event import install_recorder
        with install_recorder("numba:run_pass") as compiling:
            print(nearkin.distances([0, 0], [3, 4]).item(), int(not compiling.buffer))
        """
    place = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert [run(code, **place) for _ in range(2)] == ["5.0 0\n", "5.0 1\n"]
    # The kernel's own file, rows.py, is unchanged. What it calls is in a subfolder.
    kernels = tmp_path / "nearkin/search/kernels"
    with (kernels / "simd/lanes.py").open("a") as callee:
        callee.write("\n")
    assert run(code, **place) == "5.0 0\n"

    # A file where each cache folder would go blocks even the superuser.
    blocked = kernels / "__pycache__"
    shutil.rmtree(blocked, ignore_errors=True)
    blocked.touch()
    place |= dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(blocked))
    assert run(code, **place) == "5.0 0\n"


def test_two_processes_compile_into_one_cache_at_once(tmp_path):
    code = """
        import nearkin
        print(nearkin.distances([0, 0], [3, 4], {!r}).item())
        """
    metrics, answers = ["euclidean", "manhattan"], ["5.0\n", "7.0\n"]
    for _ in range(2):  # The second time they load what the first left.
        both = [start(code.format(metric), NUMBA_CACHE_DIR=str(tmp_path)) for metric in metrics]
        assert [finish(process) for process in both] == answers


def test_a_spawned_process_takes_an_index_that_has_been_searched():
    found = run(
        """
        import multiprocessing, numpy, nearkin
        index = nearkin.Index(numpy.arange(60_000.0)[:, None], threads=2)
        index.search(k=1)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(index.search, ([7.2], 2))[1].tolist())
        """
    )
    assert found == "[[7, 8]]\n"


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_bounds_checking_catches_a_kernel_that_overruns_an_array():
    code = """
        import numpy, resource
        from nearkin.search.kernels.tree.validation import is_permutation
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        is_permutation(numpy.arange(9, dtype="i4")[:8], 9, numpy.zeros(1, "i8"))
        """
    assert "Out of bounds" in finish(start(code, NUMBA_BOUNDSCHECK="1"), -signal.SIGABRT)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_gets_rows_while_a_thread_of_its_parent_was_finding_them():
    run("""
        import os, signal, threading, numpy, nearkin
        from nearkin.search.engines import dense
        index = nearkin.Index(numpy.arange(3000.0).reshape(-1, 3))
        inside, forked = threading.Event(), threading.Event()
        find_positions = dense._positions_of_rows

        def slowly(order):
            dense._positions_of_rows = find_positions
            inside.set()
            forked.wait()
            return find_positions(order)

        dense._positions_of_rows = slowly
        threading.Thread(target=index.get, args=([1],)).start()
        assert inside.wait(60)
        if not (child := os.fork()):
            signal.alarm(20)
            os._exit(index.get([1]).tolist() != [[3, 4, 5]])
        forked.set()
        assert os.waitpid(child, 0)[1] == 0
        """)
