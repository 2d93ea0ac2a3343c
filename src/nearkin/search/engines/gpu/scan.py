"""The fused filter: multiply tiles on the tensor cores and note only what may be within reach.

The matrix of products never leaves the registers. There, a query's products with one tile lie in
four threads, so a tile counts as four quarters, which need no talk between threads. A quarter
that may hold a neighbour gets a note: a lower bound, and a bit for each of its bundles of rows
that may. Each query has a list of notes for each quarter of each split of the tiles.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from nearkin.search.engines.gpu.codes import Coded
from nearkin.search.engines.gpu.formulas import MANHATTAN


class TileConfig(NamedTuple):
    """Sizes that were fastest on an H200."""

    queries: int
    tile: int
    bundle: int  # Larger bundles make the scan cheaper, and more rows to measure.
    warps: int
    stages: int

    @classmethod
    def choose(cls, width: int, kind: int, device: torch.device) -> "TileConfig":
        if kind == MANHATTAN:
            return cls(128, 64, 2, 4, 2)
        if width <= 128:
            return cls(128, 128, 4, 4, 3)
        roomy = torch.cuda.get_device_properties(device).shared_memory_per_multiprocessor > 200_000
        return cls(256, 128, 2, 8, 4) if roomy else cls(128, 128, 2, 4, 2)


class CandidateLists(NamedTuple):
    """A mark is tile << 32 | bundle bits. Lists are numbered split * 4 + quarter."""

    best_lows: torch.Tensor  # (queries, lists): the least bound of each list,
    best_marks: torch.Tensor  # and its mark.
    counts: torch.Tensor  # Where this exceeds the capacity, notes were lost.
    lows: torch.Tensor  # (queries, lists, capacity)
    marks: torch.Tensor


@triton.jit
def _bundle_peaks(scores: tl.tensor, BUNDLE: tl.constexpr) -> tl.tensor:
    """(queries, bundle, quarter). Row r is in quarter r // 2 % 4 and bundle r // (4 * BUNDLE)."""
    shape: tl.constexpr = [scores.shape[0], scores.shape[1] // (4 * BUNDLE), BUNDLE // 2, 4, 2]
    return tl.max(tl.max(tl.reshape(scores, shape), 4), 2)


@triton.jit
def _minus_manhattan(
    queries: tl.tensor, points: tl.tensor, sizes: tl.tuple, width: tl.tensor
) -> tl.tensor:
    # Zeros from a product are laid out as a product is: a patch for each thread, not a column.
    left = tl.zeros([queries.shape[0], 16], tl.float16)
    scores = tl.dot(left, tl.zeros([16, points.shape[0]], tl.float16))
    for _ in range(width):
        scores -= tl.abs(tl.load(queries)[:, None] - tl.load(points)[None, :])
        queries, points = queries + sizes[0], points + sizes[1]
    return scores


@triton.jit
def _facts(table: tl.tensor, at: tl.tensor) -> tl.tuple:
    row = table + 5 * at
    return tl.load(row), tl.load(row + 1), tl.load(row + 2), tl.load(row + 3), tl.load(row + 4)


@triton.jit
def _mark(tile: tl.tensor, bits: tl.tensor) -> tl.tensor:
    return (tl.cast(tile, tl.int64) << 32) | bits.to(tl.int64)


@triton.jit
def _store_note(notes: tl.tuple, slots: tl.tensor, note: tl.tuple, wanted: tl.tensor) -> None:
    """Two masked stores. tl.store would pass them through shared memory, slowing the scan 1.4x."""
    low_at, mark_at = (notes[3] + slots).to(tl.int64), (notes[4] + slots).to(tl.int64)
    tl.inline_asm_elementwise(
        "{ .reg .pred p; setp.ne.b32 p, $5, 0;"
        " @p st.global.f32 [$1], $2; @p st.global.b64 [$3], $4; }",
        "=r,l,f,l,l,r",
        [low_at, note[0], mark_at, note[1], wanted.to(tl.int32)],
        dtype=tl.int32,
        is_pure=False,
        pack=1,
    )


@triton.jit(do_not_specialize=["n_queries", "n_tiles", "every", "capacity"])
def _scan(
    query_codes: tl.tensor,
    point_codes: tl.tensor,
    query_facts: tl.tensor,
    tile_facts: tl.tensor,
    levels: tl.tensor,
    reaches: tl.tensor,
    notes: tl.tuple,
    n_queries: tl.tensor,
    n_tiles: tl.tensor,
    every: tl.tensor,
    capacity: tl.tensor,
    WIDTH: tl.constexpr,
    KIND: tl.constexpr,
    SAMPLING: tl.constexpr,
    QUERIES: tl.constexpr,
    TILE: tl.constexpr,
    BUNDLE: tl.constexpr,
) -> None:
    WIDE: tl.constexpr = KIND != MANHATTAN and WIDTH > 128
    first, split, splits = tl.program_id(0) * QUERIES, tl.program_id(1), tl.num_programs(1)
    asking = first + tl.arange(0, QUERIES)
    scale, size, length, error, _ = _facts(query_facts, asking[:, None])
    reach = tl.load(reaches + asking[:, None])
    lists = (asking[:, None] * splits + split) * 4 + tl.arange(0, 4)[None, :]
    bit_values = (1 << tl.arange(0, TILE // (4 * BUNDLE)))[None, :, None]
    counts = tl.zeros([QUERIES, 4], tl.int32)
    best_bits, best_tiles = counts, counts
    best_lows = tl.full([QUERIES, 4], float("inf"), tl.float32)
    if KIND != MANHATTAN and not WIDE:
        resident = query_codes.load([first, 0])
    for step in tl.range(split, tl.cdiv(n_tiles - every // 2, every), splits, flatten=WIDE):
        tile = step * every + every // 2
        places = tile * TILE + tl.arange(0, TILE)
        if KIND == MANHATTAN:
            sizes = (n_queries, n_tiles * TILE)
            scores = _minus_manhattan(query_codes + asking, point_codes + places, sizes, WIDTH)
        elif WIDE:
            scores = tl.zeros([QUERIES, TILE], tl.int32)
            for start in range(0, WIDTH, 128):
                queries = query_codes.load([first, start])
                points = point_codes.load([tile * TILE, start])
                scores = tl.dot(queries, points.T, scores, out_dtype=tl.int32)
        else:
            scores = tl.dot(resident, point_codes.load([tile * TILE, 0]).T, out_dtype=tl.int32)
        # A row's lower bound is base - gain * score: squared, except for Manhattan.
        if KIND == MANHATTAN:
            gain, base = 1 - (WIDTH + 16) * 2.0**-23, -length * 2.0**-21
            needed = (base - reach) * (1 + 2.0**-21) / gain
        else:
            tile_scale, tile_size, tile_length, tile_error, level_size = _facts(tile_facts, tile)
            gain, inverse = 2 * scale * tile_scale, (0.5 / scale) * (1 / tile_scale)
            base = size + tile_size - 2 * (length * tile_error + error * tile_length)
            needed = tl.clamp((base - reach) * inverse, -2.14e9, 2.14e9).to(tl.int32)
            if WIDE:  # Beside so many products, it is cheap to allow for each row's own size.
                per_level = tl.minimum(level_size * inverse, 2.0**21).to(tl.int32)
                scores -= per_level * tl.load(levels + places)[None, :]
        peaks = _bundle_peaks(scores, BUNDLE)
        peak = tl.max(peaks, 1)
        lows = base - gain * peak.to(tl.float32)
        if SAMPLING:
            needed = peak
        bits = tl.sum(tl.where(peaks >= needed[:, None, :], bit_values, 0), 1)
        better = (lows < best_lows) & (bits != 0)
        best_lows, best_bits = tl.where(better, lows, best_lows), tl.where(better, bits, best_bits)
        best_tiles = tl.where(better, tile, best_tiles)
        if not SAMPLING:
            noted = (bits != 0) & (counts < capacity)
            _store_note(notes, lists * capacity + counts, (lows, _mark(tile, bits)), noted)
            counts += (bits != 0).to(tl.int32)
    tl.store(notes[0] + lists, best_lows)
    tl.store(notes[1] + lists, _mark(best_tiles, best_bits))
    tl.store(notes[2] + lists, counts)


def scan(
    queries: Coded,
    points: Coded,
    reaches: torch.Tensor,
    kind: int,
    config: TileConfig,
    splits: int,
    capacity: int,
    every: int,
) -> CandidateLists:
    """Note the rows within reach in one tile of `every`. With no capacity, just find the best."""
    shape = (len(queries.facts), 4 * splits)
    notes = CandidateLists(
        reaches.new_empty(shape),
        reaches.new_empty(shape, dtype=torch.int64),
        reaches.new_empty(shape, dtype=torch.int32),
        reaches.new_full((*shape, capacity), torch.inf),
        reaches.new_empty((*shape, capacity), dtype=torch.int64),
    )
    if kind == MANHATTAN:
        width, codes = len(points.codes), [queries.codes, points.codes]
    else:
        width = points.codes.shape[1]
        codes = [
            TensorDescriptor.from_tensor(coded.codes, [rows, min(width, 128)])
            for coded, rows in ((queries, config.queries), (points, config.tile))
        ]
    tensors = *codes, queries.facts, points.facts, points.levels, reaches, tuple(notes)
    sizes = shape[0], len(points.facts), every, capacity
    constants = width, kind, capacity == 0, config.queries, config.tile, config.bundle
    _scan[shape[0] // config.queries, splits](
        *tensors, *sizes, *constants, num_warps=config.warps, num_stages=config.stages
    )
    return notes


def marked_places(
    marks: torch.Tensor, lists: torch.Tensor, config: TileConfig
) -> tuple[torch.Tensor, torch.Tensor]:
    """For each row of each marked bundle: which mark it is from, and its place among the tiles."""
    numbers = torch.arange(config.tile, dtype=torch.int32, device=marks.device)
    bits = marks.int()[:, None] & (1 << numbers[: config.tile // (4 * config.bundle)])
    which, bundles = bits.nonzero(as_tuple=True)
    starts = (
        (marks[which] >> 32) * config.tile + bundles * (4 * config.bundle) + lists[which] % 4 * 2
    )
    members = numbers[: config.bundle] // 2 * 8 + numbers[: config.bundle] % 2
    return which.repeat_interleave(config.bundle), (starts[:, None] + members).flatten()
