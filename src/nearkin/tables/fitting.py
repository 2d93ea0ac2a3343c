"""Fit a kNN to a matrix: the automatic one, or the textbook one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from nearkin.messages import option, remark
from nearkin.schema.matrix import MatrixColumns
from nearkin.search import Index
from nearkin.tables import auto
from nearkin.tables.conformal import Calibration, errors_and_scales
from nearkin.tables.knn import Adjuster, FittedKnn, RowSample
from nearkin.tables.settings import Settings, check_k
from nearkin.tables.textbook import TextbookEncoder
from nearkin.tables.vote import Vote
from nearkin.voting.ties import Neighbourhoods

STAGES = auto.STAGES + 1  # The last is indexing.
_LARGEST_SAMPLE, _SMALLEST_SAMPLE, _SAMPLE_VALUES = 3000, 500, 200_000
_FEWEST_UNUSED = 2000
_K_FOR_NOISE = 128
_MOST_COPIES = 1e100  # so that their sums are finite


@dataclass(frozen=True)
class TrainingRows:
    matrix: np.ndarray
    columns: MatrixColumns
    targets: np.ndarray  # class numbers, or values of about unit size
    n_classes: int  # 0 in regression
    sample_weight: np.ndarray

    def __len__(self) -> int:
        return len(self.matrix)


def fit_knn(
    training: TrainingRows, settings: Settings, advance: Callable[[], object] = lambda: None
) -> FittedKnn:
    """`advance` is called after each of up to STAGES stages."""
    random = np.random.default_rng(settings.seed)
    weights = training.sample_weight
    training = replace(training, sample_weight=weights / weights.max())
    if not settings.is_automatic:
        # A light row still takes a whole place, so k rows are always enough.
        counts = weights.clip(1, _MOST_COPIES) if weights.max() > 1 else None
        knn = _textbook_knn(training, settings, random, counts)
        choose = f" {option('k')} sets another." if settings.k is None else ""
        remark(f"Used the textbook kNN, with nothing tuned and k = {knn.k}.{choose}")
        return knn
    try:
        learned = auto.fit_auto(
            training.matrix,
            training.columns,
            training.targets,
            training.n_classes,
            training.sample_weight,
            random=random,
            device=settings.device,
            advance=advance,
        )
    except auto.OnlyNoiseError:
        settings = replace(settings, k=min(_K_FOR_NOISE, len(training)))
        remark(
            "No column predicts the target better than chance would, so used the textbook kNN "
            f"with k = {settings.k}. {option('k')} sets another."
        )
    except auto.NothingToLearnError:
        settings = replace(settings, k=check_k(None, len(training)), weights="distance")
        cause = "too few rows" if len(training) < auto.FEWEST_ROWS else "too little variety"
        remark(
            f"With {cause} to learn from, used the textbook kNN: k = {settings.k}, "
            "weighted by distance."
        )
    else:
        return _automatic_knn(training, learned, settings.device, random)
    return _textbook_knn(training, settings, random)


def _automatic_knn(
    training: TrainingRows, learned: auto.AutoFit, device: str, random: np.random.Generator
) -> FittedKnn:
    points, base_predictions = learned.encoder.transform(training.matrix)
    adjuster = None
    if learned.shrinkage:
        adjuster = Adjuster(
            base_predictions[:, 0].copy(),
            learned.shrinkage,
            learned.log_target,
            auto.LARGEST_LOG_GAP,
        )
    # Errors within a learning sample overstate those of all rows together. Unused rows' do not.
    if len(learned.unused_rows) >= _FEWEST_UNUSED:
        sampled, calibration = learned.unused_rows[:_LARGEST_SAMPLE], None
    else:
        sampled, calibration = (
            _sample(training, random),
            _calibration(training, learned.out_of_fold),
        )
    return FittedKnn(
        encoder=learned.encoder,
        index=Index(points, auto.METRIC, device=device),
        k=learned.k,
        weighting=learned.kernel,
        targets=training.targets,
        n_classes=training.n_classes,
        never_negative=bool(training.targets.min() >= 0),
        sample_weight=training.sample_weight,
        sample=RowSample(sampled, training.matrix[sampled]),
        adjuster=adjuster,
        smoothing=learned.smoothing,
        calibration=calibration,
    )


def _textbook_knn(
    training: TrainingRows,
    settings: Settings,
    random: np.random.Generator,
    counts: np.ndarray | None = None,
) -> FittedKnn:
    encoder = TextbookEncoder.fit(training.matrix, training.columns, settings, counts)
    sampled = _sample(training, random)
    return FittedKnn(
        encoder=encoder,
        index=encoder.index(training.matrix, settings),
        k=check_k(settings.k, len(training)),
        weighting=settings.weights,
        targets=training.targets,
        n_classes=training.n_classes,
        never_negative=bool(training.targets.min() >= 0),
        sample_weight=training.sample_weight,
        sample=RowSample(sampled, training.matrix[sampled]),
        counts=counts,
    )


def _sample(training: TrainingRows, random: np.random.Generator) -> np.ndarray:
    size = np.clip(_SAMPLE_VALUES // training.matrix.shape[1], _SMALLEST_SAMPLE, _LARGEST_SAMPLE)
    return random.choice(len(training), min(len(training), size), replace=False)


def _calibration(training: TrainingRows, left_out: auto.OutOfFold) -> Calibration:
    n_queries, k = left_out.rows.shape
    rows = left_out.rows.ravel()
    starts = np.arange(n_queries + 1) * k
    found = Neighbourhoods(
        left_out.queries, starts, rows, left_out.distances.ravel(), np.ones(len(rows))
    )
    vote = Vote(
        found,
        left_out.weights.ravel(),
        training.targets[rows],
        left_out.adjustments.ravel(),
        training.n_classes,
    )
    errors = errors_and_scales(vote, training.targets[left_out.queries])
    return Calibration.fit(errors, left_out.sample_weight, training.n_classes > 0)
