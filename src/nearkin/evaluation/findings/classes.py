"""Findings on rare classes."""

from collections.abc import Iterator

import polars as pl

from nearkin.evaluation.findings.finding import FEW_TEST_ROWS, Finding, names
from nearkin.evaluation.scores import percent_text
from nearkin.evaluation.study import Study
from nearkin.messages import counted, option, printable

_UNEVEN = 0.1  # accuracy above balanced accuracy
_FEW_RARE_ROWS = 10


def uneven_classes(study: Study) -> Iterator[Finding]:
    test = study.scores.row(0, named=True)
    enough = study.target.n_classes and len(study.test_rows) >= FEW_TEST_ROWS
    if enough and test["accuracy"] - test["balanced_accuracy"] > _UNEVEN:
        yield Finding(
            "uneven_classes",
            "warning",
            "Rare classes are missed more often",
            f"Accuracy is {percent_text(test['accuracy'])}, but only "
            f"{percent_text(test['balanced_accuracy'])} when every class counts alike.",
        )


def few_rare_rows(study: Study) -> Iterator[Finding]:
    if study.rare is None or len(study.test_rows) < FEW_TEST_ROWS:
        return
    few = study.rare.scores.filter(pl.col("rows") < _FEW_RARE_ROWS)
    if few.is_empty():
        return
    labels = names(few["class"])
    if few.height > 1:
        text = (
            f"Classes {labels} have under {_FEW_RARE_ROWS} each, so their scores could be far off."
        )
    elif rows := few["rows"].item():
        text = f"Class {labels} has {counted(rows, 'test row')}, so its scores could be far off."
    else:
        text = f"Class {labels} has no test row, so nothing shows whether the model finds it."
    whom = "Rare classes have" if few.height > 1 else "A rare class has"
    yield Finding("few_rare_rows", "warning", f"{whom} too few test rows", text)


def threshold(study: Study) -> Iterator[Finding]:
    if study.rare is None or (suggested := study.rare.threshold) is None:
        return
    now = study.rare.first | {"accuracy": study.scores["accuracy"][0]}
    changes = []
    for score in ("recall", "precision", "accuracy"):
        if (after := getattr(suggested, score)) is not None:
            before = "" if now[score] is None else f" (now {percent_text(now[score])})"
            changes.append(f"{score} {percent_text(after)}{before}")
    gains = _f1(suggested.precision, suggested.recall) > _f1(now["precision"], now["recall"])
    doubt = "" if gains or not now["rows"] else " That is no gain on these rows."
    spelled = printable(option("threshold", suggested.value, column=suggested.label))
    if len(study.thresholds) > 1:
        spelled += ", beside the other thresholds,"
    yield Finding(
        "threshold",
        "note",
        f"Try a threshold for class {names([suggested.label])}",
        f"{spelled} balanced precision and recall best (F1) in the folds of the training rows. "
        f"On the test rows it gives {', '.join(changes)}.{doubt}",
    )


def _f1(precision: float | None, recall: float | None) -> float:
    return 2 * precision * recall / (precision + recall) if precision and recall else 0.0
