"""The arguments and help of `evaluate` and `demo`. Each imports its work only when it runs."""

from typing import Annotated

from typer import Option

from nearkin.cli.commands import File, app
from nearkin.cli.options import Columns, Distance, Output, Reading, Vote, with_groups
from nearkin.cli.reporting import reported


@app.command()
@reported
@with_groups
def evaluate(
    file: File,
    target: Annotated[str, Option(metavar="COL", help="The column to predict.")],
    test_size: Annotated[
        float, Option(metavar="SHARE", help="The share of rows held out for the test.")
    ] = 0.2,
    *,
    distance: Distance,
    vote: Vote,
    selection: Columns,
    reading: Reading,
    writing: Output,
) -> None:
    """Score predictions on rows that were held out.

    The model is the one that predict uses with the same options.

    \b
    Examples:
      nearkin evaluate flats.csv --target price
      nearkin evaluate flats.csv --target price -k 10 --weights distance
    """
    from nearkin.cli.evaluate import show_evaluation

    show_evaluation(file, target, test_size, selection, distance, vote, reading, writing)


@app.command()
@reported
@with_groups
def demo(writing: Output) -> None:
    """Evaluate on a table of wines that scikit-learn ships."""
    from nearkin.cli.evaluate import show_demo

    show_demo(writing)
