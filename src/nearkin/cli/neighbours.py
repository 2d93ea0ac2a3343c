"""What `similar` and `outliers` share: a table's neighbours, shown with their reasons."""

import numpy as np
import polars as pl

from nearkin.cli.inputs import model_settings
from nearkin.cli.options import Columns, Distance
from nearkin.cli.output.destination import Destination
from nearkin.cli.output.terminal import labelled
from nearkin.schema.table import Table
from nearkin.tables.settings import Settings
from nearkin.tables.similar.finder import RowFinder

_FEW_COLUMNS = 3  # If only so many are measured, they stay in view.


def fit_neighbours(table: Table, columns: Columns, distance: Distance) -> RowFinder:
    return RowFinder(table, Settings(**model_settings(columns, distance, table)))


def show_with_reasons(
    result: pl.DataFrame,
    rows: np.ndarray,
    labels: tuple[str, ...],
    measured: list[str],
    finder: RowFinder,
    destination: Destination,
) -> None:
    """Print the table and then, as they are too long for it, its last columns under `labels`."""
    reasons = result[:, -len(labels) :]
    shown = result.drop(reasons.columns)
    names = finder.name_columns[:1]
    first = [shown.columns[-1], *names, *(measured if len(measured) <= _FEW_COLUMNS else [])]
    texts = [destination.table(shown, first, rows), "\n"]
    frame = finder.table.frame
    names = [n for n in names if 2 * frame[n].n_unique() > frame.height]
    for i, (row, phrases) in enumerate(zip(rows, reasons.rows(), strict=True)):
        name = shown[names[0]][i] if names else None
        title = f"Row {row}" if name is None else f"Row {row}, {name}"
        texts.append(labelled(title, dict(zip(labels, phrases, strict=True)), destination.width))
    destination.send_text(texts)
