"""The commands' names, arguments and help. Each imports its work only when it runs."""

from typing import Annotated

import typer
from typer import Argument, BadParameter, Option

from nearkin.cli.options import Columns, Distance, Output, Reading, Vote, with_groups
from nearkin.cli.reporting import reported

app = typer.Typer(
    help="Find the rows most like a given row, and predict from them.",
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
        str | None, Argument(metavar="[NAME]", help="The row's name, in any letter case.")
    ] = None,
    row: Annotated[int | None, Option(min=0, metavar="N", help="The row's number, from 0.")] = None,
    like: Annotated[
        str | None, Option(metavar="A=1,B=2", help="Values for a row that is not in the table.")
    ] = None,
    every: Annotated[bool, Option("--all", help="The neighbours of every row.")] = False,
    *,
    distance: Distance,
    selection: Columns,
    reading: Reading,
    writing: Output,
) -> None:
    """Show the rows most like one row.

    \b
    Examples:
      nearkin similar players.csv "Ada Okafor" -k 3
      nearkin similar players.csv --like age=25,points=1500
      nearkin similar players.csv --all -o neighbours.csv
    """
    if sum(choice is not None for choice in (name, row, like)) + every != 1:
        raise BadParameter("Give exactly one of NAME, --row, --like and --all.")
    from nearkin.cli.similar import show_similar

    show_similar(file, name, row, like, selection, distance, reading, writing)


@app.command()
@reported
@with_groups
def predict(
    train: Annotated[str, Argument(metavar="TRAIN", help="The table to learn from.")],
    new: Annotated[
        str | None,
        Argument(
            metavar="[NEW]", help="The rows to predict; else those of TRAIN with an empty target."
        ),
    ] = None,
    target: Annotated[
        str | None,
        Option(metavar="COL", help="The column to predict. [default: the one that NEW lacks]"),
    ] = None,
    *,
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
      nearkin predict sold.csv listed.csv --target price
      nearkin predict flats.xlsx --target price -k 3 -o priced.csv
    """
    if new is None and target is None:
        raise BadParameter("Name the column to predict with --target.")
    if train == new == "-":
        raise BadParameter("Only one of TRAIN and NEW can be standard input.")
    from nearkin.cli.predict import show_predictions

    show_predictions(train, new, target, selection, distance, vote, reading, writing)
