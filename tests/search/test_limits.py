"""The limits that a container sets on threads and memory."""

import joblib
import numpy as np
import pytest
from processes import run

from nearkin import distances
from nearkin.search.runtime import memory, threads

MB = 10**6
VERSION_2 = {
    "own": "0::/pods/service\n",
    "memory.max": "max",
    "pods/memory.max": 900 * MB,
    "pods/memory.current": 800 * MB,
    "pods/memory.stat": f"anon {750 * MB}\nactive_file {20 * MB}\ninactive_file {30 * MB}\n",
    "pods/service/memory.max": 400 * MB,
    "pods/service/memory.current": 100 * MB,
    "pods/service/memory.stat": "inactive_file 0\n",
}
# As Docker shows it: the group's own folder is the root.
VERSION_1 = {
    "own": "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n",
    "memory/memory.limit_in_bytes": 200 * MB,
    "memory/memory.usage_in_bytes": 90 * MB,
    "memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {40 * MB}\n",
}


@pytest.mark.parametrize(
    ("files", "free"),
    [(VERSION_2, 150), (VERSION_2 | {"pods/memory.max": "max"}, 300), (VERSION_1, 150)],
)
def test_the_tightest_cgroup_around_the_process_counts(files, free, tmp_path, monkeypatch):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content))
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    assert memory.free_bytes() == free * MB
    with pytest.raises(MemoryError, match="more memory"):
        distances(np.zeros((7000, 1)))


def test_threads_follow_joblibs_count(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 13)
    monkeypatch.setattr(threads, "_count_cores", threads._count_cores.__wrapped__)
    assert threads.usable_threads(None) == 13
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    assert threads.usable_threads(None) == 5


def test_a_small_search_does_not_count_the_cores():
    code = "import sys, nearkin; nearkin.Index([[0], [1]]).search(); print('joblib' in sys.modules)"
    assert run(code) == "False\n"
