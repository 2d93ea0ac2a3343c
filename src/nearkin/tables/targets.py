"""Find a table's target, and what kind of prediction it asks for."""

from typing import Any

import polars as pl

from nearkin.messages import check_choice, counted, option, remark
from nearkin.schema.names import find_column
from nearkin.tables.roles import named_columns

_MOST_NUMBERED_CLASSES = 10
_MOST_FRACTIONAL_CLASSES = 50
MOST_CLASSES = 100_000


def choose_task(target: pl.Series, task: str | None) -> str:
    """Return "classify" or "regress", and say so where the values could mean either."""
    check_choice("task", task, ("classify", "regress"))
    if task is not None:
        return task
    if not target.dtype.is_numeric():
        return "classify"
    known = target.drop_nulls().cast(pl.Float64)
    distinct = known.n_unique()
    whole = bool((known == known.floor()).all())
    if not whole or distinct > _MOST_NUMBERED_CLASSES:
        return "regress"
    if len(known) >= 3 * distinct or (distinct == 2 and known.is_in([0.0, 1.0]).all()):
        remark(
            f"Took {target.name!r} as classes, since it has only {counted(distinct, 'value')}. "
            f"{option('task', 'regress')} predicts a number."
        )
        return "classify"
    remark(f"Took {target.name!r} as a number. {option('task', 'classify')} predicts classes.")
    return "regress"


def labelled_rows(target: pl.Series) -> pl.Series:
    """Mark the rows that have a target, and say how many do not."""
    if target.dtype.is_nested() or target.dtype == pl.Object:
        raise ValueError(f"The target holds {target.dtype}. Give one number or label for each row.")
    if target.null_count() == len(target):
        raise ValueError("No row has a target to learn from. Fill some in, or use another column.")
    if target.has_nulls():
        remark(f"Skipped {counted(target.null_count(), 'row')} without a target.")
    return target.is_not_null()


def check_classes(labels: pl.Series) -> None:
    """Refuse labels that are really measurements. A few that repeat, like half stars, are not."""
    count = labels.n_unique()
    if labels.dtype.is_float():
        check_finite(labels)
        spread = count > min(len(labels) / 2, _MOST_FRACTIONAL_CLASSES)
        if spread and (fractions := labels.filter(labels != labels.floor())).len():
            raise ValueError(
                f"The target is continuous, with values such as {fractions[0]}, so it has no "
                "classes. Predict it as a number, or make it text."
            )
    if count > MOST_CLASSES:
        raise ValueError(
            f"The target has {count:,} classes, and the limit is {MOST_CLASSES:,}. "
            "Group them, or predict it as a number."
        )


def check_finite(values: pl.Series) -> None:
    if values.is_infinite().any():
        raise ValueError("The target holds infinity. Correct it, or make it a gap.")


def split_target(
    frame: pl.DataFrame, target: str, settings: dict[str, Any]
) -> tuple[pl.DataFrame, pl.Series, dict[str, Any]]:
    """Return the other columns, the target, and model settings that no longer name the target."""
    name = find_column(target, frame.columns, "target")
    if frame.width == 1:
        raise ValueError(
            f"The table has no column but {name!r} to predict it from. "
            f"If its columns were not told apart, use {option('separator')}."
        )
    settings = dict(settings)
    for key in ("columns", "ignore"):
        if named := named_columns(settings.get(key), frame, key):
            settings[key] = [column for column in named if column != name]
            if key == "columns" and not settings[key]:
                raise ValueError(
                    f"{option(key)} names only the target. Name columns to predict from."
                )
    return frame.drop(name), frame[name], settings
