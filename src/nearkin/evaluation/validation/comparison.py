"""Choose k by cross-validation, then score the alternatives on the same folds and test rows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from nearkin.evaluation.scores import FoldScores, Target
from nearkin.evaluation.splits import Fold, sample
from nearkin.evaluation.validation.plan import Trials
from nearkin.evaluation.validation.textbook import (
    Bench,
    Rule,
    Space,
    guess_nearest,
    guess_within,
)
from nearkin.voting.weights import Weights

# Predicts each fold's held rows from its training rows.
Predictor = Callable[[list[Fold]], np.ndarray]

_RADIUS_PROBES = 2000
# The automatic model is too slow to fit once for each row, so it leaves out a tenth at a time.
AUTOMATIC_FITS = 10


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
    def best(self) -> FoldScores:
        return self.by_weights[self.weights][self.ks.index(self.best_k)]


@dataclass(frozen=True)
class Contender:
    key: str
    label: str
    validation: FoldScores
    test: float


@dataclass(frozen=True)
class Comparison:
    sweep: TableSweep
    contenders: dict[str, Contender]
    chosen: Contender  # the one that `predict` would use
    rule: Rule  # the k and weights that the variants and the learning curve use
    radius: float
    without_neighbours: float  # the share of held-out rows with no row inside the radius


def weights_name(weights: Weights) -> str:
    return "custom" if callable(weights) else weights or "uniform"


def rule_label(rule: Rule) -> str:
    name = weights_name(rule.weights)
    return f"k = {rule.k}, {name} {'votes' if name == 'uniform' else 'weights'}"


def compare(
    trials: Trials,
    space: Space,
    *,
    ks: list[int],
    k: int | None,
    weights: Weights,
    textbook: Rule | None,
    radius: float | None,
    automatic: Predictor,
    random: np.random.Generator,
    advance: Callable[[], object],
) -> Comparison:
    """`k` and `weights` are the user's. `textbook` is what `predict` uses, unless automatic."""
    table, target = trials.table, trials.table.target
    weightings = list(dict.fromkeys([weights or "uniform", "uniform", "distance"]))
    tried = {*ks, *([textbook.k] if textbook else [])}
    rules = [Rule(k, weighting) for k in tried for weighting in weightings]
    guesses = dict(zip(rules, guess_nearest(target, trials.sittings(space), rules), strict=True))
    scored = {rule: trials.scores(values) for rule, values in guesses.items()}
    by_weights = {weights_name(w): [scored[Rule(k, w)][0] for k in ks] for w in weightings}
    sweep = TableSweep(ks, by_weights, ks[_best(target, next(iter(by_weights.values())))])
    rule = Rule(k or sweep.best_k, weightings[0])
    advance()

    contenders: dict[str, Contender] = {}

    def enter(key: str, label: str, guesses: np.ndarray) -> None:
        contenders[key] = Contender(key, label, *trials.scores(guesses))
        advance()

    enter("automatic", "Automatic model", _automatic_guesses(trials, automatic))
    named = {Rule(rule.k, weighting): weights_name(weighting) for weighting in weightings}
    if textbook:
        named.setdefault(textbook, "textbook")
    for other, key in named.items():
        contenders[key] = Contender(key, rule_label(other), *scored[other])

    if radius is None:
        radius = _choose_radius(Bench(table, trials.test.train, space), rule.k or 1, random)
    inside = guess_within(target, trials.sittings(space), radius)
    enter("radius", f"Radius {radius:.6g}, uniform votes", inside.values[0])

    for key, label, variant in _variants(trials, space):
        values = guess_nearest(target, trials.sittings(variant), [rule])[0]
        enter(key, f"k = {rule.k}, {label}", values)

    everything = [*trials.folds, trials.test]
    blind = [np.full(len(held), target.blind_guess(train)) for train, held in everything]
    label = "Always the commonest class" if target.n_classes else "Always the mean"
    enter("baseline", label, np.concatenate(blind))

    chosen = contenders[named[textbook] if textbook else "automatic"]
    lonely = float(inside.blind[: -len(trials.test.held)].mean())
    return Comparison(sweep, contenders, chosen, rule, radius, lonely)


def _best(target: Target, scores: list[FoldScores]) -> int:
    """The first of the best, where rounding alone does not make one better."""
    merits = np.array([s.mean if target.n_classes else -s.mean for s in scores])
    return int(np.isclose(merits, merits.max(), rtol=1e-12, atol=0).argmax())


def _automatic_guesses(trials: Trials, automatic: Predictor) -> np.ndarray:
    folds = trials.folds
    if trials.one_out and len(folds) > AUTOMATIC_FITS:
        parts = np.array_split(np.arange(len(folds)), AUTOMATIC_FITS)
        held = [np.concatenate([folds[at].held for at in part]) for part in parts]
        folds = [Fold(np.setdiff1d(trials.test.train, rows), rows) for rows in held]
    return automatic([*folds, trials.test])


def _choose_radius(bench: Bench, k: int, random: np.random.Generator) -> float:
    """Wide enough for half of the training rows to have k neighbours, and nine in ten one."""
    if not bench.varying.any():
        return 0.0
    reaches = bench.reaches(sample(bench.rows, _RADIUS_PROBES, random), k)
    radius = max(np.median(reaches[:, -1]), np.quantile(reaches[:, 0], 0.9))
    # Up to three digits, so that the radius as printed gives the same answers.
    step = 10.0 ** (math.floor(math.log10(radius)) - 2) if radius else 1.0
    return float(f"{math.ceil(radius / step) * step:.3g}")


def _variants(trials: Trials, space: Space) -> Iterator[tuple[str, str, Space]]:
    """Yield the other way to scale and the other way to treat gaps, where they would differ."""
    table, train = trials.table, trials.test.train
    if table.reader.roles.numbers:
        if space.scale == "none":
            yield "scaled", "scaled columns", replace(space, scale="z")
        else:
            yield "raw", "raw columns", replace(space, scale="none")
    if 0 < table.complete[train].sum() < len(train):
        if space.missing == "drop":
            yield "filled", "gaps filled", replace(space, missing="mean")
        else:
            yield "dropped", "gaps dropped", replace(space, missing="drop")
