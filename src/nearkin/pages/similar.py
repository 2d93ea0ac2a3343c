"""The page of similar rows: of one query, or of every row."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from nearkin.messages import common_format, shortened
from nearkin.pages.cells import LONGEST_PHRASE, cell_texts, headings
from nearkin.pages.naming import names_for_finder, names_of_rows
from nearkin.pages.page import MOST_BYTES, Page, bounded_page, template
from nearkin.pages.spreads import column_spreads, positions_of
from nearkin.tables.filters.eligibility import Filter
from nearkin.tables.similar.contrasts import Contrasts, Reasons
from nearkin.tables.similar.finder import Found, RowFinder
from nearkin.tables.similar.parts import ColumnParts
from nearkin.tables.similar.space import TableSpace

_MOST_NEIGHBOURS = 100  # of one query
_MOST_CHOSEN = 8  # rows whose middle is the query
_MOST_COLUMNS = 40
_MOST_BESIDE = 4  # columns in the list of neighbours
_MOST_COMPARED = 20_000_000  # cells, over all pairs
# Low estimates, which spare the work on rows that could not fit anyway.
_BYTES_A_PAIR = 60
_BYTES_A_CELL = 8
_GRADE_LIMITS = [0.25, 0.5, 1]  # of an average row's distance in a column. similar.js names them.
_NO_GRADE = len(_GRADE_LIMITS) + 1
_GIVEN = -1  # the row number of values that were given


@dataclass(frozen=True)
class _Pairs:
    """Each array has an entry for each query and neighbour, by query and then nearest first."""

    queries: np.ndarray  # row numbers
    rows: np.ndarray
    distances: np.ndarray
    reasons: Reasons
    ratios: np.ndarray  # (pairs, measured columns)


def page_of_one(
    finder: RowFinder, found: Found, chosen: Filter, show: list[str], source: str | None
) -> Page:
    """`show` names columns to list beside each row."""
    n_found = len(found.positions)
    listed = slice(_MOST_NEIGHBOURS)
    found = replace(found, distances=found.distances[listed], positions=found.positions[listed])
    _, matrix, asked = found.sides()
    subjects = found.chosen[:_MOST_CHOSEN].tolist() or [_GIVEN]
    pairs = _Pairs(
        np.full(len(found.rows), subjects[0]),
        found.rows,
        found.distances,
        finder.reasons(found),
        ColumnParts(found.space).ratios(matrix, asked, found.positions),
    )
    view = _View(finder, found.space, pairs, chosen, show)

    def render(n_listed: int) -> str:
        data = view.data(subjects, n_listed)
        if not len(found.chosen):
            data["rows"][_GIVEN] = view.given_row(found)
        return view.render(
            data | {"subjects": subjects},
            source=source,
            names=[data["rows"][row][0] for row in subjects],
            n_chosen=len(found.chosen),
            k=n_found,
            n_listed=n_listed,
        )

    return bounded_page(render, len(found.rows))


def page_of_all(
    finder: RowFinder, result: pl.DataFrame, chosen: Filter, show: list[str], source: str | None
) -> Page:
    """`result` is what `all_pairs` returned. The page holds the first rows, as many as fit."""
    space, own = finder.space, finder.table.frame.columns
    start = result.columns.index(own[0])
    lines = result.select(
        query=pl.nth(0), row=pl.nth(start - 1), distance=pl.nth(start + len(own))
    ).with_columns(rank=pl.int_range(1, pl.len() + 1).over("query"))
    k = int(lines["rank"].to_numpy().max(initial=0))
    listed = max(min(k, _MOST_NEIGHBOURS), 1)
    n_pictured = min(len(space.roles.used), _MOST_COLUMNS)
    fewest_bytes = listed * (_BYTES_A_PAIR + n_pictured) + _BYTES_A_CELL * n_pictured
    most = min(MOST_BYTES // fewest_bytes, _MOST_COMPARED // (listed * len(space.roles.used)))
    subjects = space.rows[: max(most, 1)]
    lines = lines.filter(pl.col("query") <= subjects[-1], pl.col("rank") <= listed)

    queries, rows, distances = (lines[name].to_numpy() for name in ("query", "row", "distance"))
    contrasts = Contrasts(finder.table, space)
    compared = space.matrix[: len(subjects)], space.positions(queries), space.positions(rows)
    reasons = contrasts.of_pairs(finder.table.as_written[subjects], *compared)
    pairs = _Pairs(queries, rows, distances, reasons, contrasts.parts.ratios(*compared))
    view = _View(finder, space, pairs, chosen, show)

    def render(n_held: int) -> str:
        held = subjects[:n_held].tolist()
        data = view.data(held, int(queries.searchsorted(held[-1], "right")))
        return view.render(
            data | {"choices": held}, source=source, k=k, n_listed=listed, n_held=n_held
        )

    return bounded_page(render, len(subjects))


class _View:
    """Chooses the columns to show, and packs rows and pairs for similar.js."""

    def __init__(
        self, finder: RowFinder, space: TableSpace, pairs: _Pairs, chosen: Filter, show: list[str]
    ) -> None:
        self.finder = finder
        self.space = space
        self.pairs = pairs
        self.chosen = chosen
        self.table = finder.table.as_written
        used = space.roles.used
        self.names = names_for_finder(finder)
        self.naming = None if self.names is None else self.names.name
        filtered = chosen.columns(self.table.columns)
        self.pictured = _first_in_order([*show, *finder.weights, *pairs.reasons.cited], used)
        self.pictured.sort(key=self.table.get_column_index)
        prose = [c["kind"] == "prose" for c in headings(self.table[self.pictured].get_columns())]
        texts = [name for name, is_prose in zip(self.pictured, prose, strict=True) if is_prose]
        # Where rows have no names, their words say best what they are.
        telling = texts[:1] or ([] if self.naming else space.roles.words[:2])
        beside = dict.fromkeys(show or [*filtered, *telling][:_MOST_BESIDE])
        self.beside = [name for name in beside if name != self.naming][:_MOST_COLUMNS]
        self.shown = list(dict.fromkeys(self.pictured + self.beside))
        self.spreads = column_spreads(space, self.pictured)

    def data(self, subjects: list[int], n_pairs: int) -> dict[str, Any]:
        rows = np.union1d(subjects, self.pairs.rows[:n_pairs]).astype(np.int64)
        rows = rows[rows != _GIVEN]
        return {
            "columns": headings(self.table[self.shown].get_columns()),
            "spreads": [spread.picture for spread in self.spreads],
            "beside": [self.shown.index(name) for name in self.beside],
            "unit": " km" if self.space.roles.is_only_place else "",
            "rows": dict(zip(rows.tolist(), self._rows(rows), strict=True)),
            "lists": self._lists(n_pairs),
        }

    def given_row(self, found: Found) -> list[Any]:
        query = found.query
        cells = [cell_texts(query[name])[0] if name in query else "" for name in self.shown]
        return ["The values given", positions_of(self.spreads, found.matrix)[0], *cells]

    def render(self, data: dict[str, Any], **context: object) -> str:
        finder, known = self.finder, self.table.columns
        used = self.space.roles.used
        return template("similar.html").render(
            data=data,
            n_rows=len(self.space.rows),
            n_unsearched=self.table.height - len(self.space.rows),
            used=used,
            unused=[name for name in known if name not in {*used, self.naming}],
            n_pictured=len(self.pictured),
            roles=self.space.roles,
            settings=finder.settings,
            weights=finder.weights,
            chosen=self.chosen,
            **context,
        )

    def _rows(self, rows: np.ndarray) -> list[list[Any]]:
        """Return each row's name, its positions in the spreads, and then its cells."""
        own = self.table[rows]
        names = names_of_rows(self.names, rows.tolist())
        positions = positions_of(self.spreads, self.space.read(self.finder.table.frame[rows]))
        cells = (cell_texts(own[name]) for name in self.shown)
        return [list(row) for row in zip(names, positions, *cells, strict=True)]

    def _lists(self, n_pairs: int) -> dict[int, list[list[Any]]]:
        """Return each query's neighbours: row, distance, alike, differs and a grade a column."""
        pairs = self.pairs
        distances = pairs.distances[:n_pairs].tolist()
        write = common_format(distances or [0])
        alike, differs = (shortened(t[:n_pairs], LONGEST_PHRASE) for t in pairs.reasons.texts)
        ratios = pairs.ratios[:n_pairs, [self.space.roles.used.index(n) for n in self.pictured]]
        grades = np.where(np.isnan(ratios), _NO_GRADE, np.searchsorted(_GRADE_LIMITS, ratios))
        lists: dict[int, list[list[Any]]] = {}
        for at, distance in enumerate(distances):
            digits = "".join(map(str, grades[at].tolist()))
            line = [int(pairs.rows[at]), write(distance), alike[at], differs[at], digits]
            lists.setdefault(int(pairs.queries[at]), []).append(line)
        return lists


def _first_in_order(preferred: list[str], measured: Collection[str]) -> list[str]:
    """Return as many measured columns as a picture holds, the `preferred` ones first."""
    known = set(measured)
    names = dict.fromkeys(name for name in [*preferred, *measured] if name in known)
    return list(names)[:_MOST_COLUMNS]
