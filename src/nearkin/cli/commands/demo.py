"""`nearkin demo`."""

from pathlib import Path

from nearkin.cli.options import (
    Output,
    Pictures,
)
from nearkin.cli.output.progress import progress
from nearkin.messages import remark

_DEFAULT_REPORT = Path("nearkin-demo.html")


def demo(pictures: Pictures, writing: Output) -> None:
    """Evaluate and report on a table of wines that scikit-learn ships.

    The report goes to nearkin-demo.html, unless --report names another file.
    """
    import polars as pl
    from sklearn.datasets import load_wine

    from nearkin.cli.output.destination import Destination
    from nearkin.cli.output.evaluation import check_pictures, send_evaluation
    from nearkin.evaluation.evaluating import evaluate

    pictures = Pictures(pictures.report or _DEFAULT_REPORT, pictures.plots)
    destination = Destination(writing)
    page = check_pictures(pictures, "-", destination)
    assert page is not None
    page.source = "scikit-learn's wine table"
    wine = load_wine()
    table = pl.DataFrame(wine.data, schema=wine.feature_names, orient="row").with_columns(
        cultivar=pl.Series([f"cultivar {'ABC'[number]}" for number in wine.target])
    )
    remark(
        f"Predicting the cultivar of {table.height} wines from {table.width - 1} measurements "
        "(scikit-learn's wine table)."
    )
    with progress("Evaluating") as advance:
        result = evaluate(table, "cultivar", progress=advance)
    send_evaluation(result, destination, page, pictures.plots)
    remark("Now try a file of your own: nearkin evaluate FILE --target COLUMN")
