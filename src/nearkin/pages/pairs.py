"""The pages of matches and of duplicates, on which the doubtful come first."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from nearkin.messages import common_format, shortened
from nearkin.pages.cards import MOST_CARDS, MOST_FIELDS, Card, Field, make_cards
from nearkin.pages.cells import cell_texts, naming_column
from nearkin.pages.page import Page, bounded_page, template
from nearkin.tables.filters.eligibility import Filter
from nearkin.tables.matching.matcher import Matcher, Matches
from nearkin.tables.similar.space import NO_ROW

if TYPE_CHECKING:
    from nearkin.tables.duplicates.finding import Duplicates

Column = TypeVar("Column")  # a name, or the names in two tables

_MOST_BALANCE_LINES = 40
_MOST_UNMATCHED_COLUMNS = 4
_BALANCED = 0.1  # standard deviations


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
    # With several matches for a row, only the nearest can be clear.
    doubtful, clear = _sections(pairs, pl.col("is_doubtful").first(), fields)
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
        distances=_median_and_largest(pairs["distance"].to_numpy()),
        chosen=chosen,
        within=within,
        one_to_one=one_to_one,
        balance=balance,
        n_unmatched=len(unmatched),
        unmatched_names=shortened(column.name for column in listed),
        unmatched=list(zip(unmatched.tolist(), *cells, strict=False))[:MOST_CARDS],
    )


def page_of_duplicates(
    found: "Duplicates", identifiers: list[str], show: list[str], source: str | None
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
    naming = naming_column(table.drop(found.measured), identifiers, found.measured)
    names = _within_limit([naming] if naming else [], found.measured, show)
    fields = [Field(table[name], table[name], name in found.measured) for name in names]
    return _page(
        "duplicates.html",
        fields,
        *_sections(pairs, pl.col("is_doubtful").any(), fields),
        source=source,
        measured=found.measured,
        found=found,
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
    pairs: pl.DataFrame, is_doubtful: pl.Expr, fields: list[Field]
) -> tuple[_Section, _Section]:
    """The closest calls lead: the nearest of the doubtful, and the furthest of the others."""
    doubts = is_doubtful.over("number")
    nearest = pl.col("distance").filter(pl.col("is_doubtful")).min().over("number")
    furthest = pl.max("distance").over("number")
    parts = (
        pairs.filter(doubts).sort(nearest, "number", ~pl.col("is_doubtful"), maintain_order=True),
        pairs.filter(~doubts).sort(-furthest, "number", maintain_order=True),
    )
    doubtful, clear = (_Section(make_cards(p, fields), p["number"].n_unique()) for p in parts)
    return doubtful, clear


def _match_fields(matcher: Matcher, chosen: Filter, show: list[str]) -> list[Field]:
    ours, theirs = matcher.other.as_written, matcher.finder.table.as_written
    partners = {given: name for name, given in matcher.pairs.items()}
    as_given = {name: given for given, name in matcher.query_names().items()}

    def of_theirs(name: str) -> tuple[str | None, str | None]:
        return matcher.pairs.get(name), name

    def of_ours(name: str) -> tuple[str | None, str | None]:
        return name, partners.get(name)

    measured = list(map(of_theirs, sorted(matcher.measured, key=theirs.get_column_index)))
    our_name = naming_column(ours.drop(one for one, _ in measured if one), [], [])
    their_name = naming_column(theirs.drop(matcher.measured), matcher.finder.roles.identifiers, [])
    names = [of_ours(our_name)] if our_name else []
    names += [of_theirs(their_name)] if their_name else []
    more = [of_ours(as_given[name]) if name in as_given else of_theirs(name) for name in show]
    more += map(of_theirs, chosen.columns(theirs.columns))
    return [
        Field(
            None if one is None else ours[one],
            None if other is None else theirs[other],
            (one, other) in measured,
        )
        for one, other in _within_limit(names, measured, more)
    ]


def _within_limit(names: list[Column], measured: list[Column], more: list[Column]) -> list[Column]:
    """What was asked for always shows. The measured columns get the room that is left."""
    asked = list(dict.fromkeys(names + more))[:MOST_FIELDS]
    kept = {*asked, *measured[: max(MOST_FIELDS - len(asked), 1)]}
    return [column for column in dict.fromkeys(names + measured + more) if column in kept]


def _median_and_largest(distances: np.ndarray) -> list[str]:
    if not len(distances):
        return ["none", "none"]
    values = [float(np.median(distances)), float(distances.max())]
    return list(map(common_format(values), values))


def _balance(balance: pl.DataFrame) -> dict[str, Any]:
    """List the lines that are furthest apart, each with its place on an axis about zero."""
    size = pl.max_horizontal(pl.col("before", "after").abs())
    lines = balance.sort(size, descending=True, nulls_last=True).head(_MOST_BALANCE_LINES)
    reach = max(lines.select(size.max()).item() or 0, 2 * _BALANCED)
    labels = lines.select(pl.concat_str("column", "label", separator=" = ", ignore_nulls=True))
    return {
        "lines": list(
            zip(shortened(labels.to_series()), lines["before"], lines["after"], strict=True)
        ),
        "total": balance.height,
        "n_before": (balance["before"].abs() > _BALANCED).sum(),
        "n_after": (balance["after"].abs() > _BALANCED).sum(),
        "limit": _BALANCED,
        "reach": reach,
    }
