"""What the commands that search a table share: their options, and results with reasons."""

import polars as pl
from typer import BadParameter

from nearkin.cli.inputs import model_settings, name_list
from nearkin.cli.options import Columns, Distance, pair
from nearkin.cli.output.destination import Destination
from nearkin.cli.output.terminal import labelled
from nearkin.messages import clipped
from nearkin.schema.cells import cells_of
from nearkin.schema.composites import Composite
from nearkin.schema.frames import frame_of
from nearkin.schema.roles import named_columns
from nearkin.schema.table import Table
from nearkin.tables.settings import Settings
from nearkin.tables.similar.contrasts import Reasons
from nearkin.tables.similar.finder import Found, RowFinder

_LONGEST_NAME = 80  # characters, since a row may go by a whole text
_FEW_COLUMNS = 6  # If only so many are measured, they stay in view.


def weights_of(texts: list[str] | None) -> dict[str, float] | None:
    weights = {}
    for text in texts or []:
        name, value = pair(text, "--weigh")
        try:
            weights[name] = float(value)
        except ValueError:
            raise BadParameter(
                f"{text!r} is not COL=N, as in age=3.", param_hint="--weigh"
            ) from None
    return weights or None


def fit_neighbours(
    table: Table, columns: Columns, distance: Distance, weights: dict[str, float] | None
) -> RowFinder:
    return RowFinder(table, Settings(**model_settings(columns, distance, table)), weights)


def chosen_columns(show: list[str] | None, known: list[str]) -> list[str]:
    return named_columns(name_list(show, known), known, "show")


def only_shown(result: pl.DataFrame, own: list[str], shown: list[str]) -> pl.DataFrame:
    """Keep the result's columns, and among them of the table's `own` only the `shown`."""
    start = result.columns.index(own[0])
    kept = [*result.columns[:start], *dict.fromkeys(shown), *result.columns[start + len(own) :]]
    return result[kept]


def columns_in_view(measured: list[str], reasons: Reasons, filtered: list[str]) -> list[str]:
    few = measured if len(measured) <= _FEW_COLUMNS else []
    return list(dict.fromkeys([*filtered, *few, *reasons.cited]))


def send_similar(
    finder: RowFinder,
    found: Found,
    filtered: list[str],
    show: list[str],
    explain: bool,
    destination: Destination,
) -> None:
    """The screen and a workbook get the chosen rows first, and the columns that matter."""
    own, names = finder.table.frame.columns, finder.name_columns[:1]
    if not destination.is_for_reading and destination.form != "xlsx":
        result = finder.describe(found, finder.reasons(found) if explain else None)
        destination.send(only_shown(result, own, names + show) if show else result)
        return
    reasons = finder.reasons(found)
    result = finder.describe(found, reasons)
    distance, alike, differs, row = result.columns[len(own) :]
    result = _under_the_query(result, found, row)
    viewed = show or columns_in_view(found.space.roles.used, reasons, [*filtered, *finder.weights])
    # Nobody reads an embedding, and a sheet's cell may not hold one.
    result = result.drop(name for name in finder.roles.embeddings if name not in show + names)
    viewed = [name for name in viewed if name in result]
    if destination.is_for_reading:
        labels = {alike: "alike in", differs: "differs in"}
        show_with_reasons(result, row, names, viewed, [distance], labels, destination, bool(show))
    else:
        order = [row, *names, distance, alike, differs, *viewed, *([] if show else own)]
        destination.send(result[[name for name in dict.fromkeys(order) if name in result]])


def show_with_reasons(
    result: pl.DataFrame,
    row: str,
    names: list[str],
    viewed: list[str],
    scores: list[str],
    labels: dict[str, str],
    destination: Destination,
    is_chosen: bool,
) -> None:
    """Print the table and then, as they are too long for it, the columns of `labels`.

    The `viewed` columns get their room in that order. Others fill what is left, unless `is_chosen`.
    """
    first = list(dict.fromkeys([row, *scores, *names, *viewed]))
    own = [name for name in result.columns if name not in (row, *scores, *labels)]
    if is_chosen:
        own = list(dict.fromkeys(names + viewed))
    texts = [destination.table(result[[row, *own, *scores]], first), "\n"]
    is_named = bool(names) and 2 * result[names[0]].n_unique() > result.height
    for line in result.filter(result[scores[-1]].is_not_null()).iter_rows(named=True):
        name = line[names[0]] if is_named else None
        title = f"Row {line[row]}" + ("" if name is None else f", {clipped(name, _LONGEST_NAME)}")
        phrases = {label: line[column] for column, label in labels.items()}
        texts.append(labelled(title, phrases, destination.width))
    destination.send_text(texts)


def _under_the_query(result: pl.DataFrame, found: Found, row: str) -> pl.DataFrame:
    """Put the chosen rows or values first, with no distance."""
    if len(found.chosen):
        query = found.query.with_columns(pl.Series(row, found.chosen))
    else:
        query = _as_read(found, result)
    return pl.concat([result.clear(), query, result], how="diagonal_relaxed")


def _as_read(found: Found, result: pl.DataFrame) -> pl.DataFrame:
    """The values of --like are text, and are shown in their columns' types."""
    space, cells = found.space, []
    for at, name in enumerate(space.roles.used):
        column, values = space.schema[name], found.matrix[:, at]
        is_unseen = column.labels is not None and not values[0] < len(column.labels)
        if column.kind == "tags" and result[name].dtype != pl.String:
            cells.append(Composite(column).cells(found.matrix, at))
            continue
        cell = found.query[name] if is_unseen else cells_of(values, column, pl.Series([0]))
        cells.append(
            cell if column.kind == "number" else cell.cast(result[name].dtype, strict=False)
        )
    return frame_of(cells)
