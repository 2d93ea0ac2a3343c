"""`nearkin match`."""

from typing import Annotated

from typer import Argument, BadParameter, Option

from nearkin.cli.options import (
    Columns,
    Distance,
    Output,
    Reading,
    Report,
    Same,
    Show,
    Weigh,
    Where,
    pair,
)
from nearkin.cli.output.progress import progress


def match(
    first: Annotated[str, Argument(metavar="A", help="The rows that need a match.")],
    second: Annotated[str, Argument(metavar="B", help="The rows to choose from.")],
    on: Annotated[
        list[str] | None,
        Option(metavar="a=b", help="Pair a column of A with one of B. Repeatable."),
    ] = None,
    within: Annotated[
        float | None,
        Option(metavar="D", help="The largest distance; to 1 for names, in km for places alone."),
    ] = None,
    one_to_one: Annotated[
        bool, Option("--one-to-one", help="Use no row of B twice, at the least total distance.")
    ] = False,
    same: Same = None,
    where: Where = None,
    weigh: Weigh = None,
    show: Show = None,
    report: Report = None,
    *,
    distance: Distance,
    selection: Columns,
    reading: Reading,
    writing: Output,
) -> None:
    """Give each row of A its nearest row of B.

    The columns that both have are measured, and options name them as B does. Here -k is 1 by
    default. A row with no match stays, with gaps. Names are compared by their spelling,
    and each match is then called clear or doubtful.

    \b
    Examples:
      nearkin match customers.csv shops.csv --within 25
      nearkin match invoices.csv suppliers.csv --on payee=company
      nearkin match ours.csv theirs.csv -k 3 --on weight=kg -o pairs.xlsx
      nearkin match treated.csv controls.csv --one-to-one --same sex
    """
    if first == second == "-":
        raise BadParameter("Only one of A and B can be standard input.")
    pairs = dict(pair(text, "--on") for text in on or [])
    from nearkin.cli import matches, neighbours
    from nearkin.cli.inputs import name_list
    from nearkin.cli.output.destination import Destination, ReportFile
    from nearkin.tables.filters.eligibility import Filter
    from nearkin.tables.matching.matcher import Matcher

    destination = Destination(writing, [first, second])
    page = ReportFile(report, [first, second], destination) if report else None
    weights = neighbours.weights_of(weigh)
    other, table = matches.load_both(first, second, reading, selection)
    chosen = Filter(where, name_list(same, table.frame.columns))
    with progress("Matching") as advance:
        finder = neighbours.fit_neighbours(table, selection, distance, weights)
        matcher = Matcher(finder, other, pairs, chosen)
        found = matcher.match(distance.k, within, one_to_one, advance)
    if page:
        from nearkin.pages.pairs import page_of_matches

        shown = neighbours.chosen_columns(show, matcher.column_names())
        made = page_of_matches(matcher, found, chosen, within, one_to_one, shown, page.sources)
        page.write(made.text)
    matches.send_matches(matcher, found, show, one_to_one, destination)
