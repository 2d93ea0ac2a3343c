"""What `nearkin evaluate` and `nearkin demo` do."""

import polars as pl

from nearkin.api.evaluating import evaluate
from nearkin.cli.inputs import load, model_settings
from nearkin.cli.options import Columns, Distance, Output, Reading, Vote
from nearkin.cli.results import Destination
from nearkin.evaluation.holdout import Evaluation
from nearkin.table_io.messages import remark


def show_evaluation(
    file: str,
    target: str,
    test_size: float,
    columns: Columns,
    distance: Distance,
    vote: Vote,
    reading: Reading,
    output: Output,
) -> None:
    destination = Destination(output, [file])
    table = load(file, reading, columns, target)
    settings = model_settings(columns, distance, table) | vars(vote)
    _send(evaluate(table.frame, target, test_size=test_size, **settings), destination)


def show_demo(output: Output) -> None:
    from sklearn.datasets import load_wine  # slow to import, and only the demo needs it

    destination = Destination(output)
    wine = load_wine()
    table = pl.DataFrame(wine.data, schema=wine.feature_names, orient="row").with_columns(
        cultivar=pl.Series(wine.target_names[wine.target])
    )
    remark(
        f"Predicting the cultivar of {table.height} wines from {table.width - 1} measurements "
        "(scikit-learn's wine table)."
    )
    _send(evaluate(table, "cultivar"), destination)
    remark("Now try a file of your own: nearkin evaluate FILE --target COLUMN")


def _send(result: Evaluation, destination: Destination) -> None:
    remark(
        f"Learned {result.target!r} from {len(result.model.model_.rows):,} rows and tested on "
        f"{len(result.test_rows):,} others."
    )
    destination.send(result.scores, first=result.scores.columns)
