"""The commands' names, arguments and help. Each imports its work only when it runs."""

import atexit
import gc
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, BadParameter, Option

from nearkin.cli.options import (
    Certainty,
    Columns,
    Device,
    Distance,
    Output,
    Reading,
    Seed,
    Vote,
    with_groups,
)
from nearkin.cli.reporting import reported

app = typer.Typer(
    help="""Find the rows most like a given row, and predict from them.

    \b
    Examples:
      nearkin similar players.csv "Ada Okafor"
      nearkin predict sold.csv listed.xlsx --target price
      nearkin fill survey.csv -o complete.csv
    """,
    epilog="New here? Run: nearkin demo",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

File = Annotated[
    str,
    Argument(
        metavar="FILE", help="Delimited text, a workbook, Parquet or JSON Lines; - for stdin."
    ),
]


def main() -> None:
    """Run the command line."""
    # Importing makes a million lasting objects, and looking for garbage among them, again and
    # again and then once more at exit, took a fifth of a short command's time.
    gc.set_threshold(50_000, 50)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # removes drafts
    app(prog_name="nearkin")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"nearkin {version('nearkin')}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
@reported
@with_groups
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
    from nearkin.cli.similar import show_all, show_similar

    if every:
        show_all(file, explain, selection, distance, reading, writing)
    else:
        show_similar(file, name, row, like, explain, selection, distance, reading, writing)


@app.command()
@reported
@with_groups
def predict(
    train: Annotated[
        str, Argument(metavar="TRAIN", help="The table to learn from, or a model that fit saved.")
    ],
    new: Annotated[
        str | None,
        Argument(metavar="NEW", help="The rows to predict; else those of TRAIN with no target."),
    ] = None,
    target: Annotated[
        str | None,
        Option(metavar="COL", help="The column to predict. [default: the one that NEW lacks]"),
    ] = None,
    *,
    certainty: Certainty,
    distance: Distance,
    vote: Vote,
    selection: Columns,
    reading: Reading,
    writing: Output,
) -> None:
    """Predict a column from the nearest rows.

    The model tunes itself, unless -k, --metric, --weights or --scale asks for the textbook kNN.

    \b
    Examples:
      nearkin predict sold.csv listed.csv --target price --interval
      nearkin predict flats.xlsx --target price -k 3 --explain
      nearkin predict price.nearkin listed.csv -o priced.csv
    """
    if train == new == "-":
        raise BadParameter("Only one of TRAIN and NEW can be standard input.")
    from nearkin.cli.predict import show_predictions

    show_predictions(train, new, target, certainty, selection, distance, vote, reading, writing)


@app.command()
@reported
@with_groups
def fit(
    file: File,
    target: Annotated[str, Option(metavar="COL", help="The column to predict.")],
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="The file to write.")],
    *,
    distance: Distance,
    vote: Vote,
    selection: Columns,
    reading: Reading,
) -> None:
    """Save a model, for predict to use again.

    The file holds the training rows, so share it with the same care as the table.

    \b
    Examples:
      nearkin fit sold.csv --target price -o price.nearkin
      nearkin predict price.nearkin listed.csv
    """
    from nearkin.cli.models import fit_and_save

    fit_and_save(file, target, output, selection, distance, vote, reading)


@app.command()
@reported
@with_groups
def fill(
    file: File,
    *,
    selection: Columns,
    seed: Seed = 0,
    device: Device = "cpu",
    reading: Reading,
    writing: Output,
) -> None:
    """Fill the gaps from similar rows.

    Every other cell keeps its value, and CSV keeps its separator and decimal mark.

    \b
    Examples:
      nearkin fill survey.csv -o complete.csv
      nearkin fill patients.xlsx --na insulin=0 --ignore notes -o complete.xlsx
    """
    from nearkin.cli.fill import fill_gaps

    fill_gaps(file, seed, device, selection, reading, writing)


@app.command()
@reported
@with_groups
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
    from nearkin.cli.similar import show_outliers

    show_outliers(file, top, selection, distance, reading, writing)
