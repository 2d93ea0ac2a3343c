"""Kinds of data that trouble a nearest-neighbour search, each made by kind(rng, rows, width)."""

import numpy as np


def normal(rng, n, d):
    return rng.normal(size=(n, d))


def uniform(rng, n, d):
    return rng.random((n, d))


def clusters(rng, n, d):
    return normal(rng, 50, d)[rng.integers(0, 50, n)] + 0.01 * normal(rng, n, d)


def low_rank(rng, n, d):
    rank = max(1, min(d // 4, 8))
    return normal(rng, n, rank) @ normal(rng, rank, d)


def heavy_tails(rng, n, d):
    return rng.standard_t(1.5, (n, d))


def outlier(rng, n, d):
    rows = normal(rng, n, d)
    rows[n // 3] = 1e12
    return rows


def mixed_units(rng, n, d):
    return normal(rng, n, d) * np.logspace(-6, 6, d)


def one_hot(rng, n, d):
    levels = min(d, 8)
    columns = [np.eye(levels)[rng.integers(0, levels, n)] for _ in range(-(-d // levels))]
    return np.ascontiguousarray(np.hstack(columns)[:, :d])


def duplicates(rng, n, d):
    return normal(rng, n // 100 + 1, d)[rng.integers(0, n // 100 + 1, n)]


def ordered(rng, n, d):
    rows = normal(rng, n, d)
    return rows[np.argsort(rows[:, 0])]


def whole_numbers(rng, n, d):
    return rng.integers(-2, 3, (n, d)).astype(float)


def offset(rng, n, d):
    return normal(rng, n, d) + 1e9


def huge(rng, n, d):
    return normal(rng, n, d) * 1e200


def tiny(rng, n, d):
    return normal(rng, n, d) * 1e-200


def all_magnitudes(rng, n, d):
    return normal(rng, n, d) * 10.0 ** rng.integers(-200, 201, (n, 1))


def extreme_codes(rng, n, d):
    """Every value at the edge of its range, where integer sums are most likely to overflow."""
    return rng.choice([-1.0, 1.0], (n, 1)) * (1 + 0.01 * normal(rng, n, d))


def curved(rng, n, d):
    """Near a bent surface of six dimensions, as real vectors are."""
    return np.sin(rng.normal(size=(n, 6)) @ rng.normal(size=(6, d)) / 3) + normal(rng, n, d) / 50


EVERYDAY = [
    normal,
    uniform,
    clusters,
    low_rank,
    heavy_tails,
    outlier,
    mixed_units,
    one_hot,
    duplicates,
    ordered,
]
ALL = [*EVERYDAY, whole_numbers, offset, huge, tiny, all_magnitudes, extreme_codes]
