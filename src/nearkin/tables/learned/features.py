"""Turn cells into features without gaps."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.tables.cells import CellReader, binary_unit
from nearkin.tables.learned.gaps import GapGuesser

_DAYS_A_YEAR = 365.2425
# Sizes are held within this factor of the largest training value, so that any ratio is finite.
_FURTHEST = 1e100


@dataclass
class Features:
    """Gives numbers (one row a feature) and category codes (likewise, commonest level first)."""

    n_numbers: int
    dates: np.ndarray  # the cells that also give an hour, a weekday and a season
    gappy: np.ndarray  # the cells that also give a flag for a gap
    pairs: np.ndarray  # the categories with two levels, which are numbers here
    varying: np.ndarray  # which of all those numbers are kept
    units: np.ndarray
    medians: np.ndarray
    guesser: GapGuesser | None
    categories: np.ndarray
    recodings: list[np.ndarray]  # levels seen once or never share the last code

    @classmethod
    def learn(cls, cells: np.ndarray, reader: CellReader, gappy: np.ndarray) -> Self:
        names, first = reader.roles.numbers, len(reader.roles.numbers)
        sizes = np.array([len(known) for known in reader.levels], np.int64)
        dates = np.array([names.index(name) for name in reader.dates], np.int64)
        pairs, categories = first + np.flatnonzero(sizes == 2), first + np.flatnonzero(sizes > 2)
        numbers = _derive(cells, first, dates, gappy, pairs)
        varying = np.flatnonzero(np.fmax.reduce(numbers, axis=1) > np.fmin.reduce(numbers, axis=1))
        units = binary_unit(numbers[varying].T)
        medians = np.array([np.nanmedian(x) for x in numbers[varying] / units[:, None]])
        recodings = [_by_frequency(cells[:, c], sizes[c - first]) for c in categories]
        features = cls(
            first, dates, gappy, pairs, varying, units, medians, None, categories, recodings
        )
        if np.isnan(numbers).any():
            features.guesser = GapGuesser.learn(features._sized(cells))
        return features

    @property
    def sizes(self) -> list[int]:
        """How many codes each category has."""
        return [int(recoding[-1]) + 1 for recoding in self.recodings]

    def numbers(self, cells: np.ndarray) -> np.ndarray:
        numbers = self._sized(cells)
        if self.guesser is not None:
            self.guesser.fill(numbers)
        np.copyto(numbers, self.medians[:, None], where=np.isnan(numbers))
        return numbers

    def _sized(self, cells: np.ndarray) -> np.ndarray:
        numbers = _derive(cells, self.n_numbers, self.dates, self.gappy, self.pairs)[self.varying]
        with np.errstate(over="ignore"):
            numbers /= self.units[:, None]
        numbers[np.abs(numbers) < 1 / _FURTHEST] = 0
        return numbers.clip(-_FURTHEST, _FURTHEST, out=numbers)

    def codes(self, cells: np.ndarray) -> list[np.ndarray]:
        return [
            recoding[cells[:, column].astype(np.int64)]
            for column, recoding in zip(self.categories, self.recodings, strict=True)
        ]


def _derive(
    cells: np.ndarray, n_numbers: int, dates: np.ndarray, gappy: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    columns = cells.T
    days, seconds = np.divmod(np.round(columns[dates] * 86_400), 86_400)
    season = days * (2 * np.pi / _DAYS_A_YEAR)
    calendar = seconds, (days + 3) % 7, np.sin(season), np.cos(season)  # Day 0 is a Thursday.
    either = np.where(columns[pairs] == 2, 0.5, columns[pairs])  # An unseen level lies between.
    return np.vstack([columns[:n_numbers], *calendar, np.isnan(columns[gappy]), either])


def _by_frequency(positions: np.ndarray, n_levels: int) -> np.ndarray:
    counts = np.bincount(positions.astype(np.int64), minlength=n_levels + 1)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    return np.minimum(ranks, np.count_nonzero(counts > 1))
