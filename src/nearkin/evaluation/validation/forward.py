"""Measure whether a random split flatters a table that runs in time.

The latest fifth of the training rows is predicted twice: by the folds, which learn from rows of
the same period, and by a model of the earlier rows alone. Both learn from about as many rows.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from nearkin.evaluation.scores import MATERIAL, Answers, FoldScores, standard_error
from nearkin.evaluation.splits import Fold, Splitter, ranks
from nearkin.evaluation.validation.refitting import Refitter
from nearkin.schema.columns import kind_of
from nearkin.schema.identifiers import has_birth_name

_LATEST_SHARE = 0.2
_MOST_COLUMNS = 3  # Each costs a fit.
_FEWEST_DATES = 5
_FEWEST_LATEST_ROWS = 8
_MOST_GAPS = 0.1  # A date that many rows lack is an event, such as a cancellation.
_Z_99 = 2.33  # one-sided; stricter than elsewhere, since several dates and scores are tried
_NOTICEABLE = 0.001  # of the loss of guessing


@dataclass(frozen=True)
class ForwardCheck:
    """Two scores of the latest training rows by `column`."""

    column: str
    rows: int
    score: str  # "accuracy", "rmse" or "roc_auc"
    random: float
    forward: float
    flatters: bool


def timeline_columns(training: pl.DataFrame, target: str) -> list[str]:
    """Name the columns that could say when each row arose.

    An age can matter as much as a trend does, and only the name tells the two apart.
    """
    return [
        column.name
        for column in training.drop(target).iter_columns()
        if kind_of(column.dtype) == "date"
        and column.null_count() <= _MOST_GAPS * len(column)
        and column.n_unique() >= _FEWEST_DATES
        and not has_birth_name(column.name)
    ]


def check_forward(
    refitter: Refitter, in_folds: Answers, rng: np.random.Generator
) -> ForwardCheck | None:
    """Return the check of the first date that shows flattery, or else of the first date."""
    fitted = refitter.fitted
    frame = fitted.training.frame
    names = timeline_columns(frame, fitted.target.name)
    # A date that the file is sorted by is the likeliest, and then one that is measured.
    names.sort(key=lambda n: (not frame[n].is_sorted(), n not in fitted.model.roles.used))
    places = np.searchsorted(fitted.train, refitter.plan.rows[refitter.plan.test.train])
    first = None
    for name in names[:_MOST_COLUMNS]:
        check = _check(refitter, frame[name].gather(places), in_folds, rng)
        if check and check.flatters:
            return check
        first = first or check
    return first


def _check(
    refitter: Refitter, dates: pl.Series, in_folds: Answers, rng: np.random.Generator
) -> ForwardCheck | None:
    plan = refitter.plan
    target = plan.encoded.target
    moments = ranks(dates)
    if moments.max() < 1:
        return None
    earlier, latest = Splitter.of_times(dates).split(
        np.flatnonzero(moments >= 0), _LATEST_SHARE, rng
    )
    places = np.flatnonzero(np.isin(plan.held, latest))
    if len(places) < _FEWEST_LATEST_ROWS:
        return None
    rows = plan.held[places]
    [ahead] = refitter.predict(refitter.own_settings, [Fold(earlier, rows)])
    one_fold = np.zeros(len(rows), int)
    random, forward = (
        FoldScores.of_answers(target, rows, answers, one_fold, pooled=False)
        for answers in (in_folds.take(places), ahead.answers)
    )
    # Rows of one date share their luck, but a few dates are too few to measure that.
    same_date = moments[rows] if len(np.unique(moments[rows])) >= _FEWEST_LATEST_ROWS else None

    def is_worse(forward: FoldScores, random: FoldScores, guessing: float) -> bool:
        extra = forward.losses - random.losses
        chance = _Z_99 * standard_error(extra, same_date)
        trifle = max(MATERIAL * random.losses.mean(), _NOTICEABLE * guessing)
        return bool(extra.mean() > max(chance, trifle))

    flatters = is_worse(forward, random, target.losses(rows, target.baseline(earlier)).mean())
    if not flatters and forward.ranking and random.ranking:
        aucs = random.ranking.mean, forward.ranking.mean
        if random.ranks_well and is_worse(forward.ranking, random.ranking, guessing=0.5):
            return ForwardCheck(dates.name, len(rows), "roc_auc", *aucs, flatters=True)
    score = target.score_name.lower()
    return ForwardCheck(dates.name, len(rows), score, random.mean, forward.mean, flatters)
