"""What the rest of the search asks of an engine."""

from typing import TYPE_CHECKING, Protocol

import numpy as np

from nearkin.search.arrays import Matrix, Neighbours
from nearkin.search.kernels.select.row_filter import RowFilter
from nearkin.search.runtime.context import RunContext
from nearkin.search.runtime.jobs import Job
from nearkin.search.runtime.threads import Threads

if TYPE_CHECKING:
    from nearkin.search.engines.cpu import CpuEngine
    from nearkin.search.engines.single import Single


class Engine(Protocol):
    """Searches one fixed set of rows, numbered from 0, on one kind of device.

    Queries of None are the rows themselves, each left out of its own answer.
    """

    @property
    def nbytes(self) -> int:
        """The memory that it holds, roughly."""

    @property
    def is_few(self) -> bool:
        """Whether its rows are so few that they were not indexed."""

    def on_cpu(self) -> "CpuEngine":
        """The same rows in the engine that also takes row filters, and searches a radius."""

    def points(self, chosen: np.ndarray | None = None) -> Matrix:
        """A copy of the rows, or of those with the chosen numbers."""

    def single(self) -> "Single | None":
        """The quick way to answer one dense query, if it has one."""

    def extended(self, rows: Matrix) -> "Engine | None":
        """An engine with these checked rows too, if that costs next to nothing."""

    def search(
        self,
        queries: Matrix | None,
        count: int,
        k: int,
        context: RunContext,
        *,
        bounds: np.ndarray | None = None,
    ) -> Neighbours:
        """The k nearest rows of each of `count` queries. Those beyond `bounds` may be left out."""


class Searcher(Protocol):
    """The CPU's data structure for one kind of rows. It turns queries into a `Job`."""

    @property
    def nbytes(self) -> int:
        """The memory that it holds, roughly."""

    def points(self, chosen: np.ndarray | None = None) -> Matrix:
        """A copy of the rows, or of those with the chosen numbers."""

    def own_job(self) -> Job:
        """The job of searching each row among the others."""

    def job(self, matrix: Matrix, first_row: int, threads: Threads, row_filter: RowFilter) -> Job:
        """Check and prepare queries. An error counts them from `first_row`."""
