"""Columns whose cells have parts: words, tags and embeddings.

Each has one column in the matrix, which holds a cell's number among the distinct training cells, or
NaN for a gap. So equal cells are equal numbers, and rows can be taken, compared and pooled as any
others. Cells that training lacked are numbered on from there, and travel with their `NewRows`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import polars as pl

from nearkin.messages import counted, remark
from nearkin.schema.columns import Column, CompositeKind, kind_of, label_text
from nearkin.schema.parsing.labels import TEXT_GAPS, as_known_labels, blanked, without_markers
from nearkin.schema.parsing.lists import is_list, item_type, list_lengths, number_lists, split_tags
from nearkin.schema.recognition import tag_separator

TAG_JOINER = "\x1f"  # between the tags of a stored cell
# Beyond these, cells are no labels, and a new one is not sought under other spellings.
_LONGEST_LABEL = 100  # bytes
_MOST_LABELS = 10_000

Cells = pl.Series | np.ndarray  # text, or vectors as (cells, width)


class NewRows(np.ndarray):
    """A matrix with the cells that training lacked, by column. Its slices and copies keep them."""

    unseen: Mapping[str, Cells]

    def __array_finalize__(self, source: object) -> None:
        self.unseen = getattr(source, "unseen", {})

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What arithmetic gives is no longer the numbers of cells."""
        return result[()] if return_scalar else np.asarray(result)

    def __reduce__(self) -> tuple[Any, ...]:
        return with_unseen, (np.asarray(self), self.unseen)


def with_unseen(matrix: np.ndarray, unseen: Mapping[str, Cells]) -> np.ndarray:
    if not unseen:
        return matrix
    rows = matrix.view(NewRows)
    rows.unseen = unseen
    return rows


def with_cells_of(made: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Give an array that was made from `source`, and perhaps from training rows, its cells."""
    return with_unseen(made, _unseen(source))


def _unseen(matrix: np.ndarray) -> Mapping[str, Cells]:
    return matrix.unseen if isinstance(matrix, NewRows) else {}


@dataclass(frozen=True)
class Composite:
    """Turns one column of a matrix back into its cells."""

    column: Column

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def kind(self) -> CompositeKind:
        return cast(CompositeKind, self.column.kind)

    @property
    def n_known(self) -> int:
        return len(self._known)

    @property
    def _known(self) -> Cells:
        known = self.column.vectors if self.kind == "embedding" else self.column.labels
        assert known is not None
        return known

    def distinct(self, matrix: np.ndarray, position: int) -> tuple[Any, np.ndarray]:
        """Return these rows' distinct cells, and each row's place among them, or -1 for a gap.

        Words are a series of text, tags a series of lists, and embeddings a 2-D array.
        """
        codes = np.asarray(matrix[:, position])
        has_cell = ~np.isnan(codes)
        used, places = np.unique(codes[has_cell].astype(np.int64), return_inverse=True)
        rows = np.full(len(codes), -1)
        rows[has_cell] = places
        n_trained = int(used.searchsorted(self.n_known))
        cells = self._known[used[:n_trained]]
        if n_trained < len(used):
            unseen = _unseen(matrix)[self.name]
            cells = _joined([cells, unseen[used[n_trained:] - self.n_known]])
        if isinstance(cells, pl.Series) and self.kind == "tags":
            cells = cells.str.split(TAG_JOINER)
        return cells, rows

    def cells(self, matrix: np.ndarray, position: int) -> Any:
        """Return each row's cell. A gap is null, or among vectors a row of NaN."""
        cells, rows = self.distinct(matrix, position)
        if isinstance(cells, pl.Series):
            return cells.gather(blanked(pl.Series(rows), pl.Series(rows < 0))).rename(self.name)
        return np.vstack([cells, np.full((1, cells.shape[1]), np.nan, cells.dtype)])[rows]

    def categories(self, matrix: np.ndarray, position: int) -> np.ndarray:
        """Take whole cells for labels. `n_known` stands for any new one, the next for a gap."""
        codes = np.asarray(matrix[:, position])
        return np.where(np.isnan(codes), self.n_known + 1, np.minimum(codes, self.n_known))


def stacked(
    matrices: Sequence[np.ndarray], composites: Sequence[Composite], start: int
) -> np.ndarray:
    """Join rows that were read apart. The composites' columns begin at `start`."""
    whole = np.concatenate([np.asarray(matrix) for matrix in matrices])
    parts = np.split(whole, np.cumsum([len(matrix) for matrix in matrices])[:-1])
    unseen = {}
    for position, composite in enumerate(composites, start):
        kept: list[Cells] = []
        for matrix, part in zip(matrices, parts, strict=True):
            codes = part[:, position]
            if (is_new := codes >= composite.n_known).any():
                used, places = np.unique(codes[is_new].astype(np.int64), return_inverse=True)
                codes[is_new] = composite.n_known + sum(map(len, kept)) + places
                kept.append(_unseen(matrix)[composite.name][used - composite.n_known])
        if kept:
            unseen[composite.name] = _joined(kept)
    return with_unseen(whole, unseen)


def with_cells(column: Column, cells: pl.Series, kind: CompositeKind) -> Column:
    """Return the column as this kind, with its distinct training cells."""
    column = replace(column, kind=kind, labels=None, values=None)
    if kind == "embedding":
        vectors, _ = _vectors(cells, column)
        firsts = np.unique(_as_bytes(vectors), return_index=True)[1]
        return replace(column, vectors=vectors[firsts])
    if kind == "tags":
        column = replace(column, separator=column.separator or tag_separator(cells))
    text = _stored_text(cells, column)
    if n_cut := _count_long(cells):
        remark(
            f"Measured only the first {_longest_cell():,} characters of "
            f"{counted(n_cut, 'cell')} in {column.name!r}."
        )
    return replace(column, labels=text.drop_nulls().unique().sort().rename(""))


def composite_codes(cells: pl.Series, column: Column) -> tuple[np.ndarray, Cells]:
    """Return each cell's number, and the cells that training lacked in the order of theirs."""
    if column.kind == "embedding":
        return _vector_codes(cells, column)
    known = column.labels
    assert known is not None
    text = _stored_text(cells, column)
    codes = _places(text, known)
    is_new = np.isnan(codes) & text.is_not_null().to_numpy()
    if not is_new.any():
        return codes, known.clear()
    others = _respelled(text.filter(is_new), column)
    found = _places(others, known)
    unseen = others.filter(np.isnan(found)).drop_nulls().unique().sort().rename("")
    codes[is_new] = np.where(np.isnan(found), len(known) + _places(others, unseen), found)
    return codes, unseen


def _places(text: pl.Series, known: pl.Series) -> np.ndarray:
    """Return each cell's place among the sorted `known`, or NaN."""
    if known.is_empty():
        return np.full(len(text), np.nan)
    places = known.search_sorted(text.fill_null("")).clip(upper_bound=len(known) - 1)
    return np.where(known.gather(places).eq_missing(text), places, np.nan)


def _respelled(text: pl.Series, column: Column) -> pl.Series:
    """Read short cells as labels are read, since job titles and the like are labels too."""
    assert column.labels is not None
    short = text.filter(text.str.len_bytes() <= _LONGEST_LABEL).unique()
    if short.is_empty():
        return text
    labels = column.labels if len(column.labels) <= _MOST_LABELS else column.labels.clear()
    labels = labels.filter(labels.str.len_bytes() <= _LONGEST_LABEL)
    text = text.replace(short, as_known_labels(short, replace(column, labels=labels)))
    return blanked(text, text == "")


def _stored_text(cells: pl.Series, column: Column) -> pl.Series:
    """Write words or tags as the schema keeps them, with null for a cell that has none."""
    if is_list(cells.dtype):
        if kind_of(item_type(cells.dtype)) == "other":
            raise _unreadable(cells, column)
        text = split_tags(cells, None).list.join(TAG_JOINER if column.kind == "tags" else " ")
    elif kind_of(cells.dtype) == "other":
        raise _unreadable(cells, column)
    else:
        text = without_markers(label_text(cells), column.gaps)
        if column.kind == "tags":
            text = split_tags(text, column.separator).list.join(TAG_JOINER)
    text = text.str.head(_longest_cell())
    return blanked(text, text == "")


def _longest_cell() -> int:
    from nearkin.text import MAX_CELL_LENGTH  # It imports SciPy, which other tables can spare.

    return MAX_CELL_LENGTH


def _count_long(cells: pl.Series) -> int:
    return int((cells.str.len_chars() > _longest_cell()).sum()) if cells.dtype == pl.String else 0


def _vector_codes(cells: pl.Series, column: Column) -> tuple[np.ndarray, np.ndarray]:
    known = column.vectors
    assert known is not None
    vectors, has_vector = _vectors(cells, column)
    keys, known_keys = _as_bytes(vectors), _as_bytes(known)
    places = known_keys.searchsorted(keys).clip(max=max(len(known) - 1, 0))
    is_new = known_keys[places] != keys if len(known) else np.ones(len(keys), bool)
    _, firsts, new_places = np.unique(keys[is_new], return_index=True, return_inverse=True)
    places[is_new] = len(known) + new_places
    codes = np.full(len(cells), np.nan)
    codes[has_vector] = places
    return codes, vectors[is_new][firsts]


def _vectors(cells: pl.Series, column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Return the vectors, and which rows have one. An empty one, or one with a gap, is a gap."""
    known = column.vectors
    if cells.dtype == pl.String:
        cells = without_markers(blanked(cells, cells.is_in(["", *TEXT_GAPS])), column.gaps)
    if (lists := number_lists(cells)) is None:
        raise _unreadable(cells, column)
    lengths = list_lengths(lists)
    width = int(lengths.max(initial=1)) if known is None else known.shape[1]
    if len(odd := np.flatnonzero((lengths > 0) & (lengths != width))):
        raise ValueError(
            f"Column {column.name!r} holds embeddings of {counted(width, 'number')}, but row "
            f"{odd[0]} has {lengths[odd[0]]:,}. Make all of them with the same model."
        )
    has_vector = lengths > 0
    vectors = lists.filter(has_vector).list.to_array(width).to_numpy().reshape(-1, width)
    with np.errstate(over="ignore"):
        vectors = vectors.astype(vectors.dtype if known is None else known.dtype)
    vectors += 0.0  # so that -0.0 has the bytes of 0.0
    if np.isinf(vectors).any():
        raise ValueError(
            f"Column {column.name!r} holds an embedding with an infinite number, which is no "
            "distance from anything. Correct it, or make it a gap."
        )
    is_whole = ~np.isnan(vectors).any(axis=1)
    has_vector[has_vector] = is_whole
    return (vectors if is_whole.all() else vectors[is_whole]), has_vector


def _as_bytes(vectors: np.ndarray) -> np.ndarray:
    """View each vector as one value that can be sorted."""
    return np.ascontiguousarray(vectors).view(f"V{vectors.shape[1] * vectors.itemsize}").ravel()


def _joined(parts: list[Any]) -> Cells:
    return pl.concat(parts) if isinstance(parts[0], pl.Series) else np.concatenate(parts)


def _unreadable(cells: pl.Series, column: Column) -> ValueError:
    wanted = "lists of numbers" if column.kind == "embedding" else "text or lists of text"
    return ValueError(
        f"Column {column.name!r} is measured as {column.kind}, but holds {cells.dtype}. "
        f"Give it {wanted}."
    )
