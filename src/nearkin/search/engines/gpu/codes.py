"""Code rows and queries for the filter: int8 for the tensor cores, float32 for Manhattan.

Rows are sorted by their distance from a common origin and cut into tiles. One scale and one set
of bounds then serve a whole tile, and an outlier blurs only its own.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch.nn.functional import pad

from nearkin.search.engines.gpu.formulas import MANHATTAN, Prepared, float64, read
from nearkin.search.kernels.rows import COORDINATE_LIMIT

_LIMIT = tl.constexpr(COORDINATE_LIMIT)
_ROWS, _COLUMNS, _LEVELS = 16, 128, 255
_SHRINK, _GROW = 1 - 2.0**-19, 1 + 2.0**-19  # Cover the float32 steps of a bound.


class CoordinateFrame(NamedTuple):
    """The filter's coordinates are a prepared row times `unit`, clamped, less `origin`."""

    origin: torch.Tensor
    unit: torch.Tensor
    kind: int


class Coded(NamedTuple):
    codes: torch.Tensor
    # For each query or tile, in float32: the codes' scale, the least squared length, the greatest
    # length, the greatest error, and the size of a level.
    facts: torch.Tensor
    levels: torch.Tensor  # Each row's squared length is at least this many levels over the least.


@triton.jit
def _embedded(
    source: tl.tuple,
    frame: tl.tuple,
    rows: tl.tensor,
    columns: tl.tensor,
    width: tl.tensor,
    KIND: tl.constexpr,
) -> tl.tensor:
    scaled = read(source[0], source[1], rows, columns, width, KIND) * tl.load(frame[1])
    clamped = tl.minimum(tl.maximum(scaled, float64(-_LIMIT)), float64(_LIMIT))
    return clamped - tl.load(frame[0] + columns, mask=columns < width, other=0)[None, :]


@triton.jit(do_not_specialize=["count"])
def _survey(
    source: tl.tuple,
    frame: tl.tuple,
    out: tl.tensor,
    count: tl.tensor,
    width: tl.tensor,
    KIND: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    rows = tl.minimum(tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS), count - 1)
    sizes, peaks = tl.zeros([ROWS, COLUMNS], tl.float64), tl.zeros([ROWS, COLUMNS], tl.float64)
    for start in range(0, width, COLUMNS):
        block = tl.abs(_embedded(source, frame, rows, start + tl.arange(0, COLUMNS), width, KIND))
        sizes += block if KIND == MANHATTAN else block * block
        peaks = tl.maximum(peaks, block)
    tl.store(out + 2 * rows, tl.sum(sizes, 1))
    tl.store(out + 2 * rows + 1, tl.max(peaks, 1))


@triton.jit
def _encode(
    source: tl.tuple,
    frame: tl.tuple,
    order: tl.tensor,
    scales: tl.tensor,
    codes: tl.tensor,
    errors: tl.tensor,
    width: tl.tensor,
    code_width: tl.tensor,
    KIND: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    places = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    rows, scale = tl.load(order + places), tl.load(scales + places)[:, None]
    squares, inverse = tl.zeros([ROWS, COLUMNS], tl.float64), 1 / scale
    for start in range(0, code_width, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)
        code = _embedded(source, frame, rows, columns, width, KIND)
        if KIND != MANHATTAN:
            exact = code
            code = tl.floor(exact * inverse + 0.5)
            squares += (exact - code * scale) * (exact - code * scale)
        addresses = codes + places[:, None] * code_width + columns[None, :]
        tl.store(addresses, code.to(codes.dtype.element_ty), mask=columns[None, :] < code_width)
    tl.store(errors + places, tl.sqrt(tl.sum(squares, 1)))


def code_width(width: int) -> int:
    """Codes are padded to what one tensor-core product takes, or to several of the largest."""
    return max(32, triton.next_power_of_2(width)) if width <= 128 else -(-width // 128) * 128


def _sizes_and_peaks(rows: Prepared, frame: CoordinateFrame) -> torch.Tensor:
    count, width = rows.values.shape
    out = frame.origin.new_empty((count, 2))
    _survey[(triton.cdiv(count, _ROWS),)](
        tuple(rows),
        frame[:2],
        out,
        count,
        width,
        frame.kind,
        _ROWS,
        _COLUMNS,
        enable_fp_fusion=False,
    )
    return out


def _code(
    rows: Prepared, frame: CoordinateFrame, survey: torch.Tensor, order: torch.Tensor, together: int
) -> Coded:
    """Code the rows in this order, with one set of facts for each `together` of them."""
    width, manhattan = rows.values.shape[1], frame.kind == MANHATTAN
    sizes, peaks = survey[order].view(-1, together, 2).unbind(2)
    top = min(127, int(32_000 / width**0.5))  # Products have to fit an int32.
    scales = (peaks.amax(1) / top).clamp(min=2.0**-50).float()
    shape = (len(order), width if manhattan else code_width(width))
    codes = order.new_empty(shape, dtype=torch.float32 if manhattan else torch.int8)
    errors, each = survey.new_empty(len(order)), scales.double().repeat_interleave(together)
    _encode[(len(order) // _ROWS,)](
        tuple(rows),
        frame[:2],
        order,
        each,
        codes,
        errors,
        width,
        shape[1],
        frame.kind,
        _ROWS,
        _COLUMNS,
        enable_fp_fusion=False,
    )
    length = sizes.amax(1) if manhattan else sizes.amax(1).sqrt()
    error = errors.view(-1, together).amax(1) + length * 2.0**-20
    least = sizes.amin(1)
    level = ((sizes.amax(1) - least) / _LEVELS).clamp(min=2.0**-100)
    levels = ((sizes - least[:, None]) / level[:, None]).int().flatten()
    facts = [scales, least * _SHRINK, (length + error) * _GROW, error * _GROW, level * _SHRINK]
    if manhattan:  # Its scan goes column by column.
        codes = codes.T.contiguous()
    return Coded(codes, torch.stack(facts, 1).float(), levels)


def _filled_up(order: torch.Tensor, multiple: int) -> torch.Tensor:
    return torch.cat([order, order[-1:].expand(-len(order) % multiple)])


def code_points(points: Prepared, frame: CoordinateFrame, tile: int) -> tuple[Coded, torch.Tensor]:
    """Also return the row at each place, with -1 where the last tile is filled up."""
    survey = _sizes_and_peaks(points, frame)
    order = survey[:, 0].float().argsort()
    return _code(points, frame, survey, _filled_up(order, tile), tile), pad(
        order, (0, -len(order) % tile), value=-1
    )


def code_queries(queries: Prepared, frame: CoordinateFrame, multiple: int) -> Coded:
    order = torch.arange(len(queries.values), device=queries.values.device)
    return _code(queries, frame, _sizes_and_peaks(queries, frame), _filled_up(order, multiple), 1)
