"""Find the rows whose target disagrees most with what the other rows predict.

The textbook kNN leaves out one row at a time. The automatic model has learned from the targets, so
it is fitted again without each fold of the rows, and no target vouches for itself.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from nearkin.messages import OptionError, cell_text, option
from nearkin.schema.roles import Roles
from nearkin.schema.table import Table
from nearkin.schema.target import choose_task, target_values
from nearkin.search.runtime.context import Progress
from nearkin.tables.filters.condition import typed
from nearkin.tables.fitting import fit_knn
from nearkin.tables.knn import FittedKnn
from nearkin.tables.refits import random_folds, refit
from nearkin.tables.rows.selection import Selected, select_rows, without_copies
from nearkin.tables.rows.training import TrainingRows
from nearkin.tables.settings import Settings
from nearkin.tables.similar.finder import check_top
from nearkin.tables.similar.lookup import name_columns
from nearkin.tables.similar.results import RowLabels, joined
from nearkin.tables.similar.weights import Weigh
from nearkin.tables.training import typed_table

_LISTED = 5  # neighbours


@dataclass(frozen=True)
class _Judge:
    """A kNN, and the training rows that it predicts without their own targets."""

    knn: FittedKnn
    singles: np.ndarray  # the training rows that are the kNN's first rows
    queries: np.ndarray
    own: np.ndarray | None = None  # the queries' places in the kNN, if it has them


def wrong_targets(
    table: Table,
    target: str,
    settings: Settings,
    weigh: Weigh,
    top: int,
    task: str | None,
    labels: RowLabels,
    progress: Progress | None,
) -> tuple[pl.DataFrame, list[str], Roles]:
    """Return what `TableNeighbors.outliers` does, any column of names, and the roles."""
    top = check_top(top)
    if weigh:
        raise OptionError(
            f"A model weighs the columns itself, so {option('target')} takes no {option('weigh')}."
        )
    table, name = typed_table(table, str(target), settings)
    assert name is not None
    classify = choose_task(typed(table, [name]).frame[name], task) == "classify"
    values = target_values(table, name, classify)
    selected = without_copies(select_rows(table, name, values, settings, classify), table, settings)
    training = selected.training
    if len(training) < 2:
        raise ValueError(f"Only one row has a value for {name!r}. Give at least two.")

    judges = list(_judges(training, settings, progress))
    errors = np.empty((len(training), 3))
    for judge in judges:
        rows = judge.queries
        errors[rows] = judge.knn.errors(training.matrix[rows], training.targets[rows], judge.own)
    scores = errors[:, 0] if classify else _in_spreads(errors[:, 0], errors[:, 1])
    order = np.argsort(-scores, kind="stable")[:top]

    predictions = np.empty(len(training), training.targets.dtype)
    neighbours: dict[int, str] = {}
    names = name_columns(table.frame.drop(name), selected.roles.identifiers)[:1]
    names = [own for own in names if 2 * table.frame[own].n_unique() > table.frame.height]
    shown = table.as_written[[*names, name]]
    for judge in judges:
        is_listed = np.isin(judge.queries, order)
        rows = judge.queries[is_listed]
        own = None if judge.own is None else judge.own[is_listed]
        if len(rows):
            predictions[rows] = judge.knn.predict(training.matrix[rows], own)
            neighbours |= _heaviest(judge, rows, own, selected, shown)
    rows = selected.rows[order]
    added = [
        selected.target.decode(predictions[order]).rename("prediction"),
        pl.Series("disagreement", scores[order]),
        pl.Series("neighbours", [neighbours[row] for row in order], pl.String),
    ]
    result = joined([pl.Series("row", rows)], table.as_written[rows], added, labels.of(rows))
    return result, names, selected.roles


def _judges(
    training: TrainingRows, settings: Settings, progress: Progress | None
) -> Iterator[_Judge]:
    everyone = np.arange(len(training))
    if not settings.is_automatic:
        knn, singles = fit_knn(training, settings)
        yield _Judge(knn, singles, singles, np.arange(len(singles)))
        # A pooled row is one of hundreds that tie, so its own vote hardly counts.
        yield _Judge(knn, singles, np.setdiff1d(everyone, singles))
        return
    folds = random_folds(len(training), None, np.random.default_rng(settings.seed))
    for done, fold in enumerate(folds.filled, 1):
        yield _Judge(*refit(training, settings, folds.seen(fold)), folds.held_out(fold))
        if progress:
            progress(done, len(folds.filled))


def _in_spreads(errors: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Measure errors by how much the neighbours differ, so that large values do not come first."""
    usual = np.median(deviations) or np.median(errors) or errors.mean() or 1.0
    return errors / (deviations + usual)


def _heaviest(
    judge: _Judge, rows: np.ndarray, own: np.ndarray | None, selected: Selected, shown: pl.DataFrame
) -> dict[int, str]:
    """List the neighbours that count most for each of these training rows, with `shown` cells."""

    def named(entry: int) -> str:
        if entry >= len(judge.singles):
            target = selected.target.decode(judge.knn.targets[[entry]])[0]
            return f"many equal rows ({cell_text(target)})"
        row = int(selected.rows[judge.singles[entry]])
        return f"row {row} ({', '.join(map(cell_text, shown.row(row)))})"

    texts = {}
    for vote in judge.knn.votes(selected.training.matrix[rows], own):
        found = vote.found
        for query, start, end in zip(found.queries, found.starts, found.starts[1:], strict=False):
            heaviest = np.argsort(-vote.weights[start:end], kind="stable")[:_LISTED]
            texts[int(rows[query])] = ", ".join(map(named, found.rows[start + heaviest]))
    return texts
