"""Run the whole study of a table, and hold what it found.

The test rows are only ever predicted and scored. Nothing that is learned or chosen reads them,
and each part of the work has its own random numbers, so that their count cannot shift a choice.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from numbers import Integral, Real

import numpy as np
import polars as pl
from sklearn.base import clone

from nearkin.evaluation.columns import describe_columns, describe_target, giveaways
from nearkin.evaluation.fitted import DistanceMatrix, Example, Fitted
from nearkin.evaluation.scores import Target, all_scores
from nearkin.evaluation.splits import Fold, Splitter, sample
from nearkin.evaluation.sweep import DEFAULT_KS, check_ks
from nearkin.evaluation.validation import curve
from nearkin.evaluation.validation.comparison import AUTOMATIC_FITS, Comparison, Predictor, compare
from nearkin.evaluation.validation.curve import LearningCurve, learning_curve
from nearkin.evaluation.validation.plan import Trials, arrange_trials
from nearkin.evaluation.validation.textbook import Rule, Space
from nearkin.messages import OptionError, counted, listing, option, quietly, remark
from nearkin.tables.parallel import Checkpoint, side_by_side
from nearkin.tables.predictors import TableClassifier, TableRegressor

MOST_FOLDS = 100
# Beyond these, the model itself is scored on a sample.
_MOST_TEST_ROWS, _MOST_TRAIN_ROWS = 50_000, 10_000
_MOST_TIED_PAIRS, _ROWS_HOWEVER_TIED = 20_000_000, 200
_TEXTBOOK_SETTINGS = ("k", "metric", "weights", "scale")


@dataclass(frozen=True)
class Plan:
    """The options of the study itself, checked before any work is done."""

    folds: int | str
    ks: Iterable[int] | None
    radius: float | None
    seed: int

    def __post_init__(self) -> None:
        folds, radius = self.folds, self.radius
        if folds != "loo" and not (isinstance(folds, Integral) and 2 <= int(folds) <= MOST_FOLDS):
            raise OptionError(
                f"{option('folds', folds)} is not possible. Use 2 to {MOST_FOLDS} folds, or "
                f"{option('folds', 'loo')} to leave out one row at a time."
            )
        if radius is not None and not (isinstance(radius, Real) and 0 <= radius < math.inf):
            raise OptionError(f"{option('radius', radius)} is not a distance. Use 0 or more.")
        if self.ks is not None:
            object.__setattr__(self, "ks", sorted(set(check_ks(self.ks))))


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    """What an evaluation measured. Row numbers count from 0 in the table."""

    table: pl.DataFrame
    truth: Target
    splitter: Splitter
    seed: int
    train_rows: np.ndarray
    test_rows: np.ndarray
    model: TableClassifier | TableRegressor
    predictions: np.ndarray
    scores: pl.DataFrame
    interval: tuple[float, float]
    losses: dict[str, np.ndarray]  # for "test", "left_out" and "baseline" (on the test rows)
    confusion: pl.DataFrame | None
    n_folds: int
    one_out: bool
    compared: Comparison
    curve: LearningCurve | None
    columns: pl.DataFrame
    target_values: str
    giveaways: dict[str, float]
    repeated: np.ndarray  # marks the test rows that copy a training row
    matrix: DistanceMatrix
    examples: list[Example]
    notes: list[str]

    @property
    def groups(self) -> np.ndarray | None:
        """Of the test rows."""
        return self.splitter.keys[self.test_rows] if self.splitter.by == "group" else None


def run_study(
    table: pl.DataFrame,
    values: pl.Series,
    model: TableClassifier | TableRegressor,
    splitter: Splitter,
    parts: Fold,
    plan: Plan,
    notes: list[str],
    progress: Callable[[int, int], object] | None,
) -> Study:
    """Fit `model` to predict `values` on the training part, and measure all the rest."""
    train, features, done = parts.train, table.drop(values.name), count(1)
    steps = curve.SPLITS + 9 + (AUTOMATIC_FITS if plan.folds == "loo" else int(plan.folds))

    def advance() -> None:
        if progress:
            progress(min(next(done), steps - 1), steps)

    def note(text: str) -> None:
        remark(text)
        notes.append(text)

    def random(purpose: int) -> np.random.Generator:
        return np.random.default_rng([plan.seed, purpose])

    classify, trained_on = isinstance(model, TableClassifier), features[train]
    model.fit(trained_on, values.gather(train))
    target = Target.read(values, classify, train)
    fitted = Fitted(model, features, target, train)
    advance()

    test = sample(parts.held, _MOST_TEST_ROWS, random(1))
    if len(test) < len(parts.held):
        note(f"Tested on a sample of {len(test):,} of the {len(parts.held):,} held-out rows.")
    space = Space(model.metric, model.scale, model.missing, model.device)
    trials = arrange_trials(fitted, test, splitter, space, plan.folds, random(2), note)
    if trials.one_out and len(trials.folds) > AUTOMATIC_FITS:
        note("The automatic model left out a tenth at a time, since it is slower to fit.")
    ks = _allowed_ks(plan.ks, trials, space, note)

    affordable = round(_MOST_TIED_PAIRS / (trials.crowding * len(train) + 1), -2)
    own = sample(
        fitted.rows, int(np.clip(affordable, _ROWS_HOWEVER_TIED, _MOST_TRAIN_ROWS)), random(3)
    )
    if len(own) < len(fitted.rows):
        notes.append(f"The train scores are for a sample of {len(own):,} training rows.")
    guesses, shares = fitted.answers(test)
    left_out = fitted.answers(own, left_out=True)
    scores = [
        {"part": "test", **all_scores(target, test, guesses, shares)},
        {"part": "train_left_out", **all_scores(target, own, *left_out)},
        {"part": "train", **all_scores(target, own, *fitted.answers(own))},
    ]
    losses = {
        "test": target.losses(test, guesses),
        "left_out": target.losses(own, left_out[0]),
        "baseline": target.losses(test, target.blind_guess(train)),
    }
    advance()

    settings = model.get_params()
    textbook = any(settings[name] is not None for name in _TEXTBOOK_SETTINGS)
    known = None if textbook or len(trials.test.train) < len(train) else guesses
    compared = compare(
        trials,
        space,
        ks=ks,
        k=model.k,
        weights=model.weights,
        textbook=Rule(model.k_, model.weights or "uniform") if textbook else None,
        radius=plan.radius,
        automatic=_automatic(fitted, trials, known, advance),
        random=random(4),
        advance=advance,
    )
    learning = learning_curve(trials, space, compared.rule, random(5), advance)
    if learning and learning.sizes[-1] > curve.MOST_TRAIN:
        notes.append(
            f"Each point of the learning curve scores up to {curve.MOST_TRAIN:,} training rows and "
            f"{curve.MOST_HELD:,} validation rows."
        )

    weights = dict(zip(model.feature_names_in_, model.feature_importances_, strict=True))
    group = splitter.column if splitter.by == "group" else None
    marks = pl.DataFrame([values, *(table[name] for name in model.roles_.used)]).hash_rows()
    predictions = target.as_values(guesses)
    study = Study(
        table=table,
        truth=target,
        splitter=splitter,
        seed=plan.seed,
        train_rows=train,
        test_rows=test,
        model=model,
        predictions=np.array(predictions),
        scores=pl.DataFrame(scores).cast({pl.Null: pl.Float64}),
        interval=target.interval(losses["test"], splitter.keys[test] if group else None),
        losses=losses,
        confusion=_confusion(target, test, predictions) if classify else None,
        n_folds=len(trials.folds),
        one_out=trials.one_out,
        compared=compared,
        curve=learning,
        columns=describe_columns(trained_on, model.roles_, weights, settings, group),
        target_values=describe_target(values.gather(train), classify),
        giveaways=giveaways(trials.table, trials.test.train, random(6)),
        repeated=np.isin(marks.to_numpy()[test], marks.to_numpy()[train]),
        matrix=fitted.distance_matrix(test),
        examples=fitted.examples(test, guesses, random(7)),
        notes=notes,
    )
    if progress:
        progress(steps, steps)
    return study


def _allowed_ks(
    ks: Iterable[int] | None, trials: Trials, space: Space, note: Callable[[str], None]
) -> list[int]:
    rows = max(
        1, min(len(trials.table.eligible(train, space.missing)) for train, _ in trials.folds)
    )
    allowed = [k for k in ks or DEFAULT_KS if k <= rows]
    if not allowed:
        raise ValueError(
            f"A fold has only {counted(rows, 'row')} to learn from, which is too few for any of "
            f"{option('ks')}. Use values up to {rows}."
        )
    if beyond := [k for k in ks or () if k > rows]:
        note(
            f"Skipped k = {listing(beyond)}: a fold has only {counted(rows, 'row')} to learn from."
        )
    return allowed


def _automatic(
    fitted: Fitted,
    trials: Trials,
    test_guesses: np.ndarray | None,
    advance: Callable[[], object],
) -> Predictor:
    """Return a function that fits the automatic model on folds. The test may be known already."""
    table, rows, features = trials.table, trials.rows, fitted.typed_features
    model = clone(fitted.model).set_params(
        **dict.fromkeys(_TEXTBOOK_SETTINGS), columns=features.columns, ignore=None, id=None
    )

    def predict(fold: Fold, check: Checkpoint) -> np.ndarray:
        if fold is trials.test and test_guesses is not None:
            return test_guesses
        train = table.eligible(fold.train, model.missing)
        if not table.varying(train).any():
            return np.full(len(fold.held), table.target.blind_guess(fold.train))
        values = table.target.as_values(table.target.values[train])
        with quietly():
            own = clone(model).fit(features[rows[train]], values, progress=check)
        return table.target.as_guesses(own.predict(features[rows[fold.held]]))

    return lambda folds: np.concatenate(
        side_by_side(predict, folds, table.cells.size, model.device, advance)
    )


def _confusion(target: Target, test: np.ndarray, predictions: pl.Series) -> pl.DataFrame:
    pairs = pl.DataFrame(
        {"actual": target.as_values(target.values[test]), "predicted": predictions}
    )
    return pairs.group_by("actual", "predicted").len("rows").sort("actual", "predicted")
