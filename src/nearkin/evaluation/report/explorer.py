"""Pack test rows and their neighbours for the page's explorer, within a fixed number of bytes."""

from functools import partial
from typing import Any

import polars as pl
from jinja2.utils import htmlsafe_json_dumps

from nearkin.evaluation.fitted import Example
from nearkin.evaluation.report.wording import by_weight
from nearkin.evaluation.study import Study
from nearkin.messages import clipped, common_format

_MOST_BYTES = 2_000_000
_MOST_COLUMNS = 12
_MOST_CLASSES = 6
_LONGEST_CELL = 40


def explorer_data(study: Study) -> dict[str, Any]:
    """Return the JSON, which is safe inside a script element, and what it holds."""
    used = by_weight(study)
    naming = study.model.roles_.identifiers[:1]
    names = [*naming, *used["name"][:_MOST_COLUMNS]]
    examples = study.examples
    while True:
        rows = sorted({row for e in examples for row in [e.row, *_nearest(e)["row"]]})
        cells = zip(*(study.table[name].gather(rows) for name in names), strict=True)
        document = {
            "target": clipped(study.target.name, _LONGEST_CELL),
            "classes": bool(study.target.n_classes),
            "adjusted": any(example.neighbours["adjustment"].abs().sum() for example in examples),
            "named": bool(naming),
            "columns": [clipped(name, _LONGEST_CELL) for name in names],
            "numeric": [study.table[name].dtype.is_numeric() for name in names],
            "rows": {
                row: [clipped(cell, _LONGEST_CELL) for cell in line]
                for row, line in zip(rows, cells, strict=True)
            },
            "examples": [_packed(e, study) for e in sorted(examples, key=lambda e: e.row)],
        }
        text = htmlsafe_json_dumps(document, separators=(",", ":"))
        if len(text) <= _MOST_BYTES:
            return {"json": text, "rows": len(examples), "columns": len(names) - len(naming)}
        # The examples are in random order, so any first few are a sample.
        examples = examples[: int(len(examples) * min(_MOST_BYTES / len(text), 0.8))]


def _nearest(example: Example) -> pl.DataFrame:
    lines = example.neighbours["row", "distance", "weight", "target", "adjustment"]
    return lines.drop_nulls().head(50)


def _packed(example: Example, study: Study) -> dict[str, Any]:
    classify = study.target.n_classes
    label = partial(clipped, most=_LONGEST_CELL)
    lines = _nearest(example)
    votes = example.neighbours.group_by("target").agg(pl.col("weight").sum().round(9))
    votes = votes.sort("weight", "target", descending=[True, False])
    # One number of places for all that is in the target's unit, and another for distances.
    amount = label if classify else common_format([example.actual, *lines["target"]])
    distance = common_format(lines["distance"].to_list())
    neighbours = [
        [
            row,
            amount(target),
            round(weight, 6),
            distance(apart),
            "" if classify else "+" * (adjustment > 0) + amount(adjustment),
            bool(target == example.actual),
        ]
        for row, apart, weight, target, adjustment in lines.iter_rows()
    ]
    return {
        "row": example.row,
        "actual": amount(example.actual),
        "prediction": amount(example.prediction),
        "miss": None if classify else amount(abs(example.prediction - example.actual)),
        "loss": min(example.loss, 1e308),
        "votes": [
            [label(name), share, bool(name == example.actual)]
            for name, share in votes.rows()[: _MOST_CLASSES if classify else 0]
        ],
        "neighbours": neighbours,
        "count": int(example.neighbours["count"].sum()),
    }
