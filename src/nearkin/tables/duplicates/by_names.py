"""Link the rows of a table with names: search for near pairs, and judge what differs in each."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from nearkin.messages import counted, listing, option, remark
from nearkin.schema.frames import frame_of
from nearkin.schema.table import Table
from nearkin.search.runtime.context import Progress
from nearkin.tables.duplicates.habits import Habits
from nearkin.tables.duplicates.links import NEIGHBOURS, Links, neighbour_pairs, round_cut
from nearkin.tables.records.alignment import LOOKALIKE, SAME, VARIANT
from nearkin.tables.records.cells import Records, first_equals
from nearkin.tables.records.differences import Differences, compare
from nearkin.tables.records.fields import Field, columns_of
from nearkin.tables.records.reporting import check_for_names
from nearkin.tables.records.space import RecordSpace, reported
from nearkin.tables.rows.gaps import eligible_rows
from nearkin.tables.settings import Settings

# A cut that is picked lies below this, and a pair that looks like two things has this added.
WIDEST_CUT = 0.55
_FARTHEST_CLEAR = 0.35
_ROWS_A_LUCKY_PAIR, _MOST_LUCKY_PAIRS = 50, 5


class NameLinker:
    """A `Linker`."""

    copies_are_clear = True

    def __init__(
        self,
        table: Table,
        fields: Sequence[Field],
        settings: Settings,
        within: float | None,
        progress: Progress | None,
    ) -> None:
        check_for_names(within or 0, next(f.name for f in fields if f.is_name), settings)
        self.measured = columns_of(fields)
        frame, rows = eligible_rows(table.frame[self.measured], settings.missing)
        records = Records.read(frame, fields, table.schema)
        keys = _keys(records, fields)
        known = np.flatnonzero(_are_known(keys, fields))
        firsts, self.distinct = np.unique(first_equals(keys[known]), return_inverse=True)
        self.rows = rows[known]
        self._space = RecordSpace(records.take(known[firsts]), fields)

        radius = 0.0 if within == 0 else max(within or 0, WIDEST_CUT)
        first, second, distances = self._near_pairs(radius, progress)
        differences = compare(self._space, self._space.records, first, second)
        usual = distances < WIDEST_CUT  # so that a cut gives the same groups, picked or given
        self._habits = Habits.learn(
            Differences(fields, differences.outcomes[usual]),
            self._are_respelled(first[usual], second[usual]),
            distances[usual] <= _FARTHEST_CLEAR,
        )
        self.links = self._judged(first, second, distances, differences)
        if within is None:
            within = _picked_cut(self.links, distances, differences, len(firsts))
        self.cut = within
        self._report(differences, distances)

    def around(self, centres: np.ndarray) -> Links:
        space = self._space
        graph = space.index.within(space.points[centres], self.cut + 1e-6)
        first, second = centres.repeat(np.diff(graph.indptr)), graph.indices
        first, second, distances = (part[first != second] for part in (first, second, graph.data))
        differences = compare(space, space.records, first, second)
        links = self._judged(first, second, reported(distances), differences)
        return links.take(links.distances <= self.cut)

    def _near_pairs(
        self, radius: float, progress: Progress | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        k = min(NEIGHBOURS, len(self._space.records) - 1)
        if k < 1:
            return np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
        distances, found = self._space.index.search(
            None, k, max_distance=radius + 1e-6, progress=progress
        )
        return neighbour_pairs(reported(distances), found, radius)

    def _are_respelled(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        are_respelled = np.zeros(len(first), bool)
        for field in self._space.fields:
            if field.kind == "text":
                cells = self._space.records.text[field.name]
                a, b = cells.gather(first), cells.gather(second)
                are_respelled |= ((a != b) & (a != "") & (b != "")).to_numpy()
        return are_respelled

    def _judged(
        self, first: np.ndarray, second: np.ndarray, distances: np.ndarray, differences: Differences
    ) -> Links:
        differences = self._habits.applied(differences)
        is_accepted = self._habits.accept(differences)
        is_plain = (differences.outcomes <= VARIANT).all(axis=1)
        may_be_two_typos = _are_lookalikes(differences)
        return Links(
            first,
            second,
            np.where(is_accepted, distances, reported(np.minimum(distances + WIDEST_CUT, 1))),
            is_accepted & is_plain & (distances <= _FARTHEST_CLEAR),
            differences.are_contrary & ~may_be_two_typos,
        )

    def _report(self, differences: Differences, distances: np.ndarray) -> None:
        names = np.array([field.name for field in self._space.fields])
        if incidental := names[self._habits.incidental].tolist():
            remark(f"Let duplicates differ in {listing(incidental)}, as most of them do.")
        is_parted = (distances <= _FARTHEST_CLEAR) & (self.links.distances >= WIDEST_CUT)
        is_parted &= self.links.distances > self.cut
        if is_parted.any():
            shares = (differences.outcomes[is_parted] > VARIANT).mean(axis=0)
            order = np.argsort(-shares, kind="stable")
            culprits = names[order[shares[order] >= shares.max() / 2]].tolist()
            wider = round_cut(float(self.links.distances[is_parted].max()), 1.01)
            remark(
                f"Kept apart {counted(int(is_parted.sum()), 'pair')} of similar rows, for what "
                f"differs in {listing(culprits, 3)}. {option('within', wider)} groups them too."
            )


def _keys(records: Records, fields: Sequence[Field]) -> pl.DataFrame:
    """Rows are copies if these are equal. A gap is null."""
    text = (records.folded(field) for field in fields if field.name in records.text)
    return frame_of([*(cells.replace("", None) for cells in text), *records.numbers.fill_nan(None)])


def _are_known(keys: pl.DataFrame, fields: Sequence[Field]) -> np.ndarray:
    """Two rows that hold nothing but the same town are no duplicates."""
    is_filled = np.column_stack([keys[field.name].is_not_null() for field in fields])
    has_name = is_filled[:, [field.is_name for field in fields]].any(axis=1)
    return has_name | (is_filled[:, [field.kind != "label" for field in fields]].sum(axis=1) >= 3)


def _are_lookalikes(differences: Differences) -> np.ndarray:
    return (differences.outcomes == LOOKALIKE).any(axis=1) & (differences.n_conflicts == 1)


def _picked_cut(
    links: Links, distances: np.ndarray, differences: Differences, n_rows: int
) -> float:
    """Return the cut at which the accepted pairs most outnumber the decoys.

    A decoy is a pair that just misses being a typo. Few true typos do, so where decoys are many,
    the pairs that look like typos are different things that are spelled alike by chance.
    """
    outcomes = differences.outcomes
    is_accepted = links.distances < WIDEST_CUT
    is_decoy = _are_lookalikes(differences) & ~is_accepted
    chosen = np.flatnonzero(is_accepted | is_decoy)
    chosen = chosen[np.argsort(distances[chosen], kind="stable")]
    lengths = distances[chosen]
    gains = np.where(is_accepted[chosen], 1.0, -1.0).cumsum()
    are_telling = [field.is_telling for field in differences.fields]
    n_confirming = np.isin(outcomes[is_accepted][:, are_telling], (SAME, VARIANT)).sum(axis=1)
    if (n_confirming < 2).all():  # With nothing but a name, a few far pairs are luck.
        gains -= (lengths > _FARTHEST_CLEAR) * min(n_rows / _ROWS_A_LUCKY_PAIR, _MOST_LUCKY_PAIRS)
    if not len(gains) or gains.max() <= 0:
        return 0.0
    farthest = lengths[gains.argmax()]
    beyond = links.distances[links.distances > farthest].min(initial=WIDEST_CUT)
    return round_cut(float(farthest), float(beyond))
