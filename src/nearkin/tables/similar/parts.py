"""Measure each column's part: what it adds to the squared distance in the textbook encoding.

A column makes two rows alike by how much less it adds for them than for the query and an average
row. So two rows are alike in being very tall sooner than in being of middling height. A place has
one part, under its latitude.
"""

from collections.abc import Iterator

import numpy as np

from nearkin.tables.similar.space import TableSpace
from nearkin.voting.ties import Points

_ALIKE_SHARE = 0.25  # of the usual part: half as far apart as usual
_ALIKE_SHARE_OF_EMBEDDINGS = 0.7  # In many dimensions, even the nearest rows are far apart.
_RELATED_TERMS = 1.8  # a cosine of 0.1, since texts on one subject are still far apart
_OTHER_CATEGORY = 2.0
_CELLS_AT_ONCE = 2_000_000
_FEWEST_PAIRS_AT_ONCE = 100
_CELLS_OF_A_COMPOSITE = 200  # roughly


class ColumnParts:
    """Compares queries with the rows of `space`. Every result is (pairs, columns)."""

    def __init__(self, space: TableSpace) -> None:
        self.space = space
        self.encoder = encoder = space.euclidean_encoder
        self.place = encoder.globe.columns if encoder.globe else None
        self.n_numbers = len(space.roles.numbers)
        names = space.roles.used
        weights = np.ones(len(names)) if encoder.weights is None else encoder.weights
        self.other_category = _OTHER_CATEGORY * weights[encoder.categories] ** 2
        is_embedding = np.isin(names, space.roles.embeddings)
        self.alike_shares = np.where(is_embedding, _ALIKE_SHARE_OF_EMBEDDINGS, _ALIKE_SHARE)
        self.related = np.full(len(names), -np.inf)  # the part up to which terms are named
        for each in encoder.term_encoders:
            self.related[each.position] = _RELATED_TERMS * weights[each.position] ** 2

    def batches(
        self, matrix: np.ndarray, asked: np.ndarray, found: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield some pairs at a time: the queries, the rows, and the queries' usual parts.

        A pair is a position in `found`, and the query of `matrix` that `asked` numbers.
        """
        usual = self._usual_parts(matrix)
        width = matrix.shape[1] + _CELLS_OF_A_COMPOSITE * len(self.encoder.composites)
        step = max(_CELLS_AT_ONCE // width, _FEWEST_PAIRS_AT_ONCE)
        for start in range(0, len(found), step):
            some = slice(start, start + step)
            yield matrix[asked[some]], self.space.matrix[found[some]], usual[asked[some]]

    def scores(
        self, own: np.ndarray, other: np.ndarray, usual: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return how much each column makes a pair alike, and how much it parts them, or 0."""
        parts = self.between(own, other)
        are_known = ~self.space.gaps(own) & ~self.space.gaps(other)
        are_related = are_known & (parts <= self.related)
        are_close = are_known & (parts <= self.alike_shares * usual)
        with np.errstate(invalid="ignore"):
            gains = usual - parts
        likenesses = np.select([are_related, are_close], [gains.clip(np.finfo(float).tiny), gains])
        return likenesses, np.where(are_close, 0, parts)

    def ratios(self, matrix: np.ndarray, asked: np.ndarray, found: np.ndarray) -> np.ndarray:
        """Return how far apart each pair is, where an average row is at 1.

        Whatever `scores` may call alike is at 0.5 at most, and a gap on either side gives NaN.
        """
        batches = [np.empty((0, matrix.shape[1]))]
        for own, other, usual in self.batches(matrix, asked, found):
            parts = self.between(own, other)
            with np.errstate(invalid="ignore", divide="ignore"):
                plain = parts / usual
            is_alike = (parts <= self.related) | (plain <= self.alike_shares)
            is_gap = self.space.gaps(own) | self.space.gaps(other)
            capped = plain.clip(max=_ALIKE_SHARE)
            batches.append(np.select([is_gap, is_alike], [np.nan, capped], plain))
        shares = np.vstack(batches)
        if self.place:
            shares[:, self.place[1]] = shares[:, self.place[0]]
        return np.sqrt(shares, out=shares)

    def between(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        encoder = self.encoder
        with np.errstate(over="ignore"):
            squares = (encoder.numbers(one) - encoder.numbers(other)) ** 2
        is_unlike = one[:, encoder.categories] != other[:, encoder.categories]
        composites = [
            squared_distances(*(encoder.composite_points(rows, each) for rows in (one, other)))
            for each in encoder.composites
        ]
        categories = self.other_category * is_unlike
        return np.column_stack([self._by_column(squares), categories, *composites])

    def _usual_parts(self, matrix: np.ndarray) -> np.ndarray:
        """Return each column's mean part in the squared distances to all the rows."""
        space = self.space
        everyone = self.encoder.numbers(space.matrix)
        with np.errstate(over="ignore"):
            offsets = self.encoder.numbers(matrix) - everyone.mean(axis=0)
            parts = [self._by_column(offsets**2 + everyone.var(axis=0))]
        for at, name in enumerate(space.roles.categories):
            codes = space.matrix[:, self.n_numbers + at].astype(np.int64)
            shares = np.bincount(codes, minlength=len(space.schema.labels(name)) + 1) / len(codes)
            own = matrix[:, self.n_numbers + at].astype(np.int64)
            parts.append(self.other_category[at] * (1 - shares[own]))
        for each in self.encoder.composites:
            points = self.encoder.composite_points(matrix, each)
            parts.append(
                _mean_squared_distances(points, self.encoder.composite_points(space.matrix, each))
            )
        return np.column_stack(parts)

    def _by_column(self, squares: np.ndarray) -> np.ndarray:
        """Add up the three coordinates of a place."""
        if self.place:
            latitude, longitude = self.place
            squares[:, latitude] += squares[:, longitude] + squares[:, -1]
            squares[:, longitude] = 0
        return squares[:, : self.n_numbers]


def squared_distances(one: Points, other: Points) -> np.ndarray:
    """Return them for each row of `one` and that row of `other`."""
    with np.errstate(over="ignore"):
        return _squared_lengths(one - other)


def _mean_squared_distances(points: Points, everyone: Points) -> np.ndarray:
    middle = everyone.mean(axis=0)
    with np.errstate(over="ignore", invalid="ignore"):
        return _squared_lengths(points) + _squared_lengths(everyone).mean() - 2 * (points @ middle)


def _squared_lengths(points: Points) -> np.ndarray:
    return (points * points).sum(axis=1)
