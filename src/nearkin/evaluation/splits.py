"""Divide rows into those that train and those that are scored.

Every division of one evaluation follows the same rule, so a group that is kept whole in the test
split is kept whole in the folds too. Rows are numbers in the table, and come back in its order.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl
from sklearn.model_selection import GroupKFold

from nearkin.messages import OptionError, counted, option

# Shuffling would let the future train, so repeated splits by time move their cut instead.
_CUT_JITTER = 0.25


class Fold(NamedTuple):
    train: np.ndarray
    held: np.ndarray


@dataclass(frozen=True)
class Splitter:
    """`keys` numbers each row's class, group or moment; equal times are never parted."""

    by: Literal["chance", "class", "group", "time"]
    keys: np.ndarray
    column: str | None = None

    @classmethod
    def of_classes(cls, column: pl.Series) -> Self:
        return cls("class", ranks(column))

    @classmethod
    def of_groups(cls, column: pl.Series) -> Self:
        """A row without a group is a group of its own."""
        keys = ranks(column)
        return cls("group", np.where(keys < 0, -1 - np.arange(len(keys)), keys), column.name)

    @classmethod
    def of_times(cls, column: pl.Series) -> Self:
        return cls("time", ranks(column), column.name)

    def units(self, rows: np.ndarray) -> int:
        """Count the pieces that the rows can be divided into."""
        return len(np.unique(self.keys[rows])) if self.column else len(rows)

    def split(self, rows: np.ndarray, share: float, rng: np.random.Generator) -> Fold:
        """Hold out about `share` of the rows, leaving neither part empty."""
        wanted = min(held_count(len(rows), share), len(rows) - 1)
        keys = self.keys[rows]
        if self.by == "time":
            held = keys >= _cut_times(keys, [len(rows) - wanted])[0]
        elif self.by == "group":
            held = _whole_groups(keys, wanted, rng)
        else:
            # Even steps through rows grouped by class take from each class in proportion.
            picks = (np.arange(wanted) * len(rows) + rng.integers(len(rows))) // wanted
            held = np.zeros(len(rows), bool)
            held[_shuffled_by_key(keys, rng)[picks]] = True
        return Fold(rows[~held], rows[held])

    def reshuffled(self, rows: np.ndarray, share: float, rng: np.random.Generator) -> Fold:
        """Like `split`, but another one on each call even where time decides."""
        jitter = rng.uniform(-_CUT_JITTER, _CUT_JITTER) if self.by == "time" else 0
        return self.split(rows, share * (1 + jitter), rng)

    def folds(self, rows: np.ndarray, count: int, rng: np.random.Generator) -> list[Fold]:
        """Return at most `count` folds. By time, they tile the later half and train on the past."""
        keys = self.keys[rows]
        count = min(count, self.units(rows))
        if self.by == "time":
            starts = np.unique(_cut_times(keys, len(rows) * (1 + np.arange(count) / count) / 2))
            places = np.searchsorted(starts, keys, side="right") - 1
            return [Fold(rows[places < at], rows[places == at]) for at in range(len(starts))]
        if self.by == "group":
            parts = GroupKFold(count).split(rows, groups=keys)
            return [Fold(rows[train], rows[held]) for train, held in parts]
        places = np.argsort(_shuffled_by_key(keys, rng)) % count
        return [Fold(rows[places != at], rows[places == at]) for at in range(count)]

    def leave_one_out(self, rows: np.ndarray, most: int, rng: np.random.Generator) -> list[Fold]:
        """Leave out each row, or each group, in random order; only the first `most` of them."""
        keys = self.keys[rows] if self.by == "group" else rows
        chosen = rng.permutation(np.unique(keys))[:most]
        return [Fold(rows[keys != key], rows[keys == key]) for key in chosen]


def ranks(column: pl.Series) -> np.ndarray:
    """Number the distinct values from 0, in sorted order. A gap is -1."""
    column = column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column
    return column.rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1


def held_count(n_rows: int, share: float) -> int:
    return max(1, math.ceil(round(n_rows * share, 9)))  # 0.07 * 100 is just above 7


def sample(rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Return all the rows, or `most` of them if they are more."""
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def hold_out(splitter: Splitter, rows: np.ndarray, test_size: float, seed: int) -> Fold:
    """Return the training and test parts, or say why there cannot be any."""
    if not 0 < test_size < 1:
        raise OptionError(
            f"{option('test_size', test_size)} is not a share of the rows. "
            "Use a number between 0 and 1, such as 0.2."
        )
    n_test = held_count(len(rows), test_size)
    if len(rows) - n_test < 2:
        raise ValueError(
            f"Testing on {n_test:,} of {counted(len(rows), 'row')} leaves too few to learn from. "
            f"Add rows, or lower {option('test_size')}."
        )
    if (units := splitter.units(rows)) < 3:
        raise ValueError(
            f"{option(splitter.by, splitter.column)} has only {counted(units, 'value')}, but "
            "training, choosing k and testing need one each. Use a column with more."
        )
    parts = splitter.split(rows, test_size, np.random.default_rng(seed))
    if splitter.units(parts.train) < 2:
        raise ValueError(
            f"The training part has only one value of {splitter.column!r}, so it cannot be split "
            f"again to choose k. Lower {option('test_size')}, or use a column with more values."
        )
    return parts


def _shuffled_by_key(keys: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    order = rng.permutation(len(keys))
    return order[np.argsort(keys[order], kind="stable")]


def _cut_times(keys: np.ndarray, counts: list[int] | np.ndarray) -> np.ndarray:
    """For each count, the moment with most nearly that many rows, and some, before it."""
    moments, sizes = np.unique(keys, return_counts=True)
    before = sizes.cumsum()[:-1]
    return moments[1:][np.searchsorted((before[1:] + before[:-1]) / 2, counts)]


def _whole_groups(keys: np.ndarray, wanted: int, rng: np.random.Generator) -> np.ndarray:
    """Take groups in random order, each if it brings the count nearer to `wanted`."""
    _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    order = rng.permutation(len(sizes))
    taken = np.zeros(len(sizes), bool)
    for group in order[: len(order) - 1 if wanted > len(keys) / 2 else None]:
        if sizes[group] < 2 * wanted:
            taken[group] = True
            wanted = wanted - sizes[group]
        if wanted <= 0:
            break
    taken[order[sizes[order].argmin()]] |= not taken.any()
    return taken[groups]
