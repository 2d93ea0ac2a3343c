"""kernels/formulas.py for the GPU: the same operations in the same order, so the same bits.

Every launch turns fused multiply-add off.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl

from nearkin.search.kernels import formulas

EUCLIDEAN, COSINE, MANHATTAN = map(tl.constexpr, range(3))  # Places in metrics.GPU_METRICS.

_SMALL_SUM, _LARGE_SUM = tl.constexpr(formulas.SMALL_SUM), tl.constexpr(formulas.LARGE_SUM)
_RESCALE, _COSINE_SWITCH = tl.constexpr(formulas.RESCALE), tl.constexpr(formulas.COSINE_SWITCH)
_PAIRS = 64


class Prepared(NamedTuple):
    """Rows in their stored type. For cosine, a row stands for row * norms[0] / norms[1]."""

    values: torch.Tensor
    norms: torch.Tensor


@triton.jit
def float64(value: tl.constexpr) -> tl.tensor:
    return tl.full([], value, tl.float64)


@triton.jit
def read(
    values: tl.tensor,
    norms: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    width: tl.tensor,
    KIND: tl.constexpr,
) -> tl.tensor:
    """These columns of these rows as the metric sees them, and zero past the last column."""
    addresses = values + rows[:, None] * width + columns[None, :]
    block = tl.load(addresses, mask=columns[None, :] < width, other=0).to(tl.float64)
    if KIND == COSINE:
        block = block * tl.load(norms + 2 * rows)[:, None] / tl.load(norms + 2 * rows + 1)[:, None]
    return block


@triton.jit
def _total(lanes: tl.tensor) -> tl.tensor:
    four = tl.sum(tl.reshape(lanes, [lanes.shape[0], 2, 4]), 1)
    return tl.sum(tl.sum(tl.reshape(four, [lanes.shape[0], 2, 2]), 1), 1)


@triton.jit
def _rescue(squares: tl.tensor) -> tl.tensor:
    shrink = tl.where(squares < float64(_LARGE_SUM), float64(1.0), float64(1 / _RESCALE))
    return tl.where(squares < float64(_SMALL_SUM), float64(_RESCALE), shrink)


@triton.jit
def _sums(
    a: tl.tuple, b: tl.tuple, width: tl.tensor, scale: tl.tensor, KIND: tl.constexpr
) -> tl.tuple:
    """Sums of (squared or absolute) differences, and of products. `a` is (values, norms, rows)."""
    steps = tl.zeros([a[2].shape[0], 8], tl.float64)
    products = tl.zeros([a[2].shape[0], 8], tl.float64)
    for start in range(0, width, 32):
        for part in tl.static_range(4):
            columns = start + 8 * part + tl.arange(0, 8)
            x, y = (
                read(a[0], a[1], a[2], columns, width, KIND),
                read(b[0], b[1], b[2], columns, width, KIND),
            )
            step = (x - y) * scale[:, None]
            steps += tl.abs(step) if KIND == MANHATTAN else step * step
            products += (x * scale[:, None]) * (y * scale[:, None])
    return _total(steps), _total(products)


@triton.jit(do_not_specialize=["count"])
def _find_norms(
    values: tl.tensor, norms: tl.tensor, count: tl.tensor, width: tl.tensor, PAIRS: tl.constexpr
) -> None:
    rows = tl.minimum(tl.program_id(0).to(tl.int64) * PAIRS + tl.arange(0, PAIRS), count - 1)
    own = (values, norms, rows)
    squares = _sums(own, own, width, tl.full([PAIRS], 1, tl.float64), EUCLIDEAN)[1]
    scale = _rescue(squares)
    if tl.max((scale != 1).to(tl.int32)):
        squares = _sums(own, own, width, scale, EUCLIDEAN)[1]
    tl.store(norms + 2 * rows, scale)
    tl.store(norms + 2 * rows + 1, tl.where(squares > 0, tl.sqrt(squares), float64(1.0)))


@triton.jit(do_not_specialize=["count"])
def _measure(
    queries: tl.tuple,
    points: tl.tuple,
    out: tl.tensor,
    count: tl.tensor,
    width: tl.tensor,
    KIND: tl.constexpr,
    PAIRS: tl.constexpr,
) -> None:
    pairs = tl.minimum(tl.program_id(0).to(tl.int64) * PAIRS + tl.arange(0, PAIRS), count - 1)
    a = (queries[0], queries[1], tl.load(queries[2] + pairs))
    b = (points[0], points[1], tl.load(points[2] + pairs))
    distances, products = _sums(a, b, width, tl.full([PAIRS], 1, tl.float64), KIND)
    if KIND == EUCLIDEAN:
        scale = _rescue(distances)
        if tl.max((scale != 1).to(tl.int32)):
            distances = _sums(a, b, width, scale, KIND)[0]
        distances = tl.sqrt(distances) / scale
    elif KIND == COSINE:
        far = tl.minimum(1 - products, float64(2.0))
        distances = tl.where(distances / 2 < _COSINE_SWITCH, distances / 2, far)
    tl.store(out + pairs, distances)


def prepare(values: torch.Tensor, kind: int) -> Prepared:
    count, width = values.shape
    norms = values.new_empty((count if kind == COSINE else 1, 2), dtype=torch.float64)
    if kind == COSINE:
        _find_norms[(triton.cdiv(count, _PAIRS),)](
            values, norms, count, width, _PAIRS, enable_fp_fusion=False
        )
    return Prepared(values, norms)


def measure(
    queries: Prepared, asking: torch.Tensor, points: Prepared, rows: torch.Tensor, kind: int
) -> torch.Tensor:
    """The distance from query asking[i] to point rows[i], for each i."""
    out, width = rows.new_empty(len(rows), dtype=torch.float64), points.values.shape[1]
    if len(rows):
        _measure[(triton.cdiv(len(rows), _PAIRS),)](
            (*queries, asking),
            (*points, rows),
            out,
            len(rows),
            width,
            kind,
            _PAIRS,
            enable_fp_fusion=False,
        )
    return out
