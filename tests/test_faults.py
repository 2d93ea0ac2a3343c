"""A save that is cut short, and requests that would not fit in memory."""

import signal
import sys

import pytest
from processes import finish, run, start

import nearkin

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")

SAVERS = {
    "index": "nearkin.Index(rows).save(path)",
    "index built in its file": "nearkin.Index(rows, path=path)",
    "model": "nearkin.TableRegressor(k=1).fit(rows, rows[:, 0]).save(path)",
}


@pytest.mark.parametrize("saver", SAVERS.values(), ids=SAVERS)
@pytest.mark.parametrize("killed", [False, True], ids=["out of disk", "killed"])
def test_a_save_that_is_cut_short_leaves_the_old_file(tmp_path, saver, killed):
    nearkin.Index([[1.0], [2.0]]).save(path := tmp_path / "saved.nearkin")
    old = path.read_bytes()
    # Writing past the limit fails, or with the signal's default action ends the process at once.
    code = f"""
        import resource, signal, numpy, nearkin
        rows, path = numpy.random.default_rng(0).random((50_000, 3)), {str(tmp_path / "trial")!r}
        {saver}
        path = {str(path)!r}
        signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if killed else "SIG_IGN"})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
        {saver}
        """
    errors = finish(start(code), -signal.SIGXFSZ if killed else 1)
    assert path.read_bytes() == old
    if not killed:
        assert "File too large" in errors
        assert sorted(file.name for file in tmp_path.iterdir()) == ["saved.nearkin", "trial"]


def test_results_that_cannot_fit_are_refused_quickly_and_before_they_are_allocated():
    printed = run(
        """
        import resource, time, numpy, psutil, nearkin
        rows = numpy.random.default_rng(0).random((300_000, 3))
        index, changed = nearkin.Index(rows, threads=2), nearkin.Index(rows, threads=2)
        changed.remove([0])
        model = nearkin.NearestNeighbors(n_jobs=2).fit(rows)
        index.within(rows, 0.001), nearkin.distances(rows[:2]), changed.search(rows[:2])
        cap = psutil.Process().memory_info().vms + 2**30
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        seconds = int(time.process_time()) + 60
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        for request in (
            lambda: index.search(k=100_000),
            lambda: index.within(radius=2),
            lambda: index.within(rows, radius=0.3),
            lambda: changed.within(rows, radius=0.3),
            lambda: nearkin.distances(rows),
            lambda: model.kneighbors(rows, 50_000),
            lambda: model.radius_neighbors_graph(radius=1),
            lambda: nearkin.kneighbors_graph(rows, 50_000, include_self=True),
        ):
            try:
                request()
            except ValueError as error:
                print(error)
        """
    )
    assert printed.count("would take more memory than the") == 8
    assert "Use a smaller k" in printed
    assert "Use a smaller radius" in printed
