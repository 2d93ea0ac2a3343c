"""Fit the automatic model, stage by stage."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nearkin.schema.matrix import MatrixColumns
from nearkin.tables.auto.base_model.blend import Candidates, fit_candidates
from nearkin.tables.auto.base_model.splines import fit_splines
from nearkin.tables.auto.composites.classes import fit_linear_scaler
from nearkin.tables.auto.composites.features import CompositeFit
from nearkin.tables.auto.composites.scores import MOST_SCORED_CLASSES
from nearkin.tables.auto.effort import PILOT, QUICK, THOROUGH, choose_effort, for_words
from nearkin.tables.auto.encoder import LearnedEncoder
from nearkin.tables.auto.folds import FULL_FIT, N_FITS, PerFit, for_each_fit
from nearkin.tables.auto.neighbours.column_weights import fit_column_weights, stretches
from nearkin.tables.auto.neighbours.kernel import DistanceKernel
from nearkin.tables.auto.neighbours.search import Neighbours, OutOfFoldSearch
from nearkin.tables.auto.neighbours.smoothing import HeldOutVotes, Smoothing
from nearkin.tables.auto.neighbours.tuning import Setting, best_setting, validation_neighbours
from nearkin.tables.auto.preprocessing.differences import Differences
from nearkin.tables.auto.preprocessing.features import FeatureExtractor
from nearkin.tables.auto.preprocessing.scaling import Scaler, stack_features
from nearkin.tables.auto.preprocessing.target_encoding import TargetEncoder, fit_target_encoders
from nearkin.tables.auto.sample import MOST_OUTPUTS, Sample, rows_of_rare_classes, shuffled_rows
from nearkin.tables.auto.screening import informative_gaps, prior_weights
from nearkin.tables.parallel import one_blas_thread
from nearkin.voting.tally import WeightedNeighbours

STAGES = 2 + THOROUGH.weight_rounds + 1  # splines, base model, column weights, tuning
FEWEST_ROWS = 10


# Limits on the sample that is learned from. All rows can still be neighbours.
_MOST_ROWS = 100_000
_MOST_VALUES = 10_000_000  # rows times columns
_ROWS_HOWEVER_WIDE = 5000
_MOST_PREDICTIONS = 1_000_000  # rows times outputs
_MOST_SCORES = 3_000_000  # in their place, with words, which go on gaining from more rows
_FEATURES_A_COMPOSITE = 10  # roughly


class NothingToLearnError(Exception):
    """The rows are too few or too alike."""


class OnlyNoiseError(NothingToLearnError):
    """What was learned predicts no better than the overall mean."""


@dataclass
class OutOfFold:
    """The neighbours of some training rows, each found by the fit that held the row out.

    Row numbers are positions in the input matrix. The queries are a random sample, with more rows
    of any class that would have few.
    """

    queries: np.ndarray  # (n,)
    sample_weight: np.ndarray  # (n,), the queries' own
    rows: np.ndarray  # (n, k), nearest first
    distances: np.ndarray  # (n, k)
    weights: np.ndarray  # (n, k), adding up to 1 for each query
    adjustments: np.ndarray  # (n, k), with the shrinkage applied; zeros for classes
    base_predictions: np.ndarray  # (n, outputs), the queries' own


@dataclass
class AutoFit:
    encoder: LearnedEncoder
    k: int
    kernel: DistanceKernel
    shrinkage: float  # multiplies the adjustments; from 0 to 1, and 0 for classes
    log_target: bool  # whether the base model predicts the target's logarithm
    smoothing: Smoothing | None  # for classes
    unused_rows: np.ndarray  # those that learning never saw, in random order
    out_of_fold: OutOfFold


@dataclass
class _ScaledFeatures:
    """The transformers of the full fit, and each fit's (features, rows)."""

    number_scaler: Scaler
    target_encoder: TargetEncoder
    encoding_scaler: Scaler
    differences: Differences
    per_fit: PerFit


@one_blas_thread()
def fit_auto(
    matrix: np.ndarray,
    layout: MatrixColumns,
    targets: np.ndarray,
    n_classes: int,
    sample_weight: np.ndarray,
    *,
    groups: np.ndarray | None = None,
    quick: bool = False,
    random: np.random.Generator,
    device: str,
    advance: Callable[[], object],
) -> AutoFit:
    """Learn an encoder, and how to weigh the neighbours that its points have under `METRIC`.

    `targets` are class numbers or, if `n_classes` is 0, values of about unit size. `sample_weight`
    is positive. `groups` numbers the rows that must not vouch for each other. `quick` gives up a
    little accuracy for time, where many models and no sets are needed. `advance` is called after
    each of up to `STAGES` stages.
    """
    sample_weight = sample_weight / sample_weight.max()
    order = shuffled_rows([*matrix.T, targets, sample_weight], random)
    used_rows, unused_rows = np.split(order, [_sample_size(layout, n_classes)])
    used_groups = None if groups is None else groups[used_rows]
    sample = Sample.of(targets[used_rows], n_classes, sample_weight[used_rows], used_groups)
    matrix = matrix[used_rows]
    if len(sample) < FEWEST_ROWS or not np.ptp(sample.targets) or len(sample.folds.filled) < 2:
        raise NothingToLearnError

    composites = CompositeFit.of(matrix, layout, sample, random)
    matrix = composites.model.plain(matrix)
    gap_columns = informative_gaps(matrix[:, : layout.n_numbers], sample)
    extractor = FeatureExtractor.fit(matrix, composites.model.plain_layout, gap_columns)
    numbers_per_fit = composites.beside(extractor.numbers(matrix))
    numbers = numbers_per_fit[FULL_FIT]
    codes = extractor.codes(matrix)
    if not (len(numbers) or codes):
        raise OnlyNoiseError if layout.composites else NothingToLearnError
    scaled = _scale_features(numbers_per_fit, codes, extractor.n_codes, sample)
    priors = prior_weights(scaled.per_fit[FULL_FIT], sample)

    effort = choose_effort(len(sample), quick)
    if composites.n_term_features > len(extractor.varying):
        effort = for_words(effort, layout.n_numbers)
    # Beside the words' own scores, a base model has little to add unless it has other columns.
    base_effort = QUICK if composites.needs_mixer and not layout.n_plain else effort
    splines = fit_splines(
        numbers,
        codes,
        extractor.n_codes,
        sample,
        priors[: len(numbers)],
        base_effort,
        numbers_per_fit,
    )
    advance()
    candidates = fit_candidates(
        splines, scaled.per_fit, len(scaled.differences), sample, base_effort, random
    )
    advance()

    n_outputs = (
        composites.targets.shape[1] if composites.needs_mixer else splines.target_matrix.shape[1]
    )
    stretch = stretches(candidates.importances, n_outputs, len(sample), effort)  # (fits, columns)

    def search_with(predictions: PerFit) -> OutOfFoldSearch:
        scaler = _fit_prediction_scaler(predictions, n_classes, composites.needs_mixer)
        points = _points(scaled.per_fit, predictions, scaler, stretch)
        return OutOfFoldSearch(sample, points, predictions, splines.log_target, device)

    if n_classes:
        base_model, predictions = candidates.stack(sample)
    else:
        base_model, predictions = candidates.blend(candidates.best_shares(sample))
    if effort.fits_blend_to_neighbours and not n_classes:
        shares = _shares_from_pilot(candidates, search_with(predictions), priors, random)
        base_model, predictions = candidates.blend(shares)
    composite_features, predictions = composites.mixed(predictions, sample)
    search = search_with(predictions)
    column_weights = fit_column_weights(search, priors, effort, random, advance)

    neighbours = validation_neighbours(search, column_weights, effort)
    setting = best_setting(neighbours, sample, len(column_weights))
    if setting is None:
        raise OnlyNoiseError
    advance()

    with_rare_classes = neighbours if quick else _topped_up(neighbours, search, column_weights)
    encoder = LearnedEncoder(
        composites=composite_features,
        extractor=extractor,
        number_scaler=scaled.number_scaler,
        target_encoder=scaled.target_encoder,
        encoding_scaler=scaled.encoding_scaler,
        differences=scaled.differences,
        base_model=base_model,
        prediction_scaler=_fit_prediction_scaler(predictions, n_classes, composites.needs_mixer),
        column_weights=column_weights * stretch[FULL_FIT],
    )
    return AutoFit(
        encoder=encoder,
        k=setting.k,
        kernel=setting.kernel,
        shrinkage=setting.shrinkage,
        log_target=splines.log_target,
        smoothing=_fit_smoothing(search, neighbours, setting) if n_classes else None,
        unused_rows=unused_rows,
        out_of_fold=_out_of_fold(search, with_rare_classes, setting, used_rows),
    )


def _sample_size(layout: MatrixColumns, n_classes: int) -> int:
    n_columns = layout.n_plain + _FEATURES_A_COMPOSITE * len(layout.composites)
    by_width = int(np.clip(_MOST_VALUES // n_columns, _ROWS_HOWEVER_WIDE, _MOST_ROWS))
    if layout.composites:
        return min(by_width, _MOST_SCORES // max(min(n_classes, MOST_SCORED_CLASSES), 1))
    n_outputs = max(min(n_classes, MOST_OUTPUTS), 1)
    return min(by_width, _MOST_PREDICTIONS // n_outputs)


def _scale_features(
    numbers: PerFit, codes: list[np.ndarray], n_codes: list[int], sample: Sample
) -> _ScaledFeatures:
    """Only target encodings and cells' scores see the target, and so differ from fit to fit."""
    number_scaler = Scaler.fit(numbers[FULL_FIT])
    scaled_numbers = for_each_fit(number_scaler.transform, numbers)
    differences = Differences.fit(scaled_numbers[FULL_FIT], number_scaler)
    scaled_differences = for_each_fit(differences.transform, scaled_numbers)

    encoders = fit_target_encoders(codes, n_codes, sample)
    encoding_scaler = Scaler.fit(encoders[FULL_FIT].transform(codes))
    per_fit = []
    for fit in range(N_FITS):
        encodings = encoders[fit].scaled(encoding_scaler, codes)
        per_fit.append(stack_features(scaled_numbers[fit], encodings, scaled_differences[fit]))
    return _ScaledFeatures(number_scaler, encoders[FULL_FIT], encoding_scaler, differences, per_fit)


def _fit_prediction_scaler(predictions: PerFit, n_classes: int, are_mixed: bool) -> Scaler:
    outputs = predictions[FULL_FIT].T
    if are_mixed:
        return fit_linear_scaler(outputs)
    return Scaler.fit_probabilities(outputs) if n_classes else Scaler.fit(outputs)


def _points(features: PerFit, predictions: PerFit, scaler: Scaler, stretch: np.ndarray) -> PerFit:
    """Return each fit's (rows, columns), before the column weights."""
    return [
        np.multiply(stack_features(own, scaler.transform(predicted.T)).T, factors, order="C")
        for own, predicted, factors in zip(features, predictions, stretch, strict=True)
    ]


def _shares_from_pilot(
    candidates: Candidates, search: OutOfFoldSearch, priors: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Find rough neighbours, and return the blend that suits them."""
    sample = search.sample
    column_weights = fit_column_weights(search, priors, PILOT, random, lambda: None)
    neighbours = validation_neighbours(search, column_weights, PILOT)
    setting = best_setting(neighbours, sample, len(column_weights))
    if setting is None:
        return candidates.best_shares(sample)
    rows, weights = _voters(neighbours, setting, sample)
    return candidates.best_shares_beside(sample, neighbours.queries, rows, weights)


def _voters(
    neighbours: Neighbours, setting: Setting, sample: Sample
) -> tuple[np.ndarray, np.ndarray]:
    """Return the nearest k rows and their weights, each as (queries, k)."""
    rows = neighbours.rows[:, : setting.k]
    distances = neighbours.distances[:, : setting.k]
    return rows, setting.kernel.normalised(distances, sample.sample_weight[rows])


def _fit_smoothing(search: OutOfFoldSearch, neighbours: Neighbours, setting: Setting) -> Smoothing:
    sample = search.sample
    chosen = np.argsort(neighbours.queries)[: Smoothing.most_queries(sample.n_classes)]
    queries = neighbours.queries[chosen]
    rows, weights = (part[chosen] for part in _voters(neighbours, setting, sample))
    votes = HeldOutVotes(
        shares=WeightedNeighbours(rows, weights).shares(sample.targets[rows], sample.n_classes),
        base_predictions=sample.folds.out_of_fold(search.base_predictions)[queries],
        truth=sample.targets[queries],
        sample_weight=sample.sample_weight[queries],
    )
    output_classes = sample.commonest_classes(votes.base_predictions.shape[1])
    return Smoothing.fit(votes, setting.k, output_classes)


def _topped_up(neighbours: Neighbours, search: OutOfFoldSearch, weights: np.ndarray) -> Neighbours:
    """Add queries of the classes that have few, since each class's sets rest on its own."""
    sample = search.sample
    if not sample.n_classes:
        return neighbours
    extra = rows_of_rare_classes(sample.targets, neighbours.queries, np.arange(len(sample)))
    parts = [neighbours]
    for fold in sample.folds.filled:
        if len(queries := np.intersect1d(extra, sample.folds.held_out(fold))):
            parts.append(search.neighbours(fold, queries, weights, neighbours.rows.shape[1]))
    return Neighbours.concatenate(parts)


def _out_of_fold(
    search: OutOfFoldSearch, neighbours: Neighbours, setting: Setting, used_rows: np.ndarray
) -> OutOfFold:
    sample = search.sample
    rows, weights = _voters(neighbours, setting, sample)
    return OutOfFold(
        queries=used_rows[neighbours.queries],
        sample_weight=sample.sample_weight[neighbours.queries],
        rows=used_rows[rows],
        distances=neighbours.distances[:, : setting.k],
        weights=weights,
        adjustments=setting.shrinkage * neighbours.adjustments[:, : setting.k],
        base_predictions=sample.folds.out_of_fold(search.base_predictions)[neighbours.queries],
    )
