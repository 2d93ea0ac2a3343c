"""Choose the rows and folds on which models are compared. A slow table gives only a sample."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from nearkin.evaluation.fitted import FittedModel
from nearkin.evaluation.scores import Answers, FoldScores
from nearkin.evaluation.splits import Fold, Splitter, sample
from nearkin.evaluation.sweep import DEFAULT_KS
from nearkin.evaluation.validation.textbook import (
    EncodedRows,
    FoldIndex,
    FoldQueries,
)
from nearkin.messages import counted, option, quietly
from nearkin.schema.composites import with_cells
from nearkin.schema.matrix import MatrixColumns, read_columns, with_gap_codes
from nearkin.tables.settings import Settings
from nearkin.voting.ties import distinct_rows

_MOST_ROWS = 30_000
_MOST_CELLS = 2_000_000
_ROWS_HOWEVER_SLOW = 1000
_MOST_TEST_ROWS = 10_000  # beside a sample of the training rows
_MOST_TIED_PAIRS = 5_000_000
_TIE_PROBES = 100
_ONE_OUT_CELLS = 100_000_000
_FEWEST_ONE_OUT = 100
_MOST_ONE_OUT = 2000
_CELLS_A_ROW = 20  # what indexing a row costs, however few its columns


@dataclass(frozen=True)
class ValidationPlan:
    """The divisions that every model faces. They number the studied rows, training rows first."""

    rows: np.ndarray  # their numbers in the whole table
    encoded: EncodedRows
    splitter: Splitter
    folds: list[Fold]
    leave_one_out: bool
    test: Fold
    tie_share: float  # the share of the training rows that a query meets only through ties

    def indexed_folds(self, settings: Settings) -> Iterator[FoldQueries]:
        """Yield the folds and then the test, so that one pass answers them all."""
        for train, held in [*self.folds, self.test]:
            yield FoldIndex(self.encoded, train, settings), held

    @property
    def held(self) -> np.ndarray:
        """The rows that the folds hold out, fold after fold."""
        return np.concatenate([fold.held for fold in self.folds])

    def scores(self, answers: Answers) -> tuple[FoldScores, float]:
        """Score the folds and the test, from answers in the order of `indexed_folds`."""
        target = self.encoded.target
        fold_ids = np.repeat(np.arange(len(self.folds)), [len(fold.held) for fold in self.folds])
        in_folds = answers.take(slice(len(fold_ids)))
        validation = FoldScores.of_answers(
            target, self.held, in_folds, fold_ids, pooled=self.leave_one_out
        )
        test_losses = target.losses(self.test.held, answers.values[len(fold_ids) :])
        return validation, float(target.score(test_losses.mean()))


def plan_validation(
    fitted: FittedModel,
    test: np.ndarray,
    splitter: Splitter,
    settings: Settings,
    folds: int | str,
    rng: np.random.Generator,
    note: Callable[[str], None],
) -> ValidationPlan:
    width = len(fitted.model.roles.used)
    rng, test_rng = rng.spawn(2)
    train = sample(fitted.train, _rounded(min(_MOST_CELLS / width, _MOST_ROWS)), rng)
    tie_share, distinct = _ties(_encoded_rows(fitted, train, test[:0]), settings, rng)
    if tie_share * len(train) * distinct > _MOST_TIED_PAIRS:
        pairs = _MOST_TIED_PAIRS / tie_share
        train = sample(train, _rounded(max(pairs**0.5, pairs / distinct)), rng)
    if len(train) < len(fitted.train):
        test = sample(test, min(len(train), _MOST_TEST_ROWS), test_rng)
        note(
            f"The k sweep, the comparison and the learning curve use a sample of {len(train):,} "
            f"training rows and {len(test):,} test rows. The model itself learned from all "
            f"{len(fitted.train):,}."
        )
    rows = np.concatenate([train, test])
    parts = Fold(np.arange(len(train)), np.arange(len(train), len(rows)))
    splitter = Splitter(splitter.by, splitter.keys[rows], splitter.column)
    made = _folds(splitter, parts.train, folds, width, rng, note)
    encoded = _encoded_rows(fitted, train, test)
    return ValidationPlan(rows, encoded, splitter, made, folds == "loo", parts, tie_share)


def _rounded(n_rows: float) -> int:
    return max(int(round(n_rows, -2)), _ROWS_HOWEVER_SLOW)


def _encoded_rows(fitted: FittedModel, train: np.ndarray, test: np.ndarray) -> EncodedRows:
    roles = fitted.model.roles
    rows = np.concatenate([train, test])
    known = fitted.training.frame[roles.used][np.searchsorted(fitted.train, train)]
    schema = fitted.training.schema.with_labels(known, roles.categories)
    frame = fitted.table.frame[roles.used][rows]
    with quietly():
        # This only numbers the cells. Each fold learns their terms from its own rows.
        schema = schema.with_columns(
            with_cells(fitted.model.schema[name], frame[name], kind)
            for name, kind in roles.composite_kinds.items()
        )
        matrix = read_columns(frame, schema, roles)
    complete = ~np.isnan(matrix).any(axis=1)
    matrix = np.ascontiguousarray(with_gap_codes(matrix, schema, roles))
    return EncodedRows(matrix, complete, MatrixColumns.of(schema, roles), fitted.target.take(rows))


def _ties(encoded: EncodedRows, settings: Settings, rng: np.random.Generator) -> tuple[float, int]:
    """Return the share of the rows that a query meets only through ties, and how many differ.

    With few columns and many categories, every row can tie with all the others.
    """
    rows = np.arange(len(encoded.matrix))
    if len(rows) <= _ROWS_HOWEVER_SLOW:
        return 0.0, len(rows)
    fold_index = FoldIndex(encoded, rows, settings)
    if not fold_index.varying.any():
        return 0.0, len(rows)
    k = DEFAULT_KS[-1]
    batches = fold_index.nearest(sample(rows, _TIE_PROBES, rng), k, left_out=False)
    mean_neighbours = sum(len(found.rows) for found in batches) / _TIE_PROBES
    n_distinct = len(distinct_rows(encoded.matrix)[0])
    return max(mean_neighbours - k, 0) / len(rows), n_distinct


def _folds(
    splitter: Splitter,
    rows: np.ndarray,
    folds: int | str,
    width: int,
    rng: np.random.Generator,
    note: Callable[[str], None],
) -> list[Fold]:
    unit = {"group": "groups", "time": "distinct times"}.get(splitter.by, "rows")
    if not isinstance(folds, str):
        made = splitter.folds(rows, folds, rng)
        if len(made) < folds:
            note(f"Used {counted(len(made), 'fold')}, since there are too few {unit} for {folds}.")
        return made
    affordable = _ONE_OUT_CELLS // (len(rows) * (width + _CELLS_A_ROW))
    made = splitter.leave_one_out(rows, min(max(affordable, _FEWEST_ONE_OUT), _MOST_ONE_OUT), rng)
    if len(made) < (units := splitter.units(rows)):
        note(
            f"Left out a sample of {len(made):,} of the {units:,} {unit}, one at a time. "
            f"{option('folds', 10)} would score them all."
        )
    return made
