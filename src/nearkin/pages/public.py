"""The pages from Python. Each takes a fitted object, and the arguments of the method it shows."""

from typing import TYPE_CHECKING, Any

import numpy as np

from nearkin.pages.page import Page
from nearkin.pages.pairs import page_of_duplicates, page_of_matches
from nearkin.pages.similar import page_of_all, page_of_one
from nearkin.schema.roles import ColumnNames, named_columns
from nearkin.schema.table import Table
from nearkin.tables.filters.eligibility import Filter
from nearkin.tables.matching.columns import On
from nearkin.tables.matching.matcher import matcher_for
from nearkin.tables.similar.finder import RowFinder
from nearkin.tables.similar.neighbors import TableNeighbors
from nearkin.tables.similar.results import with_labels

if TYPE_CHECKING:
    from nearkin.tables.estimators import TableClassifier, TableRegressor


def similar_page(
    near: TableNeighbors,
    name: object = None,
    k: int | None = None,
    *,
    row: int | list[int] | None = None,
    like: Any = None,
    where: str | None = None,
    same: ColumnNames = None,
    different: ColumnNames = None,
    show: ColumnNames = None,
    source: str | None = None,
) -> Page:
    """Return a page of the rows most like one row, with where each is alike and where it differs.

    With none of `name`, `row` and `like`, the reader chooses the row on the page.

    Args:
        near: A fitted `TableNeighbors`.
        name, k, row, like, where, same, different: As for its `similar`.
        show: Columns to list beside each row.
        source: Names the data in the page's heading.

    >>> trees = {"tree": ["oak", "elm", "yew"], "height": [30, 28, 12]}
    >>> "Most like oak" in similar_page(TableNeighbors().fit(trees), "oak").to_html()
    True
    """
    finder = _finder_of(near)
    chosen = Filter(where, same, different)
    shown = named_columns(show, finder.table.frame.columns, "show")
    if name is None and row is None and like is None:
        return page_of_all(finder, finder.all_pairs(k, chosen, False, None), chosen, shown, source)
    return page_of_one(finder, finder.find(name, k, row, like, chosen), chosen, shown, source)


def predict_page(
    model: "TableClassifier | TableRegressor",
    X: Any,
    coverage: float = 0.9,
    *,
    where: str | None = None,
    same: ColumnNames = None,
    different: ColumnNames = None,
    source: str | None = None,
) -> Page:
    """Return a page of each row's prediction, its interval or set, and its comparables.

    Args:
        model: A fitted or loaded `TableClassifier` or `TableRegressor`.
        X: The rows to predict. The page holds the first 500 at most.
        coverage: The share of rows whose interval or set holds the truth.
        where, same, different: As for the model's `predict`.
        source: Names the data in the page's heading.
    """
    # These load scikit-learn, which the other pages do without.
    from nearkin.pages.predictions import page_of_predictions
    from nearkin.tables.estimators import TableClassifier, TableRegressor
    from nearkin.tables.filters.model import filtered

    if not isinstance(model, TableClassifier | TableRegressor):
        raise ValueError(
            f"This page starts from a table model, not a {type(model).__name__}. "
            "Pass a fitted nearkin.TableClassifier or nearkin.TableRegressor."
        )
    fitted = filtered(model._fitted(), Filter(where, same, different))
    frame, _, _ = with_labels(X, fitted.feature_names)
    new = Table(frame, fitted.schema, frame)
    rows = np.arange(frame.height)
    return page_of_predictions(fitted, new, rows, frame.height, coverage, source)


def match_page(
    near: TableNeighbors,
    other: Any,
    k: int = 1,
    *,
    on: On = None,
    within: float | None = None,
    one_to_one: bool = False,
    same: ColumnNames = None,
    where: str | None = None,
    show: ColumnNames = None,
    sources: tuple[str | None, str | None] = (None, None),
) -> Page:
    """Return a page of each row of `other` beside its matches, the doubtful ones first.

    Args:
        near: A fitted `TableNeighbors`. The page calls its table B, and `other` A.
        other, k, on, within, one_to_one, same, where: As for its `match`.
        show: Columns to show besides the measured ones, as the result of `match` names them.
        sources: Name A and B in the page's heading.
    """
    chosen = Filter(where, same)
    matcher, _ = matcher_for(_finder_of(near), other, on, chosen)
    shown = named_columns(show, matcher.column_names(), "show")
    found = matcher.match(k, within, one_to_one, None)
    return page_of_matches(matcher, found, chosen, within, one_to_one, shown, sources)


def duplicates_page(
    near: TableNeighbors,
    within: float | None = None,
    *,
    show: ColumnNames = None,
    source: str | None = None,
) -> Page:
    """Return a page of each group of duplicates side by side, the doubtful ones first.

    Args:
        near: A fitted `TableNeighbors`.
        within: As for its `duplicates`.
        show: Columns to show besides the measured ones.
        source: Names the data in the page's heading.
    """
    from nearkin.tables.duplicates.finding import find_duplicates  # It loads SciPy.

    finder = _finder_of(near)
    shown = named_columns(show, finder.table.frame.columns, "show")
    found = find_duplicates(finder, within)
    return page_of_duplicates(finder, found, shown, source)


def _finder_of(near: TableNeighbors) -> RowFinder:
    if not isinstance(near, TableNeighbors):
        raise ValueError(
            f"This page starts from a TableNeighbors, not a {type(near).__name__}. "
            "Pass nearkin.TableNeighbors().fit(table)."
        )
    return near._fitted()
