"""The program: its help, its list of commands, and how it starts."""

import atexit
import gc
import signal
import sys
from typing import Annotated

import typer
from typer import Option

from nearkin.cli.commands.compile import compile
from nearkin.cli.commands.demo import demo
from nearkin.cli.commands.duplicates import duplicates
from nearkin.cli.commands.evaluate import evaluate
from nearkin.cli.commands.fill import fill
from nearkin.cli.commands.fit import fit
from nearkin.cli.commands.match import match
from nearkin.cli.commands.outliers import outliers
from nearkin.cli.commands.predict import predict
from nearkin.cli.commands.similar import similar
from nearkin.cli.options import with_groups
from nearkin.cli.output.stderr import reported

app = typer.Typer(
    help="""Find the rows most like a given row, and predict from them.

    \b
    Examples:
      nearkin similar players.csv "Ada Okafor"
      nearkin match customers.csv shops.csv
      nearkin predict sold.csv listed.xlsx --target price
      nearkin fill survey.csv -o complete.csv
    """,
    epilog="New here? Run: nearkin demo",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


for command in (similar, match, duplicates, predict, fit, fill, outliers, evaluate, demo, compile):
    app.command()(reported(with_groups(command)))


def main() -> None:
    """Run the command line."""
    # Importing makes a million lasting objects, and looking for garbage among them, again and
    # again and then once more at exit, took a fifth of a short command's time.
    gc.set_threshold(50_000, 50)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # removes drafts
    app(prog_name="nearkin", windows_expand_args=False)  # --na "*" names no files.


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
