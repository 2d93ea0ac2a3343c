"""Time `nearkin match` against the scripts that people would write, and filters against none.

    python -m benchmarks.matching [places|pairs|crowded|memory|filters]

Commands and scripts run as fresh processes, from CSV to CSV.
"""

import logging
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import nearkin
from benchmarks.commands import NEARKIN, script
from benchmarks.timing import best_time, duration, machine, table_head, table_row

BALL_TREE = """
import sys
import numpy as np, pandas as pd
from sklearn.neighbors import BallTree

points, places = pd.read_csv(sys.argv[1]), pd.read_csv(sys.argv[2])
tree = BallTree(np.radians(places[["lat", "lon"]]), metric="haversine")
distances, rows = tree.query(np.radians(points[["lat", "lon"]]))
found = places.iloc[rows[:, 0]].reset_index(names="row")
found["distance"] = 6371.0088 * distances[:, 0]
points.add_prefix("query_").join(found).to_csv(sys.argv[3], index=False)
"""

FULL_MATRIX = """
import sys
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

treated, controls = pd.read_csv(sys.argv[1]), pd.read_csv(sys.argv[2])
apart = cdist(treated / controls.std(), controls / controls.std())
queries, rows = linear_sum_assignment(apart)
found = controls.iloc[rows].reset_index(names="row").assign(distance=apart[queries, rows])
treated.add_prefix("query_").join(found).to_csv(sys.argv[3], index=False)
"""

# A process's peak memory starts at its parent's, so a small one stands in between.
PEAK_OF_CHILD = """
import resource, subprocess, sys

subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def run(command: list[object]) -> bytes:
    return subprocess.check_output(list(map(str, command)), stderr=subprocess.DEVNULL)


def seconds_and_megabytes(command: list[object]) -> tuple[float, float]:
    start = time.perf_counter()
    megabytes = float(run(script(PEAK_OF_CHILD, *command)))
    return time.perf_counter() - start, megabytes


def contest(title: str, folder: Path, options: list[str], peer: str, source: str) -> None:
    tables = folder / "a.csv", folder / "b.csv"
    ours = partial(run, [*NEARKIN, "match", *tables, *options, "-o", folder / "ours.csv"])
    theirs = partial(run, script(source, *tables, folder / "theirs.csv"))
    times = {"nearkin": best_time(ours), peer: best_time(theirs)}
    totals = (pl.read_csv(folder / name)["distance"].sum() for name in ("ours.csv", "theirs.csv"))
    print(table_row(title, times, " and ".join(f"{total:,.4f}" for total in totals)), flush=True)


def places(folder: Path) -> None:
    """Points and places lie around the same 2,000 towns."""
    random = np.random.default_rng(0)
    towns = random.uniform([-50, -170], [65, 170], (2000, 2))
    for name, count in (("a.csv", 1_000_000), ("b.csv", 100_000)):
        degrees = random.choice(towns, count) + random.normal(0, 1, (count, 2))
        pl.DataFrame(degrees.round(5), ["lat", "lon"]).write_csv(folder / name)
    contest("1,000,000 points to 100,000 places", folder, [], "pandas, BallTree", BALL_TREE)


def write_study(folder: Path, n_treated: int, shift: float) -> None:
    """There are ten times as many controls, and five normal columns that differ by `shift`."""
    random = np.random.default_rng(0)
    for name, count, mean in (("a.csv", n_treated, shift), ("b.csv", 10 * n_treated, 0)):
        pl.DataFrame(random.normal(mean, 1, (count, 5)).round(5)).write_csv(folder / name)


def pairs(folder: Path, shift: float = 0.5) -> None:
    write_study(folder, 5000, shift)
    title = f"One to one, 5,000 to 50,000, shift {shift:g}"
    contest(title, folder, ["--one-to-one"], "cdist, linear_sum_assignment", FULL_MATRIX)


def memory(folder: Path) -> None:
    for shift in (0.5, 1):
        write_study(folder, 20_000, shift)
        tables = folder / "a.csv", folder / "b.csv"
        command = [*NEARKIN, "match", *tables, "--one-to-one", "-o", folder / "ours.csv"]
        seconds, megabytes = seconds_and_megabytes(command)
        print(f"20,000 to 200,000, shift {shift:g}: {duration(seconds)}, {megabytes:,.0f} MB")


def filters(folder: Path) -> None:
    random = np.random.default_rng(0)
    table = pl.DataFrame(random.normal(size=(200_000, 8)))
    table = table.with_columns(share=random.random(table.height))
    new = table.head(10_000).drop("share") + 0.01

    def fitted() -> nearkin.TableNeighbors:
        return nearkin.TableNeighbors(ignore="share").fit(table)

    near = fitted()
    jobs: dict[str, Callable[[str | None], object]] = {
        "Fit, and one row": lambda where: fitted().similar(row=0, where=where),
        "One more row": lambda where: near.similar(row=0, where=where),
        "Fit, and match 10,000 rows": lambda where: fitted().match(new, k=5, where=where),
    }
    print(f"\nFilters on 200,000 rows, on {machine()}\n\n| Job | None | Keeps 1% | Keeps 99% |")
    for title, job in jobs.items():
        times = (best_time(partial(job, where)) for where in (None, "share < 0.01", "share < 0.99"))
        print(f"| {title} | {' | '.join(map(duration, times))} |")
    evaluating = best_time(lambda: table.select(pl.sql_expr("share < 0.01")).to_series().to_numpy())
    print(f"Evaluating the condition takes {duration(evaluating)}.")


JOBS: dict[str, Callable[[Path], None]] = {
    "places": places,
    "pairs": pairs,
    "crowded": partial(pairs, shift=1),
    "memory": memory,
    "filters": filters,
}


def main(names: list[str]) -> None:
    logging.getLogger("nearkin").disabled = True
    print(table_head("Matching", "Total distances"))
    for name in names or JOBS:
        with TemporaryDirectory() as folder:
            JOBS[name](Path(folder))


if __name__ == "__main__":
    main(sys.argv[1:])
