"""Set a row beside its matches or its duplicates, with the differences marked."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from nearkin.messages import column_format, common_format
from nearkin.pages.cells import texts_of_both
from nearkin.pages.marking import Piece, marked

MOST_CARDS = 1000  # in one section
MOST_FIELDS = 20
MOST_OTHERS = 9  # rows beside the first


@dataclass(frozen=True)
class Field:
    """A line of each card: the column of its first row, and that of the others."""

    first: pl.Series | None
    others: pl.Series | None
    is_measured: bool

    @property
    def name(self) -> str:
        names = (cells.name for cells in (self.first, self.others) if cells is not None)
        return " / ".join(dict.fromkeys(names))


class Cell(NamedTuple):
    pieces: list[Piece] | None  # None where the table has no such column
    differs: bool = False
    change: str = ""  # from the first row's number


class Other(NamedTuple):
    row: int
    distance: str
    is_doubtful: bool
    cells: list[Cell]


class Card(NamedTuple):
    number: int  # of the group
    row: int
    cells: list[Cell]
    others: list[Other]
    n_unlisted: int


def make_cards(pairs: pl.DataFrame, fields: list[Field]) -> list[Card]:
    """Return the first cards. `pairs` has number, first, row, distance and is_doubtful.

    The lines of one number are together, and become one card.
    """
    by_card = pl.col("number").rle_id()
    pairs = pairs.filter(by_card < MOST_CARDS).with_columns(size=pl.len().over("number"))
    pairs = pairs.filter(pl.int_range(pl.len()).over("number") < MOST_OTHERS)
    if pairs.is_empty():
        return []
    compared = [_compared(field, pairs["first"], pairs["row"]) for field in fields]
    distance = common_format(pairs["distance"].to_list())
    cards: list[Card] = []
    for at, line in enumerate(pairs.iter_rows(named=True)):
        if not cards or cards[-1].number != line["number"]:
            # Beside several rows, the first has no one set of differences.
            own = [
                cells[at][0] if line["size"] == 1 else _plain(cells[at][0]) for cells in compared
            ]
            cards.append(Card(line["number"], line["first"], own, [], line["size"] - MOST_OTHERS))
        theirs = [cells[at][1] for cells in compared]
        cards[-1].others.append(
            Other(line["row"], distance(line["distance"]), line["is_doubtful"], theirs)
        )
    return cards


def _plain(cell: Cell) -> Cell:
    return Cell(cell.pieces and _whole("".join(piece.text for piece in cell.pieces)))


def _whole(text: str) -> list[Piece]:
    return [Piece(text, False)] if text else []


def _compared(field: Field, firsts: pl.Series, rows: pl.Series) -> list[tuple[Cell, Cell]]:
    """Return both cells of each pair."""
    none = pl.Series([None] * len(rows))
    ones = none if field.first is None else field.first.gather(firsts)
    others = none if field.others is None else field.others.gather(rows)
    texts = list(zip(*texts_of_both(ones, others), strict=True))
    if field.first is None:
        return [(Cell(None), Cell(_whole(other))) for _, other in texts]
    if field.others is None:
        return [(Cell(_whole(one)), Cell(None)) for one, _ in texts]
    if not field.is_measured:
        return [(Cell(_whole(one)), Cell(_whole(other))) for one, other in texts]
    if ones.dtype.is_numeric() and others.dtype.is_numeric():
        return [
            (Cell(_whole(one)), Cell(_whole(other), one != other or bool(change), change))
            for (one, other), change in zip(texts, _changes(ones, others), strict=True)
        ]
    return [
        (Cell(marked(one, other)), Cell(marked(other, one), differs=True))
        if one and other and one != other
        else (Cell(_whole(one)), Cell(_whole(other), one != other))
        for one, other in texts
    ]


def _changes(ones: pl.Series, others: pl.Series) -> list[str]:
    """Write each difference with its sign, or nothing if there is none."""
    changes = (others.cast(pl.Float64) - ones.cast(pl.Float64)).to_numpy()
    known = np.nan_to_num(changes, posinf=0, neginf=0)
    # Subtraction leaves noise in the last digits, which would ask for more places.
    write = column_format([float(f"{change:.9g}") for change in known])

    def signed(change: float) -> str:
        size = write(abs(change))
        return f"{'+' if change > 0 else '-'}{size if float(size) else f'{abs(change):.2g}'}"

    return [signed(change) if change else "" for change in known.tolist()]
