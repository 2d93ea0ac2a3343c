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
    from nearkin.cli.inputs import like_values, load, read_options
    from nearkin.cli.neighbours import fit_neighbours, show_with_reasons
    from nearkin.cli.output.destination import Destination, in_own_words
    from nearkin.table_io.reading import type_values

    destination = Destination(writing, [file])
    values = None if like is None else like_values(like)
    table = load(file, reading, selection)
    if every:
        with progress("Searching") as advance:
            model = fit_neighbours(table, selection, distance)
            result = model.similar_all(distance.k, explain=explain, progress=advance)
        own = set(table.frame.columns)
        added = [column for column in result.columns if column not in own]
        destination.send(in_own_words(result, table.flag_words), added + model.name_columns_[:1])
        return

    explain = explain or destination.is_for_reading
    with progress("Searching"):
        model = fit_neighbours(table, selection, distance)
        if values is not None:
            values = type_values(values, read_options(reading), table).row(0, named=True)
        rows, result = model.numbered(name, distance.k, row=row, like=values, explain=explain)
    result = in_own_words(result, table.flag_words)
    if destination.is_for_reading:
        measured = list(values or model.roles_.used)
        show_with_reasons(result, rows, ("alike in", "differs in"), measured, model, destination)
    else:
        destination.send(result)
