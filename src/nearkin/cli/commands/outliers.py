"""`nearkin outliers`."""

from typing import Annotated

from typer import BadParameter, Option

from nearkin.cli.options import (
    Columns,
    Distance,
    File,
    Output,
    Reading,
    Show,
    Task,
    Weigh,
)
from nearkin.cli.output.progress import progress


def outliers(
    file: File,
    top: Annotated[int, Option("-n", "--top", min=1, metavar="N", help="Rows to show.")] = 10,
    target: Annotated[
        str | None,
        Option(metavar="COL", help="List the rows where this column is most likely wrong."),
    ] = None,
    task: Task = None,
    weigh: Weigh = None,
    show: Show = None,
    *,
    distance: Distance,
    selection: Columns,
    reading: Reading,
    writing: Output,
) -> None:
    """Show the rows least like any other, and why.

    A row's distance is the mean distance to its k nearest rows. With --target, rows are
    ranked by how much that column disagrees with what the other rows predict.

    \b
    Examples:
      nearkin outliers orders.csv
      nearkin outliers orders.csv -n 100 --columns price,quantity -o odd.xlsx
      nearkin outliers orders.csv --target price
    """
    if task and target is None:
        raise BadParameter("--task goes with --target.")
    from nearkin.cli import neighbours
    from nearkin.cli.inputs import load
    from nearkin.cli.output.destination import Destination

    destination = Destination(writing, [file])
    weights = neighbours.weights_of(weigh)
    table = load(file, reading, selection, target)
    own = table.frame.columns
    shown = neighbours.chosen_columns(show, own)
    with progress("Searching") as advance:
        if target is None:
            finder = neighbours.fit_neighbours(table, selection, distance, weights)
            result, reasons = finder.outliers(top, distance.k, advance)
            names = finder.name_columns[:1]
            viewed = neighbours.columns_in_view(finder.roles.used, reasons, [])
        else:
            from nearkin.cli.inputs import model_settings
            from nearkin.tables.settings import Settings
            from nearkin.tables.similar.results import RowLabels
            from nearkin.tables.similar.wrong_targets import wrong_targets

            settings = Settings(**model_settings(selection, distance, table))
            result, names, roles = wrong_targets(
                table, target, settings, weights, top, task, RowLabels(), advance
            )
            viewed = roles.used
    row, *scores, reason = (name for name in result.columns if name not in own)
    if target is not None:
        scores = neighbours.chosen_columns([target], own) + scores
    if destination.is_for_reading:
        viewed = [name for name in shown or viewed if name not in scores]
        labels = {reason: "unusual in" if target is None else "neighbours"}
        neighbours.show_with_reasons(
            result, row, names, viewed, scores, labels, destination, bool(shown)
        )
    else:
        destination.send(neighbours.only_shown(result, own, names + shown) if shown else result)
