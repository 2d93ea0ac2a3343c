"""What `predict --explain` writes: a table for programs, or a text for each row."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from nearkin.cli.answers import Answers, Batch
from nearkin.cli.output.destination import Destination
from nearkin.cli.output.terminal import labelled
from nearkin.messages import cell_text, counted
from nearkin.schema.names import free_name
from nearkin.schema.table import Table
from nearkin.tables.explain.lines import explain

_LISTED_NEIGHBOURS = 8  # on screen


def explanation_table(answers: Answers, batch: Batch) -> pl.DataFrame:
    """Return a line for each row and neighbour, after the row's number, name and prediction."""
    lines = explain(answers.model, batch.table.as_written, batch.matrix).joined()
    queries = lines["query"].to_numpy()
    own = batch.table.as_written
    about = [own[name].rename(f"query_{name}") for name in answers.name_column(batch)]
    about += answers.columns(batch)
    return lines.select(
        pl.Series("query", batch.rows[queries], pl.Int64),
        *(column.gather(queries).rename(free_name(column.name, lines.columns)) for column in about),
        pl.exclude("query"),
    )


def explanation_texts(
    answers: Answers, batch: Batch, training: Table | None, destination: Destination
) -> Iterator[str]:
    """Yield each prediction and its reasons, above the neighbours that count most.

    If the `training` table is at hand, its other columns follow as far as they fit.
    """
    model, own = answers.model, batch.table.as_written
    explanation = explain(model, own, batch.matrix)
    said = [*answers.columns(batch, at_a_glance=True), explanation.drivers.rename("driven by")]
    names = [own[name] for name in answers.name_column(batch)]
    lines = explanation.lines.drop("count")
    if not lines["adjustment"].abs().sum():
        lines = lines.drop("adjustment")
    for values in explanation.shared_words + explanation.other_values:
        lines = lines.with_columns(values.rename(free_name(values.name, lines.columns)))
    first = lines.columns[1:]
    if training is not None:
        shown = {*lines.columns, model.target_name}
        others = (column for column in training.as_written if column.name not in shown)
        lines = lines.with_columns(column.gather(lines["row"]) for column in others)

    weights, counts = lines["weight"].to_numpy(), explanation.lines["count"].to_numpy()
    is_listed = lines["row"].is_not_null().to_numpy()
    starts = np.searchsorted(lines["query"].to_numpy(), np.arange(len(batch.rows) + 1))
    for query, row in enumerate(batch.rows):
        places = np.arange(starts[query], starts[query + 1])
        listed = places[is_listed[places]]
        top = listed[np.argsort(-weights[listed], kind="stable")[:_LISTED_NEIGHBOURS]]
        rest = np.setdiff1d(places, top)
        name = "".join(f", {column[query]}" for column in names if column[query] is not None)
        phrases = {column.name: cell_text(column[query]) for column in said}
        phrases["its values"] = ", ".join(
            f"{column.name} {cell_text(column[query]) or 'empty'}"
            for column in explanation.query_values
        )
        yield labelled(f"Row {row}{name}", phrases, destination.width)
        yield destination.table(lines[top].drop("query"), first)
        if len(rest):
            more = counted(int(counts[rest].sum()), "more row")
            yield f"and {more}, with {weights[rest].sum():.0%} of the weight\n"
        yield "\n"
