"""Inside someone else's process: forks, a main thread that has ended, and a faulty cache."""

import os

import pytest
from processes import run

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX processes")
DISTANCE_AND_SOURCE = """
    import nearkin
    from numba.core.event import install_recorder
    with install_recorder("numba:run_pass") as compiling:
        print(nearkin.distances([0, 0], [3, 4]).item(), "new" if compiling.buffer else "cached")
    """


@pytest.mark.parametrize("threads", [2, None])
def test_a_search_has_its_threads_after_the_main_thread_ends(threads):
    code = f"""
        import threading, numpy, nearkin
        rows = numpy.random.default_rng(0).random((20_000, 16))
        index = nearkin.Index(rows, threads=2)
        def serve():
            threading.main_thread().join()
            index.threads = {threads}
            print((index.search(rows, 1)[1].ravel() == numpy.arange(len(rows))).all())
        threading.Thread(target=serve).start()
        """
    assert run(code) == "True\n"


@needs_fork
def test_a_child_can_add_while_its_parent_is_adding():
    code = """
        import os, signal, threading, nearkin
        from nearkin.search.segments.snapshot import Snapshot
        index = nearkin.Index([[0, 0], [3, 4]])
        began, may_end, with_added = threading.Event(), threading.Event(), Snapshot.with_added
        def slowly(*arguments):
            Snapshot.with_added = with_added
            began.set()
            may_end.wait()
            return with_added(*arguments)
        Snapshot.with_added = slowly
        adding = threading.Thread(target=index.add, args=[[[6, 8]]])
        adding.start()
        began.wait()
        if (child := os.fork()) == 0:
            signal.alarm(120)
            print(index.add([[9, 9]]), index.search([[6, 8]], 1)[1], flush=True)
            os._exit(0)
        os.waitpid(child, 0)
        may_end.set()
        adding.join()
        print(index.points[2])
        """
    assert run(code) == "[2] [[2]]\n[6. 8.]\n"


@needs_fork
def test_a_child_can_compile_though_its_parent_was_compiling():
    code = """
        import os, signal, threading, time
        from numba.core.compiler_lock import global_compiler_lock
        from nearkin import distances
        began = threading.Event()
        def compile_slowly():
            with global_compiler_lock:
                began.set()
                time.sleep(0.3)
        threading.Thread(target=compile_slowly).start()
        began.wait()
        if (child := os.fork()) == 0:
            signal.alarm(120)
            print(distances([0, 0], [3, 4]).item(), flush=True)
            os._exit(0)
        os.waitpid(child, 0)
        """
    assert run(code) == "5.0\n"


@needs_fork
def test_tables_work_in_a_child_until_polars_has_started_and_are_then_refused(tmp_path):
    code = f"""
        import io, os, signal, nearkin
        from nearkin.schema import polars_threads
        table, path = {{"a": [1.5, 2.5, 3.5], "b": ["p", "q", "p"]}}, {str(tmp_path / "model")!r}
        def fit():
            return nearkin.TableRegressor(k=1).fit(table, [10, 20, 30])
        def in_child(work):
            if (child := os.fork()) == 0:
                signal.alarm(300)
                try:
                    print(work(), flush=True)
                except RuntimeError as error:
                    print("spawn" in str(error), flush=True)
                os._exit(0)
            os.waitpid(child, 0)
        in_child(lambda: fit().predict(table))
        model = fit()
        model.save(path)
        polars_threads._PATIENCE = 0.2
        in_child(fit)
        in_child(lambda: model.predict(table))
        in_child(lambda: nearkin.load(path))
        in_child(lambda: nearkin.read_table(io.StringIO("a,b\\\\n1,2\\\\n")))
        """
    assert run(code) == "[10. 20. 30.]\n" + "True\n" * 4


def flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 255]) + content[middle + 1 :]


def test_a_damaged_cache_is_mended(tmp_path):
    place = {"NUMBA_CACHE_DIR": str(tmp_path)}
    run(DISTANCE_AND_SOURCE, **place)
    for pattern, damage in [("*.nb[ic]", lambda content: b""), ("*.nbc", flipped)]:
        for path in tmp_path.rglob(pattern):
            path.write_bytes(damage(path.read_bytes()))
        assert run(DISTANCE_AND_SOURCE, **place) == "5.0 new\n"
    assert run(DISTANCE_AND_SOURCE, **place) == "5.0 cached\n"


def test_a_full_disk_only_costs_a_compile_and_a_read_only_cache_is_read(tmp_path):
    # Permissions would not stop the superuser.
    refusing = """
    import errno, os, tempfile
    def refuse(*arguments, **keywords):
        raise OSError(errno.ENOSPC, "cannot write")
    """
    full = refusing + "os.replace = refuse" + DISTANCE_AND_SOURCE
    read_only = refusing + "tempfile.TemporaryFile = os.replace = refuse" + DISTANCE_AND_SOURCE
    place = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "XDG_CACHE_HOME": str(tmp_path / "user")}
    assert run(full, **place) == "5.0 new\n"
    assert run(DISTANCE_AND_SOURCE, **place) == "5.0 new\n"
    assert run(read_only, **place) == "5.0 cached\n"


def test_cached_code_runs_without_the_compiler_and_more_can_then_be_compiled(tmp_path):
    place = {"NUMBA_CACHE_DIR": str(tmp_path)}
    run(DISTANCE_AND_SOURCE, **place)
    code = """
        import sys, nearkin
        print(nearkin.distances([0, 0], [3, 4]).item(), "numba.np.arraymath" in sys.modules)
        print(nearkin.distances([0, 0], [3, 4], "manhattan").item())
        """
    assert run(code, **place) == "5.0 False\n7.0\n"
