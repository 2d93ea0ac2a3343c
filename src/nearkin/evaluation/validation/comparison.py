"""Choose k by cross-validation, then score the alternatives on the same folds and test rows."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from nearkin.evaluation.scores import Answers, FoldScores, Truth, are_rare
from nearkin.evaluation.splits import sample
from nearkin.evaluation.validation.plan import ValidationPlan
from nearkin.evaluation.validation.textbook import (
    FoldIndex,
    KnnParams,
    predict_nearest,
    predict_within,
)
from nearkin.tables.settings import Settings
from nearkin.voting.weights import Weights

_RADIUS_PROBES = 2000
_FEWEST_TO_RANK = 20  # rows of the rare class


@dataclass(frozen=True)
class TableSweep:
    """The textbook kNN's cross-validation at each k. The first weighting chooses `best_k`."""

    ks: list[int]
    by_weights: dict[str, list[FoldScores]]
    best_k: int

    @property
    def weights(self) -> str:
        return next(iter(self.by_weights))

    @property
    def scores(self) -> np.ndarray:
        """Of shape (len(ks), folds), for the first weighting."""
        return np.array([scores.folds for scores in self.by_weights[self.weights]])

    @property
    def by_k(self) -> dict[int, FoldScores]:
        return dict(zip(self.ks, self.by_weights[self.weights], strict=True))

    @property
    def best(self) -> FoldScores:
        return self.by_k[self.best_k]

    @property
    def best_ranking_k(self) -> int:
        aucs = {k: scores.ranking.mean for k, scores in self.by_k.items() if scores.ranking}
        return max(aucs, key=aucs.__getitem__, default=self.best_k)


@dataclass(frozen=True)
class Candidate:
    key: str
    label: str
    validation: FoldScores
    test: float


@dataclass(frozen=True)
class Comparison:
    sweep: TableSweep
    candidates: dict[str, Candidate]
    chosen: Candidate  # the one that `predict` would use, but for any threshold
    params: KnnParams  # the k and weights that the variants and the learning curve use
    by_ranking: bool  # whether the ROC AUC says more of these models than accuracy does
    radius: float
    without_neighbours: float  # the share of held-out rows with no row inside the radius

    @property
    def used(self) -> Candidate:
        """The chosen model, with its thresholds."""
        return self.candidates.get("threshold", self.chosen)


def weights_name(weights: Weights) -> str:
    return "custom" if callable(weights) else weights or "uniform"


def params_label(params: KnnParams) -> str:
    name = weights_name(params.weights)
    return f"k = {params.k}, {name} {'votes' if name == 'uniform' else 'weights'}"


def compare(
    plan: ValidationPlan,
    settings: Settings,
    *,
    ks: list[int],
    k: int | None,
    weights: Weights,
    textbook: KnnParams | None,
    radius: float | None,
    automatic: Answers,
    automatic_label: str,
    rng: np.random.Generator,
    advance: Callable[[], object],
) -> Comparison:
    """`k` and `weights` are the user's. `textbook` is what `predict` uses, unless automatic."""
    target = plan.encoded.target
    weightings = list(dict.fromkeys([weights or "uniform", "uniform", "distance"]))
    scored = _score_grid(plan, settings, {*ks, textbook.k} if textbook else ks, weightings)
    by_weights = {weights_name(w): [scored[KnnParams(k, w)][0] for k in ks] for w in weightings}
    best_k = ks[_best(target, by_weights[weights_name(weightings[0])])]
    sweep = TableSweep(ks, by_weights, best_k)
    params = KnnParams(k or best_k, weightings[0])
    advance()

    candidates: dict[str, Candidate] = {}

    def add(key: str, label: str, answers: Answers) -> None:
        candidates[key] = Candidate(key, label, *plan.scores(answers))
        advance()

    add("automatic", automatic_label, automatic)
    baseline = plan.scores(_predict_baseline(plan))
    leaders = [candidates["automatic"].validation, *sweep.by_k.values()]
    by_ranking = _ranking_says_more(plan, leaders, baseline[0])
    keys = {KnnParams(params.k, weighting): weights_name(weighting) for weighting in weightings}
    if textbook:
        keys.setdefault(textbook, "textbook")
    if by_ranking:  # The k that accuracy chose would be too weak a rival.
        keys.setdefault(KnnParams(sweep.best_ranking_k, weightings[0]), "ranking")
    for other, key in keys.items():
        candidates[key] = Candidate(key, params_label(other), *scored[other])

    if radius is None:
        all_training_rows = FoldIndex(plan.encoded, plan.test.train, settings)
        radius = _choose_radius(all_training_rows, params.k or 1, rng)
    inside = predict_within(target, plan.indexed_folds(settings), radius)
    add("radius", f"Radius {radius:.6g}, uniform votes", inside.answers[0])

    for key, label, variant in _variants(plan, settings):
        predicted = predict_nearest(target, plan.indexed_folds(variant), [params])[0]
        add(key, f"k = {params.k}, {label}", predicted)

    label = "Always the commonest class" if target.n_classes else "Always the mean"
    candidates["baseline"] = Candidate("baseline", label, *baseline)

    return Comparison(
        sweep=sweep,
        candidates=candidates,
        chosen=candidates[keys[textbook] if textbook else "automatic"],
        params=params,
        by_ranking=by_ranking,
        radius=radius,
        without_neighbours=float(inside.no_neighbours[: -len(plan.test.held)].mean()),
    )


def with_thresholds(compared: Comparison, plan: ValidationPlan, answers: Answers) -> Comparison:
    """Add the chosen model as it answers with its thresholds, right below itself."""
    candidates = list(compared.candidates.values())
    added = Candidate("threshold", "The same with the threshold", *plan.scores(answers))
    candidates.insert(list(compared.candidates).index(compared.chosen.key) + 1, added)
    return replace(compared, candidates={candidate.key: candidate for candidate in candidates})


def _score_grid(
    plan: ValidationPlan,
    settings: Settings,
    ks: Iterable[int | None],
    weightings: Sequence[Weights],
) -> dict[KnnParams, tuple[FoldScores, float]]:
    """Score the textbook kNN at each k and weighting, on the folds and on the test rows."""
    grid = [KnnParams(k, weighting) for k in ks for weighting in weightings]
    predicted = predict_nearest(plan.encoded.target, plan.indexed_folds(settings), grid)
    return dict(zip(grid, map(plan.scores, predicted), strict=True))


def _predict_baseline(plan: ValidationPlan) -> Answers:
    target = plan.encoded.target
    parts = [np.full(len(held), target.baseline(train)) for train, held in [*plan.folds, plan.test]]
    guesses = np.concatenate(parts)
    return Answers(guesses, np.zeros(len(guesses)))


def _best(target: Truth, scores: list[FoldScores]) -> int:
    """The first of the best, where rounding alone does not make one better."""
    higher_is_better = np.array([s.mean if target.n_classes else -s.mean for s in scores])
    return int(np.isclose(higher_is_better, higher_is_better.max(), rtol=1e-12, atol=0).argmax())


def _ranking_says_more(
    plan: ValidationPlan, models: list[FoldScores], baseline: FoldScores
) -> bool:
    """Tell whether one of two classes is rare, or else only the ranking shows any skill."""
    target = plan.encoded.target
    if baseline.ranking is None:
        return False
    _, counts = np.unique(target.values[plan.held], return_counts=True)
    if len(counts) == 2 and are_rare(counts).any() and counts.min() >= _FEWEST_TO_RANK:
        return True
    is_accurate = any(scores.lead_over(baseline) > 0 for scores in models)
    return not is_accurate and any(scores.ranks_well for scores in models)


def _choose_radius(fold_index: FoldIndex, k: int, rng: np.random.Generator) -> float:
    """Wide enough for half of the training rows to have k neighbours, and nine in ten one."""
    if not fold_index.varying.any():
        return 0.0
    probes = sample(fold_index.rows, _RADIUS_PROBES, rng)
    distances = fold_index.neighbour_distances(probes, k)  # (probes, k)
    radius = max(np.median(distances[:, -1]), np.quantile(distances[:, 0], 0.9))
    # Up to three digits, so that the radius as printed gives the same answers.
    step = 10.0 ** (math.floor(math.log10(radius)) - 2) if radius else 1.0
    return float(f"{math.ceil(radius / step) * step:.3g}")


def _variants(plan: ValidationPlan, settings: Settings) -> Iterator[tuple[str, str, Settings]]:
    """Yield the other way to scale and the other way to treat gaps, where they would differ."""
    encoded = plan.encoded
    train = plan.test.train
    if encoded.columns.n_numbers:
        if settings.scale == "none":
            yield "scaled", "scaled columns", replace(settings, scale="z")
        else:
            yield "raw", "raw columns", replace(settings, scale="none")
    if 0 < encoded.complete[train].sum() < len(train):
        if settings.missing == "drop":
            yield "filled", "gaps filled", replace(settings, missing="mean")
        else:
            yield "dropped", "gaps dropped", replace(settings, missing="drop")
