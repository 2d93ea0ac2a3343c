"""The short text that a terminal shows, and the document that holds everything."""

import math
import re
import textwrap
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

import numpy as np
import polars as pl

from nearkin.evaluation.findings import Finding
from nearkin.evaluation.rare import RareClasses
from nearkin.evaluation.report import wording
from nearkin.evaluation.scores import FoldScores
from nearkin.evaluation.study import Study
from nearkin.messages import clipped, counted

_OPTION = re.compile(r"--[a-z]+ \S+|threshold=\{.*?\}")  # stays on one line, to be pasted


def as_text(study: Study, findings: list[Finding], width: int) -> str:
    """Lead with the test score of the model that `predict` would use."""
    compared = study.compared
    show = study.target.show
    names, lines = wording.score_table(study)
    candidates = [
        [
            ("* " if candidate is compared.used else "  ") + candidate.label,
            wording.with_spread(study, candidate.validation),
            show(candidate.test),
            *([f"{candidate.validation.auc:.3f}"] if compared.by_ranking else []),
        ]
        for candidate in compared.candidates.values()
    ]
    head = [f"{wording.score_title(study)} (* is this model)", wording.folds_name(study), "Test"]
    head += ["AUC in folds"] * compared.by_ranking
    points = [
        _wrapped(f"{'!' if f.tone == 'warning' else '-'} {f.title}. {f.text}", width, indent="  ")
        for f in findings
    ]
    blocks = [
        "\n".join(_wrapped(sentence, width) for sentence in _lead(study)),
        _aligned([["", *names], *lines]),
        *([_rare_block(study.rare, width)] if study.rare else []),
        _aligned([head, *candidates]),
        "\n".join(points),
    ]
    return "\n\n".join(blocks) + "\n"


def _rare_block(rare: RareClasses, width: int) -> str:
    names, lines = wording.rare_table(rare)
    title = "Rare class" if rare.all_are_rare else "Class"
    more = f" {rare.n_unlisted:,} more not listed." if rare.n_unlisted else ""
    key = f"Lift: how many times as common the class is in the top tenth by probability.{more}"
    return f"{_aligned([[title, *names], *lines])}\n{_wrapped(key, width)}"


def _lead(study: Study) -> list[str]:
    test = study.scores.row(0, named=True)
    name = clipped(study.target.name)
    rows = counted(test["rows"], "test row")
    interval = wording.interval_text(study)
    if study.target.n_classes:
        accuracy = wording.score_text(test, "accuracy")
        score = f"Accuracy {accuracy} for '{name}': {test['correct']:,} of {rows} right."
    else:
        rmse, r2 = (wording.score_text(test, key) for key in ("rmse", "r2"))
        score = f"RMSE {rmse} for '{name}' on {rows}, with R² {r2}."
    likely = f"The 95% interval is {interval}. " if interval else ""
    baseline = study.compared.candidates["baseline"].label.replace("Always", "Always guessing")
    learned_from = counted(study.fitted.knn.n_rows, "row")
    if study.forward and study.forward.flatters:
        score += " Expect worse on later dates."
    return [
        score,
        f"This is {wording.model_name(study)}, trained on {learned_from}. "
        f"{likely}{baseline} gives {wording.baseline_score(study)}.",
    ]


def _wrapped(text: str, width: int, indent: str = "") -> str:
    text = _OPTION.sub(lambda found: found[0].replace(" ", "\xa0"), wording.unbroken(text))
    lines = textwrap.fill(text, max(width, 20), subsequent_indent=indent, break_on_hyphens=False)
    return lines.replace("\xa0", " ")


def _aligned(lines: list[list[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        "  ".join([label.ljust(first), *map(str.rjust, cells, widths)]) for label, *cells in lines
    )


def as_document(study: Study, findings: list[Finding]) -> dict[str, Any]:
    """Return plain dicts, lists, text and numbers. What has no value is None."""
    compared = study.compared
    sweep = study.compared.sweep
    target = study.target
    settings = {name: v for name, v in study.model.get_params().items() if not callable(v)}
    document = {
        "nearkin": version("nearkin"),
        "target": target.name,
        "task": "classify" if target.n_classes else "regress",
        "classes": target.classes,
        "model": {"key": compared.chosen.key, "k": study.model.k_, "settings": settings},
        "scores": {part.pop("part"): part for part in study.scores.to_dicts()},
        "score": target.score_name.lower(),
        "interval": study.interval,
        "confusion": study.confusion,
        "rare_classes": study.rare and study.rare.scores,
        "suggested_threshold": study.rare and study.rare.threshold and asdict(study.rare.threshold),
        "forward_check": study.forward and asdict(study.forward),
        "findings": list(map(asdict, findings)),
        "notes": study.notes,
        "split": {
            "by": study.splitter.by,
            "column": study.splitter.column,
            "seed": study.seed,
            "rows": study.table.height,
            "train": len(study.train_rows),
            "test": len(study.test_rows),
            "folds": study.n_folds,
            "leave_one_out": study.leave_one_out,
        },
        "sweep": {
            "ks": sweep.ks,
            "best_k": sweep.best_k,
            "weights": {name: list(map(_folds, ks)) for name, ks in sweep.by_weights.items()},
        },
        "comparison": [
            {"key": c.key, "model": c.label, **_folds(c.validation), "test": c.test}
            for c in compared.candidates.values()
        ],
        "radius": {"radius": compared.radius, "without_neighbours": compared.without_neighbours},
        "learning_curve": study.curve and asdict(study.curve),
        "columns": study.columns,
        "giveaways": study.giveaways,
        "predictions": {
            "row": study.test_rows,
            "actual": target.decode(target.values[study.test_rows]),
            "prediction": study.predictions,
            "repeats_a_training_row": study.repeated,
        },
    }
    return _plain(document)


def _folds(scores: FoldScores) -> dict[str, Any]:
    return {
        "mean": scores.mean,
        "spread": scores.spread,
        "folds": scores.folds,
        "roc_auc": scores.auc,
    }


def _plain(value: Any) -> Any:
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return float(value) if math.isfinite(value) else None
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple() | pl.Series():
            return [_plain(item) for item in value]
        case np.ndarray() | np.generic():
            return _plain(value.tolist())
        case pl.DataFrame():
            return _plain(value.to_dicts())
    return str(value)  # such as a date
