"""Read new rows a batch at a time, in bounded memory, as they would be read whole.

What a cell means can depend on a cell far below it: one 25/12/2024 settles 01/02/2024, and one
"7 lb" spoils a column of kilograms. So a first pass keeps a witness for each form of cell in
each column, and every batch is typed together with the witnesses.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import polars as pl

from nearkin.messages import quietly
from nearkin.schema.columns import Schema
from nearkin.schema.parsing.body import Body
from nearkin.schema.parsing.columns import IsUnused
from nearkin.schema.table import Table
from nearkin.table_io.column_types import Typing
from nearkin.table_io.formats.detection import find_layout
from nearkin.table_io.layout.found import Layout
from nearkin.table_io.options import ReadOptions
from nearkin.table_io.shelf import temporary_shelf
from nearkin.table_io.sources import Source, opened

_MOST_FORMS = 1000  # A column with more holds words, and further witnesses would change nothing.


@dataclass
class _Witnessed(Body):
    """A body whose first rows are witnesses, each from its own place in the file."""

    places: dict[str, list[str]] = field(default_factory=dict)
    batch: Body | None = None

    def place(self, row: int, column: str) -> str:
        own = row - (self.cells.height - (self.batch.cells.height if self.batch else 0))
        if self.batch and own >= 0:
            return self.batch.place(own, column)
        return self.places[column][row]


class NewRows:
    """The rows of a file, to be typed by the columns of a training table."""

    def __init__(self, layout: Layout, options: ReadOptions, like: Schema) -> None:
        self.height = layout.height
        self._layout = layout
        first = next(layout.bodies())
        self._typing = Typing(first.cells.columns, layout, options, like)
        is_whole = first.cells.height == layout.height
        self._sample = self._typing.prepare(first) if is_whole else self._witnesses()
        self.header = self._sample.cells.clear()

    def sample(self) -> pl.DataFrame:
        """Return every form of cell that each column has, typed as far as it can be."""
        with quietly():
            return self._typing.read(replace(self._sample), lambda name: True).frame

    def batches(self, is_unused: IsUnused) -> Iterator[Table]:
        """Yield the rows in order. Remarks, and nearly all faults, come before the first."""
        sample = self._sample
        table = self._typing.read(replace(sample), is_unused)
        if not isinstance(sample, _Witnessed):
            yield table
            return
        text = {column.name for column in table.frame if column.dtype == pl.String}
        for batch in map(self._typing.prepare, self._layout.bodies()):
            joined = replace(sample, cells=pl.concat([sample.cells, batch.cells]), batch=batch)
            with quietly():
                table = self._typing.read(joined, lambda name: name in text or is_unused(name))
            yield Table(table.frame.tail(batch.cells.height), table.schema)

    def _witnesses(self) -> _Witnessed:
        found: dict[str, dict[str, tuple[pl.Series, str]]] = {}
        for body in map(self._typing.prepare, self._layout.bodies()):
            for column in body.cells:
                forms = found.setdefault(column.name, {})
                if len(forms) < _MOST_FORMS:
                    for row, form in _first_of_each_form(column).head(_MOST_FORMS).rows():
                        if form not in forms:  # A slice would keep the whole page alive.
                            cell = pl.Series(column.name, [column[row]], column.dtype)
                            forms[form] = cell, body.place(row, column.name)
        height = max(1, *map(len, found.values()))
        cells = {
            name: pl.concat(
                [*(cell for cell, _ in forms.values()), body.cells[name].clear(height - len(forms))]
            )
            for name, forms in found.items()
        }
        places = {name: [place for _, place in forms.values()] for name, forms in found.items()}
        return _Witnessed(pl.DataFrame(cells), numeric=body.numeric, places=places)


@contextmanager
def new_rows(source: Source, options: ReadOptions, like: Schema) -> Iterator[NewRows]:
    """Open a file of any length. Its pages wait in a temporary file until they are needed."""
    with opened(source) as file, temporary_shelf() as shelf:
        yield NewRows(find_layout(file, options, like.names, shelf), options, like)


def _first_of_each_form(column: pl.Series) -> pl.DataFrame:
    """Cells have one form if they differ only in digits that cannot change how they are read."""
    rows = column.to_frame("form").with_row_index().drop_nulls()
    if column.dtype != pl.String:
        return rows.head(1).with_columns(form=pl.lit(""))
    form = (
        pl.col("form")
        .str.replace(r"([.,][0-9]{2})0$", "${1}o")  # 1.250 is less likely a fraction than 1.251
        .str.replace_all(r"(?-u:\b)(?:1[3-9]|[23][0-9])(?-u:\b)", "\n")  # a day, never a month
        .str.replace_all(r"(?-u:\B)0|[1-9]", "1")  # a leading zero marks a code
        .str.replace_all(r"1{5,18}", "11111")
    )
    distinct = rows.unique("form", keep="first", maintain_order=True)
    return distinct.with_columns(form).unique("form", keep="first", maintain_order=True)
