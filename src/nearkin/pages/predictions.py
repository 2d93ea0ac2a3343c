"""The page of predictions: each new row with its interval and its comparables."""

import math
from typing import Any

import numpy as np
import polars as pl

from nearkin.messages import quietly, shortened
from nearkin.pages.cases import (
    MOST_COLUMNS,
    Case,
    amount_format,
    class_labels,
    lines_of,
    listed_rows,
    model_facts,
    packed_mean,
    packed_vote,
    position,
)
from nearkin.pages.cells import LONGEST_PHRASE, headings, texts_of_both
from nearkin.pages.naming import names_for_model, names_of_rows, row_names
from nearkin.pages.page import Page, bounded_page, template
from nearkin.schema.frames import select_by_name
from nearkin.schema.names import match_column
from nearkin.schema.table import Table
from nearkin.tables.explain.lines import explain
from nearkin.tables.filters.model import FilteredModel
from nearkin.tables.model import TableModel

_MOST_ROWS = 500
_MOST_LINES = 100_000  # of all rows' neighbours together
_MOST_LISTED = 30
_MOST_IN_A_SET = 5


def page_of_predictions(
    model: TableModel,
    new: Table,
    rows: np.ndarray,
    n_new: int,
    coverage: float,
    source: str | None,
    *,
    is_ranked: bool = False,
    ranked_class: int | None = None,
) -> Page:
    """`new` has the first of `n_new` rows, and `rows` their numbers.

    Rows that were chosen as the likeliest of a `ranked_class` show the probability of that class.
    """
    if not len(rows):
        raise ValueError("There is no row to predict. Give at least one.")
    some = slice(min(_MOST_ROWS, max(_MOST_LINES // model.knn.k, 1)))
    view = _View(model, new.take(some), rows[some].tolist(), coverage, ranked_class)
    facts = model_facts(model) | {"coverage": f"{100 * coverage:g}%"}
    if ranked_class is not None and model.target.classes is not None:
        facts["rankedClass"] = shortened(model.target.classes)[ranked_class]

    def render(n_shown: int) -> str:
        return template("predictions.html").render(
            data=view.data(n_shown) | facts,
            knn=model.knn,
            used=model.roles.used,
            chosen=model.chosen if isinstance(model, FilteredModel) else None,
            notes=view.notes,
            n_new=n_new,
            is_ranked=is_ranked,
            source=source,
        )

    return bounded_page(render, len(view.cases))


class _View:
    """Asks the model about some new rows, and packs the answers for predictions.js."""

    def __init__(
        self,
        model: TableModel,
        new: Table,
        rows: list[int],
        coverage: float,
        ranked_class: int | None,
    ) -> None:
        self.model = model
        self.ranked_class = ranked_class
        self.own = new.as_written
        with quietly() as said:
            matrix = model.read(new.frame)
            self.explanation = explain(model, self.own, matrix, MOST_COLUMNS)
            horizons = _horizons(model, new.frame)
            self.cases, self.answers = self._answers(matrix, horizons, rows, coverage)
        self.notes = list(dict.fromkeys(said))
        if horizons is None and model.forecast:
            self.notes.append(
                f"The new rows lack {model.forecast.column!r}, so how sure each is cannot be said."
            )
        names = row_names(names_for_model(model, self.own), rows, "New row")
        drivers = shortened(self.explanation.drivers, LONGEST_PHRASE)
        for answer, name, phrase in zip(self.answers, names, drivers, strict=True):
            answer |= {"name": name, "drivers": phrase, "shared": {}}
        self._add_shared_words()

    def data(self, n_shown: int) -> dict[str, Any]:
        cases = self.cases[:n_shown]
        rows = listed_rows(cases, _MOST_LISTED)
        ours, theirs = self._cells(rows)
        texts = [texts_of_both(a[:n_shown], b) for a, b in zip(ours, theirs, strict=True)]
        names = self._training_names(rows)
        answers = [
            answer | {"cells": [own[at] for own, _ in texts]}
            for at, answer in enumerate(self.answers[:n_shown])
        ]
        return {
            "adjusted": bool(self.explanation.lines["adjustment"].abs().sum()),
            "columns": headings(theirs),
            "rows": {
                row: [names[at], *(other[at] for _, other in texts)] for at, row in enumerate(rows)
            },
            "cases": answers if self.model.target.n_classes else _on_one_scale(answers, cases),
        }

    def _answers(
        self, matrix: np.ndarray, horizons: np.ndarray | None, rows: list[int], coverage: float
    ) -> tuple[list[Case], list[dict[str, Any]]]:
        model = self.model
        lines = [lines_of(part) for part in self.explanation.lines.partition_by("query")]
        if (classes := model.target.classes) is None:
            bounds = np.full((len(rows), 2), np.inf)
            if horizons is not None:
                bounds = model.intervals(matrix, horizons, coverage)
            intervals = [(a, b) if math.isfinite(b - a) else None for a, b in bounds.tolist()]
            parts = zip(rows, lines, model.predict(matrix), intervals, strict=True)
            cases = [Case(row, own, mean, interval=ends) for row, own, mean, ends in parts]
            return cases, [packed_mean(case, _MOST_LISTED) for case in cases]

        winners, probabilities = model.classify(matrix)
        cases = list(map(Case, rows, lines, classes.gather(winners)))
        labels = class_labels(cases, classes)
        answers = [packed_vote(case, labels, _MOST_LISTED) for case in cases]
        members = None if horizons is None else model.sets(matrix, horizons, coverage)
        for at, answer in enumerate(answers):
            shown = winners[at] if self.ranked_class is None else self.ranked_class
            answer["probability"] = round(probabilities[at, shown].item(), 6)
            if members is not None:
                likely = np.flatnonzero(members[at])
                likely = likely[np.argsort(-probabilities[at, likely], kind="stable")]
                answer["set"] = [labels[name] for name in classes.gather(likely[:_MOST_IN_A_SET])]
                answer["nInSet"] = len(likely)
        return cases, answers

    def _add_shared_words(self) -> None:
        """Give each answer the words that it shares, by listed neighbour and then by column."""
        explanation = self.explanation
        places = {f"shared_{cells.name}": at for at, cells in enumerate(explanation.query_values)}
        listed = [{line.row for line in case.listed(_MOST_LISTED)} for case in self.cases]
        pairs = explanation.lines["query", "row"].rows()
        for phrases in explanation.shared_words:
            for (query, row), phrase in zip(pairs, phrases, strict=True):
                if phrase and row in listed[query]:
                    self.answers[query]["shared"].setdefault(row, {})[places[phrases.name]] = phrase

    def _cells(self, rows: list[int]) -> tuple[list[pl.Series], list[pl.Series]]:
        """Return the columns that matter most: of the new rows, and of these training rows.

        A model that was saved has its rows only as it read them, and one of 0.1 not at all.
        """
        explanation = self.explanation
        if self.model.table is not None:
            names = [cells.name for cells in explanation.query_values]
            table = self.model.table.as_written
            ours = select_by_name(self.own, names).get_columns()
            return ours, [table[name].gather(rows) for name in names]
        line_of_row = {row: at for at, row in enumerate(explanation.lines["row"])}
        lines = [line_of_row[row] for row in rows]
        theirs = [cells.gather(lines) for cells in explanation.neighbour_values]
        return explanation.query_values[: len(theirs)], theirs

    def _training_names(self, rows: list[int]) -> list[str]:
        model = self.model
        if model.table is not None:
            return names_of_rows(names_for_model(model, model.table.as_written), rows)
        if model.row_names is None:
            return row_names(None, rows)
        kept = model.row_names.gather(np.searchsorted(model.rows, rows))
        return row_names(names_for_model(model, kept.to_frame()), rows)


def _horizons(model: TableModel, frame: pl.DataFrame) -> np.ndarray | None:
    """Without the time that intervals and sets widen with, there are none."""
    if model.forecast and match_column(model.forecast.column, frame.columns) is None:
        return None
    return model.horizons(frame)


def _on_one_scale(answers: list[dict[str, Any]], cases: list[Case]) -> list[dict[str, Any]]:
    """Add `overview`: the prediction and its interval, as texts and from 0 to 1."""
    spans = [(case.prediction, *(case.interval or ())) for case in cases]
    values = [value for span in spans for value in span]
    amount = amount_format(values)
    low, high = min(values), max(values)
    return [
        answer
        | {
            "overview": {
                "texts": list(map(amount, span)),
                "positions": [position(value, low, high) for value in span],
            }
        }
        for answer, span in zip(answers, spans, strict=True)
    ]
