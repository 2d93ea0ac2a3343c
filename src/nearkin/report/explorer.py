"""Pack test rows and their neighbours for the page's explorer, within a fixed number of bytes."""

from typing import Any

from jinja2.utils import htmlsafe_json_dumps

from nearkin.evaluation.fitted import Example
from nearkin.evaluation.scores import figure
from nearkin.evaluation.study import Study
from nearkin.report.wording import clipped

_MOST_BYTES = 2_000_000
_MOST_COLUMNS, _MOST_CLASSES, _LONGEST_CELL = 12, 6, 40


def explorer_data(study: Study) -> dict[str, Any]:
    """Return the JSON, which is safe inside a script element, and what it holds."""
    used = study.columns.filter("used").sort("weight", descending=True, maintain_order=True)
    naming = study.model.roles_.identifiers[:1]
    names = [*naming, *used["name"][:_MOST_COLUMNS]]
    examples = study.examples
    while True:
        rows = sorted({row for e in examples for row in [e.row, *e.neighbours["row"]]})
        cells = zip(*(study.table[name].gather(rows) for name in names), strict=True)
        document = {
            "target": clipped(study.truth.name, _LONGEST_CELL),
            "classes": bool(study.truth.n_classes),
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


def _packed(example: Example, study: Study) -> dict[str, Any]:
    def value(target: Any) -> str:
        return clipped(target, _LONGEST_CELL)

    neighbours = [
        [
            row,
            value(target),
            round(weight, 6),
            f"{distance:.4g}",
            ("+" if adjustment > 0 else "") + figure(adjustment),
            bool(target == example.actual),
        ]
        for row, distance, weight, target, adjustment in example.neighbours.iter_rows()
    ]
    classify = study.truth.n_classes
    return {
        "row": example.row,
        "actual": value(example.actual),
        "prediction": value(example.prediction) if classify else figure(example.prediction),
        "miss": None if classify else figure(abs(example.prediction - example.actual)),
        "loss": min(example.loss, 1e308),
        "votes": [
            [value(label), share, bool(label == example.actual)]
            for label, share in example.votes[:_MOST_CLASSES]
        ],
        "neighbours": neighbours,
        "count": example.n_neighbours,
    }
