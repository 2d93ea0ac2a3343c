"""Map the automatic model's encoder from format 1, which release 0.1.0 wrote, to format 2.

The literals are constants that 0.1.0 had in its code and not in its files. They must never follow
today's. Values pass through unchecked, since the reader of format 2 checks them.
"""

import numpy as np

from nearkin.tables.formats.fields import Fields, require


def upgrade_learned_encoder(stored: dict[str, object]) -> dict[str, object]:
    """Take the document under `panel.encoder`. Raise ValueError if a part is absent."""
    old = Fields(stored)
    require(old.value("type", str) == "LearnedEncoder", "parts")
    return {
        "extractor": _extractor(old.part("features")),
        "number_scaler": _scaler(old.part("number_scales")),
        "target_encodings": old.unchecked("places"),
        "encoding_scaler": _scaler(old.part("place_scales")),
        "differences": _differences(old.part("differences")),
        "base_model": _base_model(old.part("trend")),
        "prediction_scaler": _scaler(old.part("trend_scales")),
        "column_weights": old.unchecked("weights"),
    }


def _scaler(scales: Fields) -> dict[str, object]:
    return {"knots": scales.unchecked("knots"), "values": scales.unchecked("heights")}


def _extractor(features: Fields) -> dict[str, object]:
    return {
        "expansion": {
            "date_columns": features.unchecked("dates"),
            "gap_columns": features.unchecked("gappy"),
            "binary_columns": features.unchecked("pairs"),
            "days_a_year": 365.2425,
            "epoch_weekday": 3,
            "unseen_binary": 0.5,
        },
        "varying": features.unchecked("varying"),
        "units": features.unchecked("units"),
        "size_limit": 1e100,
        "medians": features.unchecked("medians"),
        "imputer": _imputer(features.part("guesser")) if features.has("guesser") else None,
        "category_columns": features.unchecked("categories"),
        "recodings": features.unchecked("recodings"),
    }


def _imputer(guesser: Fields) -> dict[str, object]:
    return {
        "scaler": _scaler(guesser.part("scales")),
        "coefficients": guesser.unchecked("slopes"),
        "n_sweeps": 6,
    }


def _differences(differences: Fields) -> dict[str, object]:
    return {
        "pairs": differences.unchecked("pairs"),
        "factors": differences.unchecked("factors"),
        "decimals": 4,
        "scaler": _scaler(differences.part("scales")),
    }


def _base_model(trend: Fields) -> dict[str, object]:
    curves = trend.part("curves")
    rules = trend.part("rules")
    return {
        "splines": {
            "features": curves.unchecked("columns"),
            "knots": curves.unchecked("knots"),
            "coefficients": curves.unchecked("heights"),
        },
        "spline_share": trend.unchecked("curve_share"),
        "spline_scaler": _scaler(trend.part("curve_scales")),
        "boosters": [
            {
                "features": rules.unchecked("columns"),
                "thresholds": rules.unchecked("thresholds"),
                "leaf_values": rules.unchecked("steps"),
                "initial": np.zeros(1),
                "share": 1.0,
            }
        ],
        "kernel_ridge": _kernel_ridge(trend.part("surface")) if trend.has("surface") else None,
        "intercept": trend.unchecked("base"),
        "logistic": False,
    }


def _kernel_ridge(surface: Fields) -> dict[str, object]:
    return {
        "kernel": "matern_3_2",
        "projection": surface.unchecked("axes"),
        "landmarks": surface.unchecked("landmarks"),
        "coefficients": surface.unchecked("heights"),
    }
