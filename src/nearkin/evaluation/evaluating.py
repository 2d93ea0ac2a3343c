"""Evaluate a table: `nearkin.evaluate`."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.evaluation.findings import collect_findings
from nearkin.evaluation.options import StudyLog, StudyOptions
from nearkin.evaluation.result import Evaluation
from nearkin.evaluation.splits import Splitter, hold_out
from nearkin.evaluation.study import run_study
from nearkin.messages import OptionError, counted, option, quietly
from nearkin.schema.roles import named_columns
from nearkin.schema.table import Table, as_table
from nearkin.schema.target import choose_task, labelled_rows, target_values
from nearkin.tables.rows.selection import copies_remark, find_originals, select_rows, special_column
from nearkin.tables.settings import Settings
from nearkin.tables.training import find_target, typed_table


def evaluate(
    table: Any,
    target: str,
    *,
    task: str | None = None,
    test_size: float = 0.2,
    group: str | None = None,
    time: str | None = None,
    folds: int | str = 5,
    ks: Iterable[int] | None = None,
    radius: float | None = None,
    seed: int = 0,
    progress: Callable[[int, int], object] | None = None,
    **settings: Any,
) -> Evaluation:
    """Study how well `target` can be predicted: on held-out rows, at which k, and why.

    Args:
        table: A frame, or a mapping from names to columns.
        task: "classify" or "regress". By default the target's values decide.
        test_size: The share of the rows that nothing is learned or chosen on.
        group: A column whose equal values stay on one side of every split, in the model too.
        time: A column of dates or numbers. Models are then scored on later rows than they saw.
        folds: How many, or "loo" to leave out one row at a time.
        ks: The k to try; by default ten from 1 to 100, as far as the rows allow.
        radius: For the radius model in the comparison. By default it is chosen from the data.
        seed: The same seed gives the same splits and models.
        progress: Called with (steps done, all steps).
        **settings: The parameters of `TableClassifier`, for the model whose score leads.

    >>> sizes = {"cm": [1, 2, 3, 4, 5, 51, 52, 53, 54, 55], "kind": ["bud"] * 5 + ["leaf"] * 5}
    >>> evaluate(sizes, "kind", k=1).scores["part", "correct", "rows"].rows()
    [('test', 2, 2), ('train_left_out', 8, 8), ('train', 8, 8)]
    """
    model = Settings(seed=seed, group=group, time=time, **settings)
    options = StudyOptions(folds, ks, radius, seed)
    if group is not None and time is not None:
        raise OptionError(f"{option('group')} and {option('time')} split differently. Use one.")
    if time is not None and folds == "loo":
        raise OptionError(
            f"{option('folds', 'loo')} would learn from the future. "
            f"With {option('time')}, use a number of folds."
        )

    def to_type(frame: pl.DataFrame) -> list[str]:
        """The other columns are typed on the training rows alone."""
        name = find_target(target, frame)
        named = named_columns(time, frame.columns, "time")
        named += named_columns(group, frame.columns, "group")
        return named + ([] if task == "classify" else [name])

    typed = as_table(table, to_type)
    frame = typed.frame
    name = find_target(target, frame)
    classify = choose_task(frame[name], task) == "classify"
    with nullcontext() if task == "classify" else quietly():  # Otherwise it was read just now.
        values = target_values(typed, name, classify)
    log = StudyLog(options, progress)
    usable = labelled_rows(values)
    if values.has_nulls():
        log.notes.append(f"Skipped {counted(values.null_count(), 'row')} without a target.")

    if time is not None:
        times = special_column(frame, time, "time", name)
        splitter = Splitter.of_times(times)
        if undated := (usable & times.is_null().to_numpy()).sum():
            log.note(f"Skipped {counted(int(undated), 'row')} without a time.")
        usable &= times.is_not_null().to_numpy()
    elif group is not None:
        splitter = Splitter.of_groups(special_column(frame, group, "group", name))
    elif classify:
        splitter = Splitter.of_classes(values)
    else:
        splitter = Splitter("chance", np.zeros(frame.height, np.int8))

    labelled = typed.with_target(values)
    rows = _without_copies(labelled, name, np.flatnonzero(usable), model, classify, log)
    split = hold_out(splitter, rows, test_size, seed)
    study = run_study(labelled, name, model, classify, splitter, split, options, log)
    return Evaluation(study, collect_findings(study))


def _without_copies(
    table: Table, target: str, rows: np.ndarray, model: Settings, classify: bool, log: StudyLog
) -> np.ndarray:
    """Keep one of each row's copies, so that no split can part them."""
    if len(rows) < 2:
        return rows
    settings = replace(model, missing="mean")  # Rows with gaps are tested too.
    table = table.take(rows)
    with quietly():
        # Whether a stray cell is a fault depends on the training rows. Its text can be compared.
        with suppress(ValueError):
            table, _ = typed_table(table, target, settings)
        selected = select_rows(table, target, table.frame[target], settings, classify)
    originals = rows[find_originals(selected)]
    if (originals != rows).any():
        log.note(copies_remark(rows, originals))
    return rows[originals == rows]
