"""Lay out the rows of a table in a result, so that each can be traced to the table."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from nearkin.forks import cached_property
from nearkin.schema.frames import as_frame, index_labels
from nearkin.schema.names import append_column, free_name


@dataclass(frozen=True)
class RowLabels:
    """The index of a pandas frame."""

    values: pl.Series | None = None
    is_column: bool = False  # of the table too

    @cached_property
    def differ_from_numbers(self) -> bool:
        if self.values is None or not self.values.dtype.is_integer():
            return self.values is not None
        return not np.array_equal(self.values.to_numpy(), np.arange(len(self.values)))

    def of(self, rows: np.ndarray | pl.Series, prefix: str = "") -> list[pl.Series]:
        """Return the rows' labels as a column, if a result would otherwise lack them."""
        if self.values is None or self.is_column or not self.differ_from_numbers:
            return []
        return [self.values.gather(rows).rename(prefix + self.values.name)]


def with_labels(
    table: Any, names: list[str] | None = None
) -> tuple[pl.DataFrame, RowLabels, str | None]:
    """Return the frame and its labels. An index of text is its first column, with this name.

    An array's columns get the `names`.
    """
    frame = as_frame(table, names)
    labels = index_labels(table)
    if labels is None or (labels.name in frame and frame[labels.name].equals(labels)):
        return frame, RowLabels(labels, is_column=True), None
    labels = labels.rename(free_name(labels.name, frame.columns))
    if labels.dtype == pl.String and table.index.inferred_type == "string":
        return frame.select(labels, pl.all()), RowLabels(labels, is_column=True), labels.name
    return frame, RowLabels(labels), None


def joined(
    leading: list[pl.Series], own: pl.DataFrame, trailing: list[pl.Series], labels: list[pl.Series]
) -> pl.DataFrame:
    """Put a result's columns around the table's `own`, which keep their names."""
    whole = reduce(append_column, [*leading, *trailing, *labels], own)
    added = whole.columns[own.width :]
    return whole[added[: len(leading)] + own.columns + added[len(leading) :]]
