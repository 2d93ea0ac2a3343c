"""The exact distance of each metric: the only code that decides a reported distance.

A row is a span of float64, padded with zeros to a multiple of eight. Column c is summed in lane
c % 8, and `total` folds the lanes in one fixed order, so every machine gets the same bits.
Sums that leave float64's range are taken again, scaled by a power of two.

A metric has up to four functions, all with the signatures below:
  prepare(settings, row, _, width)      changes a row in place before it is measured
  distance(settings, a, b, width)
  embed(settings, row, out, width)      the coordinates in which its filter works
  reach(settings, query, distance, width)
      how far from the query, for the filter, a row can be whose reported distance is this
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numba import types

from nearkin.search.kernels.jit import inline
from nearkin.search.kernels.simd.lanes import (
    Lanes,
    bits,
    convert,
    full,
    greatest,
    lane_numbers,
    load,
    maximum,
    minimum,
    popcount,
    sqrt,
    store,
    total,
    where,
)
from nearkin.search.kernels.simd.spans import Span, SpanType

_ROW = SpanType(types.float64)
ON_ROWS = types.float64(_ROW, _ROW, _ROW, types.intp)
ON_DISTANCE = types.float64(_ROW, _ROW, types.float64, types.intp)
ON_GROUP = types.float64(_ROW, _ROW, _ROW, types.intp, types.intp, _ROW)

# `settings` holds these scalars, then padded rows: weights, column scales, and any matrices.
POWER, STRETCH, DRIFT, VARIANT = range(4)
SCALARS = 8
WEIGHTS, SCALES, MATRICES = range(3)

SMALL_SUM, LARGE_SUM, RESCALE = 2.0**-900, 2.0**1000, 2.0**600
COSINE_SWITCH = 0.25
BOOLEAN_METRICS = (
    "dice", "jaccard", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule",
)  # fmt: skip


@cache
def for_groups(distance: Callable[..., float]) -> Callable[..., float]:
    """A distance function for `count` padded rows in one call, so that their steps overlap."""

    def measure(
        settings: Span, query: Span, rows: Span, count: int, width: int, out: Span
    ) -> float:
        for i in range(count):
            out[i] = distance(settings, query, rows + i * ((width + 7) & -8), width) + 0.0
        return 0.0

    measure.__qualname__ = f"measure_{distance.__name__}"  # It names the symbol and the cache file.
    return measure


@inline
def _setting(settings: Span, row: int, width: int) -> Span:
    return settings + (SCALARS + row * ((width + 7) & -8))


@inline
def _rescue(squares: float) -> float:
    """The factor for the values that brings this sum of their squares into the safe range."""
    if abs(squares) < SMALL_SUM:
        return RESCALE
    return 1.0 if abs(squares) < LARGE_SUM else 1 / RESCALE


@inline
def _squares(a: Span, b: Span, width: int, scale: float) -> float:
    sums = full(0, np.float64, 8)
    for c in range(0, width, 8):
        step = (load(a + c, 8) - load(b + c, 8)) * scale
        sums += step * step
    return total(sums)


@inline
def _products(a: Span, b: Span, width: int, scale: float) -> float:
    sums = full(0, np.float64, 8)
    for c in range(0, width, 8):
        sums += (load(a + c, 8) * scale) * (load(b + c, 8) * scale)
    return total(sums)


@inline
def euclidean(settings: Span, a: Span, b: Span, width: int) -> float:
    squares = _squares(a, b, width, 1.0)
    # Short rows are often measured against themselves, and the branch below would be a surprise.
    identical = (width <= 8) & (bits(load(a, 8) != load(b, 8)) == 0)
    if identical | ((squares >= SMALL_SUM) & (squares < LARGE_SUM)):
        return sqrt(squares)
    return sqrt(_squares(a, b, width, _rescue(squares))) / _rescue(squares)


@inline
def sqeuclidean(settings: Span, a: Span, b: Span, width: int) -> float:
    return _squares(a, b, width, 1.0)


def root_reach(settings: Span, query: Span, distance: float, width: int) -> float:
    """For a distance that is a multiple of the squared Euclidean one, which may underflow."""
    return (distance * settings[STRETCH] + 1e-300) ** 0.5


@inline
def manhattan(settings: Span, a: Span, b: Span, width: int) -> float:
    sums = full(0, np.float64, 8)
    for c in range(0, width, 8):
        sums += abs(load(a + c, 8) - load(b + c, 8))
    return total(sums)


@inline
def chebyshev(settings: Span, a: Span, b: Span, width: int) -> float:
    peaks = full(0, np.float64, 8)
    for c in range(0, width, 8):
        peaks = maximum(abs(load(a + c, 8) - load(b + c, 8)), peaks)
    return greatest(peaks)


@inline
def hamming(settings: Span, a: Span, b: Span, width: int) -> float:
    count = 0
    for c in range(0, width, 8):
        count += popcount(bits(load(a + c, 8) != load(b + c, 8)))
    return count / width


def scaled_reach(settings: Span, query: Span, distance: float, width: int) -> float:
    return distance * settings[STRETCH]


@inline
def dot(settings: Span, a: Span, b: Span, width: int) -> float:
    products = _products(a, b, width, 1.0)
    if abs(products) < np.inf:
        return -products
    return -_products(a, b, width, 1 / RESCALE) * RESCALE * RESCALE


@inline
def _normalise(row: Span, width: int) -> None:
    squares = _products(row, row, width, 1.0)
    scale = _rescue(squares)
    length = sqrt(squares if scale == 1 else _products(row, row, width, scale))
    if length > 0:
        for c in range(0, width, 8):
            store(row + c, load(row + c, 8) * scale / length)


def to_unit(settings: Span, row: Span, _: Span, width: int) -> float:
    _normalise(row, width)
    return 0.0


def to_centred_unit(settings: Span, row: Span, _: Span, width: int) -> float:
    # Measuring from the first value makes a constant row exactly zero.
    scale = _rescue(_products(row, row, width, 1.0))
    origin = row[0] * scale
    for _ in range(2):
        sums = full(0, np.float64, 8)
        for c in range(0, width, 8):
            inside = lane_numbers(np.int64, 8) < width - c
            values = where(inside, load(row + c, 8) * scale - origin, 0.0)
            store(row + c, values)
            sums += values
        origin, scale = total(sums) / width, 1.0
    _normalise(row, width)
    return 0.0


@inline
def cosine(settings: Span, a: Span, b: Span, width: int) -> float:
    # The first form is accurate near 0. The second is exactly 1 for rows that share no column.
    half_squared = _squares(a, b, width, 1.0) / 2
    if half_squared < COSINE_SWITCH:
        return half_squared
    return minimum(1 - _products(a, b, width, 1.0), 2.0)


def to_latitude_cosine(settings: Span, row: Span, _: Span, width: int) -> float:
    if abs(row[1]) > 2 * math.pi:  # Differences of large angles would lose their last digits.
        row[1] = math.atan2(math.sin(row[1]), math.cos(row[1]))
    row[2] = math.cos(row[0])
    return 0.0


@inline
def haversine(settings: Span, a: Span, b: Span, width: int) -> float:
    north, east = math.sin((a[0] - b[0]) / 2), math.sin((a[1] - b[1]) / 2)
    scale = _rescue(north * north + east * east)
    north, east = north * scale, east * scale
    half_chord = sqrt(north * north + a[2] * b[2] * (east * east)) / scale
    return 2 * math.asin(minimum(half_chord, 1.0))


def onto_sphere(settings: Span, row: Span, out: Span, width: int) -> float:
    out[0], out[1], out[2] = row[2] * math.cos(row[1]), row[2] * math.sin(row[1]), math.sin(row[0])
    return 0.0


def chord_reach(settings: Span, query: Span, distance: float, width: int) -> float:
    return 2 * math.sin(minimum(distance, math.pi) / 2) + 1e-14


@inline
def _shared_squares(a: Span, b: Span, width: int, scale: float) -> float:
    sums, missing = full(0, np.float64, 8), 0
    for c in range(0, width, 8):
        step = (load(a + c, 8) - load(b + c, 8)) * scale
        gaps = step != step
        sums += where(gaps, 0.0, step * step)
        missing += popcount(bits(gaps))
    return total(sums) * width / (width - missing)


@inline
def nan_euclidean(settings: Span, a: Span, b: Span, width: int) -> float:
    squares = _shared_squares(a, b, width, 1.0)
    scale = _rescue(squares)
    return sqrt(squares) if scale == 1 else sqrt(_shared_squares(a, b, width, scale)) / scale


def shared_reach(settings: Span, query: Span, distance: float, width: int) -> float:
    """A row shares at most the columns that the query has."""
    present = width
    for c in range(0, width, 8):
        present -= popcount(bits(load(query + c, 8) != load(query + c, 8)))
    return distance * sqrt(present / width)


def drop_unweighted(settings: Span, row: Span, _: Span, width: int) -> float:
    weights = _setting(settings, WEIGHTS, width)
    for c in range(0, width, 8):
        store(row + c, where(load(weights + c, 8) > 0, load(row + c, 8), 0.0))
    return 0.0


@inline
def minkowski(settings: Span, a: Span, b: Span, width: int) -> float:
    power, weights = settings[POWER], _setting(settings, WEIGHTS, width)
    powers = 0.0
    if power <= 16 and power == int(power):
        sums = full(0, np.float64, 8)
        for c in range(0, width, 8):
            step, term = abs(load(a + c, 8) - load(b + c, 8)), load(weights + c, 8)
            for _ in range(int(power)):
                term = term * step
            sums += term
        powers = total(sums)
    else:
        for c in range(width):
            powers += weights[c] * abs(a[c] - b[c]) ** power
    if _rescue(powers) == 1:
        return sqrt(powers) if power == 2 else powers ** (1 / power)
    # No power of two can bring every p into range, but dividing by the largest term does.
    peak, powers = 0.0, 0.0
    for c in range(width):
        peak = maximum(weights[c] ** (1 / power) * abs(a[c] - b[c]), peak)
    if peak == 0 or peak == np.inf:
        return peak
    for c in range(width):
        powers += (weights[c] ** (1 / power) * abs(a[c] - b[c]) / peak) ** power
    return peak * powers ** (1 / power)


def scale_columns(settings: Span, row: Span, out: Span, width: int) -> float:
    scales = _setting(settings, SCALES, width)
    for c in range(0, width, 8):
        store(out + c, load(row + c, 8) * load(scales + c, 8))
    return 0.0


def linear_reach(settings: Span, query: Span, distance: float, width: int) -> float:
    """DRIFT covers the rounding of a change of coordinates, which grows with their size."""
    scales, sizes = _setting(settings, SCALES, width), full(0, np.float64, 8)
    for c in range(0, width, 8):
        sizes += abs(load(query + c, 8)) * load(scales + c, 8)
    return distance * settings[STRETCH] + total(sizes) * settings[DRIFT]


@inline
def _quadratic_form(settings: Span, a: Span, b: Span, width: int, scale: float) -> float:
    sums = full(0, np.float64, 8)
    for r in range(width):
        row, factor = _setting(settings, MATRICES + r, width), (a[r] - b[r]) * scale
        for c in range(0, width, 8):
            sums += load(row + c, 8) * factor * ((load(a + c, 8) - load(b + c, 8)) * scale)
    return total(sums)


@inline
def mahalanobis(settings: Span, a: Span, b: Span, width: int) -> float:
    form = _quadratic_form(settings, a, b, width, 1.0)
    scale = _rescue(form)
    return sqrt(form) if scale == 1 else sqrt(_quadratic_form(settings, a, b, width, scale)) / scale


def whiten(settings: Span, row: Span, out: Span, width: int) -> float:
    """Multiply by the second matrix, the transposed Cholesky factor of the first."""
    for r in range(width):
        out[r] = _products(_setting(settings, MATRICES + width + r, width), row, width, 1.0)
    return 0.0


@inline
def _mixed_powers(settings: Span, a: Span, b: Span, width: int, scale: float) -> float:
    """A column of labels has a weight of 2, and a step of 0 or 1."""
    weights, sums = _setting(settings, WEIGHTS, width), full(0, np.float64, 8)
    for c in range(0, width, 8):
        weight, step = load(weights + c, 8), abs(load(a + c, 8) - load(b + c, 8))
        step = where(weight > 1, where(step > 0, full(1, np.float64, 8), 0.0), step) * scale
        sums += weight * (step * step if settings[POWER] == 2 else step)
    return total(sums)


@inline
def mixed(settings: Span, a: Span, b: Span, width: int) -> float:
    powers = _mixed_powers(settings, a, b, width, 1.0)
    if settings[POWER] == 1:
        return powers
    scale = _rescue(powers)
    return sqrt(powers) if scale == 1 else sqrt(_mixed_powers(settings, a, b, width, scale)) / scale


def into_buckets(settings: Span, row: Span, out: Span, width: int) -> float:
    """Give a label one of a few indicators. Labels that share one only seem closer."""
    buckets, at = _setting(settings, SCALES, width), 0
    for c in range(0, int(settings[VARIANT]), 8):
        store(out + c, full(0, np.float64, 8))
    for c in range(width):
        count = int(buckets[c])
        if not count:
            out[at] = row[c]
        elif abs(row[c]) < 2.0**52:
            out[at + int(abs(row[c])) % count] = 1.0
        at += maximum(count, 1)
    return 0.0


@inline
def braycurtis(settings: Span, a: Span, b: Span, width: int) -> float:
    apart = size = 0.0
    for scale in (1.0, 1 / RESCALE):
        gaps = sizes = full(0, np.float64, 8)
        for c in range(0, width, 8):
            x, y = load(a + c, 8) * scale, load(b + c, 8) * scale
            gaps += abs(x - y)
            sizes += abs(x) + abs(y)
        apart, size = total(gaps), total(sizes)
        if size < np.inf:
            break
    return apart / size if size else 0.0


@inline
def canberra(settings: Span, a: Span, b: Span, width: int) -> float:
    sums = full(0, np.float64, 8)
    for c in range(0, width, 8):
        x, y = load(a + c, 8), load(b + c, 8)
        scale = where(abs(x) + abs(y) < np.inf, full(1, np.float64, 8), 0.5)
        size = abs(x * scale) + abs(y * scale)
        sums += where(size > 0, abs(x * scale - y * scale) / size, 0.0)
    return total(sums)


@inline
def boolean(settings: Span, a: Span, b: Span, width: int) -> float:
    """The metric BOOLEAN_METRICS[VARIANT], with any value but zero as true."""
    both = first = second = 0
    for c in range(0, width, 8):
        x, y = bits(load(a + c, 8) != 0), bits(load(b + c, 8) != 0)
        both, first, second = both + popcount(x & y), first + popcount(x), second + popcount(y)
    differ = first + second - 2 * both
    crossed = (first - both) * (second - both)
    above, below = (
        (differ, first + second),
        (differ, both + differ),
        (2 * differ, width + differ),
        (width - both, width),
        (2 * differ, width + differ),
        (2 * differ, both + 2 * differ),
        (2 * crossed, both * (width - both - differ) + crossed),
    )[int(settings[VARIANT])]
    return above / below if above else 0.0


@inline
def _as_bytes(row: Span) -> Lanes:
    return convert(load(row, 8), np.int32)


@inline
def packed_hamming(settings: Span, a: Span, b: Span, width: int) -> float:
    """Each value is a byte of eight bits."""
    differ = full(0, np.int32, 8)
    for c in range(0, width, 8):
        differ += popcount(_as_bytes(a + c) ^ _as_bytes(b + c))
    return total(differ) / (8 * width)


@inline
def packed_jaccard(settings: Span, a: Span, b: Span, width: int) -> float:
    differ = either = full(0, np.int32, 8)
    for c in range(0, width, 8):
        differ += popcount(_as_bytes(a + c) ^ _as_bytes(b + c))
        either += popcount(_as_bytes(a + c) | _as_bytes(b + c))
    return total(differ) / maximum(total(either), 1)


def nowhere(settings: Span, row: Span, out: Span, width: int) -> float:
    """Embed all rows at one point, where no filter can rule any out."""
    return 0.0
