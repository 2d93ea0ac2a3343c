"""A table model's explanation: its neighbours, their values and the columns that drove it."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from nearkin.messages import number_text
from nearkin.schema.cells import cells_as_read, cells_of
from nearkin.schema.frames import select_by_name
from nearkin.schema.matrix import MatrixColumns
from nearkin.schema.names import free_name
from nearkin.tables.explain.importance import row_effects
from nearkin.tables.explain.neighbours import list_neighbours
from nearkin.tables.explain.words import ColumnWords, scores_of_classes
from nearkin.tables.model import TableModel
from nearkin.tables.textbook import TextbookEncoder

_SHOWN_COLUMNS = 4
_TRIED_COLUMNS = 10
_NAMED_DRIVERS = 3
_NOTABLE_SHARE = 0.1  # of the largest effect
_LEAST_PROBABILITY = 0.005
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Explanation:
    lines: pl.DataFrame  # as `neighbour_lines` returns them
    drivers: pl.Series  # for each query
    query_values: list[pl.Series]  # likewise, in the columns that matter most
    neighbour_values: list[pl.Series]  # for each line; none from a file of format 1
    shared_words: list[pl.Series]  # likewise, for those of the columns that hold words or tags
    name_column: str | None  # the table's column that names the rows in the lines

    @property
    def other_values(self) -> list[pl.Series]:
        """The neighbours' values, but for a measured name, which the lines have already."""
        return [values for values in self.neighbour_values if values.name != self.name_column]

    def joined(self) -> pl.DataFrame:
        lines, queries = self.lines, self.lines["query"]
        theirs = {values.name: values for values in self.other_values}
        added = [self.drivers.gather(queries)]
        for values in self.query_values:
            added.append(values.gather(queries).rename(f"query_{values.name}"))
            added += [theirs[values.name]] if values.name in theirs else []
        for column in added + self.shared_words:
            lines = lines.with_columns(column.rename(free_name(column.name, lines.columns)))
        return lines


def neighbour_lines(model: TableModel, matrix: np.ndarray) -> pl.DataFrame:
    """Return `query`, `row`, any name, `distance`, `weight`, `target`, `adjustment` and `count`."""
    return _with_names(model, matrix, list_neighbours(model.knn, matrix, len(model.rows)))


def explain(
    model: TableModel, frame: pl.DataFrame, matrix: np.ndarray, n_columns: int = _SHOWN_COLUMNS
) -> Explanation:
    """`frame` has the queries as they were written, and `matrix` as the model read them."""
    lines = list_neighbours(model.knn, matrix, len(model.rows))
    shown = {model.roles.used[at]: at for at in model.effects.leading(n_columns)}
    words = ColumnWords.of(model.knn)
    theirs, shared = [], []
    if (stored := model.knn.matrix) is not None:
        theirs = [cells_of(stored[:, at], model.schema[n], lines["row"]) for n, at in shown.items()]
        shared = [
            words[at].shared(stored, matrix, lines).rename(f"shared_{name}")
            for name, at in shown.items()
            if at in words
        ]
    given = select_by_name(frame, list(shown))
    own = [cells_as_read(matrix[:, at], model.schema[n], given[n]) for n, at in shown.items()]
    drivers = _drivers(model, matrix, words)
    name = None if model.row_names is None else model.row_names.name
    return Explanation(_with_names(model, matrix, lines), drivers, own, theirs, shared, name)


def _drivers(model: TableModel, matrix: np.ndarray, words: dict[int, ColumnWords]) -> pl.Series:
    """Name the columns whose values move each row's answer most, with the move and any words."""
    columns = model.effects.leading(_TRIED_COLUMNS)
    classes = model.decide(matrix) if model.target.n_classes else None
    effects = row_effects(
        model.knn, matrix, columns, MatrixColumns.of(model.schema, model.roles), classes
    )
    least = _ROUNDING if classes is None else _LEAST_PROBABILITY
    outputs, signs = np.zeros(len(matrix), np.int64), np.ones(len(matrix))
    if classes is not None and words:
        outputs, signs = scores_of_classes(model.knn, classes)
    driving = {
        place: words[at].driving(matrix, outputs, signs * np.sign(effects[:, place]))
        for place, at in enumerate(columns)
        if at in words
    }

    def phrase(query: int, place: int) -> str:
        effect = effects[query, place]
        size = (
            number_text(abs(effect) * model.target.unit)
            if classes is None
            else f"{abs(effect):.0%}"
        )
        named = driving[place][query] if place in driving else ""
        move = f"{'-' if effect < 0 else '+'}{size}{named and ': ' + named}"
        return f"{model.roles.used[columns[place]]} ({move})"

    texts = []
    for query, row in enumerate(effects):
        order = np.argsort(-np.abs(row), kind="stable")[:_NAMED_DRIVERS]
        bar = max(_NOTABLE_SHARE * abs(row[order[0]]), least)
        texts.append(", ".join(phrase(query, at) for at in order if abs(row[at]) > bar))
    return pl.Series("drivers", texts, pl.String)


def _with_names(model: TableModel, matrix: np.ndarray, lines: pl.DataFrame) -> pl.DataFrame:
    entries = lines["row"]
    if isinstance(encoder := model.knn.encoder, TextbookEncoder):
        distances = encoder.reported(lines["distance"].to_numpy(), model.knn.index.metric)
        lines = lines.with_columns(distance=distances)
    lines = lines.with_columns(
        row=pl.Series(model.rows, dtype=pl.Int64).gather(entries),
        distance=pl.col("distance") + model.distances_outside(matrix)[lines["query"].to_numpy()],
        target=model.target.decode(lines["target"].to_numpy()),
        adjustment=pl.col("adjustment") * model.target.unit,
    )
    if model.row_names is None:
        return lines
    name = free_name(model.row_names.name, lines.columns)
    return lines.insert_column(2, model.row_names.gather(entries).rename(name))
