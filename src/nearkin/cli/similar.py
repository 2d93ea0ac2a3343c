"""What `nearkin similar` and `nearkin outliers` do."""

import numpy as np
import polars as pl

from nearkin.cli.inputs import like_values, load, model_settings, read_options
from nearkin.cli.options import Columns, Distance, Output, Reading
from nearkin.cli.progress import progress
from nearkin.cli.results import Destination, in_own_words
from nearkin.cli.terminal import labelled
from nearkin.schema.parsing.columns import Table
from nearkin.table_io.reading import type_values
from nearkin.tables.neighbors import TableNeighbors

_FEW_COLUMNS = 3  # If only so many are measured, they stay in view.


def show_similar(
    file: str,
    name: str | None,
    row: int | None,
    like: str | None,
    explain: bool,
    columns: Columns,
    distance: Distance,
    reading: Reading,
    output: Output,
) -> None:
    """Print the neighbours of one row, and how they compare with it."""
    destination = Destination(output, [file])
    values = None if like is None else like_values(like)
    table = load(file, reading, columns)
    with progress("Searching"):
        model = _fit(table, columns, distance)
        if values is not None:
            values = type_values(values, read_options(reading), table).row(0, named=True)
        explain = explain or destination.is_for_reading
        rows, result = model.numbered(name, distance.k, row=row, like=values, explain=explain)
    result = in_own_words(result, table.flag_words)
    if destination.is_for_reading:
        labels = "alike in", "differs in"
        _show(result, rows, labels, list(values or model.roles_.used), model, destination)
    else:
        destination.send(result)


def show_all(
    file: str,
    explain: bool,
    columns: Columns,
    distance: Distance,
    reading: Reading,
    output: Output,
) -> None:
    destination = Destination(output, [file])
    table = load(file, reading, columns)
    with progress("Searching") as advance:
        model = _fit(table, columns, distance)
        result = model.similar_all(distance.k, explain=explain, progress=advance)
    own = set(table.frame.columns)
    added = [column for column in result.columns if column not in own]
    destination.send(in_own_words(result, table.flag_words), added + model.name_columns_[:1])


def show_outliers(
    file: str, top: int, columns: Columns, distance: Distance, reading: Reading, output: Output
) -> None:
    destination = Destination(output, [file])
    table = load(file, reading, columns)
    with progress("Searching") as advance:
        model = _fit(table, columns, distance)
        result = in_own_words(model.outliers(top, distance.k, progress=advance), table.flag_words)
    if destination.is_for_reading:
        rows = result.drop_in_place(result.columns[0]).to_numpy()
        _show(result, rows, ("unusual in",), model.roles_.used, model, destination)
    else:
        destination.send(result)


def _fit(table: Table, columns: Columns, distance: Distance) -> TableNeighbors:
    settings = model_settings(columns, distance, table)
    settings.pop("k", None)
    return TableNeighbors(**settings).fit(table.frame)


def _show(
    result: pl.DataFrame,
    rows: np.ndarray,
    labels: tuple[str, ...],
    measured: list[str],
    model: TableNeighbors,
    destination: Destination,
) -> None:
    """Print the table and then, as they are too long for it, its last columns under `labels`."""
    reasons = result[:, -len(labels) :]
    shown = result.drop(reasons.columns)
    names = model.name_columns_[:1]
    first = [shown.columns[-1], *names, *(measured if len(measured) <= _FEW_COLUMNS else [])]
    texts = [destination.table(shown, first, rows), "\n"]
    names = [n for n in names if 2 * model.table_[n].n_unique() > model.table_.height]
    for i, (row, phrases) in enumerate(zip(rows, reasons.rows(), strict=True)):
        name = shown[names[0]][i] if names else None
        title = f"Row {row}" if name is None else f"Row {row}, {name}"
        texts.append(labelled(title, dict(zip(labels, phrases, strict=True)), destination.width))
    destination.send_text(texts)
