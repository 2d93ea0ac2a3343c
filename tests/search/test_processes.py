"""What only a fresh process can show."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import nearkin
from nearkin.search.kernels.byte_math import INSTRUCTION_SET

TESTS = Path(__file__).parents[1]
NARROWER = {
    "avx512-vnni": ["avx2", "portable"],
    "avx2": ["portable"],
    "portable": [],
}[INSTRUCTION_SET]
TARGETS = {
    "avx2": {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"},
    "portable": {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
}


def run(code, **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(TESTS), *sys.path])} | variables
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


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
        from nearkin.search.kernels.byte_math import INSTRUCTION_SET
        assert INSTRUCTION_SET == {path!r}
        tests = {str(TESTS / "search/test_exactness.py")!r}
        sys.exit(pytest.main(["-qx", "-p", "no:cacheprovider", tests]))
        """,
        **TARGETS[path],
    )


def test_index_loads_no_table_or_model_library():
    loaded = run(
        """
        import sys, nearkin
        nearkin.Index([[1.0], [2.0]]).search(k=1)
        print(*sys.modules)
        """
    )
    assert not {"sklearn", "polars", "torch"} & set(loaded.split())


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
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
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
    with (tmp_path / "nearkin/search/kernels/lanes.py").open("a") as callee:
        callee.write("\n")
    assert run(code, **place) == "5.0 0\n"

    # A file where each cache folder would go blocks even the superuser.
    blocked = tmp_path / "nearkin/search/kernels/__pycache__"
    shutil.rmtree(blocked, ignore_errors=True)
    blocked.touch()
    place |= dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(blocked))
    assert run(code, **place) == "5.0 0\n"
