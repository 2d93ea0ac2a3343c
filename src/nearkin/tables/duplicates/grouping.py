"""Gather rows around centres.

Invariant: each row of a group is within the cut of its centre. A row that has joined one is never a
centre itself, so a chain of near rows falls into many small groups.
"""

from dataclasses import dataclass

import numpy as np

from nearkin.tables.duplicates.links import NEIGHBOURS, Linker, Links

_MOST_CENTRES_AT_ONCE = 256
_LINKS_AT_ONCE = 200_000
_FREE = -1


@dataclass
class Groups:
    """For each distinct row: its centre, which may be itself, and its link to that."""

    centres: np.ndarray
    distances: np.ndarray
    are_clear: np.ndarray


def gather(linker: Linker) -> Groups:
    """Rows in crowds are centres first, then those with the most links, then the earliest."""
    n_rows = int(linker.distinct.max(initial=-1)) + 1
    links = _both_ways(linker.links)
    is_near = links.distances <= linker.cut
    gathering = _Gathering(n_rows, links.take(links.are_contrary & ~is_near))
    links = links.take(is_near)
    starts = links.first.searchsorted(np.arange(n_rows + 1))
    n_links = np.diff(starts)

    # A row with so many links may have more, which the first search had no room for.
    crowded = np.flatnonzero(n_links >= NEIGHBOURS)
    spans = links.distances[starts[crowded] + NEIGHBOURS - 1]
    _gather_crowds(gathering, crowded[np.argsort(spans, kind="stable")], linker)

    order = np.argsort(-n_links, kind="stable")[: np.count_nonzero(n_links)]
    gathering.offer(order, links, starts[order], starts[order + 1])
    groups = gathering.groups
    groups.centres = np.where(groups.centres == _FREE, np.arange(n_rows), groups.centres)
    return groups


class _Gathering:
    def __init__(self, n_rows: int, contrary: Links) -> None:
        self.groups = Groups(np.full(n_rows, _FREE), np.zeros(n_rows), np.ones(n_rows, bool))
        self._contrary = contrary.second
        self._contrary_starts = contrary.first.searchsorted(np.arange(n_rows + 1))

    def offer(self, rows: np.ndarray, links: Links, starts: np.ndarray, ends: np.ndarray) -> None:
        """Let each row that is still free take the free rows of its links, nearest first."""
        groups = self.groups
        centres = groups.centres
        for centre, start, end in zip(rows.tolist(), starts.tolist(), ends.tolist(), strict=True):
            if centres[centre] != _FREE:
                continue
            for link, row in enumerate(links.second[start:end].tolist(), start):
                if centres[row] == _FREE and not self._is_opposed(row, centre):
                    centres[row] = centres[centre] = centre
                    groups.distances[row] = links.distances[link]
                    groups.are_clear[row] = links.are_clear[link]

    def _is_opposed(self, row: int, centre: int) -> bool:
        """J. Smith may be John or Jane, but not both."""
        start, end = self._contrary_starts[row : row + 2]
        return start < end and centre in self.groups.centres[self._contrary[start:end]]


def _gather_crowds(gathering: _Gathering, waiting: np.ndarray, linker: Linker) -> None:
    """Search around a few rows at a time, since the first of a large crowd takes all the rest."""
    count = 1
    while len(waiting := waiting[gathering.groups.centres[waiting] == _FREE]):
        centres, waiting = waiting[:count], waiting[count:]
        links = linker.around(centres)
        links = links.take(np.lexsort((links.second, links.distances, links.first)))
        starts, ends = (links.first.searchsorted(centres, side) for side in ("left", "right"))
        gathering.offer(centres, links, starts, ends)
        count = min(2 * count, _MOST_CENTRES_AT_ONCE) if len(links.first) < _LINKS_AT_ONCE else 1


def _both_ways(links: Links) -> Links:
    """Return each link from either end, by its first row and then its distance."""
    first, second = np.append(links.first, links.second), np.append(links.second, links.first)
    rest = (np.tile(part, 2) for part in (links.distances, links.are_clear, links.are_contrary))
    doubled = Links(first, second, *rest)
    return doubled.take(np.lexsort((second, doubled.distances, first)))
