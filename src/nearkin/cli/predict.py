"""What `nearkin predict` does."""

import numpy as np
import polars as pl

from nearkin.cli.inputs import load, model_settings
from nearkin.cli.options import Columns, Distance, Output, Reading, Vote
from nearkin.cli.results import Destination, in_own_words
from nearkin.table_io.messages import OptionError, listing, option, remark
from nearkin.table_io.names import append_column
from nearkin.tables.predictors import predictor_for
from nearkin.tables.roles import is_identifier
from nearkin.tables.targets import split_target


def show_predictions(
    train: str,
    new: str | None,
    target: str | None,
    columns: Columns,
    distance: Distance,
    vote: Vote,
    reading: Reading,
    output: Output,
) -> None:
    """Print predictions for the rows of `new`, or else for the training rows with no target."""
    destination = Destination(output, [train, new])
    table = load(train, reading, columns, target)
    asked = table if new is None else load(new, reading, columns, target, like=table)
    target = target or _only_absent_column(table.frame, asked.frame)
    settings = model_settings(columns, distance, table)
    features, values, settings = split_target(table.frame, target, settings)
    queries, rows = asked.frame, np.arange(asked.frame.height)
    if new is None:
        if not values.has_nulls():
            raise ValueError(
                _nothing_to_predict(in_own_words(values.to_frame(), table.flag_words)[values.name])
            )
        rows = values.is_null().arg_true().to_numpy()
        queries = queries[rows]
        features, values = features.filter(values.is_not_null()), values.drop_nulls()

    model = predictor_for(values, vote.task, weights=vote.weights, seed=vote.seed, **settings)
    model.fit(features, values)
    result = append_column(queries, pl.Series("prediction", model.predict(queries).tolist()))
    added = result.columns[-1]
    words = asked.flag_words | {added: table.flag_words.get(values.name, {})}
    if result[added].dtype != pl.Boolean:
        del words[added]
    names = [name for name in model.roles_.identifiers if name in result]
    destination.send(in_own_words(result, words), [*names[:1], added], rows)


def _only_absent_column(train: pl.DataFrame, new: pl.DataFrame) -> str:
    absent = [
        c.name
        for c in train
        if not c.is_null().all() and (c.name not in new or new[c.name].is_null().all())
    ]
    if len(absent) > 1:
        absent = [
            name
            for name in absent
            if train[name].dtype.is_numeric() or not is_identifier(train[name])
        ]
    if len(absent) != 1:
        hint = f" The new rows lack {listing(absent)}." if absent else ""
        raise OptionError(f"Name the column to predict with --target.{hint}")
    remark(f"Predicting {absent[0]!r}, which the new rows lack. --target overrides.")
    return absent[0]


def _nothing_to_predict(target: pl.Series) -> str:
    values = target.unique(maintain_order=True)
    return (
        f"Every row has a value for {target.name!r} ({listing(values)}), so none is left to "
        f"predict. Give a file of new rows, or name the value that means unknown with "
        f"{option('na', 'VALUE', column=target.name)}."
    )
