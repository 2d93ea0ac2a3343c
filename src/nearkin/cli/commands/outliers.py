"""`nearkin outliers`."""

from typing import Annotated

from typer import Option

from nearkin.cli.options import (
    Columns,
    Distance,
    File,
    Output,
    Reading,
)
from nearkin.cli.output.progress import progress


def outliers(
    file: File,
    top: Annotated[int, Option("-n", "--top", min=1, metavar="N", help="Rows to show.")] = 10,
    *,
    distance: Distance,
    selection: Columns,
    reading: Reading,
    writing: Output,
) -> None:
    """Show the rows least like any other, and why.

    A row's distance is the mean distance to its k nearest rows.

    \b
    Examples:
      nearkin outliers orders.csv
      nearkin outliers orders.csv -n 100 --columns price,quantity -o odd.xlsx
    """
    from nearkin.cli.inputs import load
    from nearkin.cli.neighbours import fit_neighbours, show_with_reasons
    from nearkin.cli.output.destination import Destination

    destination = Destination(writing, [file])
    table = load(file, reading, selection)
    with progress("Searching") as advance:
        finder = fit_neighbours(table, selection, distance)
        result = finder.outliers(top, distance.k, advance)
    if destination.is_for_reading:
        rows = result.drop_in_place(result.columns[0]).to_numpy()
        show_with_reasons(result, rows, ("unusual in",), finder.roles.used, finder, destination)
    else:
        destination.send(result)
