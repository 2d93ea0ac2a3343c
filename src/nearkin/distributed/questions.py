"""What can be asked of the partitions: how each answers, and how the answers become one."""

from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from scipy.sparse import csr_array

from nearkin.search import Index, inputs
from nearkin.search.arrays import EMPTY_PLACE, Counts, Matrix, Neighbours
from nearkin.search.engines.radius import PairOrder, RadiusGraph
from nearkin.search.index import Order
from nearkin.search.kernels.select.selection import NO_ROW
from nearkin.search.segments import merging

Partial = TypeVar("Partial")


@dataclass(frozen=True)
class Block:
    """Some of the queries."""

    first: int  # The number of the first.
    radii: np.ndarray | None  # A radius or `max_distance`: one, or one for each.
    own: bool  # They are the rows of one partition, and `first` is their first row number.


@dataclass(frozen=True)
class Rows:
    """One partition, as a question sees it."""

    index: Index
    first: int
    allowed: np.ndarray | None

    def asked(self, queries: Matrix, block: Block) -> Matrix | None:
        """The queries as `Index` takes them, so that it leaves its own rows out."""
        return None if block.own and block.first == self.first else queries


class Question(Protocol[Partial]):
    @property
    def merges_in_order(self) -> bool:
        """Whether `merge` needs all the partitions' answers at once, in the order of their rows."""

    def radii(self, given: Any, count: int, signed: bool) -> np.ndarray | None:
        """The user's radius or `max_distance`, checked, for each of `count` queries."""

    def empty(self) -> tuple[Any, ...]:
        """The arrays that the user gets for no queries."""

    def ask(self, rows: Rows, queries: Matrix, block: Block) -> Partial:
        """One partition's answer, by overall row numbers."""

    def merge(self, *answers: Partial) -> Partial:
        """It changes none of them: Dask may hand the same answer out again."""

    def finish(self, answer: Partial, block: Block) -> tuple[Any, ...]:
        """The arrays that the user gets for the block."""


@dataclass(frozen=True)
class Nearest:
    k: int
    merges_in_order = False

    def radii(self, given: Any, count: int, signed: bool) -> np.ndarray | None:
        return None if given is None else inputs.as_radii(given, count, signed, "max_distance")

    def empty(self) -> Neighbours:
        return np.empty((0, self.k)), np.empty((0, self.k), np.int64)

    def ask(self, rows: Rows, queries: Matrix, block: Block) -> Neighbours:
        """Places that no row fills hold NO_ROW."""
        k = self.k + block.own
        eligible = len(rows.index) if rows.allowed is None else int(rows.allowed.sum())
        found = merging.no_neighbours(queries.shape[0], k)
        if here := min(k, eligible):
            distances, places = rows.index.search(
                queries, here, max_distance=block.radii, allowed=rows.allowed
            )
            filled = places != EMPTY_PLACE
            np.copyto(found[0][:, :here], distances, where=filled)
            np.add(places, rows.first, out=found[1][:, :here], where=filled)
        return found

    def merge(self, *answers: Neighbours) -> Neighbours:
        best = answers[0][0].copy(), answers[0][1].copy()
        for distances, rows in answers[1:]:
            new = np.ascontiguousarray(distances), np.ascontiguousarray(rows)
            merging.merge_nearest(best, new, 1)
        return best

    def finish(self, answer: Neighbours, block: Block) -> Neighbours:
        if block.own:
            answer = merging.without_own(answer, block.first + np.arange(len(answer[1])))
        distances, rows = answer
        empty = rows >= NO_ROW
        if not empty.any():
            return answer
        if block.radii is None:
            raise ValueError(
                f"k={self.k} asks for more neighbours than the {(~empty).sum(axis=1).min()} rows "
                "that are allowed. Use a smaller k, or give max_distance=numpy.inf to get up to k."
            )
        return np.where(empty, np.inf, distances), np.where(empty, EMPTY_PLACE, rows)


@dataclass(frozen=True)
class Within:
    order: Order
    n_rows: int
    merges_in_order = True

    def radii(self, given: Any, count: int, signed: bool) -> np.ndarray:
        return inputs.as_radii(given, count, signed)

    def empty(self) -> tuple[Matrix]:
        return (csr_array((0, self.n_rows)),)

    def ask(self, rows: Rows, queries: Matrix, block: Block) -> RadiusGraph:
        assert block.radii is not None
        asked = rows.asked(queries, block)
        graph = rows.index.within(asked, block.radii, order=self.order, allowed=rows.allowed)
        numbers = graph.indices.astype(np.int64) + rows.first
        return RadiusGraph(graph.data, numbers, graph.indptr, (graph.shape[0], self.n_rows))

    def merge(self, *answers: RadiusGraph) -> RadiusGraph:
        return merging.join_graphs(answers, PairOrder.named(self.order))

    def finish(self, answer: RadiusGraph, block: Block) -> tuple[Matrix]:
        return (answer.as_csr(),)


@dataclass(frozen=True)
class Count:
    merges_in_order = False

    def radii(self, given: Any, count: int, signed: bool) -> np.ndarray:
        return inputs.as_radii(given, count, signed)

    def empty(self) -> tuple[Counts]:
        return (np.empty(0, np.int64),)

    def ask(self, rows: Rows, queries: Matrix, block: Block) -> Counts:
        assert block.radii is not None
        return rows.index.count(rows.asked(queries, block), block.radii, allowed=rows.allowed)

    def merge(self, *answers: Counts) -> Counts:
        return np.sum(answers, axis=0)

    def finish(self, answer: Counts, block: Block) -> tuple[Counts]:
        return (answer,)
