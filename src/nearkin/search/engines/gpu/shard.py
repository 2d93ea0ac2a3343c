"""Search the rows that are on the GPU: bound from a sample, scan, then measure what is left.

Invariant: a row is left unmeasured only when its lower bound exceeds the reach of a distance
that k rows have already met.
"""

from typing import NamedTuple

import torch
from torch.nn.functional import pad

from nearkin.search.engines.gpu import codes, formulas
from nearkin.search.engines.gpu.codes import CoordinateFrame
from nearkin.search.engines.gpu.formulas import MANHATTAN, Prepared
from nearkin.search.engines.gpu.scan import CandidateLists, TileConfig, marked_places, scan
from nearkin.search.kernels.rows import MetricSpace, with_margin
from nearkin.search.kernels.select.selection import NO_ROW
from nearkin.search.metrics import Metric

_SAMPLE_EVERY = 16  # The first bound comes from one tile in so many.
_NOTES_AT_ONCE = 2**27
_PAIRS_AT_ONCE = 2**25
_PROGRAMS = 2048  # Enough to keep every multiprocessor busy to the end.


class TopK(NamedTuple):
    """Each query's k nearest so far, by (distance, row). Free places are (inf, NO_ROW)."""

    distances: torch.Tensor
    rows: torch.Tensor

    @classmethod
    def empty(cls, count: int, k: int, device: torch.device) -> "TopK":
        distances = torch.full((count, k), torch.inf, dtype=torch.float64, device=device)
        return cls(distances, torch.full((count, k), NO_ROW, device=device))

    def take(self, chosen: torch.Tensor | slice) -> "TopK":
        return TopK(self.distances[chosen], self.rows[chosen])

    def put(self, chosen: torch.Tensor | slice, part: "TopK") -> None:
        self.distances[chosen], self.rows[chosen] = part

    def merged(self, asking: torch.Tensor, distances: torch.Tensor, rows: torch.Tensor) -> "TopK":
        """With these (query, distance, row) as well. A row that comes twice counts once."""
        count, k = self.rows.shape
        starts = torch.arange(count, device=rows.device)
        asking = torch.cat([starts.repeat_interleave(k), asking])
        distances = torch.cat([self.distances.flatten(), distances])
        rows = torch.cat([self.rows.flatten(), rows])
        order = rows.clamp(max=2**31 - 1).int().argsort()
        order = order[distances[order].argsort(stable=True)]
        asking, by_query = asking[order].int().sort(stable=True)
        order = order[by_query]
        ranked = rows[order]
        repeats = (ranked[1:] == ranked[:-1]) & (asking[1:] == asking[:-1]) & (ranked[1:] != NO_ROW)
        fresh = (~pad(repeats, (1, 0))).nonzero()[:, 0]
        firsts = torch.searchsorted(asking[fresh], starts.int())
        chosen = order[fresh[firsts[:, None] + torch.arange(k, device=rows.device)]]
        return TopK(distances[chosen], rows[chosen])


class Shard:
    def __init__(
        self,
        values: torch.Tensor,
        first_row: int,
        frame: CoordinateFrame,
        metric: Metric,
        space: MetricSpace,
    ) -> None:
        self._first_row, self._frame, self._metric, self._space = first_row, frame, metric, space
        self._config = TileConfig.choose(values.shape[1], frame.kind, values.device)
        self._points = formulas.prepare(values, frame.kind)
        self._coded, self._rows = codes.code_points(self._points, frame, self._config.tile)

    def batch_size(self, k: int) -> int:
        """How many queries `search` is best given at a time."""
        size = _NOTES_AT_ONCE // self._usual_notes(k) // self._config.queries * self._config.queries
        return max(size, self._config.queries)

    def _usual_notes(self, k: int) -> int:
        # The sample's bound lets through _SAMPLE_EVERY * k rows, and more as the codes blur.
        return _SAMPLE_EVERY * (k + 4) * (6 + min(self._points.values.shape[1] // 192, 16))

    def search(self, values: torch.Tensor, best: TopK) -> TopK:
        queries, k = formulas.prepare(values, self._frame.kind), best.rows.shape[1]
        coded = codes.code_queries(queries, self._frame, self._config.queries)
        n_tiles = len(self._coded.facts)
        programs = len(coded.facts) // self._config.queries
        splits = min(max(k + 6, min(_PROGRAMS // programs, 512)), n_tiles)
        every = max(1, min(_SAMPLE_EVERY, n_tiles // splits))
        sample = self._scan(coded, self._reaches(best), splits, 0, every)
        best = self._measure_best(queries, sample, best)
        return self._finish(queries, coded, best, splits, self._usual_notes(k) // (4 * splits) + 8)

    def _finish(
        self, queries: Prepared, coded: codes.Coded, best: TopK, splits: int, capacity: int
    ) -> TopK:
        capacity = min(capacity, -(-len(self._coded.facts) // splits))
        notes, count = self._scan(coded, self._reaches(best), splits, capacity), len(best.rows)
        best = self._measure_best(queries, notes, best)
        overflowed = notes.counts[:count].amax(1) > capacity
        reaches = self._reaches(best).masked_fill(overflowed, -torch.inf)
        (slots,) = (notes.lows[:count] <= reaches[:, None, None]).flatten().nonzero(as_tuple=True)
        best = self._measure(
            queries, slots // capacity, notes.marks.flatten()[slots], 4 * splits, best
        )
        del notes
        # Queries that lost notes go again, with their tighter bound and more room.
        step = max(1, _NOTES_AT_ONCE // (4 * splits * 8 * capacity))
        again = overflowed.nonzero()[:, 0]
        for chosen in again.split(step) if len(again) else ():
            some = formulas.prepare(queries.values[chosen], self._frame.kind)
            coded = codes.code_queries(some, self._frame, self._config.queries)
            best.put(chosen, self._finish(some, coded, best.take(chosen), splits, 8 * capacity))
        return best

    def _scan(
        self, coded: codes.Coded, reaches: torch.Tensor, splits: int, capacity: int, every: int = 1
    ) -> CandidateLists:
        reaches = pad(reaches, (0, len(coded.facts) - len(reaches)), value=-(2.0**120))
        return scan(
            coded, self._coded, reaches, self._frame.kind, self._config, splits, capacity, every
        )

    def _reaches(self, best: TopK) -> torch.Tensor:
        """The bound in the scan's terms, by the functions that the CPU compiles."""
        reach, space = best.distances[:, -1], self._space
        if self._metric.reach:
            reach = self._metric.reach(space.settings, None, reach, space.width)
        reach = with_margin(reach, space.reach_unit)
        return (
            (reach if self._frame.kind == MANHATTAN else reach * reach).clamp(max=2.0**124).float()
        )

    def _measure_best(self, queries: Prepared, notes: CandidateLists, best: TopK) -> TopK:
        """Measure the most promising note of the most promising lists."""
        (count, k), n_lists = best.rows.shape, notes.best_lows.shape[1]
        lists = (
            notes.best_lows[:count]
            .topk(min(k + k // 4 + 2, n_lists), largest=False, sorted=False)
            .indices
        )
        lists = (lists + n_lists * torch.arange(count, device=lists.device)[:, None]).flatten()
        return self._measure(queries, lists, notes.best_marks.flatten()[lists], n_lists, best)

    def _measure(
        self, queries: Prepared, lists: torch.Tensor, marks: torch.Tensor, n_lists: int, best: TopK
    ) -> TopK:
        """Measure the marked rows. Lists are numbered through all queries."""
        step = _PAIRS_AT_ONCE // (self._config.tile // 4)
        for first in range(0, len(marks), step):
            some = lists[first : first + step]
            which, places = marked_places(marks[first : first + step], some, self._config)
            asking, rows = some[which] // n_lists, self._rows[places]
            distances = formulas.measure(
                queries, asking, self._points, rows.clamp(min=0), self._frame.kind
            )
            bound, last, numbers = (
                best.distances[asking, -1],
                best.rows[asking, -1],
                rows + self._first_row,
            )
            nearer = (distances < bound) | ((distances == bound) & (numbers < last))
            (kept,) = (nearer & (rows >= 0)).nonzero(as_tuple=True)
            best = best.merged(asking[kept], distances[kept], numbers[kept])
        return best
