"""Slow, obvious references. Nothing here comes from the package."""

import numpy as np


def _ratio(above, below):
    return np.where(above == 0, 0.0, above / np.where(above == 0, 1, below))


def _cosine(a, b):
    a, b = (x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-300) for x in (a, b))
    one_is_zero = a.any(-1) != b.any(-1)
    return np.where(one_is_zero, 1.0, ((a - b) ** 2).sum(-1) / 2)


def _haversine(a, b):
    half = np.sin((a - b) / 2) ** 2
    return 2 * np.arcsin(
        np.sqrt(half[..., 0] + np.cos(a[..., 0]) * np.cos(b[..., 0]) * half[..., 1])
    )


def _nan_euclidean(a, b):
    return np.sqrt(np.nansum((a - b) ** 2, -1) * a.shape[-1] / (~np.isnan(a - b)).sum(-1))


def _minkowski(a, b, p=2, w=1.0):
    if p == np.inf:
        return (np.abs(a - b) * (np.asarray(w) > 0)).max(-1)
    return (w * np.abs(a - b) ** p).sum(-1) ** (1 / p)


def _mixed(a, b, levels, p=2):
    return (np.where(np.asarray(levels) > 0, 2.0 * (a != b), np.abs(a - b) ** p)).sum(-1) ** (1 / p)


def _on_counts(fraction):
    def formula(a, b):
        a, b = a != 0, b != 0
        return _ratio(*fraction(*((x & y).sum(-1) for x in (a, ~a) for y in (b, ~b))))

    return formula


FORMULAS = {
    "euclidean": lambda a, b: np.sqrt(((a - b) ** 2).sum(-1)),
    "sqeuclidean": lambda a, b: ((a - b) ** 2).sum(-1),
    "manhattan": lambda a, b: np.abs(a - b).sum(-1),
    "chebyshev": lambda a, b: np.abs(a - b).max(-1),
    "minkowski": _minkowski,
    "mixed": _mixed,
    "seuclidean": lambda a, b, V: np.sqrt(((a - b) ** 2 / V).sum(-1)),
    "mahalanobis": lambda a, b, VI: np.sqrt((((a - b) @ VI) * (a - b)).sum(-1)),
    "cosine": _cosine,
    "correlation": lambda a, b: _cosine(*(x - x.mean(-1, keepdims=True) for x in (a, b))),
    "dot": lambda a, b: -(a * b).sum(-1),
    "haversine": _haversine,
    "hamming": lambda a, b: (a != b).mean(-1),
    "nan_euclidean": _nan_euclidean,
    "braycurtis": lambda a, b: _ratio(np.abs(a - b).sum(-1), (np.abs(a) + np.abs(b)).sum(-1)),
    "canberra": lambda a, b: _ratio(np.abs(a - b), np.abs(a) + np.abs(b)).sum(-1),
    "dice": _on_counts(lambda tt, tf, ft, ff: (tf + ft, 2 * tt + tf + ft)),
    "jaccard": _on_counts(lambda tt, tf, ft, ff: (tf + ft, tt + tf + ft)),
    "rogerstanimoto": _on_counts(lambda tt, tf, ft, ff: (2 * (tf + ft), tt + ff + 2 * (tf + ft))),
    "russellrao": _on_counts(lambda tt, tf, ft, ff: (tf + ft + ff, tt + tf + ft + ff)),
    "sokalmichener": _on_counts(lambda tt, tf, ft, ff: (2 * (tf + ft), tt + ff + 2 * (tf + ft))),
    "sokalsneath": _on_counts(lambda tt, tf, ft, ff: (2 * (tf + ft), tt + 2 * (tf + ft))),
    "yule": _on_counts(lambda tt, tf, ft, ff: (2 * tf * ft, tt * ff + tf * ft)),
}


def distances(queries, points, metric="euclidean", **options):
    points = np.asarray(points, dtype=np.float64)
    with np.errstate(invalid="ignore"):
        rows = [
            FORMULAS[metric](query[None], points, **options) for query in np.asarray(queries, float)
        ]
    return np.array(rows)


def nearest(matrix, k, skip_own=False):
    """The k least of each row of a distance matrix, by (distance, column)."""
    order = np.argsort(matrix, axis=1, kind="stable")
    if skip_own:
        order = order[order != np.arange(len(order))[:, None]].reshape(len(order), -1)
    return np.take_along_axis(matrix, order[:, :k], axis=1), order[:, :k]


def within(matrix, radius, skip_own=False):
    """For each row of a distance matrix, its sorted (distance, column) pairs up to the radius."""
    return [
        sorted((row[j], j) for j in np.flatnonzero(row <= limit) if not (skip_own and i == j))
        for i, (row, limit) in enumerate(
            zip(matrix, np.broadcast_to(radius, len(matrix)), strict=True)
        )
    ]
