"""Turn a model's answers for batches of rows into the tables that `predict` writes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from nearkin.cli.models import Trained
from nearkin.cli.options import Certainty
from nearkin.cli.output.destination import Destination
from nearkin.cli.output.terminal import labelled
from nearkin.messages import OptionError, cell_text, counted, quietly
from nearkin.schema.matrix import UnseenLabels
from nearkin.schema.names import free_name
from nearkin.schema.table import Table

_COVERAGE = 0.9
_LISTED_NEIGHBOURS = 8  # on screen


@dataclass
class Batch:
    """Rows to predict, with their numbers in their file."""

    table: Table
    rows: np.ndarray


@dataclass
class Answers:
    trained: Trained
    certainty: Certainty

    def __post_init__(self) -> None:
        self.model = self.trained.model
        self.unseen = UnseenLabels()
        self.classifies = self.model.target.n_classes > 0
        self.wants_interval = self.certainty.interval or self.certainty.coverage is not None
        if self.wants_interval and self.classifies:
            raise OptionError(
                "Classes have no interval. Use --probabilities, or fit with --task regress."
            )
        if self.certainty.probabilities and not self.classifies:
            raise OptionError(
                "A number has no class probabilities. Use --interval, or fit with --task classify."
            )

    def predictions(self, batch: Batch, *, at_a_glance: bool = False) -> pl.DataFrame:
        """Return the rows' own columns, then `prediction` and what was asked about it.

        `at_a_glance` says how sure each prediction is even where nothing was asked.
        """
        answers = self._answers(self._read(batch), at_a_glance)
        own = batch.table.as_written
        taken = set(own.columns)
        return own.with_columns(c.rename(free_name(c.name, taken)) for c in answers)

    def explanations(self, batch: Batch) -> pl.DataFrame:
        """Return a line for each row and neighbour, after the row's number, name and prediction."""
        lines = self.model.explain(matrix := self._read(batch))
        queries = lines["query"].to_numpy()
        own = batch.table.as_written
        about = [own[name].rename(f"query_{name}") for name in self.name_column(batch)]
        about += self._answers(matrix, at_a_glance=False)
        taken = lines.columns
        return lines.select(
            pl.Series("query", batch.rows[queries], pl.Int64),
            *(c.gather(queries).rename(free_name(c.name, taken)) for c in about),
            pl.exclude("query"),
        )

    def explanation_texts(self, batch: Batch, destination: Destination) -> Iterator[str]:
        """Yield each prediction above the neighbours that count most."""
        lines = self.model.explain(matrix := self._read(batch))
        answers = self._answers(matrix, at_a_glance=True)
        if not lines["adjustment"].abs().sum():
            lines = lines.drop("adjustment")
        first = lines.columns[1:]
        if self.trained.table is not None:
            repeated = {*lines.columns, self.model.target_name}
            own = self.trained.table.as_written[lines["row"]]
            lines = lines.with_columns(c for c in own if c.name not in repeated)
        names = [batch.table.as_written[name] for name in self.name_column(batch)]
        for (query, *_), all_lines in lines.group_by("query", maintain_order=True):
            top = all_lines.sort("weight", descending=True, maintain_order=True).drop("query")
            top, rest = top.head(_LISTED_NEIGHBOURS), top[_LISTED_NEIGHBOURS:]
            name = "".join(f", {c[query]}" for c in names if c[query] is not None)
            said = {c.name: cell_text(c[query]) for c in answers}
            yield labelled(f"Row {batch.rows[query]}{name}", said, destination.width)
            yield destination.table(top, first)
            if rest.height:
                more = counted(rest.height, "more row")
                yield f"and {more}, with {rest['weight'].sum():.0%} of the weight\n"
            yield "\n"

    def name_column(self, batch: Batch) -> list[str]:
        frame = batch.table.frame
        return [name for name in self.model.roles.identifiers if name and name in frame][:1]

    def _read(self, batch: Batch) -> np.ndarray:
        return self.model.read(batch.table.frame, self.unseen)

    def _answers(self, matrix: np.ndarray, at_a_glance: bool) -> list[pl.Series]:
        """Return `prediction`, and what was asked about it."""
        model, classes = self.model, self.model.target.classes
        if classes is not None and (self.certainty.probabilities or at_a_glance):
            winners, shares = model.knn.classify(matrix)
            sureness = [pl.Series("probability", shares.max(axis=1)).round(2)]
            if self.certainty.probabilities:
                sureness = [pl.Series(f"p_{c}", p) for c, p in zip(classes, shares.T, strict=True)]
            return [model.target.decode(winners).rename("prediction"), *sureness]
        prediction = model.predict(matrix).rename("prediction")
        if self.wants_interval:
            return [prediction, *self._interval(matrix)]
        if at_a_glance:
            with quietly():
                low, high = self._interval(matrix)
            return [prediction, low, high] if high.is_finite().all() else [prediction]
        return [prediction]

    def _interval(self, matrix: np.ndarray) -> tuple[pl.Series, pl.Series]:
        coverage = _COVERAGE if self.certainty.coverage is None else self.certainty.coverage
        low, high = self.model.intervals(matrix, coverage).T
        return pl.Series("low", low), pl.Series("high", high)
