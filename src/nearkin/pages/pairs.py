"""The pages of matches and of duplicates, on which the doubtful come first."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from nearkin.messages import number_text, shortened
from nearkin.pages.cards import MOST_CARDS, MOST_FIELDS, Card, Field, make_cards
from nearkin.pages.cells import cell_texts
from nearkin.pages.naming import ignored_by, names_for_finder, names_in
from nearkin.pages.page import Page, bounded_page, template
from nearkin.schema.roles import Roles
from nearkin.tables.filters.eligibility import Filter
from nearkin.tables.matching.balance import BALANCED, LINE_NAME, LINE_SIZE
from nearkin.tables.matching.matcher import Matcher, Matches
from nearkin.tables.similar.finder import RowFinder
from nearkin.tables.similar.space import NO_ROW

if TYPE_CHECKING:
    from nearkin.tables.duplicates.finding import Duplicates

_MOST_BALANCE_LINES = 40
_MOST_UNMATCHED_COLUMNS = 4


class _Section(NamedTuple):
    cards: list[Card]
    total: int


def page_of_matches(
    matcher: Matcher,
    found: Matches,
    chosen: Filter,
    within: float | None,
    one_to_one: bool,
    show: list[str],
    sources: Sequence[str | None],
) -> Page:
    """`show` names more columns for the cards, as the result has them. `sources` name A and B."""
    is_found = found.positions != NO_ROW
    queries = np.nonzero(is_found)[0]
    are_clear = np.ones_like(is_found) if found.are_clear is None else found.are_clear
    pairs = pl.DataFrame(
        {
            "number": queries,
            "first": queries,
            "row": matcher.measure.rows[found.positions[is_found]],
            "distance": found.distances[is_found],
            "is_doubtful": ~are_clear[is_found],
        }
    )
    fields = _match_fields(matcher, chosen, show)
    # With several matches for a row, the nearest speaks for the card.
    doubtful, clear = _sections(pairs, pl.first("is_doubtful"), pl.first("distance"), fields)
    unmatched = np.flatnonzero(~is_found[:, 0])
    listed = [field.first for field in fields if field.first is not None][:_MOST_UNMATCHED_COLUMNS]
    cells = [cell_texts(column.gather(unmatched[:MOST_CARDS])) for column in listed]
    balance = None
    if one_to_one and not matcher.has_names and pairs.height:
        balance = _balance(matcher.balance(queries, pairs["row"].to_numpy()))
    return _page(
        "matches.html",
        fields,
        doubtful,
        clear,
        source=None,
        sources=sources,
        measured=matcher.measured,
        n_queries=len(is_found),
        n_rows=matcher.finder.table.frame.height,
        k=is_found.shape[1],
        has_names=matcher.has_names,
        unit=" km" if matcher.measure.unit else "",
        distances=_median_and_largest(found.distances[is_found[:, 0], 0]),
        chosen=chosen,
        within=within,
        one_to_one=one_to_one,
        balance=balance,
        n_unmatched=len(unmatched),
        unmatched_names=shortened(column.name for column in listed),
        unmatched=list(zip(unmatched.tolist(), *cells, strict=False))[:MOST_CARDS],
    )


def page_of_duplicates(
    finder: RowFinder, found: "Duplicates", show: list[str], source: str | None
) -> Page:
    """`show` names more columns for the cards."""
    table = found.table.as_written
    pairs = found.lines.select(
        "row",
        "distance",
        number="group",
        first=pl.col("row").first().over("group"),
        is_doubtful=pl.col("verdict") == "doubtful",
    ).filter(pl.col("row") != pl.col("first"))
    names = names_for_finder(finder)
    fields = _within_limit(
        [] if names is None else [Field(names, names, False)],
        [Field(table[name], table[name], True) for name in found.measured],
        [Field(table[name], table[name], False) for name in show],
    )
    return _page(
        "duplicates.html",
        fields,
        *_sections(pairs, pl.col("is_doubtful").any(), pl.max("distance"), fields),
        source=source,
        measured=found.measured,
        found=found,
        unit="",
        n_rows=table.height,
        n_repeats=pairs.height,
    )


def _page(
    name: str, fields: list[Field], doubtful: _Section, clear: _Section, **context: object
) -> Page:
    names = shortened(field.name for field in fields)

    def render(most: int) -> str:
        return template(name).render(
            fields=fields,
            field_names=names,
            longest_word=max(len(word) for name in names for word in name.split(" ")),
            n_compared=sum(field.is_measured for field in fields),
            doubtful=doubtful,
            clear=clear,
            most=most,
            **context,
        )

    return bounded_page(render, MOST_CARDS)


def _sections(
    pairs: pl.DataFrame, is_doubtful: pl.Expr, distance: pl.Expr, fields: list[Field]
) -> tuple[_Section, _Section]:
    """The closest calls lead: the nearest of the doubtful, and the furthest of the others.

    `is_doubtful` and `distance` give those of a whole card.
    """
    doubts = is_doubtful.over("number")
    nearest = pl.col("distance").filter(pl.col("is_doubtful")).min().over("number")
    parts = (
        pairs.filter(doubts).sort(nearest, "number", ~pl.col("is_doubtful"), maintain_order=True),
        pairs.filter(~doubts).sort(-distance.over("number"), "number", maintain_order=True),
    )
    doubtful, clear = (_Section(make_cards(p, fields), p["number"].n_unique()) for p in parts)
    return doubtful, clear


def _match_fields(matcher: Matcher, chosen: Filter, show: list[str]) -> list[Field]:
    ours, theirs = matcher.other.as_written, matcher.finder.table.as_written
    partners = {given: name for name, given in matcher.pairs.items()}
    as_given = {name: given for given, name in matcher.query_names().items()}

    def of_theirs(cells: pl.Series, is_measured: bool = False) -> Field:
        partner = matcher.pairs.get(cells.name)
        return Field(None if partner is None else ours[partner], cells, is_measured)

    def of_ours(cells: pl.Series) -> Field:
        partner = partners.get(cells.name)
        return Field(cells, None if partner is None else theirs[partner], False)

    taken = {*matcher.measured, *ignored_by(matcher.finder)}
    our_names = names_in(ours, Roles(), [name for name in partners if partners[name] in taken])
    their_names = names_for_finder(matcher.finder)
    names = [] if our_names is None else [of_ours(our_names)]
    names += [] if their_names is None else [of_theirs(their_names)]
    measured = [of_theirs(cells, True) for cells in theirs if cells.name in matcher.measured]
    more = [
        of_ours(ours[as_given[name]]) if name in as_given else of_theirs(theirs[name])
        for name in show + chosen.columns(theirs.columns)
    ]
    return _within_limit(names, measured, more)


def _within_limit(names: list[Field], measured: list[Field], more: list[Field]) -> list[Field]:
    """Keep each field once. The measured ones get the room that the others leave, or half."""
    known = {field.name for field in measured}
    before = {field.name: field for field in names if field.name not in known}
    after = {field.name: field for field in more if field.name not in {*known, *before}}
    n_measured = max(MOST_FIELDS - len(before) - len(after), MOST_FIELDS // 2)
    return [*before.values(), *measured[:n_measured], *after.values()][:MOST_FIELDS]


def _median_and_largest(distances: np.ndarray) -> list[str]:
    if not len(distances):
        return ["none", "none"]
    return [number_text(float(value)) for value in (np.median(distances), distances.max())]


def _balance(balance: pl.DataFrame) -> dict[str, Any]:
    """List the lines that are furthest apart, each with its place on an axis about zero."""
    lines = balance.sort(LINE_SIZE, descending=True, nulls_last=True).head(_MOST_BALANCE_LINES)
    reach = max(lines.select(LINE_SIZE.max()).item() or 0, 2 * BALANCED)
    names = shortened(lines.select(LINE_NAME).to_series())
    return {
        "lines": list(zip(names, lines["before"], lines["after"], strict=True)),
        "total": balance.height,
        "n_before": (balance["before"].abs() > BALANCED).sum(),
        "n_after": (balance["after"].abs() > BALANCED).sum(),
        "limit": BALANCED,
        "reach": reach,
    }
