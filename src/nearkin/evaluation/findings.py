"""Say in plain words what a study's numbers support, and nothing that they do not.

A difference counts only if it is beyond 1.96 standard errors, measured on the same rows where
both sides have them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from nearkin.evaluation.scores import Z_95, FoldScores, standard_error
from nearkin.evaluation.study import Study
from nearkin.evaluation.validation.comparison import Candidate, params_label, weights_name
from nearkin.evaluation.validation.curve import HELD_SHARE, SPLITS
from nearkin.messages import counted, listing, option

_FEW_TEST_ROWS = 30
_LONGEST_NAME = 60
# However sure, a change in the loss by less than this share is not worth a finding.
_MATERIAL = 0.1
_WORTH_MORE_ROWS = 0.02
_SMALL_ERROR = 0.2  # of guessing's; below this, little is left for more rows to win
# As shares of the baseline's loss: a gap that matters, and a loss too small to be true.
_NOTICEABLE = 0.01
_TOO_GOOD = 1e-4
_MANY_REPEATS = 0.05  # of the test rows
_UNEVEN = 0.1  # accuracy above balanced accuracy


@dataclass(frozen=True)
class Finding:
    kind: str
    tone: Literal["warning", "note"]
    title: str
    text: str


def collect_findings(study: Study) -> list[Finding]:
    """Return the findings, warnings first."""
    checks = (
        _giveaway,
        _formula,
        _few_rows,
        _no_skill,
        _repeats,
        _gap_to_test,
        _poor_k,
        _uneven_classes,
        _best_other_model,
        _choice_of_k,
        _variants,
        _more_rows,
    )
    found = [finding for check in checks for finding in check(study)]
    return sorted(found, key=lambda finding: finding.tone != "warning")


def _names(names: list[str]) -> str:
    return listing([n[:_LONGEST_NAME] + "…" * (len(n) > _LONGEST_NAME) for n in names], 3)


def _beats_baseline(study: Study, scores: FoldScores) -> bool:
    """Where a model does not, its rank, its k and its curve are noise."""
    return scores.lead_over(study.compared.candidates["baseline"].validation) > 0


def _giveaway(study: Study) -> Iterator[Finding]:
    if not study.giveaways:
        return
    first, *others = study.giveaways
    share = study.giveaways[first]
    also = f" {_names(others)} {'comes' if len(others) == 1 else 'come'} close." if others else ""
    name = first if first.isprintable() and len(first) <= _LONGEST_NAME else None
    yield Finding(
        "giveaway",
        "warning",
        f"{_names([first])} may give the target away",
        f"Alone, it explains {math.floor(share * 100)}% of the variation in "
        f"{_names([study.target.name])}.{also} If it is not known when you predict, the scores are "
        f"too good: leave it out with {option('ignore', name)}.",
    )


def _formula(study: Study) -> Iterator[Finding]:
    """Catch a number that several columns give away together."""
    loss = study.losses["test"].mean()
    baseline = study.losses["baseline"].mean()
    enough = len(study.test_rows) >= _FEW_TEST_ROWS and not study.target.n_classes
    telling = study.columns.filter(pl.col("weight") >= _NOTICEABLE).sort("weight", descending=True)
    if enough and loss < _TOO_GOOD * baseline and telling.height > 1:
        yield Finding(
            "formula",
            "warning",
            "The target seems to be computed from other columns",
            f"RMSE is under {math.sqrt(_TOO_GOOD):.0%} of that of guessing, and the model leans on "
            f"{_names(telling['name'].to_list())}. Leave out what is not known when you predict.",
        )


def _few_rows(study: Study) -> Iterator[Finding]:
    if len(study.test_rows) < _FEW_TEST_ROWS:
        yield Finding(
            "few_rows",
            "warning",
            "The test is too small to trust",
            f"With {counted(len(study.test_rows), 'test row')}, another split could give a very "
            "different score.",
        )


def _no_skill(study: Study) -> Iterator[Finding]:
    chosen = study.compared.chosen
    baseline = study.compared.candidates["baseline"]
    lead = chosen.validation.lead_over(baseline.validation)
    if lead <= 0:
        verdict = "Worse than guessing" if lead else "No clear gain over guessing"
        text = _versus(study, chosen, baseline)
        if not any(
            _beats_baseline(study, c.validation) for c in study.compared.candidates.values()
        ):
            text += " The models underfit, the columns say little, or the rows are too few to tell."
        yield Finding("no_skill", "warning", verdict, text)


def _repeats(study: Study) -> Iterator[Finding]:
    repeated = study.repeated
    losses = study.losses["test"]
    target = study.target
    if not repeated.any():
        return
    text = (
        f"{repeated.sum():,} of {counted(len(repeated), 'test row')} "
        f"{'equals' if repeated.sum() == 1 else 'equal'} a training row in the target and every "
        "column used."
    )
    flatters = bool(repeated.all())
    if not repeated.all():
        rest = losses[~repeated].mean()
        noticeable = rest - losses.mean() > _NOTICEABLE * study.losses["baseline"].mean()
        flatters = noticeable and repeated.mean() >= _MANY_REPEATS
        text += (
            f" Without {'it' if repeated.sum() == 1 else 'them'}, {target.score_name} is "
            f"{target.show(target.score(rest))}."
        )
    if flatters:
        text += " If they are copies, remove them, or keep them together as a group."
    yield Finding(
        "repeats", "warning" if flatters else "note", "Rows repeat across the split", text
    )


def _gap_to_test(study: Study) -> Iterator[Finding]:
    test = study.losses["test"]
    train = study.losses["left_out"]
    target = study.target
    error = math.hypot(standard_error(test, study.groups), standard_error(train))
    least = max(_MATERIAL * test.mean(), _NOTICEABLE * study.losses["baseline"].mean())
    # The folds must agree, or the test rows may just have been hard ones.
    in_folds = study.compared.chosen.validation.losses.mean() - train.mean()
    if test.mean() - train.mean() <= max(Z_95 * error, least) or in_folds <= least:
        return
    cause = {
        "group": f"It does better within a {_names([study.splitter.column or ''])} that it knows.",
        "time": "It does better on its own period than on later rows.",
    }.get(study.splitter.by, "Expect the test score on new rows.")
    yield Finding(
        "overfit",
        "warning",
        "The model overfits",
        f"Its {target.score_name} is {target.show(target.score(train.mean()))} on training rows, "
        f"each left out of its own vote, but {target.show(target.score(test.mean()))} on test "
        f"rows. {cause}",
    )


def _poor_k(study: Study) -> Iterator[Finding]:
    chosen = study.compared.chosen
    sweep = study.compared.sweep
    k = study.model.k_
    if chosen.key == "automatic" or not _beats_baseline(study, sweep.best):
        return
    if sweep.best.lead_over(chosen.validation) <= 0:
        return
    show = study.target.show
    small = k < sweep.best_k
    yield Finding(
        "overfit" if small else "underfit",
        "warning",
        f"k = {k} {'overfits' if small else 'underfits'}",
        f"It {'follows the noise' if small else 'blurs the pattern'}: "
        f"cross-validated {study.target.score_name} is {show(chosen.validation.mean)}, against "
        f"{show(sweep.best.mean)} with {option('k', sweep.best_k)}.",
    )


def _uneven_classes(study: Study) -> Iterator[Finding]:
    test = study.scores.row(0, named=True)
    enough = study.target.n_classes and len(study.test_rows) >= _FEW_TEST_ROWS
    if enough and test["accuracy"] - test["balanced_accuracy"] > _UNEVEN:
        yield Finding(
            "uneven_classes",
            "warning",
            "Rare classes are missed more often",
            f"Accuracy is {test['accuracy']:.1%}, but only {test['balanced_accuracy']:.1%} when "
            "every class counts alike.",
        )


def _best_other_model(study: Study) -> Iterator[Finding]:
    """Set the chosen model beside the best of the others."""
    chosen = study.compared.chosen
    sign = 1 if study.target.n_classes else -1
    others = [
        c for c in study.compared.candidates.values() if c.key not in (chosen.key, "baseline")
    ]
    runner_up = max(others, key=lambda candidate: sign * candidate.validation.mean)
    if not any(_beats_baseline(study, c.validation) for c in (chosen, runner_up)):
        return
    lead = chosen.validation.lead_over(runner_up.validation)
    text = _versus(study, chosen, runner_up)
    if lead > 0:
        yield Finding("clear_lead", "note", "This model is the best of those compared", text)
    elif lead < 0:
        yield Finding("better_model", "warning", "Another model does better", text)
    else:
        title = "Too close to call"
        yield Finding("too_close", "note", title, f"{text} The difference is too small to trust.")


def _versus(study: Study, chosen: Candidate, other: Candidate) -> str:
    show = study.target.show
    return (
        f"Cross-validated {study.target.score_name} is {show(chosen.validation.mean)}, against "
        f"{show(other.validation.mean)} for {other.label!r}."
    )


def _choice_of_k(study: Study) -> Iterator[Finding]:
    sweep = study.compared.sweep
    target = study.target
    if len(sweep.ks) < 2 or not _beats_baseline(study, sweep.best):
        return
    scores = dict(zip(sweep.ks, sweep.by_weights[sweep.weights], strict=True))
    worse = [k for k, score in scores.items() if sweep.best.lead_over(score) > 0]
    alike = [k for k in sweep.ks if k not in worse and k != sweep.best_k]
    sentences = [f"Its cross-validated {target.score_name} is {target.show(sweep.best.mean)}."]
    if alike:
        sentences.append(
            f"k = {listing(alike, 12)} {'is' if len(alike) == 1 else 'are'} within chance of that."
        )
    for k, fault in ((sweep.ks[0], "overfits"), (sweep.ks[-1], "underfits")):
        if k in worse:
            sentences.append(f"k = {k} {fault} ({target.show(scores[k].mean)}).")
    title = f"For the textbook kNN, k = {sweep.best_k} scored best"
    yield Finding("best_k", "note", title, " ".join(sentences))


def _variants(study: Study) -> Iterator[Finding]:
    compared = study.compared
    target = study.target
    usual = compared.candidates[weights_name(compared.params.weights)].validation
    for key, kind, this, that in (
        ("raw", "scaling", "raw columns", "scaled ones"),
        ("scaled", "scaling", "scaled columns", "raw ones"),
        ("dropped", "gaps", "gaps dropped", "gaps filled"),
        ("filled", "gaps", "gaps filled", "those rows dropped"),
    ):
        if key in compared.candidates:
            variant = compared.candidates[key].validation
            skilled = _beats_baseline(study, variant) or _beats_baseline(study, usual)
            if skilled and (lead := variant.lead_over(usual)):
                yield Finding(
                    kind,
                    "note",
                    f"The textbook kNN does {'better' if lead > 0 else 'worse'} with {this}",
                    f"Cross-validated {target.score_name} is {target.show(variant.mean)}, against "
                    f"{target.show(usual.mean)} with {that}.",
                )


def _more_rows(study: Study) -> Iterator[Finding]:
    if (curve := study.curve) is None or not _beats_baseline(study, study.compared.sweep.best):
        return
    target = study.target
    middle = len(curve.sizes) // 2
    fewer, more = curve.validation[[middle, -1]]

    def as_error(score: np.ndarray | float) -> np.ndarray:
        return np.asarray(1 - score if target.n_classes else score / target.unit)

    gains = as_error(fewer) - as_error(more)  # (splits,)
    error_before = as_error(fewer).mean()
    baseline_error = float(as_error(study.compared.candidates["baseline"].validation.mean))
    # The splits share rows, so they are not ten independent trials (Nadeau and Bengio).
    correction = math.sqrt(1 / SPLITS + HELD_SHARE / (1 - HELD_SHARE))
    margin = Z_95 * np.std(gains, ddof=1) * correction
    worthwhile = _WORTH_MORE_ROWS * error_before
    negligible = _MATERIAL * max(error_before, _SMALL_ERROR * baseline_error)
    text = (
        f"From {curve.sizes[middle]:,} to {curve.sizes[-1]:,} training rows, {target.score_name} "
        f"went from {target.show(fewer.mean())} to {target.show(more.mean())} "
        f"({params_label(study.compared.params)})"
    )
    whom = " the textbook kNN" if study.compared.chosen.key == "automatic" else ""
    if gains.mean() > max(margin, worthwhile):
        yield Finding("more_rows", "note", f"More rows would probably help{whom}", f"{text}.")
    elif gains.mean() + margin <= negligible:
        yield Finding("enough_rows", "note", f"More rows would not help{whom} much", f"{text}.")
    else:
        title = "It is unclear whether more rows would help"
        yield Finding("unclear_rows", "note", title, f"{text}, which is within chance.")
