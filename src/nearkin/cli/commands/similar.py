"""`nearkin similar`."""

from typing import Annotated

from typer import Argument, BadParameter, Option

from nearkin.cli.options import (
    Columns,
    Distance,
    File,
    Filters,
    Output,
    Reading,
    Report,
    Show,
    Weigh,
)
from nearkin.cli.output.progress import progress


def similar(
    file: File,
    names: Annotated[
        list[str] | None,
        Argument(metavar="NAME...", help="The row's name. With several, their middle."),
    ] = None,
    row: Annotated[
        list[int] | None, Option(min=0, metavar="N", help="The row's number, from 0. Repeatable.")
    ] = None,
    like: Annotated[
        str | None, Option(metavar="A=1,B=2", help="Values for a row that is not in the table.")
    ] = None,
    every: Annotated[bool, Option("--all", help="The neighbours of every row.")] = False,
    explain: Annotated[
        bool, Option("--explain", help="Add the columns alike and differs to CSV and the like.")
    ] = False,
    weigh: Weigh = None,
    show: Show = None,
    report: Report = None,
    *,
    filters: Filters,
    distance: Distance,
    selection: Columns,
    reading: Reading,
    writing: Output,
) -> None:
    """Show the rows most like one row, and how they compare with it.

    \b
    Examples:
      nearkin similar players.csv "Ada Okafor" -k 3
      nearkin similar players.csv "Ada Okafor" --where "age < 25" --same pos
      nearkin similar players.csv "Ada Okafor" "Bo Chan" --weigh assists=3
      nearkin similar players.csv --like age=25,points=1500
      nearkin similar players.csv --all -o neighbours.csv
      nearkin similar players.csv "Ada Okafor" --report ada.html
    """
    if sum(bool(choice) for choice in (names, row, like is not None, every)) != 1:
        raise BadParameter("Give exactly one of NAME, --row, --like and --all.")
    from nearkin.cli import neighbours
    from nearkin.cli.inputs import like_values, load, neighbour_filter
    from nearkin.cli.output.destination import Destination, ReportFile

    destination = Destination(writing, [file])
    page = ReportFile(report, [file], destination) if report else None
    values = None if like is None else like_values(like)
    weights = neighbours.weights_of(weigh)
    table = load(file, reading, selection)
    own = table.frame.columns
    shown = neighbours.chosen_columns(show, own)
    chosen = neighbour_filter(filters, own)
    if every:
        with progress("Searching") as advance:
            finder = neighbours.fit_neighbours(table, selection, distance, weights)
            result = finder.all_pairs(distance.k, chosen, explain, advance)
        if page:
            from nearkin.pages.similar import page_of_all

            page.write(page_of_all(finder, result, chosen, shown, page.source).text)
        first = [name for name in result.columns if name not in own] + finder.name_columns[:1]
        if shown:
            result = neighbours.only_shown(result, own, finder.name_columns[:1] + shown)
        destination.send(result, first)
        return

    with progress("Searching"):
        finder = neighbours.fit_neighbours(table, selection, distance, weights)
        found = finder.find(names or None, distance.k, row or None, values, chosen)
    if page:
        from nearkin.pages.similar import page_of_one

        page.write(page_of_one(finder, found, chosen, shown, page.source).text)
    neighbours.send_similar(finder, found, chosen.columns(own), shown, explain, destination)
