"""What `nearkin predict` does."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl

from nearkin.cli.answers import Answers, Batch
from nearkin.cli.explanations import explanation_table, explanation_texts
from nearkin.cli.inputs import blaming, is_model, neighbour_filter, read_options
from nearkin.cli.models import Fitting, open_saved, train
from nearkin.cli.options import Certainty, Filters, Output, Reading
from nearkin.cli.output.destination import Destination, ReportFile
from nearkin.cli.output.progress import progress
from nearkin.messages import OptionError, listing, option, remark
from nearkin.schema.columns import Schema
from nearkin.schema.frames import select_by_name
from nearkin.schema.identifiers import is_identifier
from nearkin.schema.names import find_column, free_name
from nearkin.schema.table import Table
from nearkin.table_io.batches import NewRows, new_rows
from nearkin.tables.filters.model import filtered
from nearkin.tables.model import TableModel

Result = TypeVar("Result")

_ROWS_AT_ONCE = 30_000
_EXPLAINED_AT_ONCE = 2000  # each may have a hundred lines
_GLANCED_ROWS = 1000  # Saying how sure a prediction is takes a second search.


def show_predictions(
    source: str,
    new: str | None,
    target: str | None,
    certainty: Certainty,
    filters: Filters,
    fitting: Fitting,
    reading: Reading,
    output: Output,
    report: Path | None,
) -> None:
    """Print predictions for the rows of `new`, or else for the training rows with no target."""
    destination = Destination(output, [source, new])
    page = ReportFile(report, [source, new], destination) if report else None
    with ExitStack() as files:

        def open_new(path: str, like: Schema) -> NewRows:
            with blaming(path), progress("Reading"):
                return files.enter_context(new_rows(path, read_options(reading), like))

        def answers_of(model: TableModel) -> Answers:
            chosen = neighbour_filter(filters, model.schema.names)
            return Answers(filtered(model, chosen), certainty)

        table = None
        if is_model(source):
            if new is None:
                raise OptionError(f"{source} is a saved model. Name a file of new rows after it.")
            model = open_saved(source, target, fitting)
            rows = open_new(new, model.schema)
        elif new is None:
            if target is None:
                raise OptionError("Name the column to predict with --target.")
            table = fitting.load(source, reading, target)
            unlabelled = _unlabelled_rows(table, target)
            answers = answers_of(train(table, target, fitting, expect_unlabelled=True))
            batch = answers.read(table.take(unlabelled), unlabelled)
            _send(answers, [batch], len(unlabelled), table, destination, page)
            return
        else:
            table = fitting.load(source, reading, target)
            rows = open_new(new, table.schema.with_labels(table.frame))
            model = train(table, target or _only_absent_column(table.frame, rows.sample()), fitting)
        answers = answers_of(model)
        _send(answers, _batches(new, rows, answers), rows.height, table, destination, page)


def _batches(path: str, rows: NewRows, answers: Answers) -> Iterator[Batch]:
    model, start = answers.model, 0
    # A word that is neither true nor false is a label that training lacked, and no fault.
    strict = {name for name in model.roles.used if model.schema[name].kind != "flag"}
    with blaming(path):
        select_by_name(rows.header, model.roles.used)  # A wrong file is named as such.
        for table in rows.batches(is_unused=lambda name: name not in strict):
            yield answers.read(table, np.arange(start, start + table.frame.height))
            start += table.frame.height


def _send(
    answers: Answers,
    batches: Iterable[Batch],
    total: int,
    training: Table | None,
    destination: Destination,
    page: ReportFile | None,
) -> None:
    explain = answers.certainty.explain
    if answers.top:
        with progress("Ranking"):
            best = answers.best_of(batches, answers.top)
        batches, total = [best], len(best.rows)
    if page:
        batches = _after_the_page(answers, batches, total, page)

    def paced() -> Iterator[Batch]:
        done, step = 0, _EXPLAINED_AT_ONCE if explain else _ROWS_AT_ONCE
        for whole in batches:
            if not done and "prediction" in whole.table.frame:
                name = free_name("prediction", whole.table.frame.columns)
                remark(f"The table has its own 'prediction', so the new column is {name!r}.")
            for start in range(0, len(whole.rows), step):
                some = slice(start, start + step)
                yield whole.take(some)
                advance(done := done + len(whole.rows[some]), total)

    def texts() -> Iterator[str]:
        for batch in paced():
            if explain:
                yield from explanation_texts(answers, batch, training, destination)
            else:
                result = answers.predictions(batch, at_a_glance=total <= _GLANCED_ROWS)
                first = answers.name_column(batch) + result.columns[batch.table.frame.width :]
                yield destination.table(result, first, batch.rows)

    # A bar would draw over results on the same terminal, so those wait until it is gone.
    with ExitStack() as bar:
        advance = bar.enter_context(progress("Predicting"))

        def when_ready(results: Iterator[Result]) -> Iterable[Result]:
            if not destination.is_terminal:
                return results
            with bar:
                return list(results)

        if destination.is_for_reading:
            destination.send_text(when_ready(texts()))
        else:
            answer = partial(explanation_table, answers) if explain else answers.predictions
            destination.send_batches(when_ready(map(answer, paced())))
    answers.novelties.report()


def _after_the_page(
    answers: Answers, batches: Iterable[Batch], total: int, page: ReportFile
) -> Iterable[Batch]:
    """Write the page from the first batch, which has more rows than fit. Hand all of them on."""
    from nearkin.pages.predictions import page_of_predictions

    batches = iter(batches)
    first = next(batches)
    with progress("Explaining"):
        shown = page_of_predictions(
            answers.model,
            first.table,
            first.rows,
            total,
            answers.coverage,
            page.source,
            is_ranked=bool(answers.top),
            ranked_class=answers.ranked_class,
        )
    page.write(shown.text)
    return chain([first], batches)


def _unlabelled_rows(table: Table, target: str) -> np.ndarray:
    name = find_column(target, table.frame.columns, "target")
    rows = table.frame[name].is_null().arg_true().to_numpy()
    if not len(rows):
        values = table.as_written[name]
        raise ValueError(
            f"Every row has a value for {name!r} ({listing(values.unique(maintain_order=True))}), "
            "so none is left to predict. Give a file of new rows, or name the value that means "
            f"unknown with {option('na', 'VALUE', column=name)}."
        )
    return rows


def _only_absent_column(train: pl.DataFrame, new: pl.DataFrame) -> str:
    given = {c.name for c in new if c.null_count() < len(c)}
    absent = [c.name for c in train if c.null_count() < len(c) and c.name not in given]
    if len(absent) > 1:
        absent = [
            name
            for name in absent
            if name and (train[name].dtype.is_numeric() or not is_identifier(train[name]))
        ]
    if len(absent) != 1:
        hint = f" The new rows lack {listing(absent)}." if absent else ""
        raise OptionError(f"Name the column to predict with --target.{hint}")
    remark(f"Predicting {absent[0]!r}, which the new rows lack. --target overrides.")
    return absent[0]
