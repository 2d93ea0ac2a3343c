"""`nearkin predict`."""

from typing import Annotated

from typer import Argument, BadParameter, Option

from nearkin.cli.options import (
    Certainty,
    Columns,
    Dependence,
    Distance,
    Filters,
    Output,
    Reading,
    Report,
    Thresholds,
    Vote,
    threshold_values,
)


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
    threshold: Thresholds = None,
    report: Report = None,
    *,
    certainty: Certainty,
    filters: Filters,
    distance: Distance,
    vote: Vote,
    dependence: Dependence,
    selection: Columns,
    reading: Reading,
    writing: Output,
) -> None:
    """Predict a column from the nearest rows.

    The model tunes itself, unless -k, --metric, --weights or --scale asks for the textbook kNN.

    \b
    Examples:
      nearkin predict sold.csv listed.csv --target price --interval
      nearkin predict sold.csv listed.csv --same district --where "year >= 2024"
      nearkin predict flats.xlsx --target price -k 3 --explain
      nearkin predict past.csv current.csv --target churned --top 100
      nearkin predict price.nearkin listed.csv -o priced.csv --report priced.html
    """
    if train == new == "-":
        raise BadParameter("Only one of TRAIN and NEW can be standard input.")
    from nearkin.cli.models import Fitting
    from nearkin.cli.predictions import show_predictions

    fitting = Fitting(selection, distance, vote, dependence, threshold_values(threshold))
    show_predictions(train, new, target, certainty, filters, fitting, reading, writing, report)
