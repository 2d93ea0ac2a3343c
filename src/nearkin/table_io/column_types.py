"""Type a file's columns as the user's options, or a training table, say."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import polars as pl

from nearkin.schema.columns import Schema
from nearkin.schema.names import find_column, match_column, split_names
from nearkin.schema.parsing.body import Body
from nearkin.schema.parsing.columns import ColumnReader, IsUnused
from nearkin.schema.parsing.labels import without_markers
from nearkin.schema.table import Table
from nearkin.table_io.layout.found import Layout
from nearkin.table_io.options import ReadOptions
from nearkin.table_io.row_names import marked_as_in_training


class Typing:
    """The options for names, gaps and types, matched with the columns of one file."""

    def __init__(
        self, names: list[str], layout: Layout, options: ReadOptions, like: Schema | None
    ) -> None:
        self.layout = layout
        self.options = options
        self.like = like
        known = [] if like is None else like.names
        self.renames = _adopted_names(names, known)
        self.renames |= marked_as_in_training(names, layout, set(known) - {*self.renames.values()})
        # Options are given once for both files, so they may name a column that only one has.
        allowed = dict.fromkeys([*(self.renames.get(name, name) for name in names), *known])
        self.markers = {name: list(options.na.get(None, [])) for name in allowed}
        for trained in like.columns.values() if like else ():
            self.markers[trained.name] += trained.gaps
        for column, values in options.na.items():
            for name in [] if column is None else _named(column, allowed, "na"):
                self.markers[name] += values
        self.kinds = {
            name: kind
            for column, kind in options.types.items()
            for name in _named(column, allowed, "types")
        }

    def prepare(self, body: Body) -> Body:
        """Give the columns the training table's names, and blank the user's gap markers."""
        numeric = {self.renames.get(name, name) for name in body.numeric}
        cells = self._with_gaps(body.cells.rename(self.renames))
        return replace(body, cells=cells, numeric=numeric)

    def read(self, body: Body, is_unused: IsUnused) -> Table:
        kinds = self.kinds
        if self.layout.is_typed:
            trained = {*self.like.names} if self.like else set()
            text = (c.name for c in body.cells if c.dtype == pl.String and c.name not in trained)
            kinds = dict.fromkeys(text, "labels") | kinds
        reader = ColumnReader(
            body,
            like=self.like,
            decimal=self.options.decimal,
            dates=self.options.dates,
            separator=self.layout.dialect.separator if self.layout.dialect else None,
        )
        frame, schema = reader.read(kinds, is_unused)
        marked = (c for c in schema.columns.values() if self.markers[c.name])
        schema = schema.with_columns(
            replace(c, gaps=(*self.markers[c.name], *c.gaps)) for c in marked
        )
        return Table(self._with_gaps(frame), schema)  # again, now that "0.0" and "$0" are numbers

    def _with_gaps(self, frame: pl.DataFrame) -> pl.DataFrame:
        marked = (name for name in frame.columns if self.markers[name])
        return frame.with_columns(
            without_markers(frame[name], self.markers[name]) for name in marked
        )


def _named(wanted: str, names: Collection[str], asked_by: str) -> list[str]:
    """Resolve one column's name, or several with commas between."""
    return [find_column(part, names, asked_by) for part in split_names(str(wanted), names)]


def _adopted_names(names: list[str], known: Iterable[str]) -> dict[str, str]:
    """Respell column names that differ from the training table's only in case or spacing."""
    shared = set(names).intersection(known)
    unknown = [name for name in names if name not in shared]
    lacking = [name for name in known if name not in shared]
    return {found: name for name in lacking if (found := match_column(name, unknown))}
