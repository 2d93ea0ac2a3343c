"""Run the whole study of a table, and hold what it found.

The test rows are only ever predicted and scored. Nothing that is learned or chosen reads them,
and each part of the work has its own random numbers, so that their count cannot shift a choice.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from nearkin.evaluation.columns import describe_columns, describe_target, giveaways
from nearkin.evaluation.fitted import DistanceMatrix, Example, FittedModel, Predicted
from nearkin.evaluation.options import Stream, StudyLog, StudyOptions
from nearkin.evaluation.ranking import Ranking, is_above_chance
from nearkin.evaluation.rare import RareClasses, choose_threshold, rare_classes, score_rare_classes
from nearkin.evaluation.scores import Truth, all_scores
from nearkin.evaluation.splits import Fold, Splitter, sample
from nearkin.evaluation.sweep import DEFAULT_KS
from nearkin.evaluation.validation import curve
from nearkin.evaluation.validation.comparison import (
    Comparison,
    compare,
    with_thresholds,
)
from nearkin.evaluation.validation.curve import LearningCurve, learning_curve
from nearkin.evaluation.validation.forward import ForwardCheck, check_forward, timeline_columns
from nearkin.evaluation.validation.plan import ValidationPlan, plan_validation
from nearkin.evaluation.validation.refitting import MOST_FITS_ONE_OUT, OutOfFold, Refitter
from nearkin.evaluation.validation.textbook import KnnParams
from nearkin.messages import counted, listing, option
from nearkin.schema.table import Table
from nearkin.tables.estimators import TableClassifier, TableRegressor, as_estimator
from nearkin.tables.model import TableModel
from nearkin.tables.settings import Settings
from nearkin.tables.training import fit_model, typed_table
from nearkin.voting.ties import distinct_rows

# Beyond these, the model itself is scored on a sample.
_MOST_TEST_ROWS = 50_000
_MOST_TRAIN_ROWS = 10_000
_MOST_TIED_PAIRS = 20_000_000
_ROWS_HOWEVER_TIED = 200


@dataclass(frozen=True, repr=False, eq=False)
class Study:
    """What an evaluation measured. Row numbers count from 0 in the table."""

    table: pl.DataFrame
    target: Truth
    splitter: Splitter
    seed: int
    thresholds: Mapping[object, float]  # as the user gave them
    train_rows: np.ndarray
    test_rows: np.ndarray
    model: TableClassifier | TableRegressor
    fitted: TableModel  # what is inside it
    predictions: np.ndarray
    scores: pl.DataFrame
    interval: tuple[float, float]
    losses: dict[str, np.ndarray]  # for "test", "left_out" and "baseline" (on the test rows)
    confusion: pl.DataFrame | None
    n_folds: int
    leave_one_out: bool
    compared: Comparison
    curve: LearningCurve | None
    rare: RareClasses | None
    forward: ForwardCheck | None
    ranks_well: bool  # in the folds and on the test rows together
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

    predicted: Predicted  # for the test rows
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
    rng = options.rng(Stream.FOLDS)
    plan = plan_validation(fitted, test, splitter, settings, options.folds, rng, log.note)
    if plan.leave_one_out and len(plan.folds) > MOST_FITS_ONE_OUT:
        log.note("The automatic model left out a tenth at a time, since it is slower to fit.")
    ks = _allowed_ks(options.ks, plan, settings, log)

    scores = _score_model(fitted, test, _train_sample(fitted, plan.tie_share, options, log))
    log.advance()
    compared, rare, forward = _cross_validate(
        fitted, plan, settings, ks, test, scores.predicted, options, log
    )
    learning = _learning_curve(plan, settings, compared.params, options, log)

    group = splitter.column if splitter.by == "group" else None
    predictions = target.decode(scores.predicted.values)
    study = Study(
        table=table.as_written,
        target=target,
        splitter=splitter,
        seed=options.seed,
        thresholds=dict(settings.threshold or {}),
        train_rows=train,
        test_rows=test,
        model=as_estimator(model),
        fitted=model,
        predictions=np.array(predictions),
        scores=scores.frame,
        interval=target.interval(scores.losses["test"], splitter.keys[test] if group else None),
        losses=scores.losses,
        confusion=_confusion(target, test, predictions) if classify else None,
        n_folds=len(plan.folds),
        leave_one_out=plan.leave_one_out,
        compared=compared,
        curve=learning,
        rare=rare,
        forward=forward,
        ranks_well=_ranks_well(plan, compared, target, test, scores.predicted),
        columns=describe_columns(training, model, group),
        target_values=describe_target(values.gather(train), classify),
        giveaways=_giveaways(fitted, plan, forward, options.rng(Stream.GIVEAWAYS)),
        repeated=_repeated(fitted, test),
        distance_matrix=fitted.distance_matrix(test),
        examples=fitted.examples(test, scores.predicted.values, options.rng(Stream.EXAMPLES)),
        notes=log.notes,
    )
    log.finish()
    return study


def _test_sample(held: np.ndarray, options: StudyOptions, log: StudyLog) -> np.ndarray:
    test = sample(held, _MOST_TEST_ROWS, options.rng(Stream.TEST_SAMPLE))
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
    rows = sample(fitted.typical_rows, most, options.rng(Stream.TRAIN_SAMPLE))
    if len(rows) < len(fitted.rows):
        log.notes.append(f"The train scores are for a sample of {len(rows):,} training rows.")
    return rows


def _score_model(fitted: FittedModel, test: np.ndarray, train: np.ndarray) -> _ModelScores:
    target = fitted.target
    predicted = fitted.predict(test)
    left_out = fitted.predict(train, left_out=True)
    lines = [
        {"part": "test", **all_scores(target, test, *predicted)},
        {"part": "train_left_out", **all_scores(target, train, *left_out)},
        {"part": "train", **all_scores(target, train, *fitted.predict(train))},
    ]
    losses = {
        "test": target.losses(test, predicted.values),
        "left_out": target.losses(train, left_out.values),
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


def _cross_validate(
    fitted: FittedModel,
    plan: ValidationPlan,
    settings: Settings,
    ks: list[int],
    test: np.ndarray,
    predicted: Predicted,
    options: StudyOptions,
    log: StudyLog,
) -> tuple[Comparison, RareClasses | None, ForwardCheck | None]:
    """Do all that needs the models of the folds. `predicted` is for the `test` rows."""
    target = fitted.target
    thresholds = fitted.thresholds
    rare = rare_classes(target, fitted.train, thresholds)
    has_dates = plan.splitter.by != "time" and timeline_columns(fitted.training.frame, target.name)
    refitter = Refitter(fitted, plan, rare[0] if rare else None, log.advance)

    # The test need not be predicted again by the same model of the same rows.
    is_sampled = len(plan.test.train) < len(fitted.train)
    known = None if is_sampled or thresholds is not None else predicted
    automatic = refitter.cross_validate(
        refitter.automatic_settings, known if settings.is_automatic else None
    )
    compared = _compare_models(refitter, settings, ks, automatic, options, log)
    if not (rare or has_dates):
        return compared, None, None

    own = automatic
    if not settings.is_automatic:
        own = refitter.cross_validate(refitter.own_settings, known)
    if thresholds is not None:
        compared = with_thresholds(compared, plan, own.answers._replace(values=own.decided))
        log.notes.append("The findings compare the models without the threshold.")
    forward = None
    if has_dates:
        forward = check_forward(refitter, own.answers, options.rng(Stream.FORWARD))
    if not rare:
        return compared, None, forward
    suggested = _threshold(plan, rare[0], own)
    scores = score_rare_classes(target, rare, fitted.train, test, predicted, suggested, thresholds)
    return compared, scores, forward


def _compare_models(
    refitter: Refitter,
    settings: Settings,
    ks: list[int],
    automatic: OutOfFold,
    options: StudyOptions,
    log: StudyLog,
) -> Comparison:
    knn = refitter.fitted.model.knn
    textbook = KnnParams(knn.k, settings.weights or "uniform")
    falls_back = settings.is_automatic and not knn.is_learned
    return compare(
        refitter.plan,
        settings,
        ks=ks,
        k=settings.k,
        weights=settings.weights,
        textbook=None if settings.is_automatic else textbook,
        radius=options.radius,
        automatic=automatic.answers,
        automatic_label="Default, with nothing learned" if falls_back else "Automatic model",
        rng=options.rng(Stream.RADIUS),
        advance=log.advance,
    )


def _ranks_well(
    plan: ValidationPlan,
    compared: Comparison,
    target: Truth,
    test: np.ndarray,
    predicted: Predicted,
) -> bool:
    """A small table's folds may be too few to show it alone. Nothing is chosen by this."""
    in_folds = compared.chosen.validation.auc
    if in_folds is None or predicted.shares is None or plan.splitter.by == "group":
        return False  # Rows of one group would count as separate evidence.
    tested = Ranking.of(
        target.values[test] == target.commonest, predicted.shares[:, target.commonest]
    )
    if not tested.has_both_kinds:
        return False
    is_commonest = plan.encoded.target.values[plan.held] == target.commonest
    parts = [(in_folds, is_commonest), (tested.auc_terms().mean(), tested.is_positive)]
    return is_above_chance(parts)


def _threshold(plan: ValidationPlan, number: int, own: OutOfFold) -> float | None:
    """Choose on the folds alone: the test rows follow theirs in `own`."""
    truth = plan.encoded.target.values[plan.held]
    in_folds = slice(len(truth))
    is_predicted = own.decided[in_folds] == number
    return choose_threshold(truth == number, own.rare_shares[in_folds], is_predicted)


def _giveaways(
    fitted: FittedModel,
    plan: ValidationPlan,
    forward: ForwardCheck | None,
    rng: np.random.Generator,
) -> dict[str, float]:
    """In a series, each row is like the next. That makes its dates no giveaway."""
    times = {plan.splitter.column} if plan.splitter.by == "time" else set()
    if forward and forward.flatters:
        times.add(forward.column)
    if not fitted.target.n_classes:
        times.update(timeline_columns(fitted.training.frame, fitted.target.name))
    found = giveaways(plan.encoded, plan.test.train, rng)
    return {name: share for name, share in found.items() if name not in times}


def _learning_curve(
    plan: ValidationPlan,
    settings: Settings,
    params: KnnParams,
    options: StudyOptions,
    log: StudyLog,
) -> LearningCurve | None:
    learning = learning_curve(plan, settings, params, options.rng(Stream.CURVE), log.advance)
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
