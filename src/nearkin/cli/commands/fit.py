"""`nearkin fit`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from nearkin.cli.options import (
    Columns,
    Dependence,
    Distance,
    File,
    Reading,
    Thresholds,
    Vote,
    threshold_values,
)


def fit(
    file: File,
    target: Annotated[str, Option(metavar="COL", help="The column to predict.")],
    output: Annotated[Path, Option("-o", "--output", metavar="MODEL", help="The file to write.")],
    threshold: Thresholds = None,
    *,
    distance: Distance,
    vote: Vote,
    dependence: Dependence,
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
    from nearkin.cli.models import Fitting, fit_and_save

    fitting = Fitting(selection, distance, vote, dependence, threshold_values(threshold))
    fit_and_save(file, target, output, fitting, reading)
