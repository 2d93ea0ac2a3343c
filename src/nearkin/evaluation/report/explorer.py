"""Pack test rows and their neighbours for the page's explorer."""

from typing import Any

from nearkin.evaluation.report.wording import by_weight
from nearkin.evaluation.study import Study
from nearkin.pages.cases import (
    MOST_COLUMNS,
    Case,
    class_labels,
    lines_of,
    listed_rows,
    model_facts,
    packed_mean,
    packed_vote,
)
from nearkin.pages.cells import cell_texts, headings
from nearkin.pages.naming import names_for_model, names_of_rows

_MOST_LISTED = 64


def explorer_data(study: Study, n_examples: int) -> dict[str, Any]:
    """The examples are in random order, so the first `n_examples` are a sample."""
    examples = sorted(study.examples[:n_examples], key=lambda example: example.row)
    cases = [Case(e.row, lines_of(e.neighbours), e.prediction, e.actual) for e in examples]
    if study.target.n_classes:
        labels = class_labels(cases)
        packed = [packed_vote(case, labels, _MOST_LISTED) for case in cases]
    else:
        packed = [packed_mean(case, _MOST_LISTED) for case in cases]

    rows = [case.row for case in cases] + listed_rows(cases, _MOST_LISTED)
    names = names_of_rows(names_for_model(study.fitted, study.table), rows)
    shown = [study.table[name].gather(rows) for name in by_weight(study)["name"][:MOST_COLUMNS]]
    lines = list(zip(names, *map(cell_texts, shown), strict=True))
    for case, example, (name, *cells) in zip(packed, examples, lines, strict=False):
        case |= {"name": name, "cells": cells, "loss": min(example.loss, 1e308)}
    return model_facts(study.fitted) | {
        "adjusted": any(line.adjustment for case in cases for line in case.lines),
        "columns": headings(shown),
        "rows": dict(zip(rows[len(cases) :], lines[len(cases) :], strict=True)),
        "cases": packed,
    }
