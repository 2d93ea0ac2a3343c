"""Describe the columns of the training rows: what each is used for, and what it gives away."""

import numpy as np
import polars as pl

from nearkin.evaluation.validation.textbook import EncodedRows
from nearkin.messages import cell_text, number_text, shortened
from nearkin.schema.choosing import why_useless
from nearkin.schema.columns import check_calendar, kind_of, label_text
from nearkin.schema.recognition import composite_kind
from nearkin.schema.roles import named_columns
from nearkin.schema.table import Table
from nearkin.tables.model import TableModel

_SCHEMA = {
    "name": pl.String,
    "used": pl.Boolean,
    "role": pl.String,
    "weight": pl.Float64,
    "gaps": pl.Int64,
    "distinct": pl.Int64,
    "values": pl.String,
}
_UNHELPFUL = {
    "words": "words that do not help",
    "tags": "tags that do not help",
    "embedding": "embeddings that do not help",
}
_FEWEST_ROWS = 30
_FEWEST_CHANGES = 15
# The share of the target's variation that one column must explain to be suspect.
_SUSPECT_CLASS = 0.95
_SUSPECT_NUMBER = 0.93
_SUSPECT_ORDER = 0.995
_MOSTLY = 0.8


def describe_columns(training: Table, model: TableModel, group: str | None) -> pl.DataFrame:
    """Return a line for each column but the target, in the table's order."""
    roles, settings = model.roles, model.settings
    train = Table(training.frame, training.schema).as_written  # as read, with a flag's own words
    chosen = set(named_columns(settings.columns, train.columns, "columns"))
    known = (
        dict.fromkeys(named_columns(settings.ignore, train.columns, "ignore"), "ignored")
        | ({group: "groups the rows"} if group else {})
        | dict.fromkeys(roles.identifiers, "identifier")
        | dict.fromkeys(roles.categories, "category")
        | dict.fromkeys(roles.words, "words")
        | dict.fromkeys(roles.tags, "tags")
        | dict.fromkeys(roles.embeddings, "embedding")
        | {name: "date" if train[name].dtype.is_temporal() else "number" for name in roles.numbers}
    )
    used = set(roles.used)
    lines = []
    for name in model.feature_names:
        column = train[name]
        measurable = kind_of(column.dtype) != "other"
        role = known.get(name) or _why_unused(column, chosen, settings.is_automatic)
        distinct = column.drop_nulls().n_unique() if measurable else None
        weight = model.importances.get(name)
        values = _typical(column) if distinct else ""
        lines.append((name, name in used, role, weight, column.null_count(), distinct, values))
    return pl.DataFrame(lines, _SCHEMA, orient="row")


def _why_unused(column: pl.Series, chosen: set[str], is_automatic: bool) -> str:
    if chosen and column.name not in chosen:
        return "not chosen"
    kind = composite_kind(column)
    if kind and not why_useless(column, is_composite=True):
        return _UNHELPFUL[kind] if is_automatic else "cannot be measured"
    if kind_of(column.dtype) == "other":
        return "cannot be measured"
    return why_useless(column) or "constant where no row has a gap"


def _typical(column: pl.Series) -> str:
    check_calendar(column)
    if column.dtype.is_numeric() or column.dtype.is_temporal():
        return " to ".join(dict.fromkeys(map(cell_text, [column.min(), column.max()])))
    labels = label_text(column.drop_nulls())
    labels = labels.str.to_titlecase() if column.dtype == pl.Boolean else labels
    counts = labels.rename("value").value_counts()
    commonest = counts.top_k(4, by=["count", "value"], reverse=[False, True])
    shown = commonest.sort("count", "value", descending=[True, False])["value"]
    return ", ".join(shortened(shown, 40)[:3]) + (", …" if len(shown) > 3 else "")


def giveaways(encoded: EncodedRows, rows: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
    """Return the columns that nearly settle the target alone, with the share that each explains.

    Sorted by such a column, each row has almost the target of the next.
    """
    if len(rows) < _FEWEST_ROWS:
        return {}
    rows = rng.permutation(rows)
    truth = encoded.target.values[rows]
    ranks = np.searchsorted(np.sort(truth), truth).astype(float)
    doubt = 1 + 2 / np.sqrt(len(rows))  # On few rows, an honest column can look better than it is.

    def exceeds(share: float, threshold: float) -> bool:
        return (1 - share) * doubt <= 1 - threshold

    found = {}
    for position, name in enumerate(encoded.columns.names):
        before, after = _adjacent_rows(encoded.matrix[rows, position])
        if encoded.target.n_classes:
            has_every_pair = len(before) == len(rows) - 1
            free = len(np.unique(truth)) - 1 if has_every_pair else 0
            share = _class_share(truth[before], truth[after], free)
            threshold = _SUSPECT_CLASS
        else:
            share = _number_share(truth[before], truth[after])
            threshold = _SUSPECT_NUMBER
            if not exceeds(share, threshold):  # One wild target must not hide a copy.
                share = _number_share(ranks[before], ranks[after])
                threshold = _SUSPECT_ORDER
        if exceeds(share, threshold):
            found[name] = share
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def _adjacent_rows(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair each row with the next, in the order of a column's values."""
    values = np.nan_to_num(column, nan=np.inf)
    order = np.argsort(values, kind="stable")
    before, after = order[:-1], order[1:]
    same = values[before] == values[after]
    if same.mean() >= _MOSTLY:  # Where most values repeat, a change is no evidence either way.
        return before[same], after[same]
    return before, after


def _class_share(before: np.ndarray, after: np.ndarray, free: int) -> float:
    """How many fewer changes of class there are than by chance; `free` of them are unavoidable."""
    by_chance = len(before) * (1 - ((np.bincount(before) / len(before)) ** 2).sum()) - free
    changes = max(np.count_nonzero(before != after) - free, 0)
    return float(1 - changes / by_chance) if by_chance >= _FEWEST_CHANGES else 0.0


def _number_share(before: np.ndarray, after: np.ndarray) -> float:
    by_chance = before.var() + after.var()
    return float(1 - np.mean((before - after) ** 2) / by_chance) if np.ptp(before) else 0.0


def describe_target(column: pl.Series, classify: bool) -> str:
    if not classify:
        numbers = column.cast(pl.Float64)
        return f"{_typical(numbers)}, mean {number_text(numbers.to_numpy().mean())}"
    counts = column.rename("value").value_counts().sort("count", "value", descending=[True, False])
    commonest = zip(shortened(counts["value"][:4], 60), counts["count"], strict=False)
    shown = [f"{label} ({count / len(column):.0%})" for label, count in commonest]
    return ", ".join(shown) + (f" and {len(counts) - 4:,} more" if len(counts) > 4 else "")
