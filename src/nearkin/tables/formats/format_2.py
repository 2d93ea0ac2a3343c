"""A table model in format 2: its settings, schema and target. `knn.py` has the fitted kNN."""

import numpy as np
import polars as pl

from nearkin.messages import check_choice
from nearkin.schema.columns import (
    GAP_LABEL,
    KINDS,
    LABEL_KINDS,
    QUANTITY_KINDS,
    Column,
    Schema,
)
from nearkin.schema.matrix import MatrixColumns
from nearkin.schema.names import distinct_names
from nearkin.schema.roles import ColumnNames, Roles
from nearkin.schema.target import Target
from nearkin.tables.formats.fields import Document, Fields, require
from nearkin.tables.formats.knn import read_knn, write_knn
from nearkin.tables.formats.uncertainty import (
    read_forecast,
    read_ranges,
    write_forecast,
    write_ranges,
)
from nearkin.tables.model import TableModel
from nearkin.tables.settings import Settings
from nearkin.tables.threshold import class_number, class_thresholds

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


def write_model(model: TableModel) -> Document:
    classes = model.target.classes
    return {
        "settings": _write_settings(model.settings, model.target),
        "schema": {
            "columns": [_write_column(column) for column in model.schema.columns.values()],
            "decimal": model.schema.decimal,
            "dates": model.schema.dates,
        },
        "roles": {
            "numbers": model.roles.numbers,
            "categories": model.roles.categories,
            "words": model.roles.words,
            "tags": model.roles.tags,
            "embeddings": model.roles.embeddings,
            "identifiers": model.roles.identifiers,
            "place": None if model.roles.place is None else list(model.roles.place),
        },
        "target": {
            "name": model.target_name,
            "classes": None if classes is None else _write_series(classes),
            "unit": model.target.unit,
        },
        "rows": model.rows,
        "row_names": None if model.row_names is None else _write_series(model.row_names),
        "knn": write_knn(model.knn),
        "ranges": None if model.ranges is None else write_ranges(model.ranges),
        "forecast": None if model.forecast is None else write_forecast(model.forecast),
    }


def read_model(fields: Fields) -> TableModel:
    """Raise ValueError unless the parts fit together."""
    schema = _read_schema(fields.part("schema"))
    roles = _read_roles(fields.part("roles"), schema)
    target = _read_target(fields.part("target"))
    target_name = fields.part("target").optional("name", str)
    require(target_name is None or target_name in {*schema.names} - {*roles.used}, "columns")
    knn = read_knn(fields.part("knn"), MatrixColumns.of(schema, roles), target.n_classes)
    rows = fields.array("rows", "i", 1)
    row_names = _read_series(fields.part("row_names")) if fields.has("row_names") else None
    require(
        len(rows) == len(knn.targets) or (knn.counts is not None and len(rows) < len(knn.targets)),
        "rows",
    )
    require(row_names is None or len(row_names) == len(rows), "identifiers")
    ranges = (
        read_ranges(fields.part("ranges"), len(roles.numbers)) if fields.has("ranges") else None
    )
    forecast = None
    if fields.has("forecast"):
        forecast = read_forecast(fields.part("forecast"), target.n_classes)
        require(schema[forecast.column].kind in QUANTITY_KINDS, "columns")
    settings = _read_settings(fields.part("settings"), target)
    return TableModel(
        settings, schema, roles, target_name, target, knn, rows, row_names, ranges, forecast
    )


def _write_settings(settings: Settings, target: Target) -> Document:
    def names(given: ColumnNames) -> object:
        return given if given is None or isinstance(given, str) else list(map(str, np.ravel(given)))

    return {
        "k": settings.k,
        "metric": settings.metric,
        "weights": settings.weights,
        "scale": settings.scale,
        "missing": settings.missing,
        "columns": names(settings.columns),
        "ignore": names(settings.ignore),
        "id": None if settings.id is None else str(settings.id),
        "types": [
            {"column": str(name), "type": kind} for name, kind in (settings.types or {}).items()
        ],
        "place": "none" if settings.place is False else names(settings.place),
        "group": None if settings.group is None else str(settings.group),
        "time": None if settings.time is None else str(settings.time),
        "threshold": [
            {"class": class_number(label, target, "threshold"), "probability": float(probability)}
            for label, probability in (settings.threshold or {}).items()
        ],
        "seed": settings.seed,
    }


def _read_settings(fields: Fields, target: Target) -> Settings:
    def names(key: str) -> ColumnNames:
        is_list = isinstance(fields.unchecked(key), list)
        return fields.values(key, str) if is_list else fields.optional(key, str)

    threshold = {}
    for part in fields.parts("threshold"):
        label = target.decode(np.array([part.value("class", int)]))[0]
        threshold[label] = part.value("probability", float)
    class_thresholds(threshold, target)
    types = fields.parts("types") if fields.has("types") else []
    return Settings(
        k=fields.optional("k", int),
        metric=fields.optional("metric", str),
        weights=fields.optional("weights", str),
        scale=fields.optional("scale", str),
        missing=fields.optional("missing", str) or "mean",
        columns=names("columns"),
        ignore=names("ignore"),
        id=fields.optional("id", str),
        types={part.value("column", str): part.value("type", str) for part in types} or None,
        place=names("place"),
        group=fields.optional("group", str),
        time=fields.optional("time", str),
        threshold=threshold or None,
        seed=fields.value("seed", int),
    )


def _write_column(column: Column) -> Document:
    return {
        "name": column.name,
        "kind": column.kind,
        "gaps": list(column.gaps),
        "true": column.words.get(True),
        "false": column.words.get(False),
        "unit": column.unit,
        "zero": column.zero,
        "zone": column.zone,
        "pivot": column.pivot,
        "labels": None if column.labels is None else column.labels.to_list(),
        "separator": column.separator,
        "vectors": column.vectors,
    }


def _read_column(fields: Fields) -> Column:
    kind = fields.unchecked("kind")
    require(kind in KINDS, "columns")
    words = {True: fields.optional("true", str), False: fields.optional("false", str)}
    pivot = fields.optional("pivot", int)
    require(pivot is None or 0 <= pivot < 100, "columns")
    labels = None
    if fields.has("labels"):
        labels = pl.Series(fields.values("labels", str), dtype=pl.String)
        require(
            kind in (*LABEL_KINDS, "ordered", "words", "tags") and labels.is_unique().all(),
            "labels",
        )
        require(kind == "ordered" or GAP_LABEL not in labels[1:], "labels")
    return Column(
        name=fields.value("name", str),
        kind=kind,
        gaps=tuple(fields.values("gaps", str)),
        words={truth: word for truth, word in words.items() if word is not None},
        unit=fields.optional("unit", str),
        zero=fields.optional("zero", str),
        zone=fields.optional("zone", str),
        pivot=pivot,
        labels=labels,
        separator=fields.optional("separator", str),
        vectors=fields.array("vectors", "f", 2) if fields.has("vectors") else None,
    )


def _read_schema(fields: Fields) -> Schema:
    columns = [_read_column(part) for part in fields.parts("columns")]
    names = [column.name for column in columns]
    require(distinct_names(names) == names, "columns")
    decimal = fields.optional("decimal", str)
    dates = fields.optional("dates", str)
    check_choice("decimal", decimal, (".", ","))
    check_choice("dates", dates, ("dmy", "mdy"))
    return Schema(dict(zip(names, columns, strict=True)), decimal, dates)


def _read_roles(fields: Fields, schema: Schema) -> Roles:
    roles = Roles(
        fields.values("numbers", str),
        fields.values("categories", str),
        fields.values("identifiers", str),
    )
    if fields.has("words"):
        roles.words = fields.values("words", str)
        roles.tags = fields.values("tags", str)
        roles.embeddings = fields.values("embeddings", str)
    if fields.has("place"):
        latitude, longitude = fields.values("place", str)
        require(latitude != longitude and {latitude, longitude} <= {*roles.numbers}, "columns")
        roles.place = latitude, longitude
    require(0 < len(roles.used) == len({*roles.used}), "columns")
    require({*roles.used, *roles.identifiers} <= {*schema.names}, "columns")
    require(all(schema[name].kind in QUANTITY_KINDS for name in roles.numbers), "columns")
    require(all(schema[name].kind in LABEL_KINDS for name in roles.categories), "columns")
    labelled = roles.categories + [n for n in roles.numbers if schema[n].kind == "ordered"]
    require(all(len(schema.labels(name)) for name in labelled), "labels")
    for name, kind in roles.composite_kinds.items():
        cells = schema[name].vectors if kind == "embedding" else schema[name].labels
        require(schema[name].kind == kind and cells is not None, "columns")
    return roles


def _read_target(fields: Fields) -> Target:
    classes = _read_series(fields.part("classes")) if fields.has("classes") else None
    unit = fields.value("unit", float)
    require(unit > 0, "targets")
    require(classes is None or 0 < len(classes) == classes.drop_nulls().n_unique(), "classes")
    return Target(classes, unit)


def _write_series(series: pl.Series) -> Document:
    dtype = series.dtype
    name = dtype.base_type().__name__
    if name not in _SERIES_TYPES:
        raise ValueError(f"{series.name!r} holds {dtype}, which cannot be saved. Make it text.")
    values = series.cast(pl.String) if dtype == pl.Decimal else series.to_physical()
    settings = {key: getattr(dtype, key) for key in _TYPE_SETTINGS if hasattr(dtype, key)}
    return {"name": series.name, "dtype": name, "settings": settings, "values": values.to_list()}


def _read_series(fields: Fields) -> pl.Series:
    dtype = _SERIES_TYPES[fields.value("dtype", str)](**fields.unchecked("settings"))
    values = fields.unchecked("values")
    require(isinstance(values, list), "values")
    return pl.Series(fields.value("name", str), values, strict=False).cast(dtype)
