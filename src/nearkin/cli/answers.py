"""Turn a model's answers for batches of rows into the tables that `predict` writes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from nearkin.cli.models import Trained
from nearkin.cli.options import Certainty
from nearkin.cli.output.destination import Destination, in_own_words
from nearkin.cli.output.terminal import labelled
from nearkin.messages import OptionError, cell_text, counted, quietly
from nearkin.schema.names import free_name
from nearkin.tables.predicting import Classifier

_COVERAGE = 0.9
_LISTED_NEIGHBOURS = 8  # on screen


@dataclass
class Batch:
    """Rows to predict, with their numbers in their file."""

    frame: pl.DataFrame
    rows: np.ndarray
    flag_words: dict[str, dict[bool, str]]


@dataclass
class Answers:
    trained: Trained
    certainty: Certainty

    def __post_init__(self) -> None:
        self.model = self.trained.model
        self.classifies = isinstance(self.model, Classifier)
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
        frame = batch.frame
        added = {"prediction": self._in_words(pl.Series(self.model.predict(frame).tolist()))}
        if self.certainty.probabilities:
            shares = map(pl.Series, self.model.predict_proba(frame).T)
            added |= {f"p_{c}": p for c, p in zip(self._class_names, shares, strict=True)}
        elif self.wants_interval:
            added |= self._interval(frame)
        elif at_a_glance and self.classifies:
            added["probability"] = pl.Series(self.model.predict_proba(frame).max(axis=1)).round(2)
        elif at_a_glance:
            with quietly():
                bounds = self._interval(frame)
            added |= bounds if bounds["high"].is_finite().all() else {}
        own = in_own_words(frame, batch.flag_words)
        taken = set(own.columns)
        return own.with_columns(c.rename(free_name(name, taken)) for name, c in added.items())

    def explanations(self, batch: Batch) -> pl.DataFrame:
        """Return a line for each row and neighbour, after the row's number, name and prediction."""
        lines, answered = self._neighbours(batch), self.predictions(batch)
        queries = lines["query"].to_numpy()
        about = [answered[name].rename(f"query_{name}") for name in self.name_column(batch)]
        about += answered[:, batch.frame.width :].get_columns()
        taken = lines.columns
        return lines.select(
            pl.Series("query", batch.rows[queries], pl.Int64),
            *(c.gather(queries).rename(free_name(c.name, taken)) for c in about),
            pl.exclude("query"),
        )

    def explanation_texts(self, batch: Batch, destination: Destination) -> Iterator[str]:
        """Yield each prediction above the neighbours that count most."""
        lines, answered = self._neighbours(batch), self.predictions(batch, at_a_glance=True)
        if not lines["adjustment"].abs().sum():
            lines = lines.drop("adjustment")
        first = lines.columns[1:]
        if self.trained.rows is not None:  # The training table is at hand.
            like = self.trained.like
            repeated = {*lines.columns, self.trained.target}
            own = like.frame[lines["row"]].drop(n for n in like.frame.columns if n in repeated)
            lines = lines.with_columns(in_own_words(own, like.flag_words).get_columns())
        answers = answered[:, batch.frame.width :]
        names = [answered[name] for name in self.name_column(batch)]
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
        return [name for name in self.model.roles_.identifiers if name and name in batch.frame][:1]

    def _neighbours(self, batch: Batch) -> pl.DataFrame:
        lines = self.model.explain(batch.frame)
        if self.trained.rows is not None:
            lines = lines.with_columns(row=self.trained.rows[lines["row"].to_numpy()])
        return lines.with_columns(target=self._in_words(lines["target"]))

    def _interval(self, frame: pl.DataFrame) -> dict[str, pl.Series]:
        coverage = _COVERAGE if self.certainty.coverage is None else self.certainty.coverage
        low, high = self.model.predict_interval(frame, coverage).T
        return {"low": pl.Series(low), "high": pl.Series(high)}

    @cached_property
    def _class_names(self) -> list[object]:
        return self._in_words(pl.Series(self.model.classes_.tolist())).to_list()

    def _in_words(self, targets: pl.Series) -> pl.Series:
        words = self.trained.like.flag_words.get(self.trained.target or "", {})
        return in_own_words(targets.to_frame("target"), {"target": words}).to_series()
