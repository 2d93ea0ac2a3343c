"""Findings on whether the test score will hold on new rows."""

import math
from collections.abc import Iterator

import polars as pl

from nearkin.evaluation.findings.finding import (
    FEW_TEST_ROWS,
    LONGEST_NAME,
    Finding,
    names,
)
from nearkin.evaluation.scores import MATERIAL, Z_95, standard_error
from nearkin.evaluation.study import Study
from nearkin.messages import counted, option

# As shares of the baseline's loss: a gap that matters, and a loss too small to be true.
_NOTICEABLE = 0.01
_TOO_GOOD = 1e-4
_MANY_REPEATS = 0.05  # of the test rows


def giveaway(study: Study) -> Iterator[Finding]:
    if not study.giveaways:
        return
    first, *others = study.giveaways
    share = study.giveaways[first]
    also = f" {names(others)} {'comes' if len(others) == 1 else 'come'} close." if others else ""
    yield Finding(
        "giveaway",
        "warning",
        f"{names([first])} may give the target away",
        f"Alone, it explains {math.floor(share * 100)}% of the variation in "
        f"{names([study.target.name])}.{also} If it is not known when you predict, the scores are "
        f"too good: leave it out with {_column_option('ignore', first)}.",
    )


def formula(study: Study) -> Iterator[Finding]:
    """Catch a number that several columns give away together."""
    loss = study.losses["test"].mean()
    baseline = study.losses["baseline"].mean()
    enough = len(study.test_rows) >= FEW_TEST_ROWS and not study.target.n_classes
    telling = study.columns.filter(pl.col("weight") >= _NOTICEABLE).sort("weight", descending=True)
    if enough and loss < _TOO_GOOD * baseline and telling.height > 1:
        yield Finding(
            "formula",
            "warning",
            "The target seems to be computed from other columns",
            f"RMSE is under {math.sqrt(_TOO_GOOD):.0%} of that of guessing, and the model leans on "
            f"{names(telling['name'].to_list())}. Leave out what is not known when you predict.",
        )


def runs_in_time(study: Study) -> Iterator[Finding]:
    check = study.forward
    if check is None or not check.flatters:
        return
    is_auc = check.score == "roc_auc"
    score = "ROC AUC" if is_auc else study.target.score_name
    show = "{:.3f}".format if is_auc else study.target.show
    instead = f" in place of {option('group')}" if study.splitter.by == "group" else ""
    yield Finding(
        "runs_in_time",
        "warning",
        "The random split flatters: the table runs in time",
        f"On the latest {check.rows:,} training rows by {names([check.column])}, {score} is "
        f"{show(check.random)} when the model also learns from their period, but "
        f"{show(check.forward)} when it learns from earlier rows alone. If you will predict later "
        f"rows, evaluate with {_column_option('time', check.column)}{instead}.",
    )


def few_rows(study: Study) -> Iterator[Finding]:
    if len(study.test_rows) < FEW_TEST_ROWS:
        yield Finding(
            "few_rows",
            "warning",
            "The test is too small to trust",
            f"With {counted(len(study.test_rows), 'test row')}, another split could give a very "
            "different score.",
        )


def repeats(study: Study) -> Iterator[Finding]:
    repeated = study.repeated
    losses = study.losses["test"]
    target = study.target
    if not repeated.any():
        return
    text = (
        f"{repeated.sum():,} of {counted(len(repeated), 'test row')} "
        f"{'equals' if repeated.sum() == 1 else 'equal'} a training row in the target and every "
        "column used."
    )
    flatters = bool(repeated.all())
    if not repeated.all():
        rest = losses[~repeated].mean()
        noticeable = rest - losses.mean() > _NOTICEABLE * study.losses["baseline"].mean()
        flatters = noticeable and repeated.mean() >= _MANY_REPEATS
        text += (
            f" Without {'it' if repeated.sum() == 1 else 'them'}, {target.score_name} is "
            f"{target.show(target.score(rest))}."
        )
    if flatters:
        text += " They were taken for separate cases. If they are copies, remove them."
    yield Finding(
        "repeats", "warning" if flatters else "note", "Rows repeat across the split", text
    )


def gap_to_test(study: Study) -> Iterator[Finding]:
    test = study.losses["test"]
    train = study.losses["left_out"]
    target = study.target
    error = math.hypot(standard_error(test, study.groups), standard_error(train))
    least = max(MATERIAL * test.mean(), _NOTICEABLE * study.losses["baseline"].mean())
    # The folds must agree, or the test rows may just have been hard ones.
    in_folds = study.compared.used.validation.losses.mean() - train.mean()
    if test.mean() - train.mean() <= max(Z_95 * error, least) or in_folds <= least:
        return
    is_expected = study.fitted.knn.is_learned and study.splitter.by != "time"
    cause = "Expect the test score on new rows."
    if study.splitter.by == "time":
        cause = "It does better on its own period than on later rows."
    elif is_expected:
        cause = f"Its distance was learned from those rows. {cause}"
    yield Finding(
        "overfit",
        "note" if is_expected else "warning",
        "Training rows flatter the automatic model" if is_expected else "The model overfits",
        f"Its {target.score_name} is {target.show(target.score(train.mean()))} on training rows, "
        f"each left out of its own vote, but {target.show(target.score(test.mean()))} on test "
        f"rows. {cause}",
    )


def _column_option(name: str, column: str) -> str:
    """Spell the option with its column, if that is fit to show."""
    return option(name, column if column.isprintable() and len(column) <= LONGEST_NAME else None)
