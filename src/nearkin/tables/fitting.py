"""Fit a kNN to a matrix: the automatic one, or the textbook one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nearkin.messages import option, remark
from nearkin.search import Index
from nearkin.tables import auto
from nearkin.tables.knn import Adjuster, FittedKnn, RowSample
from nearkin.tables.rows.pools import pooled
from nearkin.tables.rows.training import TrainingRows
from nearkin.tables.rows.typos import suspect_rows
from nearkin.tables.settings import Settings, check_k
from nearkin.tables.textbook import TextbookEncoder
from nearkin.tables.uncertainty.conformal import Calibration, errors_and_scales
from nearkin.tables.vote import Vote
from nearkin.voting.ties import PAIRS_AT_ONCE, Neighbourhoods

STAGES = auto.STAGES + 1  # The last is indexing.
_LARGEST_SAMPLE, _SMALLEST_SAMPLE, _SAMPLE_VALUES = 3000, 500, 200_000
_FEWEST_UNUSED = 2000
_K_FOR_NOISE = 128
_FEW_ROWS_A_CLASS = 5
_MOST_UNSCORED = 0.15  # of the rows


def fit_knn(
    training: TrainingRows,
    settings: Settings,
    advance: Callable[[], object] = lambda: None,
    *,
    quick: bool = False,
) -> tuple[FittedKnn, np.ndarray]:
    """Return the kNN, and the training rows that are its own first rows. The others are pooled.

    `advance` is called after each of up to STAGES stages. `quick` suits a caller that fits many.
    """
    random = np.random.default_rng(settings.seed)
    training = replace(
        training, sample_weight=training.sample_weight / training.sample_weight.max()
    )
    if training.groups is not None and not np.ptp(training.groups):
        training = replace(training, groups=None)  # Without it, no row would be left.
    if not settings.is_automatic:
        fitted = _textbook_knn(training, settings, random)
        choose = f" {option('k')} sets another." if settings.k is None else ""
        remark(f"Used the textbook kNN, with nothing tuned and k = {fitted[0].k}.{choose}")
        return fitted
    try:
        if _has_lone_classes(training) or _has_countless_topics(training):
            raise auto.NothingToLearnError
        learned = auto.fit_auto(
            training.matrix,
            training.columns,
            training.targets,
            training.n_classes,
            training.sample_weight,
            groups=training.groups,
            random=random,
            device=settings.device,
            advance=advance,
            quick=quick,
        )
    except auto.NothingToLearnError as error:
        is_noise = isinstance(error, auto.OnlyNoiseError)
        knn, rows = _textbook_knn(training, _fallback(training, settings, is_noise), random)
        knn.smoothing = auto.Smoothing() if training.n_classes else None
        return knn, rows
    return _automatic_knn(training, learned, settings.device, random)


def _has_lone_classes(training: TrainingRows) -> bool:
    """Tell whether most rows are alone in their class, so that none could be left out."""
    if not training.n_classes:
        return False
    return int(np.count_nonzero(np.bincount(training.targets) == 1)) > len(training) / 2


def _has_countless_topics(training: TrainingRows) -> bool:
    """Tell whether there are only words or the like, and many rows of classes without a score."""
    if training.columns.n_plain or training.n_classes <= auto.MOST_SCORED_CLASSES:
        return False
    unscored = np.sort(np.bincount(training.targets))[: -auto.MOST_SCORED_CLASSES]
    return bool(unscored.sum() > _MOST_UNSCORED * len(training))


def _fallback(training: TrainingRows, settings: Settings, is_noise: bool) -> Settings:
    """Choose the textbook kNN that serves where nothing was learned, and say so."""
    if _has_lone_classes(training):
        remark("Most classes have one row, so each prediction is the nearest row's class.")
        return replace(settings, k=1)
    if _has_countless_topics(training):
        k = check_k(None, len(training))
        remark(f"With so many classes, used the textbook kNN: k = {k}, weighted by distance.")
        return replace(settings, k=k, weights="distance")
    # A wide vote among small classes would be a tie, which the first class always wins.
    has_small_classes = len(training) <= _FEW_ROWS_A_CLASS * training.n_classes
    has_few_texts = training.columns.composites and len(training) < auto.ROWS_TO_RULE_OUT_WORDS
    if is_noise and not has_small_classes and not has_few_texts:
        k = min(_K_FOR_NOISE, len(training))
        remark(
            "No column predicts the target better than chance would, so used the textbook kNN "
            f"with k = {k}. {option('k')} sets another."
        )
        return replace(settings, k=k)
    k = check_k(None, len(training))
    cause = "too few rows" if is_noise or len(training) < auto.FEWEST_ROWS else "too little variety"
    remark(f"With {cause} to learn from, used the textbook kNN: k = {k}, weighted by distance.")
    return replace(settings, k=k, weights="distance")


def _automatic_knn(
    training: TrainingRows, learned: auto.AutoFit, device: str, random: np.random.Generator
) -> tuple[FittedKnn, np.ndarray]:
    # Errors within a learning sample overstate those of all rows together. Unused rows' do not.
    has_unused = len(learned.unused_rows) >= _FEWEST_UNUSED
    order = learned.unused_rows if has_unused else random.permutation(len(training))
    entries, rows, counts, sample = _entries(training, order)
    points, base_predictions = learned.encoder.transform(entries.matrix)
    index = Index(points, auto.METRIC, device=device)
    knn = _knn(entries, counts, sample, learned.encoder, index, learned.k)
    knn.weighting = learned.kernel
    knn.smoothing = learned.smoothing
    if learned.shrinkage:
        knn.adjuster = Adjuster(
            base_predictions[:, 0].copy(),
            learned.shrinkage,
            learned.log_target,
            auto.LARGEST_LOG_GAP,
        )
    # The out-of-fold search takes k of the tied rows, and so misjudges a vote by all of them.
    if not has_unused and counts is None:
        knn.calibration = _calibration(training, learned)
    return knn, rows


def _textbook_knn(
    training: TrainingRows, settings: Settings, random: np.random.Generator
) -> tuple[FittedKnn, np.ndarray]:
    k = check_k(settings.k, len(training))
    encoder = TextbookEncoder.fit(training.matrix, training.columns, settings)
    entries, rows, counts, sample = _entries(training, random.permutation(len(training)))
    knn = _knn(entries, counts, sample, encoder, encoder.index(entries.matrix, settings), k)
    knn.weighting = settings.weights
    return knn, rows


def _entries(
    training: TrainingRows, order: np.ndarray
) -> tuple[TrainingRows, np.ndarray, np.ndarray | None, RowSample]:
    """Return what `pooled` does, and a sample of the first rows in `order`, which stay single."""
    size = np.clip(_SAMPLE_VALUES // training.matrix.shape[1], _SMALLEST_SAMPLE, _LARGEST_SAMPLE)
    sampled = kept = order[:size]
    if training.n_classes:
        rare = auto.rows_of_rare_classes(training.targets, sampled, order)
        sampled = kept = np.concatenate([sampled, rare])
    else:
        kept = np.concatenate([sampled, suspect_rows(training.targets)])
    entries, rows, counts = pooled(training, kept)
    sample = RowSample(np.searchsorted(rows, sampled), training.matrix[sampled], len(order[:size]))
    return entries, rows, counts, sample


def _knn(
    entries: TrainingRows,
    counts: np.ndarray | None,
    sample: RowSample,
    encoder: TextbookEncoder | auto.LearnedEncoder,
    index: Index,
    k: int,
) -> FittedKnn:
    groups = None if entries.groups is None else np.unique(entries.groups, return_inverse=True)[1]
    return FittedKnn(
        encoder=encoder,
        index=index,
        k=k,
        weighting=None,
        targets=entries.targets,
        n_classes=entries.n_classes,
        never_negative=bool(entries.targets.min() >= 0),
        sample_weight=entries.sample_weight,
        sample=sample,
        matrix=entries.matrix,
        groups=groups,
        counts=counts,
    )


def _calibration(training: TrainingRows, learned: auto.AutoFit) -> Calibration:
    left_out = learned.out_of_fold
    n_queries, k = left_out.rows.shape
    truth = training.targets[left_out.queries]
    errors = np.empty((n_queries, 3))
    step = max(PAIRS_AT_ONCE // max(training.n_classes, 1), 1)
    for start in range(0, n_queries, step):
        some = slice(start, start + step)
        rows = left_out.rows[some].ravel()
        starts = np.arange(0, len(rows) + 1, k)
        distances = left_out.distances[some].ravel()
        vote = Vote(
            Neighbourhoods(left_out.queries[some], starts, rows, distances, np.ones(len(rows))),
            left_out.weights[some].ravel(),
            training.targets[rows],
            left_out.adjustments[some].ravel(),
            training.n_classes,
            base_predictions=left_out.base_predictions[some],
        )
        errors[some] = errors_and_scales(vote, truth[some], learned.smoothing)
    return Calibration.fit(errors, left_out.sample_weight, truth if training.n_classes else None)
