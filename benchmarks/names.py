"""Measure `match` and `duplicates` on names: how often they are right, and how fast.

    python -m benchmarks.names [titles|people|false|speed|growth] [rows]...

The distance was tuned on the first, third, fifth and so on of autofj's sets.
"""

import logging
import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import nearkin
from benchmarks import names_sets
from benchmarks.commands import NEARKIN
from benchmarks.matching import seconds_and_megabytes
from benchmarks.names_sets import Titles
from benchmarks.timing import duration, machine, time_once
from nearkin.search import usable_threads


def matched(known: pl.DataFrame, asked: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's row, and whether that is called clear."""
    found = nearkin.TableNeighbors().fit(known).match(asked)
    return found["row"].fill_null(-1).to_numpy(), found["verdict"].eq_missing("clear").to_numpy()


def by_nearkin(titles: Titles) -> np.ndarray:
    return matched(titles.known, titles.asked)[0]


def by_skrub(titles: Titles) -> np.ndarray:
    from skrub import fuzzy_join

    known = titles.known.with_row_index("row").to_pandas()
    return fuzzy_join(titles.asked.to_pandas(), known, on="title", suffix="_2")["row_2"].to_numpy()


def by_string_grouper(titles: Titles, cut: float = 0.8) -> np.ndarray:
    """Its default cut leaves many typos without a match."""
    from string_grouper import match_most_similar

    known, asked = (table["title"].to_pandas() for table in (titles.known, titles.asked))
    found = match_most_similar(
        known, asked, min_similarity=cut, number_of_processes=usable_threads(None)
    )
    return found["most_similar_index"].fillna(-1).to_numpy()


def titles() -> None:
    """Each figure is the mean of the sets' shares."""
    shares = []
    for each in names_sets.titles():
        rows, are_clear = matched(each.known, each.asked)
        are_right = rows == each.answers
        marks = by_skrub(each) == each.answers, are_right, are_clear, are_clear & are_right
        shares.append(np.mean(marks, axis=1))
    print("| Sets | skrub, right | nearkin, right | Called clear | Right among those |")
    for title, part in {"Tuned on": shares[::2], "Others": shares[1::2], "All": shares}.items():
        theirs, ours, clear, both = np.mean(part, axis=0)
        print(f"| {title} | {theirs:.3f} | {ours:.3f} | {clear:.3f} | {both / clear:.3f} |")


def pair_scores(found: pl.DataFrame, persons: np.ndarray) -> str:
    """Return the precision, recall and F1 of the pairs of rows that share a group."""

    def n_pairs(*labels: np.ndarray) -> int:
        sizes = np.unique(np.column_stack(labels), axis=0, return_counts=True)[1]
        return int(sizes @ (sizes - 1)) // 2

    groups = found["group"].to_numpy()
    right, listed = n_pairs(groups, persons[found["row"]]), n_pairs(groups)
    true = n_pairs(persons)
    return f"{right / listed:.3f} | {right / true:.3f} | {2 * right / (listed + true):.3f}"


def people() -> None:
    print("| FEBRL | Precision | Recall | F1 |")
    for number in "123":
        table, persons = names_sets.people(number)
        found = nearkin.TableNeighbors().fit(table).duplicates()
        print(f"| dataset{number} | {pair_scores(found, persons)} |")
    (known, persons), (asked, wanted) = names_sets.people("4a"), names_sets.people("4b")
    listed = nearkin.TableNeighbors().fit(known).duplicates()
    print(f"Rows listed in dataset4a, which has no duplicates: {listed.height}")
    for count in (known.height, known.height // 2):
        rows, are_clear = matched(known.head(count), asked)
        are_right = persons[rows] == wanted
        print(
            f"dataset4b to {count:,} rows of 4a: {are_right.sum():,} right, "
            f"{are_clear.sum():,} clear, {(are_clear & ~are_right).sum()} clear and wrong"
        )


def false() -> None:
    """Each title is of another article, so every group is a false one."""
    lists = [each.known for each in names_sets.titles()]
    listed = [nearkin.TableNeighbors().fit(known).duplicates().height for known in lists]
    for title, part in (("tuned on", slice(0, None, 2)), ("others", slice(1, None, 2))):
        print(f"Lists {title}: {sum(listed[part]):,} of {sum(map(len, lists[part])):,} rows listed")


def speed(count: int = 100_000) -> None:
    """From the frames to the result, in a process that has already done a small job."""
    job = names_sets.many_titles(count)
    small = Titles(*(part[:3000] for part in job))
    print(f"{count:,} titles to {count:,}, on {machine()}\n\n| By | Time | Right |")
    contenders: dict[str, Callable[[Titles], np.ndarray]] = {
        "nearkin": by_nearkin,
        "string_grouper": by_string_grouper,
        "string_grouper, cut 0.2": partial(by_string_grouper, cut=0.2),
        "skrub": by_skrub,
    }
    for name, contender in contenders.items():
        contender(small)
        rows: list[np.ndarray] = []
        seconds = time_once(lambda: rows.append(contender(job)))  # noqa: B023
        print(
            f"| {name} | {duration(seconds)} | {np.mean(rows[0] == job.answers):.3f} |", flush=True
        )


def processor_seconds() -> float:
    """Of the child processes that have ended."""
    times = os.times()
    return times.children_user + times.children_system


def growth(*counts: int) -> None:
    """The command as a fresh process, from CSV to CSV."""
    print(f"Duplicates, on {machine()}\n")
    print("| Rows | Time | Processor time | Peak memory | Precision | Recall | F1 |")
    for count in counts or (10_000, 100_000, 300_000, 1_000_000):
        table, persons = names_sets.many_people(count)
        with TemporaryDirectory() as folder:
            source, result = Path(folder, "people.csv"), Path(folder, "groups.csv")
            table.write_csv(source)
            command = [*NEARKIN, "duplicates", source, "-o", result]
            before = processor_seconds()
            seconds, megabytes = seconds_and_megabytes(command)
            scores = pair_scores(pl.read_csv(result), persons)
        times = f"{duration(seconds)} | {duration(processor_seconds() - before)}"
        print(f"| {count:,} | {times} | {megabytes:,.0f} MB | {scores} |", flush=True)


JOBS: dict[str, Callable[..., None]] = {
    job.__name__: job for job in (titles, people, false, speed, growth)
}


def main(words: list[str]) -> None:
    logging.getLogger("nearkin").disabled = True
    warnings.simplefilter("ignore")
    for name in words[:1] or JOBS:
        JOBS[name](*map(int, words[1:]))


if __name__ == "__main__":
    main(sys.argv[1:])
