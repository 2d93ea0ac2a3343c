"""Choose the rows and columns of a table that a model learns from, and read them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from nearkin.messages import OptionError, counted, listing, option, quietly, remark, remark_all
from nearkin.schema.choosing import assign_roles, report_identifiers
from nearkin.schema.columns import GAP_LABEL, Schema, kind_of, label_text
from nearkin.schema.identifiers import is_identifier
from nearkin.schema.matrix import MatrixColumns, fitted_schema, to_matrix
from nearkin.schema.names import find_column
from nearkin.schema.places import find_place
from nearkin.schema.roles import Roles, named_columns
from nearkin.schema.table import Table
from nearkin.schema.target import Target, labelled_rows
from nearkin.tables.rows.copies import find_copies
from nearkin.tables.rows.gaps import eligible_rows
from nearkin.tables.rows.partial_copies import find_partial_copies
from nearkin.tables.rows.training import TrainingRows
from nearkin.tables.rows.unhelpful import doubtful_columns, find_unhelpful
from nearkin.tables.settings import Settings
from nearkin.tables.textbook import bar_to_words, report_place

_LIGHTEST = 1e-30  # A smaller share of the largest sample weight counts as 0.


@dataclass(frozen=True)
class Selected:
    rows: np.ndarray  # in the table
    training: TrainingRows
    schema: Schema
    roles: Roles
    target: Target

    def take(self, positions: np.ndarray) -> "Selected":
        return replace(self, rows=self.rows[positions], training=self.training.take(positions))


def select_rows(
    table: Table,
    target_name: str | None,
    values: pl.Series,
    settings: Settings,
    classify: bool,
    sample_weight: Any = None,
) -> Selected:
    """Read the rows that have a target and a weight, copies and all."""
    select = partial(_select, table, target_name, values, settings, classify, sample_weight)
    if not settings.is_automatic or settings.columns is not None:
        return select(())
    with quietly() as said:
        selected = select(())
    stated = {
        n for n, kind in selected.roles.composite_kinds.items() if table.schema[n].kind == kind
    }
    doubtful = {*doubtful_columns(table.frame, selected.roles)} - stated
    if unhelpful := find_unhelpful(selected.training, doubtful, settings.seed):
        return select(unhelpful)
    remark_all(said)
    return selected


def _select(
    table: Table,
    target_name: str | None,
    values: pl.Series,
    settings: Settings,
    classify: bool,
    sample_weight: Any,
    unhelpful: Collection[str],
) -> Selected:
    weights = as_sample_weight(sample_weight, len(values))
    has_weight = weights > weights.max(initial=0) * _LIGHTEST
    rows = np.flatnonzero(labelled_rows(values, has_weight))
    if not len(rows):
        raise ValueError("Every row with a target has a sample_weight of zero. Raise some.")
    frame = table.frame if len(rows) == len(values) else table.frame[rows]
    barred = [] if target_name is None else [target_name]
    groups = None
    if settings.group is not None:
        column = special_column(frame, settings.group, "group", target_name)
        groups = group_numbers(column)
        if _is_left_out_as_group(column.name, frame, settings):
            barred.append(column.name)
    times = []
    if settings.time is not None:
        times.append(special_column(frame, settings.time, "time", target_name).name)
    roles = assign_roles(
        frame,
        settings.selection,
        values.gather(rows),
        barred,
        measures=times,
        schema=table.schema,
        purpose="prediction" if settings.is_automatic else "likeness",
        bar_to_words=bar_to_words(settings),
        unhelpful=unhelpful,
    )
    roles.place = find_place(frame, roles.numbers, settings.place)
    if not settings.is_automatic:
        report_place(roles)
    elif settings.place is not None and roles.place:
        remark(f"The automatic model learns from {listing(roles.place)} as two numbers.")

    frame, eligible = eligible_rows(frame[roles.used], settings.missing)
    rows = rows[eligible]
    schema = fitted_schema(table.schema, frame, roles)
    values = values.gather(rows)
    target = Target.fit(values, classify)
    training = TrainingRows(
        to_matrix(frame, schema, roles),
        MatrixColumns.of(schema, roles),
        target.encode_known(values),
        target.n_classes,
        weights[rows],
        None if groups is None else groups[eligible],
    )
    return Selected(rows, training, schema, roles, target)


def find_originals(selected: Selected) -> np.ndarray:
    """Return the position of the row that each is a copy of, in full or but for its gaps."""
    originals = find_copies(selected.training)
    kept = np.flatnonzero(originals == np.arange(len(originals)))
    training = selected.training if len(kept) == len(originals) else selected.training.take(kept)
    matrix, roles = training.matrix, selected.roles
    for position, name in enumerate(roles.categories, len(roles.numbers)):
        if selected.schema.labels(name)[0] == GAP_LABEL:
            matrix = matrix.copy() if matrix is training.matrix else matrix
            matrix[matrix[:, position] == 0, position] = np.nan
    fullest = kept[find_partial_copies(matrix, training.targets, training.groups)]
    return fullest[np.searchsorted(kept, originals)]


def copies_remark(rows: np.ndarray, originals: np.ndarray) -> str:
    """Both hold row numbers of the table, and differ at the copies."""
    copies = np.flatnonzero(originals != rows)
    return (
        f"Left out {counted(len(copies), 'row')} as copies of others, such as row "
        f"{rows[copies[0]]} of row {originals[copies[0]]}. If they are separate cases, name a "
        f"column that tells them apart with {option('group')}."
    )


def without_copies(selected: Selected, table: Table, settings: Settings) -> Selected:
    """Keep one of each row's copies, with their mean weight."""
    originals = find_originals(selected)
    kept = np.flatnonzero(originals == np.arange(len(originals)))
    if len(kept) == len(originals):
        return selected
    remark(copies_remark(selected.rows, selected.rows[originals]))
    weights = selected.training.sample_weight / selected.training.sample_weight.max()
    means = np.bincount(originals, weights)[kept] / np.bincount(originals)[kept]
    selected = selected.take(kept)
    selected = replace(selected, training=replace(selected.training, sample_weight=means))
    if settings.columns is not None:
        return selected
    return _without_identifiers(selected, table, settings)


def special_column(frame: pl.DataFrame, name: str, asked_by: str, target: str | None) -> pl.Series:
    """Return the column of groups or times."""
    column = frame[find_column(name, frame.columns, asked_by)]
    if column.name == target:
        raise OptionError(f"{option(asked_by, name)} is the target. Use another column.")
    if kind_of(column.dtype) == "other" or column.null_count() == len(column):
        raise ValueError(f"{option(asked_by, name)} has no values to split by. Use another column.")
    if asked_by == "time" and kind_of(column.dtype) not in ("number", "date", "time"):
        raise ValueError(
            f"{option('time', column.name)} holds values such as "
            f"{column.drop_nulls().first()!r}, which are neither dates nor numbers. Convert "
            f"them, or read the file with {option('types', 'date', column=column.name)}."
        )
    return column


def group_numbers(column: pl.Series) -> np.ndarray:
    """Number the groups from 0. A row without a group is a group of its own."""
    numbers = label_text(column).rank("dense").cast(pl.Int64).fill_null(0).to_numpy() - 1
    is_alone = numbers < 0
    return np.where(is_alone, numbers.max() + is_alone.cumsum(), numbers)


def as_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray:
    """Return each row's weight."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(
            f"sample_weight has shape {weights.shape} for {n_rows} rows. Give one for each row."
        )
    if not (sound := np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"sample_weight holds {weights[~sound][0]}. Use finite weights from 0 up.")
    return np.ones(n_rows) * weights


def _is_left_out_as_group(name: str, frame: pl.DataFrame, settings: Settings) -> bool:
    """New rows come from groups that training lacked, so the column could only mislead."""
    if settings.columns is not None or name not in settings.selection.offered(frame.columns):
        return False
    remark(f"Left out {name!r}, which groups the rows. {option('columns')} chooses the columns.")
    return True


def _without_identifiers(selected: Selected, table: Table, settings: Settings) -> Selected:
    """Among copies, a column of names or serial numbers repeats, and so passed for a measure."""
    roles = selected.roles
    times = named_columns(settings.time, table.frame.columns, "time")
    plain = [name for name in roles.used if name not in times + roles.composites]
    found = [name for name in plain if is_identifier(table.frame[name].gather(selected.rows))]
    if len(found) in (0, len(roles.used)):
        return selected
    report_identifiers(found)
    positions = np.flatnonzero([name not in found for name in roles.used])
    training = selected.training.take_columns(positions)
    roles = replace(roles.only(training.columns.names), identifiers=roles.identifiers + found)
    schema = selected.schema.with_columns(replace(selected.schema[n], labels=None) for n in found)
    return replace(selected, training=training, roles=roles, schema=schema)
