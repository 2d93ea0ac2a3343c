"""A fitted kNN in format 2.

NumPy checks its own indices, so a trial prediction finds most faults. SciPy's sparse arrays do
not, so whatever ends up in one is checked first.
"""

import numpy as np
from scipy import sparse

from nearkin.schema.matrix import MatrixColumns
from nearkin.search import Index
from nearkin.tables.auto import DistanceKernel, LearnedEncoder
from nearkin.tables.formats.auto_encoder import (
    read_learned_encoder,
    read_smoothing,
    write_learned_encoder,
    write_smoothing,
)
from nearkin.tables.formats.fields import Document, Fields, are_indices, require
from nearkin.tables.formats.textbook_composites import read_composites, write_composite
from nearkin.tables.formats.uncertainty import read_calibration, write_calibration
from nearkin.tables.globe import Globe
from nearkin.tables.knn import Adjuster, FittedKnn, RowSample
from nearkin.tables.textbook import LAYOUTS, TextbookEncoder, indicator_starts
from nearkin.tables.vote import Weighting
from nearkin.voting.weights import WEIGHT_NAMES

_STEEPEST = 20.0  # The kernel's weight falls as at most this power, so that it never underflows.


def write_knn(knn: FittedKnn) -> Document:
    encoder, weighting = knn.encoder, knn.weighting
    is_kernel = isinstance(weighting, DistanceKernel)
    return {
        "textbook_encoder": _write_textbook(encoder)
        if isinstance(encoder, TextbookEncoder)
        else None,
        "learned_encoder": write_learned_encoder(encoder)
        if isinstance(encoder, LearnedEncoder)
        else None,
        "index": _write_index(knn.index),
        "k": knn.k,
        "weights": None if is_kernel else weighting,
        "kernel": _write_kernel(weighting) if isinstance(weighting, DistanceKernel) else None,
        "targets": knn.targets,
        "never_negative": knn.never_negative,
        "sample_weight": knn.sample_weight,
        "matrix": knn.matrix,
        "groups": knn.groups,
        "counts": knn.counts,
        "sample": {
            "rows": knn.sample.rows,
            "matrix": knn.sample.matrix,
            "n_random": knn.sample.n_random,
        },
        "adjuster": None if knn.adjuster is None else _write_adjuster(knn.adjuster),
        "smoothing": None if knn.smoothing is None else write_smoothing(knn.smoothing),
        "calibration": None if knn.calibration is None else write_calibration(knn.calibration),
        "lone_floors": knn.lone_floors,
    }


def read_knn(fields: Fields, columns: MatrixColumns, n_classes: int) -> FittedKnn:
    encoder: TextbookEncoder | LearnedEncoder
    if fields.has("learned_encoder"):
        encoder = read_learned_encoder(fields.part("learned_encoder"), columns)
    else:
        encoder = _read_textbook(fields.part("textbook_encoder"), columns)
    index = _read_index(fields.part("index"))
    n_rows = len(index)
    knn = FittedKnn(
        encoder=encoder,
        index=index,
        k=fields.value("k", int),
        weighting=_read_weighting(fields),
        targets=fields.array("targets", "i" if n_classes else "f", 1),
        n_classes=n_classes,
        never_negative=fields.value("never_negative", bool),
        sample_weight=fields.array("sample_weight", "f", 1),
        sample=_read_sample(fields.part("sample"), columns, n_rows),
        lone_floors=fields.value("lone_floors", float),
    )
    require(knn.lone_floors >= 0, "errors")
    require(len(knn.targets) == len(knn.sample_weight) == n_rows, "rows")
    require(knn.sample_weight.min() > 0, "weights")
    require(not n_classes or are_indices(knn.targets, n_classes), "classes")
    if fields.has("counts"):
        knn.counts = fields.array("counts", "f", 1)
        require(len(knn.counts) == n_rows and knn.counts.min() >= 1, "weights")
    require(
        1 <= knn.k <= (n_rows if knn.counts is None else min(knn.counts.sum(), 2**53)), "weights"
    )
    if fields.has("matrix"):
        knn.matrix = _read_matrix(fields, columns, n_rows)
    if fields.has("groups"):
        knn.groups = fields.array("groups", "i", 1)
        require(len(knn.groups) == n_rows and are_indices(knn.groups, n_rows), "groups")
        require(np.ptp(knn.groups), "groups")
    if fields.has("adjuster"):
        knn.adjuster = _read_adjuster(fields.part("adjuster"), n_rows)
    if fields.has("smoothing"):
        knn.smoothing = read_smoothing(fields.part("smoothing"), n_classes, encoder)
    if fields.has("calibration"):
        knn.calibration = read_calibration(fields.part("calibration"), n_classes)
    require(np.isfinite(knn.predict(knn.sample.matrix[:1])).all(), "predictions")
    return knn


def _write_textbook(encoder: TextbookEncoder) -> Document:
    return {
        "units": encoder.units,
        "means": encoder.means,
        "spreads": encoder.spreads,
        "starts": encoder.starts,
        "layout": encoder.layout,
        "globe": None if encoder.globe is None else _write_globe(encoder.globe),
        "composites": [write_composite(each) for each in encoder.composites],
    }


def _write_globe(globe: Globe) -> Document:
    return {"middle": globe.middle, "mean_up": globe.mean_up, "radius": globe.radius}


def _read_globe(fields: Fields, columns: MatrixColumns) -> Globe:
    middle = fields.array("middle", "f", 1)
    radius = fields.value("radius", float)
    require(columns.place and len(middle) == 2 and radius > 0, "places")
    assert columns.place is not None
    return Globe(columns.place, middle, fields.value("mean_up", float), radius)


def _read_textbook(fields: Fields, columns: MatrixColumns) -> TextbookEncoder:
    encoder = TextbookEncoder(
        units=fields.array("units", "f", 1),
        means=fields.array("means", "f", 1),
        spreads=fields.array("spreads", "f", 1) if fields.has("spreads") else None,
        starts=fields.array("starts", "i", 1),
        layout=fields.value("layout", str),
        globe=_read_globe(fields.part("globe"), columns) if fields.has("globe") else None,
    )
    if columns.composites:
        encoder.composites = read_composites(fields.parts("composites"), columns)
    require(np.array_equal(encoder.starts, indicator_starts(columns)), "categories")
    require(len(encoder.units) == len(encoder.means) == columns.n_numbers, "columns")
    require(encoder.layout in LAYOUTS, "columns")
    return encoder


def _write_index(index: Index) -> Document:
    points = index.points
    stored: Document = {
        "metric": index.metric,
        "levels": index.options.get("levels"),
        "p": index.options.get("p"),
    }
    if isinstance(points, np.ndarray):
        return stored | {"points": points}
    csr = {"values": points.data, "columns": points.indices, "starts": points.indptr}
    return stored | {"sparse_points": csr | {"width": points.shape[1]}}


def _read_index(fields: Fields) -> Index:
    metric = fields.value("metric", str)
    if fields.has("sparse_points"):
        csr = fields.part("sparse_points")
        starts = csr.array("starts", "i", 1)
        parts = csr.array("values", "f", 1), csr.array("columns", "i", 1), starts
        rows = sparse.csr_array(parts, shape=(len(starts) - 1, csr.value("width", int)))
        rows.check_format(full_check=True)
        return Index(rows, metric)
    points = fields.array("points", "f", 2, finite=False)  # The index checks that itself.
    if fields.has("levels"):
        return Index(
            points, metric, levels=fields.array("levels", "f", 1), p=fields.value("p", int)
        )
    return Index(points, metric)


def _write_kernel(kernel: DistanceKernel) -> Document:
    return {"sharpness": kernel.sharpness, "tail": kernel.tail}


def _read_weighting(fields: Fields) -> Weighting:
    if not fields.has("kernel"):
        name = fields.optional("weights", str)
        require(name is None or name in WEIGHT_NAMES, "weights")
        return name
    stored = fields.part("kernel")
    kernel = DistanceKernel(stored.value("sharpness", float), stored.value("tail", float))
    require(kernel.tail >= 1 and 0 <= kernel.sharpness * kernel.tail <= _STEEPEST, "weights")
    return kernel


def _read_sample(fields: Fields, columns: MatrixColumns, n_rows: int) -> RowSample:
    rows = fields.array("rows", "i", 1)
    n_random = fields.value("n_random", int)
    require(0 < n_random <= len(rows) and are_indices(rows, n_rows), "sample rows")
    return RowSample(rows, _read_matrix(fields, columns, len(rows)), n_random)


def _read_matrix(fields: Fields, columns: MatrixColumns, n_rows: int) -> np.ndarray:
    matrix = fields.array("matrix", "f", 2, finite=False)
    require(matrix.shape == (n_rows, len(columns.names)) and not np.isinf(matrix).any(), "values")
    codes = matrix[:, columns.n_numbers : columns.n_plain]
    require(((codes >= 0) & (codes <= columns.n_labels)).all(), "values")
    for cells, composite in zip(matrix.T[columns.n_plain :], columns.composites, strict=True):
        require(are_indices(cells[~np.isnan(cells)], composite.n_known), "values")
    return matrix


def _write_adjuster(adjuster: Adjuster) -> Document:
    return {
        "base_predictions": adjuster.base_predictions,
        "shrinkage": adjuster.shrinkage,
        "log_target": adjuster.log_target,
        "largest_log_gap": adjuster.largest_log_gap,
    }


def _read_adjuster(fields: Fields, n_rows: int) -> Adjuster:
    adjuster = Adjuster(
        base_predictions=fields.array("base_predictions", "f", 1),
        shrinkage=fields.value("shrinkage", float),
        log_target=fields.value("log_target", bool),
        largest_log_gap=fields.value("largest_log_gap", float),
    )
    require(len(adjuster.base_predictions) == n_rows, "rows")
    require(0 <= adjuster.shrinkage <= 1 and 0 <= adjuster.largest_log_gap <= 100, "adjustments")
    return adjuster
