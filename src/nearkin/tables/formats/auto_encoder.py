"""The automatic model's encoder in format 2. docs/automatic-model.md lists the fields.

The reader checks every shape and every stored index. NumPy would catch most faults later, but
SciPy's sparse arrays, which the splines use, trust their indices.
"""

import numpy as np

from nearkin.schema.matrix import MatrixColumns
from nearkin.tables.auto import LearnedEncoder, Smoothing
from nearkin.tables.auto.base_model.blend import BaseModel
from nearkin.tables.auto.base_model.kernel_ridge import KERNELS, KernelRidge
from nearkin.tables.auto.base_model.splines import SplineBasis, SplineModel
from nearkin.tables.auto.base_model.trees import Booster, ObliviousTrees
from nearkin.tables.auto.preprocessing.differences import Differences
from nearkin.tables.auto.preprocessing.features import Expansion, FeatureExtractor
from nearkin.tables.auto.preprocessing.imputer import GaussianImputer
from nearkin.tables.auto.preprocessing.scaling import Scaler
from nearkin.tables.auto.preprocessing.target_encoding import TargetEncoder
from nearkin.tables.formats.auto_composites import read_composite_features, write_composite_features
from nearkin.tables.formats.fields import Document, Fields, are_indices, require

# What a file may ask for.
_MOST_SWEEPS = 100
_MOST_DECIMALS = 15
_HIGHEST_POWER = 10  # so that no probability underflows
_MOST_DEPTH = 8  # Leaves are numbered in one byte.
_LARGEST_SIZE_LIMIT = 1e150  # so that squares are finite


def write_learned_encoder(encoder: LearnedEncoder) -> Document:
    return {
        "composites": write_composite_features(encoder.composites),
        "extractor": _write_extractor(encoder.extractor),
        "number_scaler": _write_scaler(encoder.number_scaler),
        "target_encodings": encoder.target_encoder.encodings,
        "encoding_scaler": _write_scaler(encoder.encoding_scaler),
        "differences": _write_differences(encoder.differences),
        "base_model": _write_base_model(encoder.base_model),
        "prediction_scaler": _write_scaler(encoder.prediction_scaler),
        "column_weights": encoder.column_weights,
    }


@np.errstate(all="ignore")
def read_learned_encoder(fields: Fields, layout: MatrixColumns) -> LearnedEncoder:
    """Raise ValueError unless the parts fit each other and `layout`."""
    composites = read_composite_features(fields, layout)
    extractor = _read_extractor(fields.part("extractor"), composites.plain_layout)
    n_numbers = len(extractor.varying) + composites.n_numbers
    encodings = fields.arrays("target_encodings", "f", 2)
    require([len(encoding) for encoding in encodings] == extractor.n_codes, "categories")
    n_encodings = sum(encoding.shape[1] for encoding in encodings)
    differences = _read_differences(fields.part("differences"), n_numbers)
    n_features = n_numbers + n_encodings + len(differences)
    require(n_features > 0, "columns")

    base_model = _read_base_model(fields.part("base_model"), extractor, n_numbers, n_features)
    n_outputs = len(base_model.intercept)
    if composites.mixer is not None:
        require(n_outputs <= len(composites.mixer.priors), "classes")
        n_outputs = len(composites.mixer.priors)
    column_weights = fields.array("column_weights", "f", 1)
    require(len(column_weights) == n_features + n_outputs, "column weights")
    encoder = LearnedEncoder(
        composites=composites,
        extractor=extractor,
        number_scaler=_read_scaler(fields.part("number_scaler"), n_numbers),
        target_encoder=TargetEncoder(encodings),
        encoding_scaler=_read_scaler(fields.part("encoding_scaler"), n_encodings),
        differences=differences,
        base_model=base_model,
        prediction_scaler=_read_scaler(fields.part("prediction_scaler"), n_outputs),
        column_weights=column_weights,
    )

    # Finite parts can still overflow together.
    unknown_row = np.full((1, layout.n_plain + len(layout.composites)), np.nan)
    unknown_row[0, layout.n_numbers : layout.n_plain] = layout.n_labels
    point, prediction = encoder.transform(unknown_row)
    require(np.isfinite(point).all() and np.isfinite(prediction).all(), "predictions")
    return encoder


def write_smoothing(smoothing: Smoothing) -> Document:
    return {
        "k": smoothing.k,
        "prior": smoothing.prior,
        "power": smoothing.power,
        "base_share": smoothing.base_share,
        "output_classes": smoothing.output_classes,
    }


def read_smoothing(fields: Fields, n_classes: int, encoder: object) -> Smoothing:
    n_outputs = len(encoder.prediction_scaler) if isinstance(encoder, LearnedEncoder) else 0
    smoothing = Smoothing(
        k=fields.value("k", int),
        prior=fields.value("prior", float),
        power=fields.value("power", float),
        base_share=fields.value("base_share", float),
        output_classes=_read_indices(fields, "output_classes", n_classes),
    )
    require(1 <= smoothing.k < 1e9 and 1e-9 < smoothing.prior < 1e6, "probabilities")
    require(
        0 < smoothing.power <= _HIGHEST_POWER and 0 <= smoothing.base_share <= 1, "probabilities"
    )
    require(not smoothing.base_share or len(smoothing.output_classes) == n_outputs, "probabilities")
    return smoothing


def _read_indices(fields: Fields, name: str, limit: int, *, ndim: int = 1) -> np.ndarray:
    indices = fields.array(name, "i", ndim).astype(np.int64)
    require(are_indices(indices, limit), name)
    return indices


def _write_scaler(scaler: Scaler) -> Document:
    return {"knots": scaler.knots, "values": scaler.values}


def _read_scaler(fields: Fields, n_features: int) -> Scaler:
    knots = fields.arrays("knots", "f", 1)
    values = fields.arrays("values", "f", 1)
    lengths = list(map(len, knots))
    require(len(knots) == n_features and all(lengths), "scales")
    require(list(map(len, values)) == lengths, "scales")
    return Scaler(knots, values)


def _write_extractor(extractor: FeatureExtractor) -> Document:
    return {
        "expansion": _write_expansion(extractor.expansion),
        "varying": extractor.varying,
        "units": extractor.units,
        "size_limit": extractor.size_limit,
        "medians": extractor.medians,
        "imputer": None if extractor.imputer is None else _write_imputer(extractor.imputer),
        "category_columns": extractor.category_columns,
        "recodings": extractor.recodings,
    }


def _read_extractor(fields: Fields, layout: MatrixColumns) -> FeatureExtractor:
    expansion = _read_expansion(fields.part("expansion"), layout)
    varying = _read_indices(fields, "varying", expansion.n_features)
    units = fields.array("units", "f", 1)
    medians = fields.array("medians", "f", 1)
    size_limit = fields.value("size_limit", float)
    require(len(units) == len(medians) == len(varying) and (units > 0).all(), "columns")
    require(1 <= size_limit <= _LARGEST_SIZE_LIMIT, "columns")
    imputer = _read_imputer(fields.part("imputer"), len(varying)) if fields.has("imputer") else None

    columns = _read_category_columns(fields, "category_columns", layout)
    recodings = [codes.astype(np.int64) for codes in fields.arrays("recodings", "i", 1)]
    with_unseen = [layout.n_labels[column - layout.n_numbers] + 1 for column in columns]
    require(list(map(len, recodings)) == with_unseen, "categories")
    require(all(are_indices(codes, int(codes[-1]) + 1) for codes in recodings), "categories")
    return FeatureExtractor(
        expansion=expansion,
        varying=varying,
        units=units,
        size_limit=size_limit,
        medians=medians,
        imputer=imputer,
        category_columns=columns,
        recodings=recodings,
    )


def _read_category_columns(fields: Fields, name: str, layout: MatrixColumns) -> np.ndarray:
    columns = _read_indices(fields, name, layout.n_numbers + len(layout.n_labels))
    require((columns >= layout.n_numbers).all(), "categories")
    return columns


def _write_expansion(expansion: Expansion) -> Document:
    return {
        "date_columns": expansion.date_columns,
        "gap_columns": expansion.gap_columns,
        "binary_columns": expansion.binary_columns,
        "days_a_year": expansion.days_a_year,
        "epoch_weekday": expansion.epoch_weekday,
        "unseen_binary": expansion.unseen_binary,
    }


def _read_expansion(fields: Fields, layout: MatrixColumns) -> Expansion:
    expansion = Expansion(
        n_numbers=layout.n_numbers,
        date_columns=_read_indices(fields, "date_columns", layout.n_numbers),
        gap_columns=_read_indices(fields, "gap_columns", layout.n_numbers),
        binary_columns=_read_category_columns(fields, "binary_columns", layout),
        days_a_year=fields.value("days_a_year", float),
        epoch_weekday=fields.value("epoch_weekday", int),
        unseen_binary=fields.value("unseen_binary", float),
    )
    require(expansion.days_a_year >= 1 and 0 <= expansion.epoch_weekday < 7, "dates")
    require(0 <= expansion.unseen_binary <= 1, "categories")
    return expansion


def _write_imputer(imputer: GaussianImputer) -> Document:
    return {
        "scaler": _write_scaler(imputer.scaler),
        "coefficients": imputer.coefficients,
        "n_sweeps": imputer.n_sweeps,
    }


def _read_imputer(fields: Fields, n_numbers: int) -> GaussianImputer:
    coefficients = fields.array("coefficients", "f", 2)
    n_sweeps = fields.value("n_sweeps", int)
    require(n_numbers > 0 and coefficients.shape == (n_numbers, n_numbers), "guesses for gaps")
    require(0 <= n_sweeps <= _MOST_SWEEPS, "guesses for gaps")
    return GaussianImputer(_read_scaler(fields.part("scaler"), n_numbers), coefficients, n_sweeps)


def _write_differences(differences: Differences) -> Document:
    return {
        "pairs": differences.pairs,
        "factors": differences.factors,
        "decimals": differences.decimals,
        "scaler": _write_scaler(differences.scaler),
    }


def _read_differences(fields: Fields, n_numbers: int) -> Differences:
    pairs = _read_indices(fields, "pairs", n_numbers, ndim=2)
    factors = fields.array("factors", "f", 2)
    decimals = fields.value("decimals", int)
    require(len(pairs) == 2 and factors.shape == pairs.shape, "differences")
    require(0 <= decimals <= _MOST_DECIMALS, "differences")
    scaler = _read_scaler(fields.part("scaler"), pairs.shape[1])
    return Differences(pairs, factors, decimals, scaler)


def _write_base_model(model: BaseModel) -> Document:
    ridge = model.kernel_ridge
    return {
        "splines": _write_splines(model.splines),
        "spline_share": model.spline_share,
        "spline_scaler": _write_scaler(model.spline_scaler),
        "boosters": [_write_booster(booster) for booster in model.boosters],
        "kernel_ridge": None if ridge is None else _write_kernel_ridge(ridge),
        "intercept": model.intercept,
        "logistic": model.logistic,
    }


def _read_base_model(
    fields: Fields, extractor: FeatureExtractor, n_numbers: int, n_features: int
) -> BaseModel:
    intercept = fields.array("intercept", "f", 1)
    n_outputs = len(intercept)
    require(n_outputs > 0, "outputs")
    kernel_ridge = None
    if fields.has("kernel_ridge"):
        kernel_ridge = _read_kernel_ridge(fields.part("kernel_ridge"), n_features, n_outputs)
    return BaseModel(
        splines=_read_splines(fields.part("splines"), extractor, n_numbers, n_outputs),
        spline_share=fields.value("spline_share", float),
        spline_scaler=_read_scaler(fields.part("spline_scaler"), n_outputs),
        boosters=[
            _read_booster(part, n_features + n_outputs, n_outputs)
            for part in fields.parts("boosters")
        ],
        kernel_ridge=kernel_ridge,
        intercept=intercept,
        logistic=fields.value("logistic", bool),
    )


def _write_splines(splines: SplineModel) -> Document:
    return {
        "features": splines.basis.features,
        "knots": splines.basis.knots,
        "coefficients": splines.coefficients,
    }


def _read_splines(
    fields: Fields, extractor: FeatureExtractor, n_numbers: int, n_outputs: int
) -> SplineModel:
    features = _read_indices(fields, "features", n_numbers)
    knots = fields.arrays("knots", "f", 1)
    require(len(knots) == len(features) and all(map(_can_interpolate, knots)), "splines")
    basis = SplineBasis(features, knots, extractor.n_codes)
    coefficients = fields.array("coefficients", "f", 2).astype(np.float64, copy=False)
    require(coefficients.shape == (basis.size, n_outputs), "splines")
    return SplineModel(basis, coefficients)


def _can_interpolate(knots: np.ndarray) -> bool:
    """A position among the knots becomes an index, so it must never be NaN."""
    widths = np.diff(knots)
    are_sound = (widths > 0) & np.isfinite(widths) & np.isfinite(1 / widths)
    return len(knots) > 1 and bool(are_sound.all())


def _write_booster(booster: Booster) -> Document:
    return {
        "features": booster.trees.features,
        "thresholds": booster.trees.thresholds,
        "leaf_values": booster.trees.leaf_values,
        "initial": booster.initial,
        "share": booster.share,
    }


def _read_booster(fields: Fields, n_inputs: int, n_outputs: int) -> Booster:
    initial = fields.array("initial", "f", 1)
    require(len(initial) in (1, n_outputs), "trees")  # Format 1 has one 0 for all outputs.
    return Booster(
        trees=_read_trees(fields, n_inputs, n_outputs),
        initial=initial,
        share=fields.value("share", float),
    )


def _read_trees(fields: Fields, n_inputs: int, n_outputs: int) -> ObliviousTrees:
    features = _read_indices(fields, "features", n_inputs, ndim=2)
    thresholds = fields.array("thresholds", "f", 2)
    leaf_values = fields.array("leaf_values", "f", 3)
    n_trees, depth = features.shape
    require(1 <= depth <= _MOST_DEPTH and thresholds.shape == features.shape, "trees")
    require(leaf_values.shape == (n_trees, 2**depth, n_outputs), "trees")
    return ObliviousTrees(features, thresholds, leaf_values)


def _write_kernel_ridge(model: KernelRidge) -> Document:
    return {
        "kernel": model.kernel,
        "projection": model.projection,
        "landmarks": model.landmarks,
        "coefficients": model.coefficients,
    }


def _read_kernel_ridge(fields: Fields, n_features: int, n_outputs: int) -> KernelRidge:
    model = KernelRidge(
        kernel=fields.value("kernel", str),
        projection=fields.array("projection", "f", 2),
        landmarks=fields.array("landmarks", "f", 2),
        coefficients=fields.array("coefficients", "f", 2),
    )
    n_axes, n_used = model.projection.shape
    require(model.kernel in KERNELS and 0 < n_used <= n_features, "landmarks")
    require(model.landmarks.size and model.landmarks.shape[1] == n_axes, "landmarks")
    require(model.coefficients.shape == (n_outputs, len(model.landmarks)), "landmarks")
    return model
