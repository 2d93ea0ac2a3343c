"""Answer one query under a recall with next to no preparation, as `engines/single.py` does."""

from collections.abc import Callable

import numpy as np

from nearkin.search.engines.recall.searcher import ClusterSearcher, Plan
from nearkin.search.engines.single import NEAREST, Question, Reply, SingleWalk
from nearkin.search.kernels.binding import RepeatedCall
from nearkin.search.kernels.select.row_filter import RowFilter
from nearkin.search.kernels.select.selection import Answers
from nearkin.search.metrics import Metric

# Gives how many rows a query that wants k of them seeks, and its plan. Or None, to search exactly.
_Planner = Callable[[np.ndarray, int], tuple[int, Plan] | None]


class _Calls:
    """Lays out the calls that follow a plan."""

    def __init__(self, searcher: ClusterSearcher) -> None:
        self.shape = searcher.shape
        self.plans: dict[int, Plan] = {}  # By the number of rows sought.
        self._searcher = searcher

    def repeated_calls(
        self, query: np.ndarray, k: int, row_filter: RowFilter, answers: Answers
    ) -> tuple[RepeatedCall, RepeatedCall]:
        plan = self.plans[k]._replace(limits=answers.radii)
        return self._searcher.probing_calls(query, k, plan, row_filter, answers._replace(bounded=0))


class SingleProbe:
    """A `Single` for the k nearest rows. Other questions, and unusual queries, get None."""

    has_tree = True

    def __init__(self, searcher: ClusterSearcher, metric: Metric, planner: _Planner) -> None:
        self._planner = planner
        self._calls = _Calls(searcher)
        self._walk = SingleWalk(self._calls, metric)

    def ask(
        self, question: Question, query: np.ndarray, bound: float, eligible: np.ndarray | None
    ) -> Reply | None:
        kind, k, dtype = question
        if kind != NEAREST or bound == bound or not (planned := self._planner(query, k)):
            return None
        sought, plan = planned
        assert plan.limits is not None
        self._calls.plans[sought] = plan
        # The plan's limit travels in the bound's place.
        if not (reply := self._walk.ask((kind, sought, dtype), query, plan.limits[0], eligible)):
            return None
        found, distances, places, rejected = reply
        return min(found, k), distances[:k], places[:k], rejected
