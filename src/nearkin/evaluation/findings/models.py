"""Findings on how the model stands to guessing, to other models and to other k."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nearkin.evaluation.findings.finding import Finding
from nearkin.evaluation.scores import MATERIAL, Z_95, FoldScores
from nearkin.evaluation.study import Study
from nearkin.evaluation.validation.comparison import Candidate, params_label, weights_name
from nearkin.evaluation.validation.curve import HELD_SHARE, SPLITS
from nearkin.messages import listing, option

_WORTH_MORE_ROWS = 0.02
_SMALL_ERROR = 0.2  # of guessing's; below this, little is left for more rows to win


@dataclass(frozen=True)
class _Measure:
    """What models are judged by: the study's own score, or else the ROC AUC."""

    study: Study
    by_ranking: bool

    @classmethod
    def of(cls, study: Study) -> "_Measure":
        return cls(study, study.compared.by_ranking)

    @property
    def name(self) -> str:
        return "ROC AUC" if self.by_ranking else self.study.target.score_name

    def pick(self, scores: FoldScores) -> FoldScores:
        return scores.ranking if self.by_ranking and scores.ranking else scores

    def show(self, scores: FoldScores) -> str:
        mean = self.pick(scores).mean
        return f"{mean:.3f}" if self.by_ranking else self.study.target.show(mean)

    def lead(self, one: FoldScores, other: FoldScores) -> int:
        return self.pick(one).lead_over(self.pick(other))

    def difference(self, one: FoldScores, other: FoldScores) -> float:
        return abs(self.pick(one).mean - self.pick(other).mean)

    def runner_up(self) -> Candidate:
        """The best of the models besides the chosen one."""
        compared = self.study.compared
        sign = 1 if self.study.target.n_classes else -1
        no_rivals = (compared.chosen.key, "threshold", "baseline")
        others = [c for c in compared.candidates.values() if c.key not in no_rivals]
        return max(others, key=lambda other: sign * self.pick(other.validation).mean)

    def beats_baseline(self, scores: FoldScores) -> bool:
        """Where a model does not, its rank, its k and its curve are noise."""
        lead = self.lead(scores, self.study.compared.candidates["baseline"].validation)
        return lead > 0 and (scores.ranks_well or not self.by_ranking)

    def best_k(self) -> int:
        sweep = self.study.compared.sweep
        return sweep.best_ranking_k if self.by_ranking else sweep.best_k

    def versus(self, one: Candidate, other: Candidate) -> str:
        return (
            f"Cross-validated {self.name} is {self.show(one.validation)}, against "
            f"{self.show(other.validation)} for {other.label!r}."
        )


def skill(study: Study) -> Iterator[Finding]:
    """A model has skill if it is right more often than guessing, or ranks better than chance."""
    candidates = study.compared.candidates
    chosen = study.compared.chosen
    plain = _Measure(study, by_ranking=False)
    ranking = _Measure(study, by_ranking=True)
    lead = plain.lead(chosen.validation, candidates["baseline"].validation)
    if lead > 0:
        return
    text = plain.versus(chosen, candidates["baseline"])
    if chosen.validation.ranking:
        text += f" ROC AUC is {ranking.show(chosen.validation)}, where chance gives 0.5."
    if study.ranks_well or ranking.beats_baseline(chosen.validation):
        title = "The model ranks rows better than chance, though accuracy does not show it"
        yield Finding("ranks_only", "note", title, f"{text} Use its probabilities.")
        return
    measure = _Measure.of(study)
    scores = [*(c.validation for c in candidates.values()), *study.compared.sweep.by_k.values()]
    if not any(m.beats_baseline(other) for m in (plain, measure) for other in scores):
        text += " The models underfit, the columns say little, or the rows are too few to tell."
    verdict = "Worse than guessing" if lead else "No clear gain over guessing"
    yield Finding("no_skill", "warning", verdict, text)


def poor_k(study: Study) -> Iterator[Finding]:
    chosen = study.compared.chosen
    measure = _Measure.of(study)
    best_k = measure.best_k()
    best = study.compared.sweep.by_k[best_k]
    if chosen.key == "automatic" or not measure.beats_baseline(best):
        return
    if measure.lead(best, chosen.validation) <= 0:
        return
    k = study.model.k_
    small = k < best_k
    yield Finding(
        "overfit" if small else "underfit",
        "warning",
        f"k = {k} {'overfits' if small else 'underfits'}",
        f"It {'follows the noise' if small else 'blurs the pattern'}: "
        f"cross-validated {measure.name} is {measure.show(chosen.validation)}, against "
        f"{measure.show(best)} with {option('k', best_k)}.",
    )


def best_other_model(study: Study) -> Iterator[Finding]:
    """Set the chosen model beside the best of the others."""
    chosen = study.compared.chosen
    measure = _Measure.of(study)
    runner_up = measure.runner_up()
    if not any(measure.beats_baseline(c.validation) for c in (chosen, runner_up)):
        return
    lead = measure.lead(chosen.validation, runner_up.validation)
    text = measure.versus(chosen, runner_up)
    if lead > 0:
        verb = "ranks" if measure.by_ranking else "is the"
        yield Finding("clear_lead", "note", f"This model {verb} best of those compared", text)
    elif lead < 0:
        verb = "ranks" if measure.by_ranking else "does"
        yield Finding("better_model", "warning", f"Another model {verb} better", text)
    elif not any(poor_k(study)):  # Beside a k that is clearly better, nothing is close.
        text += " Neither is steadily ahead across the rows and folds."
        yield Finding("too_close", "note", "Too close to call", text)


def choice_of_k(study: Study) -> Iterator[Finding]:
    sweep = study.compared.sweep
    measure = _Measure.of(study)
    scores = sweep.by_k
    best_k = measure.best_k()
    best = scores[best_k]
    if len(sweep.ks) < 2 or not measure.beats_baseline(best):
        return
    worse = [k for k, score in scores.items() if measure.lead(best, score) > 0]
    alike = [k for k in sweep.ks if k not in worse and k != best_k]
    sentences = [f"Its cross-validated {measure.name} is {measure.show(best)}."]
    if alike:
        sentences.append(
            f"k = {listing(alike, 12)} {'is' if len(alike) == 1 else 'are'} within chance of that."
        )
    # A small difference can be surer than a large one, but it should not get the stronger word.
    unsure = [(best, scores[k]) for k in alike]
    rivals = study.compared.chosen.validation, measure.runner_up().validation
    if not measure.lead(*rivals):
        unsure.append(rivals)
    largest_unsure = max((measure.difference(*pair) for pair in unsure), default=0)
    for k, fault in ((sweep.ks[0], "overfits"), (sweep.ks[-1], "underfits")):
        if k in worse:
            is_large = measure.difference(best, scores[k]) > largest_unsure
            verdict = fault if is_large else "is a little behind, but steadily"
            sentences.append(f"k = {k} {verdict} ({measure.show(scores[k])}).")
    if best_k != sweep.best_k:
        sentences.append(f"By accuracy, k = {sweep.best_k} comes first.")
    if study.fitted.knn.is_learned and study.model.k_ != best_k:
        sentences.append(
            f"The automatic model has a distance of its own, and chose k = {study.model.k_} for it."
        )
    title = f"For the textbook kNN, k = {best_k} {'ranks' if measure.by_ranking else 'scored'} best"
    yield Finding("best_k", "note", title, " ".join(sentences))


def variants(study: Study) -> Iterator[Finding]:
    compared = study.compared
    measure = _Measure.of(study)
    usual = compared.candidates[weights_name(compared.params.weights)].validation
    for key, kind, this, that in (
        ("raw", "scaling", "raw columns", "scaled ones"),
        ("scaled", "scaling", "scaled columns", "raw ones"),
        ("dropped", "gaps", "gaps dropped", "gaps filled"),
        ("filled", "gaps", "gaps filled", "those rows dropped"),
    ):
        if key in compared.candidates:
            variant = compared.candidates[key].validation
            skilled = measure.beats_baseline(variant) or measure.beats_baseline(usual)
            if skilled and (lead := measure.lead(variant, usual)):
                yield Finding(
                    kind,
                    "note",
                    f"The textbook kNN does {'better' if lead > 0 else 'worse'} with {this}",
                    f"Cross-validated {measure.name} is {measure.show(variant)}, against "
                    f"{measure.show(usual)} with {that}.",
                )


def more_rows(study: Study) -> Iterator[Finding]:
    curve = study.curve
    measure = _Measure(study, by_ranking=False)
    if curve is None or not measure.beats_baseline(study.compared.sweep.best):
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
    negligible = MATERIAL * max(error_before, _SMALL_ERROR * baseline_error)
    text = (
        f"From {curve.sizes[middle]:,} to {curve.sizes[-1]:,} training rows, {target.score_name} "
        f"went from {target.show(fewer.mean())} to {target.show(more.mean())} "
        f"({params_label(study.compared.params)})"
    )
    whom = " the textbook kNN" if study.fitted.knn.is_learned else ""
    if study.compared.by_ranking:  # The curve says nothing of the ranking.
        whom = f"{whom}'s accuracy" if whom else " accuracy"
    if gains.mean() > max(margin, worthwhile):
        yield Finding("more_rows", "note", f"More rows would probably help{whom}", f"{text}.")
    elif gains.mean() + margin <= negligible:
        yield Finding("enough_rows", "note", f"More rows would not help{whom} much", f"{text}.")
    else:
        title = f"It is unclear whether more rows would help{whom * study.compared.by_ranking}"
        yield Finding("unclear_rows", "note", title, f"{text}, which is within chance.")
