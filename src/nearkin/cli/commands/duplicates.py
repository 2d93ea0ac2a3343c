"""`nearkin duplicates`."""

from dataclasses import dataclass
from typing import Annotated

from typer import BadParameter, Option

from nearkin.cli.options import Columns, Distance, File, Output, Reading, Report, Show, Weigh
from nearkin.cli.output.progress import progress


@dataclass
class DistanceWithoutK(Distance):
    k: Annotated[int | None, Option("-k", hidden=True)] = None  # only to name the remedy


def duplicates(
    file: File,
    within: Annotated[
        float | None,
        Option(
            metavar="D", help="The largest distance to a group's first row. [default: by the data]"
        ),
    ] = None,
    weigh: Weigh = None,
    show: Show = None,
    report: Report = None,
    *,
    distance: DistanceWithoutK,
    selection: Columns,
    reading: Reading,
    writing: Output,
) -> None:
    """Group the rows that are the same thing.

    They may be written differently: with typos, abbreviations, gaps or swapped columns. Each
    group gets a number, for you to check. Nothing is deleted, and other rows are not listed.

    \b
    Examples:
      nearkin duplicates customers.csv
      nearkin duplicates suppliers.xlsx --columns name,street,town -o check.xlsx
      nearkin duplicates orders.csv --within 0
    """
    if distance.k is not None:
        raise BadParameter("A group has as many rows as belong to it. Use --within, not -k.")
    from nearkin.cli import neighbours
    from nearkin.cli.inputs import load
    from nearkin.cli.output.destination import Destination, ReportFile
    from nearkin.tables.duplicates.finding import find_duplicates

    destination = Destination(writing, [file])
    page = ReportFile(report, [file], destination) if report else None
    weights = neighbours.weights_of(weigh)
    table = load(file, reading, selection)
    own = table.frame.columns
    shown = neighbours.chosen_columns(show, own)
    with progress("Searching") as advance:
        finder = neighbours.fit_neighbours(table, selection, distance, weights)
        found = find_duplicates(finder, within, advance)
    if page:
        from nearkin.pages.pairs import page_of_duplicates

        page.write(page_of_duplicates(finder, found, shown, page.source).text)
    result = found.describe()
    if shown:
        result = neighbours.only_shown(result, own, shown)
    if found.n_groups or not destination.is_for_reading or destination.path:
        destination.send(result, result.columns[: found.lines.width] + (shown or found.measured))
