"""Time `sweep_k` against `GridSearchCV`, and the whole report.

    python -m benchmarks.evaluation [--data FOLDER]

The folder holds three public tables: diabetes.csv, tables/letter.csv and tables/adult.csv.
A report is timed as a whole command, from the start of Python to the written page.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn import neighbors
from sklearn.model_selection import GridSearchCV

import nearkin
from benchmarks import local
from benchmarks.timing import best_time, duration, machine, table_head, table_row, time_once
from nearkin.evaluation.sweep import DEFAULT_KS

REPORTS = {"diabetes.csv": "Outcome", "tables/adult.csv": "income"}


def time_sweep(path: Path) -> None:
    table = pl.read_csv(path)
    X, y = table.drop("letter").to_numpy().astype(float), table["letter"].to_numpy().astype(str)
    ours = partial(nearkin.sweep_k, nearkin.KNeighborsClassifier(), X, y, DEFAULT_KS, cv=5)
    means = ours().means  # A first use may compile.
    times = {"nearkin": best_time(ours)}
    grid = {"n_neighbors": DEFAULT_KS}
    for name, n_jobs in (("GridSearchCV", None), ("GridSearchCV n_jobs=-1", -1)):
        theirs = GridSearchCV(neighbors.KNeighborsClassifier(), grid, n_jobs=n_jobs, refit=False)
        times[name] = best_time(partial(theirs.fit, X, y))
    # The table is full of tied distances, which scikit-learn's search orders in its own way.
    apart = np.abs(means - theirs.cv_results_["mean_test_score"]).max()
    print(table_head("sweep_k", "Largest difference in accuracy"))
    print(table_row(f"{path.name}, 10 k, 5 folds", times, f"{apart:.4f}"))


def time_reports(data: Path) -> None:
    print(f"\nThe whole report, on {machine()}\n\n| Table | Time | Page |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        for name, target in REPORTS.items():
            if not local.has(name, data):
                continue
            words = ["evaluate", str(data / name), "--target", target, "--report", str(page)]
            command = [sys.executable, "-m", "nearkin", *words]
            run = partial(subprocess.run, command, check=True, capture_output=True)
            seconds = min(time_once(run) for _ in range(2))  # The first may compile.
            size = page.stat().st_size / 1e6
            print(f"| {Path(name).name} | {duration(seconds)} | {size:.1f} MB |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=local.DATA)
    data = parser.parse_args().data
    if local.has("tables/letter.csv", data):
        time_sweep(data / "tables" / "letter.csv")
    time_reports(data)


if __name__ == "__main__":
    main()
