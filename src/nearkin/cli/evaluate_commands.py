"""The arguments and help of `evaluate` and `demo`. Each imports its work only when it runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from nearkin.cli.commands import File, app
from nearkin.cli.options import Columns, Distance, Output, Reading, Vote, with_groups
from nearkin.cli.reporting import reported

_DEMO_REPORT = Path("nearkin-demo.html")


@dataclass
class Trial:
    test_size: Annotated[
        float, Option(metavar="SHARE", help="The share of rows held out for the test.")
    ] = 0.2
    group: Annotated[
        str | None, Option(metavar="COL", help="Keep rows with one value on one side of a split.")
    ] = None
    time: Annotated[
        str | None, Option(metavar="COL", help="Test on the latest rows by this column.")
    ] = None
    folds: Annotated[
        str, Option(metavar="N|loo", help="Folds for choosing k; loo leaves one row out.")
    ] = "5"
    ks: Annotated[
        str | None, Option(metavar="A,B", help="The k to try. [default: ten from 1 to 100]")
    ] = None
    radius: Annotated[
        float | None,
        Option(metavar="R", help="The radius to compare with. [default: from the data]"),
    ] = None


@dataclass
class Pictures:
    report: Annotated[
        Path | None, Option(metavar="FILE", help="Write the report as one HTML page.")
    ] = None
    plots: Annotated[
        Path | None, Option(metavar="DIR", help="Write each figure as a PNG file.")
    ] = None


@app.command()
@reported
@with_groups
def evaluate(
    file: File,
    target: Annotated[str, Option(metavar="COL", help="The column to predict.")],
    *,
    pictures: Pictures,
    trial: Trial,
    distance: Distance,
    vote: Vote,
    selection: Columns,
    reading: Reading,
    writing: Output,
) -> None:
    """Show how good predictions are, at which k, and why.

    The first score is that of the model that predict uses with the same options, on rows that
    were held out. --format json gives everything.

    \b
    Examples:
      nearkin evaluate flats.csv --target price --report report.html
      nearkin evaluate flats.csv --target price -k 10 --weights distance
      nearkin evaluate visits.csv --target ill --group patient --ks 1,5,25
    """
    from nearkin.cli.evaluate import show_evaluation

    show_evaluation(file, target, trial, pictures, selection, distance, vote, reading, writing)


@app.command()
@reported
@with_groups
def demo(pictures: Pictures, writing: Output) -> None:
    """Evaluate and report on a table of wines that scikit-learn ships.

    The report goes to nearkin-demo.html, unless --report names another file.
    """
    from nearkin.cli.evaluate import show_demo

    show_demo(Pictures(pictures.report or _DEMO_REPORT, pictures.plots), writing)
