"""`nearkin evaluate`."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from typer import Option

from nearkin.cli.options import (
    Columns,
    Distance,
    File,
    Output,
    Pictures,
    Reading,
    Thresholds,
    Vote,
    threshold_values,
)
from nearkin.cli.output.progress import progress


@dataclass
class Validation:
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


def evaluate(
    file: File,
    target: Annotated[str, Option(metavar="COL", help="The column to predict.")],
    threshold: Thresholds = None,
    *,
    pictures: Pictures,
    validation: Validation,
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
      nearkin evaluate clients.csv --target churn --threshold Yes=0.2
      nearkin evaluate visits.csv --target ill --group patient --ks 1,5,25
    """
    from nearkin.cli.inputs import load, model_settings
    from nearkin.cli.output.destination import Destination
    from nearkin.cli.output.evaluation import check_pictures, send_evaluation
    from nearkin.evaluation import evaluating

    destination = Destination(writing, [file])
    page = check_pictures(pictures, file, destination)
    table = load(file, reading, selection, target, validation.group, validation.time)
    options = _keywords(validation) | model_settings(selection, distance, table) | vars(vote)
    options["threshold"] = threshold_values(threshold)
    with progress("Evaluating") as advance:
        result = evaluating.evaluate(table, target, progress=advance, **options)
    send_evaluation(result, destination, page, pictures.plots)


def _keywords(validation: Validation) -> dict[str, Any]:
    def number(text: str) -> int | str:
        """`nearkin.evaluate` explains what is wrong with other text."""
        return int(text) if text.strip().isdecimal() else text

    ks = None if validation.ks is None else [number(k) for k in validation.ks.split(",")]
    return asdict(validation) | {"folds": number(validation.folds), "ks": ks}
