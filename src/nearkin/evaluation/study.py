"""Run the whole study of a table, and hold what it found.

The test rows are only ever predicted and scored. Nothing that is learned or chosen reads them,
and each part of the work has its own random numbers, so that their count cannot shift a choice.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from numbers import Integral, Real

import numpy as np
import polars as pl

from nearkin.evaluation.columns import describe_columns, describe_target, giveaways
from nearkin.evaluation.fitted import DistanceMatrix, Example, FittedModel
from nearkin.evaluation.scores import Truth, all_scores
from nearkin.evaluation.splits import Fold, Splitter, sample
from nearkin.evaluation.sweep import DEFAULT_KS, check_ks
from nearkin.evaluation.validation import curve
from nearkin.evaluation.validation.comparison import (
    AUTOMATIC_FITS,
    Comparison,
    FoldPredictor,
    compare,
)
from nearkin.evaluation.validation.curve import LearningCurve, learning_curve
from nearkin.evaluation.validation.plan import ValidationPlan, plan_validation
from nearkin.evaluation.validation.textbook import KnnParams
from nearkin.messages import OptionError, counted, listing, option, quietly, remark
from nearkin.schema.table import Table
from nearkin.tables.estimators import TableClassifier, TableRegressor, as_estimator
from nearkin.tables.parallel import Checkpoint, side_by_side
from nearkin.tables.settings import Settings
from nearkin.tables.training import fit_model, typed_table
from nearkin.voting.ties import distinct_rows

MOST_FOLDS = 100
# Beyond these, the model itself is scored on a sample.
_MOST_TEST_ROWS = 50_000
_MOST_TRAIN_ROWS = 10_000
_MOST_TIED_PAIRS = 20_000_000
_ROWS_HOWEVER_TIED = 200
_OTHER_STEPS = 9  # of progress, beside the automatic model's folds and the learning curve's splits


class _Stream(IntEnum):
    """Each step draws from its own random numbers. Changing a value changes seeded results."""

    TEST_SAMPLE = 1
    FOLDS = 2
    TRAIN_SAMPLE = 3
    RADIUS = 4
    CURVE = 5
    GIVEAWAYS = 6
    EXAMPLES = 7


@dataclass(frozen=True)
class StudyOptions:
    """The options of the study itself, checked before any work is done."""

    folds: int | str
    ks: Iterable[int] | None
    radius: float | None
    seed: int

    def __post_init__(self) -> None:
        folds = self.folds
        radius = self.radius
        if folds != "loo" and not (isinstance(folds, Integral) and 2 <= int(folds) <= MOST_FOLDS):
            raise OptionError(
                f"{option('folds', folds)} is not possible. Use 2 to {MOST_FOLDS} folds, or "
                f"{option('folds', 'loo')} to leave out one row at a time."
            )
        if radius is not None and not (isinstance(radius, Real) and 0 <= radius < math.inf):
            raise OptionError(f"{option('radius', radius)} is not a distance. Use 0 or more.")
        if self.ks is not None:
            object.__setattr__(self, "ks", sorted(set(check_ks(self.ks))))

    def rng(self, stream: _Stream) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream.value])


class StudyLog:
    """Collects a study's notes, and reports its progress."""

    def __init__(
        self, options: StudyOptions, progress: Callable[[int, int], object] | None
    ) -> None:
        self.notes: list[str] = []
        self._progress = progress
        fits = AUTOMATIC_FITS if options.folds == "loo" else int(options.folds)
        self._steps = fits + curve.SPLITS + _OTHER_STEPS
        self._done = 0

    def note(self, text: str) -> None:
        """Say it now, and keep it for the report."""
        remark(text)
        self.notes.append(text)

    def advance(self) -> None:
        self._done = min(self._done + 1, self._steps - 1)
        if self._progress:
            self._progress(self._done, self._steps)

    def finish(self) -> None:
        if self._progress:
            self._progress(self._steps, self._steps)


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    """What an evaluation measured. Row numbers count from 0 in the table."""

    table: pl.DataFrame
    target: Truth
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
    leave_one_out: bool
    compared: Comparison
    curve: LearningCurve | None
    columns: pl.DataFrame
    target_values: str
    giveaways: dict[str, float]
    repeated: np.ndarray  # marks the test rows that copy a training row
    distance_matrix: DistanceMatrix
    examples: list[Example]
    notes: list[str]

    @property
    def groups(self) -> np.ndarray | None:
        """Of the test rows."""
        return self.splitter.keys[self.test_rows] if self.splitter.by == "group" else None


@dataclass(frozen=True)
class _ModelScores:
    """How the model itself does."""

    predicted: np.ndarray  # for the test rows, encoded
    frame: pl.DataFrame
    losses: dict[str, np.ndarray]


def run_study(
    table: Table,
    target_name: str,
    settings: Settings,
    classify: bool,
    splitter: Splitter,
    split: Fold,
    options: StudyOptions,
    log: StudyLog,
) -> Study:
    """Fit a model on the training part, and measure all the rest."""
    train = split.train
    training, _ = typed_table(table.take(train), target_name, settings)
    model = fit_model(training, target_name, settings, classify=classify)
    values = table.frame[target_name]
    target = Truth.read(values, classify, train)
    fitted = FittedModel(model, table, training, target, train)
    log.advance()

    test = _test_sample(split.held, options, log)
    rng = options.rng(_Stream.FOLDS)
    plan = plan_validation(fitted, test, splitter, settings, options.folds, rng, log.note)
    if plan.leave_one_out and len(plan.folds) > AUTOMATIC_FITS:
        log.note("The automatic model left out a tenth at a time, since it is slower to fit.")
    ks = _allowed_ks(options.ks, plan, settings, log)

    scores = _score_model(fitted, test, _train_sample(fitted, plan.tie_share, options, log))
    log.advance()
    compared = _compare_models(fitted, plan, settings, ks, scores.predicted, options, log)
    learning = _learning_curve(plan, settings, compared.params, options, log)

    group = splitter.column if splitter.by == "group" else None
    predictions = target.decode(scores.predicted)
    study = Study(
        table=table.as_written,
        target=target,
        splitter=splitter,
        seed=options.seed,
        train_rows=train,
        test_rows=test,
        model=as_estimator(model),
        predictions=np.array(predictions),
        scores=scores.frame,
        interval=target.interval(scores.losses["test"], splitter.keys[test] if group else None),
        losses=scores.losses,
        confusion=_confusion(target, test, predictions) if classify else None,
        n_folds=len(plan.folds),
        leave_one_out=plan.leave_one_out,
        compared=compared,
        curve=learning,
        columns=describe_columns(training, model, group),
        target_values=describe_target(values.gather(train), classify),
        giveaways=giveaways(plan.encoded, plan.test.train, options.rng(_Stream.GIVEAWAYS)),
        repeated=_repeated(fitted, test),
        distance_matrix=fitted.distance_matrix(test),
        examples=fitted.examples(test, scores.predicted, options.rng(_Stream.EXAMPLES)),
        notes=log.notes,
    )
    log.finish()
    return study


def _test_sample(held: np.ndarray, options: StudyOptions, log: StudyLog) -> np.ndarray:
    test = sample(held, _MOST_TEST_ROWS, options.rng(_Stream.TEST_SAMPLE))
    if len(test) < len(held):
        log.note(f"Tested on a sample of {len(test):,} of the {len(held):,} held-out rows.")
    return test


def _train_sample(
    fitted: FittedModel, tie_share: float, options: StudyOptions, log: StudyLog
) -> np.ndarray:
    """Choose the rows for the train scores: fewer, where each ties with many others."""
    pairs_a_row = tie_share * len(fitted.train) + 1
    affordable = round(_MOST_TIED_PAIRS / pairs_a_row, -2)
    most = int(np.clip(affordable, _ROWS_HOWEVER_TIED, _MOST_TRAIN_ROWS))
    rows = sample(fitted.rows, most, options.rng(_Stream.TRAIN_SAMPLE))
    if len(rows) < len(fitted.rows):
        log.notes.append(f"The train scores are for a sample of {len(rows):,} training rows.")
    return rows


def _score_model(fitted: FittedModel, test: np.ndarray, train: np.ndarray) -> _ModelScores:
    target = fitted.target
    predicted, shares = fitted.predict(test)
    left_out, left_out_shares = fitted.predict(train, left_out=True)
    lines = [
        {"part": "test", **all_scores(target, test, predicted, shares)},
        {"part": "train_left_out", **all_scores(target, train, left_out, left_out_shares)},
        {"part": "train", **all_scores(target, train, *fitted.predict(train))},
    ]
    losses = {
        "test": target.losses(test, predicted),
        "left_out": target.losses(train, left_out),
        "baseline": target.losses(test, target.baseline(fitted.train)),
    }
    return _ModelScores(predicted, pl.DataFrame(lines).cast({pl.Null: pl.Float64}), losses)


def _allowed_ks(
    ks: Iterable[int] | None, plan: ValidationPlan, settings: Settings, log: StudyLog
) -> list[int]:
    """Keep the k that the smallest fold has rows for."""
    sizes = [len(plan.encoded.eligible(fold.train, settings.missing)) for fold in plan.folds]
    fewest = max(1, min(sizes))
    shortage = f"fold has only {counted(fewest, 'row')} to learn from"
    allowed = [k for k in ks or DEFAULT_KS if k <= fewest]
    if not allowed:
        raise ValueError(
            f"A {shortage}, which is too few for any of {option('ks')}. Use values up to {fewest}."
        )
    if beyond := [k for k in ks or () if k > fewest]:
        log.note(f"Skipped k = {listing(beyond)}: a {shortage}.")
    return allowed


def _compare_models(
    fitted: FittedModel,
    plan: ValidationPlan,
    settings: Settings,
    ks: list[int],
    test_predicted: np.ndarray,
    options: StudyOptions,
    log: StudyLog,
) -> Comparison:
    is_textbook = not settings.is_automatic
    is_sampled = len(plan.test.train) < len(fitted.train)
    # An automatic model of these same rows has predicted the test already.
    known = None if is_textbook or is_sampled else test_predicted
    return compare(
        plan,
        settings,
        ks=ks,
        k=settings.k,
        weights=settings.weights,
        textbook=KnnParams(fitted.model.knn.k, settings.weights or "uniform")
        if is_textbook
        else None,
        radius=options.radius,
        automatic=_automatic_predictor(fitted, plan, known, log.advance),
        rng=options.rng(_Stream.RADIUS),
        advance=log.advance,
    )


def _automatic_predictor(
    fitted: FittedModel,
    plan: ValidationPlan,
    test_predicted: np.ndarray | None,
    advance: Callable[[], object],
) -> FoldPredictor:
    """Return a function that fits the automatic model on folds. The test may be known already."""
    encoded = plan.encoded
    target = encoded.target
    used, own = fitted.model.roles.used, fitted.model.settings
    table = fitted.training.select([*used, target.name])
    features = fitted.table.frame[used]
    settings = Settings(missing=own.missing, columns=used, seed=own.seed, device=own.device)

    def predict_fold(fold: Fold, check: Checkpoint) -> np.ndarray:
        if fold is plan.test and test_predicted is not None:
            return test_predicted
        train = encoded.eligible(fold.train, settings.missing)
        if not encoded.varying(train).any():
            return np.full(len(fold.held), target.baseline(fold.train))
        training = table.take(np.searchsorted(fitted.train, plan.rows[train]))
        classify = target.n_classes > 0
        with quietly():
            model = fit_model(training, target.name, settings, classify=classify, progress=check)
            return target.encode(model.predict(model.read(features[plan.rows[fold.held]])))

    def predict_folds(folds: list[Fold]) -> np.ndarray:
        parts = side_by_side(predict_fold, folds, encoded.matrix.size, settings.device, advance)
        return np.concatenate(parts)

    return predict_folds


def _learning_curve(
    plan: ValidationPlan,
    settings: Settings,
    params: KnnParams,
    options: StudyOptions,
    log: StudyLog,
) -> LearningCurve | None:
    learning = learning_curve(plan, settings, params, options.rng(_Stream.CURVE), log.advance)
    if learning and learning.sizes[-1] > curve.MOST_TRAIN:
        log.notes.append(
            f"Each point of the learning curve scores up to {curve.MOST_TRAIN:,} training rows and "
            f"{curve.MOST_HELD:,} validation rows."
        )
    return learning


def _repeated(fitted: FittedModel, test: np.ndarray) -> np.ndarray:
    """Mark the test rows that equal a training row in the target and every column used."""
    rows = np.concatenate([test, fitted.train])
    _, kinds = distinct_rows(np.column_stack([fitted.read(rows), fitted.target.values[rows]]))
    return np.isin(kinds[: len(test)], kinds[len(test) :])


def _confusion(target: Truth, test: np.ndarray, predictions: pl.Series) -> pl.DataFrame:
    pairs = pl.DataFrame({"actual": target.decode(target.values[test]), "predicted": predictions})
    return pairs.group_by("actual", "predicted").len("rows").sort("actual", "predicted")
