"""Choose the rows and folds on which models are compared. A slow table gives only a sample."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.evaluation.fitted import Fitted
from nearkin.evaluation.scores import FoldScores
from nearkin.evaluation.splits import Fold, Splitter, sample
from nearkin.evaluation.sweep import DEFAULT_KS
from nearkin.evaluation.validation.textbook import Bench, Sitting, Space, Table
from nearkin.messages import counted, option
from nearkin.tables.cells import CellReader
from nearkin.voting.ties import distinct_rows

_MOST_ROWS, _MOST_CELLS, _ROWS_HOWEVER_SLOW = 30_000, 2_000_000, 1000
_MOST_TEST_ROWS = 10_000  # beside a sample of the training rows
_MOST_TIED_PAIRS, _TIE_PROBES = 5_000_000, 100
_ONE_OUT_CELLS, _FEWEST_ONE_OUT, _MOST_ONE_OUT = 100_000_000, 100, 2000
_CELLS_A_ROW = 20  # what indexing a row costs, however few its columns


@dataclass(frozen=True)
class Trials:
    """The divisions that every model faces. They number the studied rows, training rows first."""

    rows: np.ndarray  # their numbers in the whole table
    table: Table
    splitter: Splitter
    folds: list[Fold]
    one_out: bool
    test: Fold
    crowding: float  # the share of the training rows that a query meets only through ties

    def sittings(self, space: Space) -> Iterator[Sitting]:
        """Yield the folds and then the test, so that one pass answers them all."""
        for train, held in [*self.folds, self.test]:
            yield Bench(self.table, train, space), held

    def scores(self, guesses: np.ndarray) -> tuple[FoldScores, float]:
        """Return the folds' scores and the test score, for guesses in the order of `sittings`."""
        target, held = self.table.target, [fold.held for fold in self.folds]
        losses = target.losses(np.concatenate([*held, self.test.held]), guesses)
        owners = np.repeat(np.arange(len(held)), [len(rows) for rows in held])
        validation = FoldScores.of(target, losses[: len(owners)], owners, pooled=self.one_out)
        return validation, float(target.score(losses[len(owners) :].mean()))


def arrange_trials(
    fitted: Fitted,
    test: np.ndarray,
    splitter: Splitter,
    space: Space,
    folds: int | str,
    random: np.random.Generator,
    note: Callable[[str], None],
) -> Trials:
    width, (random, test_random) = len(fitted.model.roles_.used), random.spawn(2)
    train = sample(fitted.train, _rounded(min(_MOST_CELLS / width, _MOST_ROWS)), random)
    crowding, distinct = _ties(_gathered(fitted, train, test[:0]), space, random)
    if crowding * len(train) * distinct > _MOST_TIED_PAIRS:
        pairs = _MOST_TIED_PAIRS / crowding
        train = sample(train, _rounded(max(pairs**0.5, pairs / distinct)), random)
    if len(train) < len(fitted.train):
        test = sample(test, min(len(train), _MOST_TEST_ROWS), test_random)
        note(
            f"The k sweep, the comparison and the learning curve use a sample of {len(train):,} "
            f"training rows and {len(test):,} test rows. The model itself learned from all "
            f"{len(fitted.train):,}."
        )
    rows = np.concatenate([train, test])
    parts = Fold(np.arange(len(train)), np.arange(len(train), len(rows)))
    splitter = Splitter(splitter.by, splitter.keys[rows], splitter.column)
    made = _folds(splitter, parts.train, folds, width, random, note)
    table = _gathered(fitted, train, test)
    return Trials(rows, table, splitter, made, folds == "loo", parts, crowding)


def _rounded(n_rows: float) -> int:
    return max(int(round(n_rows, -2)), _ROWS_HOWEVER_SLOW)


def _gathered(fitted: Fitted, train: np.ndarray, test: np.ndarray) -> Table:
    roles, rows = fitted.model.roles_, np.concatenate([train, test])
    frame = fitted.typed_features[rows]
    reader = CellReader.learn(frame[: len(train)], roles)
    complete = ~np.any([column.is_null().to_numpy() for column in frame], axis=0)
    cells = np.ascontiguousarray(reader.read(frame))
    return Table(cells, complete, reader, fitted.target.take(rows))


def _ties(table: Table, space: Space, random: np.random.Generator) -> tuple[float, int]:
    """Return how crowded ties are, and how many of the rows differ.

    With few columns and many categories, every row can tie with all the others.
    """
    rows, k = np.arange(len(table.cells)), DEFAULT_KS[-1]
    if len(rows) <= _ROWS_HOWEVER_SLOW or not (bench := Bench(table, rows, space)).varying.any():
        return 0.0, len(rows)
    met = sum(len(f.rows) for f in bench.nearest(sample(rows, _TIE_PROBES, random), k, False))
    return max(met / _TIE_PROBES - k, 0) / len(rows), len(distinct_rows(table.cells)[0])


def _folds(
    splitter: Splitter,
    rows: np.ndarray,
    folds: Any,
    width: int,
    random: np.random.Generator,
    note: Callable[[str], None],
) -> list[Fold]:
    unit = {"group": "groups", "time": "distinct times"}.get(splitter.by, "rows")
    if folds != "loo":
        made = splitter.folds(rows, folds, random)
        if len(made) < folds:
            note(f"Used {counted(len(made), 'fold')}, since there are too few {unit} for {folds}.")
        return made
    affordable = _ONE_OUT_CELLS // (len(rows) * (width + _CELLS_A_ROW))
    made = splitter.one_out(rows, min(max(affordable, _FEWEST_ONE_OUT), _MOST_ONE_OUT), random)
    if len(made) < (units := splitter.units(rows)):
        note(
            f"Left out a sample of {len(made):,} of the {units:,} {unit}, one at a time. "
            f"{option('folds', 10)} would score them all."
        )
    return made
