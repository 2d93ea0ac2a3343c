"""`nearkin similar`."""

from typing import Annotated

from typer import Argument, BadParameter, Option

from nearkin.cli.options import (
    Columns,
    Distance,
    File,
    Output,
    Reading,
)
from nearkin.cli.output.progress import progress


def similar(
    file: File,
    name: Annotated[
        str | None, Argument(metavar="NAME", help="The row's name, in any letter case.")
    ] = None,
    row: Annotated[int | None, Option(min=0, metavar="N", help="The row's number, from 0.")] = None,
    like: Annotated[
        str | None, Option(metavar="A=1,B=2", help="Values for a row that is not in the table.")
    ] = None,
    every: Annotated[bool, Option("--all", help="The neighbours of every row.")] = False,
    explain: Annotated[
        bool, Option("--explain", help="Add the columns alike and differs to CSV and the like.")
    ] = False,
    *,
    distance: Distance,
    selection: Columns,
    reading: Reading,
    writing: Output,
) -> None:
    """Show the rows most like one row, and how they compare with it.

    \b
    Examples:
      nearkin similar players.csv "Ada Okafor" -k 3
      nearkin similar players.csv --like age=25,points=1500
      nearkin similar players.csv --all -o neighbours.csv
    """
    if sum(choice is not None for choice in (name, row, like)) + every != 1:
        raise BadParameter("Give exactly one of NAME, --row, --like and --all.")
    from nearkin.cli.inputs import like_values, load
    from nearkin.cli.neighbours import fit_neighbours, show_with_reasons
    from nearkin.cli.output.destination import Destination

    destination = Destination(writing, [file])
    values = None if like is None else like_values(like)
    table = load(file, reading, selection)
    if every:
        with progress("Searching") as advance:
            finder = fit_neighbours(table, selection, distance)
            result = finder.all_pairs(distance.k, explain, advance)
        own = set(table.frame.columns)
        added = [column for column in result.columns if column not in own]
        destination.send(result, added + finder.name_columns[:1])
        return

    explain = explain or destination.is_for_reading
    with progress("Searching"):
        finder = fit_neighbours(table, selection, distance)
        found = finder.find(name, distance.k, row, values)
        result = finder.describe(found, explain)
    if destination.is_for_reading:
        labels = "alike in", "differs in"
        show_with_reasons(result, found.rows, labels, found.space.roles.used, finder, destination)
    else:
        destination.send(result)
