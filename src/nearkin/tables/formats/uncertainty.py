"""What intervals and sets rest on, in format 2."""

import numpy as np

from nearkin.tables.formats.fields import Document, Fields, are_indices, require
from nearkin.tables.uncertainty.conformal import Calibration
from nearkin.tables.uncertainty.forecast import Forecast, ForwardErrors
from nearkin.tables.uncertainty.ranges import Ranges


def write_calibration(calibration: Calibration) -> Document:
    return {
        "nonconformity": calibration.nonconformity,
        "sample_weight": calibration.sample_weight,
        "floor": calibration.floor,
        "classes": calibration.classes,
        "vote_step": calibration.vote_step,
    }


def read_calibration(fields: Fields, n_classes: int) -> Calibration:
    calibration = Calibration(
        nonconformity=fields.array("nonconformity", "f", 1),
        sample_weight=fields.array("sample_weight", "f", 1),
        floor=fields.value("floor", float),
        classes=fields.array("classes", "i", 1) if fields.has("classes") else None,
        vote_step=fields.value("vote_step", float),
    )
    require(len(calibration.nonconformity) == len(calibration.sample_weight), "errors")
    require((np.diff(calibration.nonconformity) >= 0).all(), "errors")
    require(calibration.floor > 0 and 0 < calibration.vote_step < 1, "errors")
    if (classes := calibration.classes) is not None:
        require(len(classes) == len(calibration.nonconformity), "errors")
        require(are_indices(classes, n_classes), "errors")
    return calibration


def write_ranges(ranges: Ranges) -> Document:
    return {
        "low": ranges.low,
        "high": ranges.high,
        "far": ranges.far,
        "slope_margin": ranges.slope_margin,
    }


def read_ranges(fields: Fields, n_numbers: int) -> Ranges:
    ranges = Ranges(
        low=fields.array("low", "f", 1, finite=False),  # NaN for a column of gaps
        high=fields.array("high", "f", 1, finite=False),
        far=fields.value("far", float),
        slope_margin=fields.value("slope_margin", float),
    )
    require(len(ranges.low) == len(ranges.high) == n_numbers, "ranges")
    require(ranges.far >= 0 and 0 <= ranges.slope_margin <= 100, "ranges")
    return ranges


def write_forecast(forecast: Forecast) -> Document:
    errors, calibration = forecast.checked().errors, forecast.calibration
    return {
        "column": forecast.column,
        "last": forecast.last,
        "errors": None if errors is None else _write_forward_errors(errors),
        "calibration": None if calibration is None else write_calibration(calibration),
    }


def read_forecast(fields: Fields, n_classes: int) -> Forecast:
    forecast = Forecast(fields.value("column", str), fields.value("last", float))
    if fields.has("errors"):
        forecast.errors = _read_forward_errors(fields.part("errors"))
    if fields.has("calibration"):
        forecast.calibration = read_calibration(fields.part("calibration"), n_classes)
    return forecast


def _write_forward_errors(errors: ForwardErrors) -> Document:
    return {
        "checks": errors.checks,
        "horizons": errors.horizons,
        "errors": errors.errors,
        "half_widths": errors.half_widths,
        "longest": errors.longest,
        "coverage": errors.coverage,
        "head_start": errors.head_start,
        "late_power": errors.late_power,
        "margin": errors.margin,
    }


def _read_forward_errors(fields: Fields) -> ForwardErrors:
    errors = ForwardErrors(
        checks=fields.array("checks", "i", 1),
        horizons=fields.array("horizons", "f", 1),
        errors=fields.array("errors", "f", 1),
        half_widths=fields.array("half_widths", "f", 1),
        longest=fields.value("longest", float),
        coverage=fields.value("coverage", float),
        head_start=fields.value("head_start", float),
        margin=fields.value("margin", float),
        late_power=fields.value("late_power", float),
    )
    lengths = set(map(len, (errors.checks, errors.horizons, errors.errors, errors.half_widths)))
    require(len(lengths) == 1 and len(errors.checks) and errors.horizons.min() >= 0, "later errors")
    require(errors.longest > 0 and errors.margin > 0 and 0 < errors.coverage < 1, "later errors")
    require(0 < errors.head_start < 1 and 0 < errors.late_power < 4, "later errors")
    return errors
