"""What a search for similar rows starts from: rows of the table, or values."""

from collections.abc import Collection, Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from nearkin.messages import OptionError, listing, option, remark
from nearkin.schema.cells import cells_of
from nearkin.schema.frames import as_frame, frame_of, is_column, is_pandas, matching_names
from nearkin.schema.names import find_column
from nearkin.tables.globe import middle_of
from nearkin.tables.similar.parts import squared_distances
from nearkin.tables.similar.results import RowLabels
from nearkin.tables.similar.space import TableSpace


def one_or_several(given: Any) -> list[Any]:
    """A tuple is one name, as in a pandas MultiIndex."""
    is_one = isinstance(given, str | bytes | tuple) or not isinstance(given, Iterable)
    several = [given] if is_one else list(given)
    if not several:
        raise OptionError("The list of rows to start from is empty. Give at least one.")
    return several


def checked_row(row: object, n_rows: int, labels: RowLabels) -> int:
    has_numeric_labels = labels.values is not None and labels.values.dtype.is_integer()
    if not isinstance(row, Integral) or not 0 <= int(row) < n_rows:
        hint = " To go by the index, give the label as the name." if has_numeric_labels else ""
        raise ValueError(
            f"{option('row', row)} is not in the table. Rows count from 0 to {n_rows - 1}.{hint}"
        )
    if labels.values is not None and has_numeric_labels and labels.values[int(row)] != row:
        remark(
            f"{option('row', int(row))} counts from 0, and is the row labelled "
            f"{labels.values[int(row)]}. To go by the index, give the label as the name."
        )
    return int(row)


def like_frame(like: Any, known: list[str], useful: Collection[str]) -> pl.DataFrame:
    """Return the given values of the `useful` columns, under the table's names.

    A row of a frame may have other columns too, but in a few chosen values that is a slip.
    """
    is_row = is_pandas(like, "Series")
    if is_row or isinstance(like, Mapping):
        cells = dict(like.items())
        if not is_row:
            cells = {find_column(name, known, "like"): cell for name, cell in cells.items()}
            unused = [name for name in cells if name not in useful]
            if unused and len(cells) < len(known):
                raise ValueError(
                    f"{option('like')} names {listing(unused)}, which the distance leaves out. "
                    f"Give some of {listing(useful)}."
                )
        frame = as_frame({name: [cell] for name, cell in cells.items()})
    elif isinstance(like, str) or is_column(like):
        raise OptionError(
            f"{option('like')} takes a mapping of columns to values, or a frame's row."
        )
    else:
        frame = as_frame(like)
    found = matching_names(list(useful), frame.columns)
    return pl.DataFrame({name: frame[given] for name, given in found.items()})


def with_mean_numbers(matrix: np.ndarray, space: TableSpace) -> np.ndarray:
    """Give several rows the mean of the numbers that they have. Each keeps its categories."""
    numbers = matrix[:, : len(space.roles.numbers)]
    counts = np.count_nonzero(~np.isnan(numbers), axis=0)
    means = np.where(counts > 0, np.nansum(numbers / counts.clip(1), axis=0), np.nan)
    if (globe := space.encoder.globe) and not space.gaps(matrix)[:, globe.columns].all():
        means[list(globe.columns)] = middle_of(matrix[:, globe.columns])
    middle = matrix.copy()
    middle[:, : len(means)] = means
    return middle


def nearest_sides(
    query: pl.DataFrame, matrix: np.ndarray, found: np.ndarray, space: TableSpace
) -> tuple[pl.DataFrame, np.ndarray]:
    """Return what to compare each found row with, as cells and as read, where the query is several.

    That is their mean number, and the category of one that the row shares it with. Of words, tags
    and embeddings it is the nearest.
    """
    sides = (matrix[None] == space.matrix[found][:, None]).argmax(axis=1)  # (found, columns)
    for encoder in space.encoder.composites:
        theirs = encoder.transform(space.matrix[found])
        apart = [
            squared_distances(encoder.transform(matrix[np.full(len(found), side)]), theirs)
            for side in range(len(matrix))
        ]
        sides[:, encoder.position] = np.argmin(apart, axis=0)
    values = np.take_along_axis(matrix, sides, axis=0)
    cells = []
    for at, name in enumerate(space.roles.used):
        if name not in space.roles.numbers:
            cells.append(query[name].gather(sides[:, at]))
            continue
        if space.schema[name].kind == "ordered":  # No label lies between two others.
            values[:, at] = values[:, at].round()
        cells.append(cells_of(values[:, at], space.schema[name], pl.Series(np.arange(len(found)))))
    return frame_of(cells), values
