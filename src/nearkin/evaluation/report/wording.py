"""The words that the summary, the figures and the page share."""

import math

import polars as pl

from nearkin.evaluation.rare import RareClasses
from nearkin.evaluation.scores import FoldScores, percent_text
from nearkin.evaluation.study import Study
from nearkin.messages import clipped, counted, number_text, shortened

PARTS = {
    "test": "Test rows",
    "train_left_out": "Training rows, each left out",
    "train": "Training rows, each included",
}
_SCORES = {
    "accuracy": "Accuracy",
    "correct": "Right",
    "balanced_accuracy": "Balanced",
    "roc_auc": "ROC AUC",
    "mse": "MSE",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}
_RARE_SCORES = {
    "precision": "Precision",
    "recall": "Recall",
    "average_precision": "Average precision",
    "lift": "Lift",
}
_LONGEST_CLASS = 16


def unbroken(text: str) -> str:
    """Keep "k = 5" on one line."""
    return text.replace("k = ", "k\xa0=\xa0")


def by_weight(study: Study) -> pl.DataFrame:
    """Return the columns that are used, the weightiest first."""
    return study.columns.filter("used").sort("weight", descending=True, maintain_order=True)


def score_title(study: Study) -> str:
    return "Accuracy" if study.target.n_classes else "RMSE"


def score_table(study: Study) -> tuple[list[str], list[list[str]]]:
    """Return the names of the scores, and a line of text for each part."""
    names = [name for name in _SCORES if name in study.scores.columns]
    lines = [
        [PARTS[part["part"]], *(score_text(part, name) for name in names)]
        for part in study.scores.iter_rows(named=True)
    ]
    return [_SCORES[name] for name in names], lines


def rare_table(
    rare: RareClasses, longest: int = _LONGEST_CLASS
) -> tuple[list[str], list[list[str]]]:
    """Return the names of the scores, and a line of text for each rare class."""
    labels = shortened(rare.scores["class"], longest)
    lines = [
        [
            label,
            share_text(line["share"]),
            f"{line['rows']:,}",
            *(score_text(line, name) for name in _RARE_SCORES),
        ]
        for label, line in zip(labels, rare.scores.iter_rows(named=True), strict=True)
    ]
    return ["Share", "Test rows", *_RARE_SCORES.values()], lines


def share_text(share: float) -> str:
    return f"{share:.1%}" if share >= 0.01 else f"{share * 100:.2g}%"


def score_text(part: dict[str, float], name: str) -> str:
    if (value := part[name]) is None or not math.isfinite(value):
        return "n/a"
    if name == "correct":
        return f"{value:,} of {part['rows']:,}"
    if name in ("roc_auc", "r2", "average_precision") and abs(value) < 1000:
        return f"{value:.3f}"
    if name == "lift":
        return f"{value:.1f}x"
    is_share = name.endswith(("accuracy", "precision", "recall"))
    return percent_text(value) if is_share else number_text(value)


def with_spread(study: Study, scores: FoldScores) -> str:
    """Write a mean and its spread to the same number of places."""
    mean = study.target.show(scores.mean)
    if study.target.n_classes:
        return f"{mean} ± {scores.spread * 100:.{len(mean.partition('.')[2]) - 1}f}"
    places = ".2g" if "e" in mean or not scores.mean else f",.{len(mean.partition('.')[2])}f"
    return f"{mean} ± {scores.spread:{places}}"


def interval_text(study: Study) -> str | None:
    if len(study.test_rows) < 2 or not all(map(math.isfinite, study.interval)):
        return None
    return " to ".join(map(study.target.show, study.interval))


def baseline_score(study: Study) -> str:
    return study.target.show(study.target.score(study.losses["baseline"].mean()))


def model_name(study: Study) -> str:
    chosen = study.compared.chosen
    model = study.model
    thresholds = [f"'{clipped(label)}' from {p:g} up" for label, p in study.thresholds.items()]
    if chosen.key == "automatic":
        name = "automatic model" if study.fitted.knn.is_learned else "textbook kNN"
        return f"the {name} ({', '.join([f'k = {model.k_}', *thresholds])})"
    extras = [model.metric, "raw columns" if model.scale == "none" else None, *thresholds]
    return f"the textbook kNN ({', '.join([chosen.label, *filter(None, extras)])})"


def split_name(study: Study) -> str:
    column = clipped(study.splitter.column)
    return {
        "chance": "drawn at random",
        "class": "drawn at random, with the classes in proportion",
        "group": f"drawn at random in whole groups of '{column}'",
        "time": f"the latest by '{column}'",
    }[study.splitter.by]


def folds_name(study: Study) -> str:
    return "leave-one-out" if study.leave_one_out else counted(study.n_folds, "fold")


def spread_name(study: Study) -> str:
    return "standard error" if study.leave_one_out else "standard deviation"
