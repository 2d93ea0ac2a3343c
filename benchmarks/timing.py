"""Time a call, and print timings as ratios to the fastest peer."""

import ctypes
import platform
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from nearkin.search.kernels.simd.byte_math import INSTRUCTION_SET
from nearkin.search.runtime.threads import usable_threads

Timings = dict[str, dict[str, float]]  # Workload, then contender, then seconds.


def time_once(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best_time(call: Callable[[], object]) -> float:
    """The least of three or more runs, which warm each other up. A slow call gets fewer."""
    time.sleep(0.05)  # The last contender's threads may still be spinning.
    times = [time_once(call)]
    while sum(times) < 0.2 or (len(times) < 3 and sum(times) < 3):
        times.append(time_once(call))
    return min(times)


def peak_megabytes(call: Callable[[], object]) -> float:
    """How far a call raises the resident memory, where Linux can tell."""
    status = Path("/proc/self/status")
    if not status.exists():
        return float("nan")
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # Or freed memory is used again, unseen.
    Path("/proc/self/clear_refs").write_text("5")
    before = status.read_text()
    call()
    sizes = (int(re.findall(r"VmHWM:\s+(\d+)", text)[0]) for text in (before, status.read_text()))
    return abs(next(sizes) - next(sizes)) / 1024


def machine() -> str:
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    name = names[0] if names else platform.processor() or platform.machine()
    return f"{name} ({INSTRUCTION_SET}), {usable_threads(None)} threads"


def fastest_peer(times: dict[str, float]) -> str:
    return min((name for name in times if name != "nearkin"), key=times.__getitem__)


def ratio(times: dict[str, float]) -> float:
    return times[fastest_peer(times)] / times["nearkin"]


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def table_row(name: str, times: dict[str, float], *more: str) -> str:
    peer = fastest_peer(times)
    cells = name, duration(times["nearkin"]), peer, duration(times[peer]), f"{ratio(times):.1f}"
    return "| " + " | ".join([*cells, *more]) + " |"


def table_head(title: str, *more: str) -> str:
    names = ["Workload", "nearkin", "Fastest peer", "Its time", "Ratio", *more]
    return f"{title}, on {machine()}\n\n| {' | '.join(names)} |\n|{' --- |' * len(names)}"


def summary(timings: Timings) -> str:
    ratios = [ratio(times) for times in timings.values()]
    return (
        f"{len(ratios)} workloads: geometric mean {statistics.geometric_mean(ratios):.1f}x, "
        f"least {min(ratios):.1f}x, {sum(value < 2 for value in ratios)} under 2x."
    )


def report(title: str, timings: Timings) -> None:
    rows = (table_row(name, times) for name, times in timings.items())
    print(table_head(title), *rows, "", summary(timings), sep="\n")
