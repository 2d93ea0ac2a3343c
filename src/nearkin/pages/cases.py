"""Pack predictions and the training rows behind them for cases.js.

However few neighbours are listed, the lines for the rest make the list add up to the prediction.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from nearkin.messages import common_format, may_be_years, shortened
from nearkin.tables.model import TableModel

MOST_COLUMNS = 12
_FIRST_LISTED = 10  # until the reader asks for more
_MOST_CLASSES = 8  # that are named among the votes, besides the predicted and the actual one
_TIE = 1e-9


class Line(NamedTuple):
    """One of `neighbour_lines`. Without a row, it sums up several."""

    row: int | None
    distance: float
    weight: float
    target: Any
    adjustment: float
    n_rows: int


def lines_of(frame: pl.DataFrame) -> list[Line]:
    columns = frame["row", "distance", "weight", "target", "adjustment", "count"]
    return [Line(*values) for values in columns.iter_rows()]


@dataclass(frozen=True)
class Case:
    """A prediction and its lines, nearest first."""

    row: int
    lines: list[Line]
    prediction: Any
    actual: Any = None
    interval: tuple[float, float] | None = None

    def listed(self, most: int) -> list[Line]:
        return [line for line in self.lines if line.row is not None][:most]

    def unlisted(self, most: int) -> list[Line]:
        rows = {line.row for line in self.listed(most)}
        return [line for line in self.lines if line.row not in rows]


def model_facts(model: TableModel) -> dict[str, Any]:
    """Return what cases.js says of the model."""
    limits = dict(list((model.settings.threshold or {}).items())[:_MOST_CLASSES])
    named = zip(shortened(limits), limits.values(), strict=True)
    return {
        "target": shortened([model.target_name or "target"])[0],
        "classes": bool(model.target.n_classes),
        "k": model.knn.k,
        "thresholds": ", ".join(f"“{label}” from a probability of {p:g} up" for label, p in named),
    }


def listed_rows(cases: Iterable[Case], most: int) -> list[int]:
    return sorted(
        {line.row for case in cases for line in case.listed(most) if line.row is not None}
    )


def class_labels(cases: Sequence[Case], others: Iterable[object] = ()) -> dict[Any, str]:
    """Label all the classes together, so that no two look the same."""
    classes = {line.target for case in cases for line in case.lines}
    classes |= {value for case in cases for value in (case.prediction, case.actual)}
    known = list((classes | set(others)) - {None})
    return dict(zip(known, shortened(known), strict=True))


def packed_vote(case: Case, labels: dict[Any, str], most: int) -> dict[str, Any]:
    """Pack the prediction of a class, with up to `most` neighbours."""
    favoured = case.prediction if case.actual is None else case.actual
    votes: dict[Any, float] = dict.fromkeys([case.prediction, favoured], 0.0)
    for line in case.lines:
        votes[line.target] = votes.get(line.target, 0.0) + line.weight
    ranked = sorted(votes, key=lambda name: -round(votes[name], 9))
    named = {*ranked[: _MOST_CLASSES + (len(ranked) == _MOST_CLASSES + 1)]}
    named |= {case.prediction, favoured}
    others = f"{len(ranked) - len(named):,} other classes"

    def by_class(lines: list[Line]) -> list[dict[str, Any]]:
        weights: defaultdict[Any, float] = defaultdict(float)
        counts: Counter[Any] = Counter()
        for line in lines:
            key = line.target if line.target in named else None
            weights[key] += line.weight
            counts[key] += line.n_rows
        return [
            {
                "target": labels.get(name, others),
                "weight": round(weights[name], 6),
                "count": counts[name],
                "isFavoured": name == favoured,
            }
            for name in [*ranked, None]
            if name in counts
        ]

    silent = [Line(None, 0, 0, name, 0, 0) for name in (case.prediction, favoured)]
    leaders = [name for name in ranked if votes[name] >= votes[ranked[0]] - _TIE]
    distance = common_format([line.distance for line in case.lines])
    return {
        "row": case.row,
        "prediction": labels[case.prediction],
        "actual": labels.get(case.actual),
        "favoured": labels[favoured],
        "votes": by_class(case.lines + silent),
        "leaders": [labels[name] for name in leaders[:_MOST_CLASSES]],
        "nLeaders": len(leaders),
        "count": sum(line.n_rows for line in case.lines),
        "neighbours": [
            [line.row, labels[line.target], round(line.weight, 6), distance(line.distance)]
            for line in case.listed(most)
        ],
        "rests": {n: by_class(case.unlisted(n)) for n in _list_lengths(case, most)},
    }


def packed_mean(case: Case, most: int) -> dict[str, Any]:
    """Pack the prediction of a number, with up to `most` neighbours."""
    listed = case.listed(most)
    marks = [case.prediction, *(case.interval or ()), *[case.actual] * (case.actual is not None)]
    # One number of places for all that is in the target's unit, and another for distances.
    amount = amount_format([*marks, *(line.target for line in case.lines)])
    distance = common_format([line.distance for line in case.lines])
    ends = [*marks, *(line.target + line.adjustment for line in listed)]
    low, high = min(ends), max(ends)

    place = partial(position, low=low, high=high)

    def amounts(target: float, adjustment: float) -> list[str]:
        sign = "+" * (adjustment > 0 and amount(adjustment) != amount(0))
        return [amount(target), sign + amount(adjustment), amount(target + adjustment)]

    def summed(lines: list[Line]) -> list[dict[str, Any]]:
        if not lines:
            return []
        weight = sum(line.weight for line in lines)
        shares = [line.weight / weight if weight else 1 / len(lines) for line in lines]
        target, adjustment, adjusted = amounts(
            sum(share * line.target for share, line in zip(shares, lines, strict=True)),
            sum(share * line.adjustment for share, line in zip(shares, lines, strict=True)),
        )
        return [
            {
                "target": target,
                "adjustment": adjustment,
                "adjusted": adjusted,
                "weight": round(weight, 6),
                "count": sum(line.n_rows for line in lines),
            }
        ]

    def neighbour(line: Line) -> list[Any]:
        target, adjustment, adjusted = amounts(line.target, line.adjustment)
        shared = [line.row, target, round(line.weight, 6), distance(line.distance)]
        return [*shared, adjustment, adjusted, place(line.target + line.adjustment)]

    (total,) = summed(case.lines)
    is_known = case.actual is not None
    return {
        "row": case.row,
        "prediction": amount(case.prediction),
        "actual": amount(case.actual) if is_known else None,
        "miss": amount(abs(case.prediction - case.actual)) if is_known else None,
        "interval": case.interval and list(map(amount, case.interval)),
        "positions": {
            "prediction": place(case.prediction),
            "actual": place(case.actual) if is_known else None,
            "interval": case.interval and list(map(place, case.interval)),
        },
        "ends": [amount(low), amount(high)],
        "total": total,
        "count": total["count"],
        "neighbours": list(map(neighbour, listed)),
        "rests": {n: summed(case.unlisted(n)) for n in _list_lengths(case, most)},
    }


def amount_format(values: list[float]) -> Callable[[float], str]:
    """Return one format for what is in the target's unit."""
    write = common_format(values)
    return (lambda value: write(value).replace(",", "")) if may_be_years(values) else write


def position(value: float, low: float, high: float) -> float:
    """Place a value on a line from 0 to 1. Halves keep the widest range of floats finite."""
    span = high / 2 - low / 2
    share = (value / 2 - low / 2) / span if span else math.nan
    return round(share, 3) if math.isfinite(share) else 0.5


def _list_lengths(case: Case, most: int) -> list[int]:
    """The list comes short and long, unless the long one has hardly more lines."""
    n_listed = len(case.listed(most))
    return [n_listed] if n_listed <= _FIRST_LISTED + 2 else [_FIRST_LISTED, n_listed]
