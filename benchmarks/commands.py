"""Time whole commands against the scripts that people would write in their place.

    python -m benchmarks.commands [help|similar|predict|read]

Every contender runs as a fresh process, after one run that warms the caches.
"""

import csv
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks import local
from benchmarks.timing import table_head, table_row, time_once

NEARKIN = [sys.executable, "-m", "nearkin"]
PEER = "pandas and scikit-learn"
RUNS, CSV_BYTES = 5, 500_000_000

Contest = dict[str, list[object]]  # each contender's command

SIMILAR = """
import sys
import pandas as pd
from sklearn.neighbors import NearestNeighbors

table = pd.read_csv(sys.argv[1])
numbers = table.select_dtypes("number").drop(columns="season_end")
points = ((numbers - numbers.mean()) / numbers.std()).fillna(0)
points = points.join(pd.get_dummies(table[["pos", "bref_team_id"]], dtype=float))
search = NearestNeighbors(n_neighbors=6).fit(points)
distances, rows = search.kneighbors(points[table["player"] == "LeBron James"])
table.iloc[rows[0, 1:]].assign(distance=distances[0, 1:]).to_csv(sys.argv[2], index=False)
"""

PREDICT = """
import sys
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier

train, new = pd.read_csv(sys.argv[1]), pd.read_csv(sys.argv[2])
target = train.pop("RainTomorrow")
both = pd.concat([train, new], ignore_index=True)
both["Date"] = (pd.to_datetime(both["Date"]) - pd.Timestamp(0)).dt.days
numbers = both.select_dtypes("number")
known = numbers[: len(train)]
points = ((numbers - known.mean()) / known.std()).fillna(0)
points = points.join(pd.get_dummies(both.drop(columns=numbers.columns).fillna(""), dtype=float))
model = KNeighborsClassifier(5).fit(points[: len(train)], target)
new.assign(prediction=model.predict(points[len(train) :])).to_csv(sys.argv[3], index=False)
"""


def script(source: str, *arguments: object) -> list[object]:
    return [sys.executable, "-c", source, *arguments]


def show_help(folder: Path) -> Contest:
    return {"nearkin": [*NEARKIN, "--help"], f"importing {PEER}": script("import pandas, sklearn")}


def similar(folder: Path) -> Contest:
    file = local.DATA / "nba_2013.csv"
    return {
        "nearkin": [*NEARKIN, "similar", file, "LeBron James", "-o", folder / "ours.csv"],
        PEER: script(SIMILAR, file, folder / "theirs.csv"),
    }


def predict(folder: Path) -> Contest:
    """A fifth of the days are predicted from the others. RISK_MM gives the target away."""
    days = pl.read_csv(local.DATA / "tables" / "weather_aus.csv.gz", infer_schema=False).drop(
        "RISK_MM"
    )
    days = days.sample(fraction=1, shuffle=True, seed=0)
    train, new, cut = folder / "train.csv", folder / "new.csv", days.height // 5
    days[cut:].write_csv(train)
    days[:cut].drop("RainTomorrow").write_csv(new)
    options = ["--target", "RainTomorrow", "-k", 5, "-o", folder / "ours.csv"]
    return {
        "nearkin": [*NEARKIN, "predict", train, new, *options],
        PEER: script(PREDICT, train, new, folder / "theirs.csv"),
    }


def read(folder: Path) -> Contest:
    random, size, file = np.random.default_rng(0), 200_000, folder / "large.csv"
    with file.open("wb") as out:
        while (start := out.tell()) < CSV_BYTES:
            columns = {f"x{i}": random.normal(0, 50, size).round(3) for i in range(8)}
            columns |= {f"n{i}": random.integers(0, 10 ** (i + 2), size) for i in range(4)}
            columns["colour"] = random.choice(["red", "green", "dark blue"], size)
            columns["day"] = random.integers(15_000, 20_000, size).astype("datetime64[D]")
            columns["code"] = np.char.add("C", random.integers(0, 50_000, size).astype(str))
            pl.DataFrame(columns).write_csv(out, include_header=not start)
    polars = "import sys, polars; polars.read_csv(sys.argv[1], infer_schema_length=None)"
    return {
        "nearkin": script("import sys, nearkin; nearkin.read_table(sys.argv[1])", file),
        "Polars": script(polars, file),
    }


# The title, the contest, its local table, and the column that both must agree on.
JOBS: dict[str, tuple[str, Callable[[Path], Contest], str | None, str | None]] = {
    "help": ("`nearkin --help`", show_help, None, None),
    "similar": ("`nearkin similar` on nba_2013.csv", similar, "nba_2013.csv", "player"),
    "predict": (
        "`nearkin predict -k 5` on weather_aus.csv.gz",
        predict,
        "tables/weather_aus.csv.gz",
        "prediction",
    ),
    "read": ("`read_table` on 500 MB of CSV", read, None, None),
}


def best_times(contest: Contest) -> dict[str, float]:
    """The contenders take turns, so that a busy moment slows them alike."""

    def seconds(command: list[object]) -> float:
        words = list(map(str, command))
        return time_once(lambda: subprocess.run(words, check=True, capture_output=True))

    warm = max(map(seconds, contest.values()))
    rounds = [list(map(seconds, contest.values())) for _ in range(RUNS if warm < 10 else 2)]
    return dict(zip(contest, map(min, zip(*rounds, strict=True)), strict=True))


def agreement(folder: Path, column: str) -> str:
    ours, theirs = (
        [row[column] for row in csv.DictReader((folder / name).read_text().splitlines())]
        for name in ("ours.csv", "theirs.csv")
    )
    return f"{sum(a == b for a, b in zip(ours, theirs, strict=True)):,} of {len(ours):,}"


def main(names: list[str]) -> None:
    print(table_head("Whole commands", "Same answers"))
    for name in names or JOBS:
        title, prepare, file, column = JOBS[name]
        if file and not local.has(file):
            continue
        with TemporaryDirectory() as folder:
            times = best_times(prepare(Path(folder)))
            same = agreement(Path(folder), column) if column else ""
        print(table_row(title, times, same), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
