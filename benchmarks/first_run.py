"""Time commands with an empty cache, and then again: python -m benchmarks.first_run."""

import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks import local
from benchmarks.commands import NEARKIN
from benchmarks.timing import duration, machine, time_once

RUNS = 3


def first_and_later(arguments: list[object], folder: Path) -> tuple[float, float]:
    with TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache, "NEARKIN_EAGER_COMPILE": ""}
        words = [*NEARKIN, *map(str, arguments)]

        def run() -> None:
            subprocess.run(words, check=True, capture_output=True, cwd=folder, env=environment)

        return time_once(run), time_once(run)


def main() -> None:
    commands: dict[str, list[object]] = {}
    players, patients = local.DATA / "nba_2013.csv", local.DATA / "diabetes.csv"
    if local.has(players.name):
        commands["`similar`, 481 rows"] = ["similar", players, "LeBron James"]
    if local.has(patients.name):
        commands["`predict -k 5`, 768 rows"] = ["predict", patients, "new.csv", "-k", 5]
        commands["`predict`, 768 rows"] = ["predict", patients, "new.csv"]
    commands["`demo`"] = ["demo"]
    print(f"On {machine()}\n\n| Command | Empty cache | Later | Ratio |\n|{' --- |' * 4}")
    with TemporaryDirectory() as name:
        folder = Path(name)
        if patients.exists():
            pl.read_csv(patients).head(5).drop("Outcome").write_csv(folder / "new.csv")
        for title, arguments in commands.items():
            runs = [first_and_later(arguments, folder) for _ in range(RUNS)]
            first, later = map(min, zip(*runs, strict=True))
            print(f"| {title} | {duration(first)} | {duration(later)} | {first / later:.1f} |")


if __name__ == "__main__":
    main()
