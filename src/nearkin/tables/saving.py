"""Turn a table model into an archive's document, and back.

Each part is stored under its class and field names, so those names are the file format: to change
one, raise the format's number and convert older documents here.
"""

from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
import polars as pl
from scipy import sparse

from nearkin.archive.container import FilePath, damaged, write_archive
from nearkin.messages import option
from nearkin.search import Index
from nearkin.tables.model import Model

_SERIES_TYPES = {
    dtype.__name__: dtype
    for dtype in (
        *(pl.String, pl.Boolean, pl.Float32, pl.Float64, pl.Decimal),
        *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128),
        *(pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
        *(pl.Date, pl.Datetime, pl.Duration, pl.Time),
    )
}
_TYPE_SETTINGS = ("time_unit", "time_zone", "precision", "scale")


def save_model(path: FilePath, settings: dict[str, Any], model: Model) -> None:
    if callable(settings["weights"]):
        raise ValueError(
            "A weights function cannot be saved, since the file holds no code. "
            f"Fit with named weights, such as {option('weights', 'distance')}."
        )
    plain = {
        name: value if np.ndim(value) == 0 else list(value)
        for name, value in settings.items()
        if name != "device"
    }
    write_archive(path, kind_of(model), {"settings": plain, "model": _describe(model)})


def restore_model(path: FilePath, kind: str, document: Any, device: str) -> Model:
    """Rebuild the model of an archive's document, and refuse one that is not sound."""
    try:
        with np.errstate(all="ignore"):
            model = _rebuild(document["model"], Model)
            model.check()
    except (
        ValueError,
        TypeError,
        LookupError,
        ArithmeticError,
        pl.exceptions.PolarsError,
    ) as error:
        raise damaged(path, str(error)) from None
    if kind != kind_of(model):
        raise damaged(path, f"it does not hold a {kind}")
    if device != "cpu":  # Only now, so that a fault of the device is not blamed on the file.
        index = model.panel.index
        model.panel.index = Index(index.points, index.metric, device=device, **index.options)
    return model


def kind_of(model: Model) -> str:
    return "TableRegressor" if model.classes is None else "TableClassifier"


def _describe(part: Any) -> Any:
    if isinstance(part, list):
        return [_describe(item) for item in part]
    if isinstance(part, pl.Series):
        content = _describe_series(part)
    elif isinstance(part, Index):
        points = part.points
        if sparse.issparse(points):
            points = [points.data, points.indices, points.indptr, points.shape[1]]
        content = {"metric": part.metric, "options": part.options, "points": points}
    elif is_dataclass(part):
        content = {field.name: _describe(getattr(part, field.name)) for field in fields(part)}
    else:
        return part
    return {"type": type(part).__name__, **content}


def _describe_series(series: pl.Series) -> dict[str, Any]:
    dtype, name = series.dtype, series.dtype.base_type().__name__
    if name not in _SERIES_TYPES:
        raise ValueError(f"{series.name!r} holds {dtype}, which cannot be saved. Make it text.")
    values = series.cast(pl.String) if dtype == pl.Decimal else series.to_physical()
    settings = {key: getattr(dtype, key) for key in _TYPE_SETTINGS if hasattr(dtype, key)}
    return {"name": series.name, "dtype": name, "settings": settings, "values": values.to_list()}


def _rebuild(stored: Any, expected: Any) -> Any:
    """Build only the types that the fields' annotations allow, never one that a file names."""
    either = get_origin(expected) in (Union, UnionType)
    for allowed in get_args(expected) if either else [expected]:
        if get_origin(allowed) is list and isinstance(stored, list):
            return [_rebuild(item, get_args(allowed)[0]) for item in stored]
        if allowed in (NoneType, bool, int, float, str, np.ndarray) and type(stored) is allowed:
            return stored
        if isinstance(stored, dict) and stored["type"] == getattr(allowed, "__name__", ""):
            if allowed is pl.Series:
                dtype = _SERIES_TYPES[stored["dtype"]](**stored["settings"])
                return pl.Series(stored["name"], stored["values"], strict=False).cast(dtype)
            if allowed is Index:
                return _rebuild_index(stored)
            if is_dataclass(allowed) and isinstance(allowed, type):
                hints = get_type_hints(allowed)
                return allowed(**{name: _rebuild(stored[name], hints[name]) for name in hints})
    raise ValueError(f"it has {type(stored).__name__} in place of {expected}")


def _rebuild_index(stored: Any) -> Index:
    points, options = stored["points"], dict(stored["options"])
    if not isinstance(points, np.ndarray):
        data, columns, starts, width = points
        points = sparse.csr_array((data, columns, starts), shape=(len(starts) - 1, width))
        points.check_format(full_check=True)
    if not options.keys() <= {"levels", "p"}:  # Others, such as `path`, could do harm.
        raise ValueError("its metric has unknown options")
    return Index(points, stored["metric"], **options)
