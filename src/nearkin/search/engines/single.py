"""Answer one dense query with next to no preparation, since single queries come in loops.

Whatever is unusual, such as a NaN in the query, gets the answer None. The caller then asks in the
usual way, which also raises the errors.
"""

from typing import Protocol

import numpy as np

from nearkin.search.inputs import HAS_NAN
from nearkin.search.kernels.binding import RepeatedCall
from nearkin.search.kernels.select.row_filter import (
    BUDGET,
    MASK,
    NO_ROW_FILTER,
    RowFilter,
    make_signals,
)
from nearkin.search.kernels.select.selection import Answers
from nearkin.search.metrics import Metric

NEAREST, WITHIN, WITHIN_BY_ROW, COUNT = range(4)
_MOST_QUESTIONS = 16  # For which working memory is kept.


# Its kind, k and the query's type. An answer for a radius has fewer than k rows.
Question = tuple[int, int, np.dtype]
# How many rows were found, their distances and places, and how many removed rows were met.
Reply = tuple[int, np.ndarray, np.ndarray, int]


class Single(Protocol):
    # It checks the query, and gives rows as the question says. If not, all within the bound come.
    has_tree: bool

    def ask(
        self, question: Question, query: np.ndarray, bound: float, eligible: np.ndarray | None
    ) -> Reply | None:
        """The eligible rows within the bound, or with a bound of NaN at any distance."""


class Repeatable(Protocol):
    """A searcher that can lay out its kernels' calls for one query."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def repeated_calls(
        self, query: np.ndarray, k: int, row_filter: RowFilter, answers: Answers
    ) -> tuple[RepeatedCall, RepeatedCall]:
        """One call that returns the query's faults, and one that answers it or returns -1."""


class _Setup:
    """The arrays that the kernels read and write for one question, and the calls on them."""

    def __init__(
        self, searcher: Repeatable, question: Question, eligible: np.ndarray | None
    ) -> None:
        kind, k, dtype = question
        self.eligible = eligible
        self.query = np.empty((1, searcher.shape[1]), dtype)
        self.bound = np.empty(1)
        self.distances = np.empty(k)
        self.places = np.empty(k, np.int64)
        self.count = np.zeros(1, np.int32)
        self.signals = make_signals()
        row_filter = NO_ROW_FILTER
        if eligible is not None:
            allowed = eligible.view(np.uint8)
            row_filter = row_filter._replace(kinds=MASK, allowed=allowed, signals=self.signals)
        answers = Answers(
            self.distances[None],
            self.places[None],
            self.bound,
            self.count,
            bounded=1,
            retries=int(kind != NEAREST),
            packed=int(kind != NEAREST),
            skip_own=0,
            by_row=int(kind == WITHIN_BY_ROW),
            stop=self.signals,
            counting=int(kind == COUNT),
        )
        self.locate, self.search = searcher.repeated_calls(self.query, k, row_filter, answers)


class SingleWalk:
    """Asks a tree."""

    has_tree = True

    def __init__(self, searcher: Repeatable, metric: Metric) -> None:
        self._searcher = searcher
        self._check = metric.check
        self._refused_faults = ~HAS_NAN if metric.allows_nan else -1
        self._idle: dict[Question, list[_Setup]] = {}  # A thread takes one out while it uses it.

    def ask(
        self, question: Question, query: np.ndarray, bound: float, eligible: np.ndarray | None
    ) -> Reply | None:
        try:
            idle = self._idle[question]
            setup = idle.pop()
        except LookupError:
            if len(self._idle) >= _MOST_QUESTIONS:
                self._idle = {}
            idle, setup = self._idle.setdefault(question, []), None
        if setup is None or setup.eligible is not eligible:
            setup = _Setup(self._searcher, question, eligible)
        setup.query[...] = query
        setup.bound[0] = bound
        if setup.locate.run() & self._refused_faults:
            return None
        if self._check:
            self._check(setup.query, "queries")
        budget = 0 if eligible is None else setup.signals.item(BUDGET)
        written = setup.search.run()
        found = written if question[0] == NEAREST else setup.count.item()
        rejected = budget and budget - setup.signals.item(BUDGET)
        reply = found, setup.distances[:written].copy(), setup.places[:written].copy(), rejected
        idle.append(setup)
        return reply if found >= 0 else None
