"""Put values into a file's gaps, and leave every other cell as the file holds it."""

from codecs import BOM_UTF8
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from typing import IO

import polars as pl

from nearkin.schema.columns import LABEL_KINDS
from nearkin.schema.parsing.body import trimmed
from nearkin.schema.parsing.labels import unguarded
from nearkin.schema.table import Table, in_words
from nearkin.table_io.dialect import Dialect
from nearkin.table_io.formats.arrow import can_patch, write_patched
from nearkin.table_io.layout.found import Layout
from nearkin.table_io.output.spelling import quoted_like, spelled_like
from nearkin.table_io.output.writing import (
    guarded,
    write_cells,
    write_csv,
    write_json,
    write_objects,
    write_parquet,
)
from nearkin.table_io.values import Formatted, as_json, objects_as_text


class PatchedFile:
    """An open file, the `table` that was read from it, and new values for some of its gaps.

    Each of the `patches` is a whole column, which is null wherever the file's cell stays.
    """

    def __init__(
        self, file: IO[bytes], layout: Layout, table: Table, patches: Mapping[str, pl.Series]
    ) -> None:
        self._file = file
        self._layout = layout
        self._table = table
        self._patches = patches
        stored = layout.stored()
        self._header = stored.header
        self._keys = stored.keys
        # Reading may have left out pandas' index, which comes last.
        self._cells = dict(zip(table.frame.columns, stored.cells.iter_columns(), strict=False))

    def write_text(self, output: IO[bytes], separator: str | None, *, may_mark: bool) -> None:
        """Write text in the file's own dialect, with its byte order mark if it `may_mark`."""
        dialect = self._layout.dialect or Dialect()
        dialect = replace(dialect, separator=separator or dialect.separator)
        if self._layout.is_typed:
            write_csv([self.frame()], output, dialect.separator)
            return
        if may_mark and dialect.has_byte_order_mark:
            output.write(BOM_UTF8)
        columns = {}
        for name in self._cells:
            text = self._text(name)
            columns[name] = self._safe(text) if self._holds_labels(name) else text
        header = [self._safe(pl.Series(row, dtype=pl.String)) for row in self._header]
        keeps_quotes = False
        if self._layout.verbatim and dialect == self._layout.dialect:
            keeps_quotes = True
            verbatim = self._layout.verbatim()
            for name, old in zip(self._cells, verbatim.cells.iter_columns(), strict=True):
                columns[name] = quoted_like(columns[name], old, dialect.separator)
            header = [
                quoted_like(new, pl.Series(old, dtype=pl.String), dialect.separator)
                for new, old in zip(header, verbatim.header, strict=True)
            ]
        rows = [row.to_list() for row in header]
        write_cells(pl.DataFrame(columns), rows, output, dialect, are_quoted=keeps_quotes)

    def write_json(self, output: IO[bytes], *, lines: bool) -> None:
        """Write JSON. An object that came from JSON gains only the keys that were filled."""
        frame = self.frame()
        if self._keys is None:
            write_json([frame], output, lines=lines)
            return
        objects = []
        for keys, values in zip(self._keys, frame.iter_rows(), strict=True):
            row = dict(zip(map(str, self._header[0]), values, strict=True))
            filled = {key: value for key, value in row.items() if value is not None}
            objects.append(as_json(dict.fromkeys(keys) | filled))
        write_objects([objects], output, lines=lines)

    def write_parquet(self, output: IO[bytes]) -> None:
        if can_patch(self._file):
            patches = {
                position: self._spelled(name) if cells.dtype == pl.String else self._patches[name]
                for position, (name, cells) in enumerate(self._cells.items())
                if name in self._patches
            }
            write_patched(self._file, patches, output)
        else:
            write_parquet([self.frame(one_type_a_column=True)], output)

    def frame(self, *, one_type_a_column: bool = False) -> pl.DataFrame:
        """Return the table for a format that has types, under the file's own titles."""
        columns = {}
        for (name, cells), title in zip(self._cells.items(), self._titles(), strict=True):
            if self._layout.is_typed:
                is_text = cells.dtype == pl.String
                columns[title] = self._text(name) if is_text else self._patched(name, cells)
            elif cells.dtype != pl.Object:
                columns[title] = (
                    self._labels(name) if self._holds_labels(name) else self._read(name)
                )
            elif not one_type_a_column:
                columns[title] = self._objects(name)
            elif self._holds_labels(name) or {type(cell) for cell in cells} <= {str, type(None)}:
                columns[title] = self._text(name)
            else:
                columns[title] = self._read(name)
        return pl.DataFrame(columns)

    def _titles(self) -> list[str]:
        titles = [title for title in (self._layout.titles or [])[: len(self._cells)] if title]
        are_usable = len(set(titles)) == len(self._cells) and not self._layout.dialect
        return titles if are_usable else list(self._cells)

    def _holds_labels(self, name: str) -> bool:
        return self._table.frame[name].dtype != pl.Boolean and (
            self._table.schema[name].kind in (*LABEL_KINDS, "words", "tags", "empty")
        )

    def _patched(self, name: str, cells: pl.Series, patch: pl.Series | None = None) -> pl.Series:
        if name not in self._patches:
            return cells
        patch = self._patches[name] if patch is None else patch
        if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
            patch = patch.cast(pl.String)
        return patch.cast(cells.dtype).zip_with(patch.is_not_null(), cells)

    def _read(self, name: str) -> pl.Series:
        """The values that reading gave, with a column's own words for yes and no."""
        filled = self._patched(name, self._table.frame[name])
        return in_words(filled, self._table.schema[name])

    def _text(self, name: str) -> pl.Series:
        """The cells as text, with the new ones spelled like the others."""
        text = objects_as_text(self._cells[name])
        return self._patched(name, text, self._spelled(name)) if name in self._patches else text

    def _spelled(self, name: str) -> pl.Series:
        read = self._table.frame[name]
        known = objects_as_text(self._cells[name]).cast(pl.String).filter(read.is_not_null())
        written = trimmed(known.to_frame("cell"))["cell"]
        return spelled_like(self._patches[name], read.drop_nulls(), written, self._table.schema)

    def _labels(self, name: str) -> pl.Series:
        """A text file's labels with their own spelling and padding, less its gap markers."""
        is_known = self._patched(name, self._table.frame[name]).is_not_null()
        return unguarded(self._text(name)).set(~is_known, None)

    def _objects(self, name: str) -> pl.Series:
        """Cells that each have a type. A new one takes that of the column's first value."""
        cells = self._cells[name].to_list()
        if name in self._patches:
            patch = self._patches[name]
            example = cells[self._table.frame[name].is_not_null().arg_true()[0]]
            is_text = isinstance(example, str) or self._holds_labels(name)
            rows = patch.is_not_null().arg_true()
            new = (self._text(name) if is_text else patch).gather(rows)
            for row, value in zip(rows, new, strict=True):
                cells[row] = _of_same_type(value, example)
        return pl.Series(name, cells, pl.Object)

    def _safe(self, text: pl.Series) -> pl.Series:
        """Guard formulas. In a text file, a cell that has its apostrophe needs no second one."""
        if not self._layout.dialect:
            return guarded(text)
        return text.zip_with(text.str.starts_with("'"), guarded(text))


def _of_same_type(value: object, example: object) -> object:
    if isinstance(example, Formatted):
        return example.showing(value)
    if isinstance(example, timedelta) and isinstance(value, int | float):
        return timedelta(seconds=value)
    if type(example) is int and isinstance(value, str) and value.isdecimal():
        return int(value)  # a code among numbers that are read as labels
    return value
