"""Turn a model's answers for batches of rows into the columns that `predict` writes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from nearkin.cli.options import Certainty, top_choice
from nearkin.messages import OptionError, counted, quietly, remark
from nearkin.schema.columns import label_text
from nearkin.schema.matrix import MatrixColumns
from nearkin.schema.names import free_name, match_column
from nearkin.schema.table import Table
from nearkin.tables.model import Novelties, TableModel
from nearkin.tables.threshold import class_number

_COVERAGE = 0.9


@dataclass
class Batch:
    """Rows to predict, with their numbers in their file and the model's reading of them."""

    table: Table
    rows: np.ndarray
    matrix: np.ndarray

    def take(self, some: np.ndarray | slice) -> "Batch":
        return Batch(self.table.take(some), self.rows[some], self.matrix[some])


class Answers:
    def __init__(self, model: TableModel, certainty: Certainty) -> None:
        self.model = model
        self.certainty = certainty
        self.novelties = Novelties()
        self.classes = model.target.classes
        self.coverage = _COVERAGE if certainty.coverage is None else certainty.coverage
        self.wants_range = certainty.interval or certainty.sets or certainty.coverage is not None
        if self.classes is not None and certainty.interval:
            raise OptionError(
                "Classes have no interval. Use --sets or --probabilities, "
                "or fit with --task regress."
            )
        if self.classes is None and (certainty.probabilities or certainty.sets):
            raise OptionError(
                "A number has no class probabilities or sets. "
                "Use --interval, or fit with --task classify."
            )
        label, self.top = top_choice(certainty.top)
        self.ranked_class = self._ranked_class(label) if self.top else None

    def read(self, table: Table, rows: np.ndarray) -> Batch:
        return Batch(table, rows, self.model.read(table.frame, self.novelties))

    def predictions(self, batch: Batch, *, at_a_glance: bool = False) -> pl.DataFrame:
        """Return the rows' own columns, then those of `columns`."""
        own = batch.table.as_written
        taken = set(own.columns)
        added = self.columns(batch, at_a_glance=at_a_glance)
        return own.with_columns(column.rename(free_name(column.name, taken)) for column in added)

    def columns(self, batch: Batch, *, at_a_glance: bool = False) -> list[pl.Series]:
        """Return `prediction`, and what was asked about it.

        `at_a_glance` says how sure each prediction is even where nothing was asked.
        """
        if self.classes is not None:
            return self._class_columns(batch, self.classes, at_a_glance)
        prediction = self.model.predict(batch.matrix).rename("prediction")
        if self.wants_range:
            return [prediction, *self._interval(batch)]
        forecast = self.model.forecast
        has_times = (
            not forecast or match_column(forecast.column, batch.table.frame.columns) is not None
        )
        if at_a_glance and has_times:
            with quietly():
                low, high = self._interval(batch)
            return [prediction, low, high] if high.is_finite().all() else [prediction]
        return [prediction]

    def best_of(self, batches: Iterable[Batch], top: int) -> Batch:
        """Return the rows that are likeliest of the ranked class, or have the highest number."""
        columns = MatrixColumns.of(self.model.schema, self.model.roles)
        batches = iter(batches)
        best, scores = self._best(next(batches), np.empty(0), top)
        for batch in batches:
            frames = [best.table.frame, batch.table.frame]
            table = replace(batch.table, frame=pl.concat(frames, how="vertical_relaxed"))
            rows = np.concatenate([best.rows, batch.rows])
            joined = Batch(table, rows, columns.stacked([best.matrix, batch.matrix]))
            best, scores = self._best(joined, scores, top)
        return best

    def name_column(self, batch: Batch) -> list[str]:
        frame = batch.table.frame
        return [name for name in self.model.roles.identifiers if name and name in frame][:1]

    def _best(self, batch: Batch, known: np.ndarray, top: int) -> tuple[Batch, np.ndarray]:
        """`known` has the scores of the first rows."""
        knn, matrix = self.model.knn, batch.matrix[len(known) :]
        if self.ranked_class is None:
            scores = np.append(known, knn.predict(matrix))
        else:
            scores = np.append(known, knn.probabilities(matrix)[:, self.ranked_class])
        order = np.argsort(-scores, kind="stable")[:top]
        return batch.take(order), scores[order]

    def _ranked_class(self, label: str | None) -> int | None:
        model, thresholds = self.model, list(self.model.settings.threshold or ())
        if label is not None:
            return class_number(label, model.target, "top")
        if self.classes is None:
            return None
        if len(thresholds) == 1:
            return class_number(thresholds[0], model.target, "threshold")
        rarest = int(np.bincount(model.knn.targets, model.knn.counts).argmin())
        remark(
            f"Listed the {counted(self.top, 'row')} likeliest to be {self.classes[rarest]!r}, the "
            f"rarest class. --top CLASS={self.top} chooses another."
        )
        return rarest

    def _class_columns(
        self, batch: Batch, classes: pl.Series, at_a_glance: bool
    ) -> list[pl.Series]:
        model = self.model
        if not (self.certainty.probabilities or self.top or at_a_glance):
            columns = [model.predict(batch.matrix).rename("prediction")]
        else:
            winners, probabilities = model.classify(batch.matrix)
            columns = [model.target.decode(winners).rename("prediction")]
            if self.certainty.probabilities or self.top:
                ranked = [self.ranked_class or 0]
                shown = range(len(classes)) if self.certainty.probabilities else ranked
                columns += [pl.Series(f"p_{classes[c]}", probabilities[:, c]) for c in shown]
            else:
                own = probabilities[np.arange(len(winners)), winners]
                columns.append(pl.Series("probability", own).round(2))
        if self.wants_range:
            members = model.sets(batch.matrix, model.horizons(batch.table.frame), self.coverage)
            names = label_text(classes).to_numpy()
            columns.append(pl.Series("set", [" | ".join(names[row]) for row in members], pl.String))
        return columns

    def _interval(self, batch: Batch) -> tuple[pl.Series, pl.Series]:
        horizons = self.model.horizons(batch.table.frame)
        low, high = self.model.intervals(batch.matrix, horizons, self.coverage).T
        return pl.Series("low", low), pl.Series("high", high)
