"""Find a table's duplicates, and lay them out."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from nearkin.messages import counted, listing, option, remark
from nearkin.schema.table import Table
from nearkin.search.runtime.context import Progress
from nearkin.tables.duplicates.by_names import NameLinker
from nearkin.tables.duplicates.by_values import ValueLinker
from nearkin.tables.duplicates.grouping import gather
from nearkin.tables.duplicates.links import Linker
from nearkin.tables.records.fields import record_fields
from nearkin.tables.records.reporting import check_within, verdict_column
from nearkin.tables.similar.finder import RowFinder
from nearkin.tables.similar.results import RowLabels, joined


@dataclass(frozen=True)
class Duplicates:
    table: Table
    lines: pl.DataFrame  # group, row, distance and verdict
    measured: list[str]
    within: float
    is_chosen: bool  # from the data

    @property
    def n_groups(self) -> int:
        return self.lines["group"].n_unique()

    def describe(self, labels: RowLabels | None = None) -> pl.DataFrame:
        rows = self.lines["row"].to_numpy()
        own = self.table.as_written[rows]
        return joined(self.lines.get_columns(), own, [], labels.of(rows) if labels else [])


def find_duplicates(
    finder: RowFinder, within: float | None = None, progress: Progress | None = None
) -> Duplicates:
    """`TableNeighbors.duplicates` describes the result."""
    table, settings = finder.table, finder.settings
    if within is not None:
        within = check_within(within)
    linker: Linker
    if fields := record_fields(table, settings, finder.weights):
        linker = NameLinker(table, fields, settings, within, progress)
    else:
        finder.report_roles()
        linker = ValueLinker(finder, within, progress)
    found = Duplicates(table, _lines(linker), linker.measured, linker.cut, within is None)
    _report(found)
    return found


def _lines(linker: Linker) -> pl.DataFrame:
    """Give every copy its distinct row's group, and drop the rows that stand alone."""
    groups, distinct = gather(linker), linker.distinct
    centres = groups.centres[distinct]
    lines = pl.DataFrame(
        {
            "centre": centres,
            "row": linker.rows,
            "distance": groups.distances[distinct],
            "is_joined": centres != distinct,
            "is_clear": np.where(
                centres == distinct, linker.copies_are_clear, groups.are_clear[distinct]
            ),
        }
    )
    lines = (
        lines.filter(np.bincount(centres)[centres] > 1)
        .with_columns(group=pl.col("row").min().over("centre").rank("dense").cast(pl.Int64) - 1)
        .sort("group", "is_joined", "distance", "row")
    )
    group, is_clear = lines["group"].to_numpy(), lines["is_clear"].to_numpy()
    is_first = np.diff(group, prepend=-1) > 0
    has_clear = np.bincount(group, is_clear & ~is_first) > 0
    verdicts = verdict_column(np.where(is_first, has_clear[group], is_clear))
    return lines.select("group", "row", "distance", verdicts)


def _report(found: Duplicates) -> None:
    remark(f"Compared {listing(found.measured)}.")
    cut = f"within a distance of {found.within:.12g}"
    if found.lines.is_empty():
        none_stand_out = f"that stand out from chance. {option('within')} sets a distance"
        remark(f"Found no duplicates {none_stand_out if found.is_chosen else cut}.")
        return
    if found.is_chosen:
        cut += f", which the data suggest. {option('within')} sets another"
    doubtful = found.lines.filter(verdict="doubtful")["group"].n_unique()
    groups = counted(found.n_groups, "group")
    remark(f"Found {groups} of {found.lines.height:,} rows in all, {cut}.")
    if doubtful:
        remark(f"Check the doubtful rows, in {counted(doubtful, 'group')}.")
