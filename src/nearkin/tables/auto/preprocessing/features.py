"""Turn the input matrix into numeric features without gaps, and codes of categories."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearkin.schema.matrix import MatrixColumns
from nearkin.schema.units import binary_unit
from nearkin.tables.auto.preprocessing.imputer import GaussianImputer

_SECONDS_A_DAY = 86_400
_DAYS_A_WEEK = 7
_FEATURES_A_DATE = 4
_UNSEEN_OF_TWO = 2  # the code of an unseen label, where two were seen

_DAYS_A_YEAR = 365.2425
_EPOCH_WEEKDAY = 3  # Day 0 is a Thursday.
_UNSEEN_BINARY = 0.5  # between the two labels
# Sizes are held within this factor of the largest training value, so that any ratio is finite.
_SIZE_LIMIT = 1e100


@dataclass
class Expansion:
    """Gives the numbers, the dates' calendar features, flags for gaps and binary categories."""

    n_numbers: int
    date_columns: np.ndarray
    gap_columns: np.ndarray
    binary_columns: np.ndarray  # the categories with two labels
    days_a_year: float
    epoch_weekday: int
    unseen_binary: float

    @property
    def n_features(self) -> int:
        n_calendar = _FEATURES_A_DATE * len(self.date_columns)
        return self.n_numbers + n_calendar + len(self.gap_columns) + len(self.binary_columns)

    def transform(self, matrix: np.ndarray) -> np.ndarray:
        """Return (features, rows), with NaN for gaps."""
        columns = matrix.T
        seconds = np.round(columns[self.date_columns] * _SECONDS_A_DAY)
        days, time_of_day = np.divmod(seconds, _SECONDS_A_DAY)
        weekday = (days + self.epoch_weekday) % _DAYS_A_WEEK
        season = days * (2 * np.pi / self.days_a_year)
        calendar = [time_of_day, weekday, np.sin(season), np.cos(season)]

        gap_flags = np.isnan(columns[self.gap_columns])
        binary = columns[self.binary_columns]
        binary = np.where(binary == _UNSEEN_OF_TWO, self.unseen_binary, binary)
        return np.vstack([columns[: self.n_numbers], *calendar, gap_flags, binary])


@dataclass
class FeatureExtractor:
    expansion: Expansion
    varying: np.ndarray  # which of the expansion's features are kept
    units: np.ndarray  # for each of those
    size_limit: float
    medians: np.ndarray  # in those units; they fill the gaps where there is no imputer
    imputer: GaussianImputer | None
    category_columns: np.ndarray  # those with more than two labels
    recodings: list[np.ndarray]  # commonest first; labels seen once or never share the last code

    @classmethod
    def fit(cls, matrix: np.ndarray, layout: MatrixColumns, gap_columns: np.ndarray) -> Self:
        """`gap_columns` are the numbers that get a flag for a gap."""
        n_labels = np.array(layout.n_labels, np.int64)
        expansion = Expansion(
            n_numbers=layout.n_numbers,
            date_columns=np.array(layout.dates, np.int64),
            gap_columns=gap_columns,
            binary_columns=layout.n_numbers + np.flatnonzero(n_labels == 2),
            days_a_year=_DAYS_A_YEAR,
            epoch_weekday=_EPOCH_WEEKDAY,
            unseen_binary=_UNSEEN_BINARY,
        )
        numbers = expansion.transform(matrix)
        varying = np.flatnonzero(np.fmax.reduce(numbers, axis=1) > np.fmin.reduce(numbers, axis=1))
        units = binary_unit(numbers[varying].T)
        category_columns = layout.n_numbers + np.flatnonzero(n_labels > 2)
        extractor = cls(
            expansion=expansion,
            varying=varying,
            units=units,
            size_limit=_SIZE_LIMIT,
            medians=np.array([np.nanmedian(x) for x in numbers[varying] / units[:, None]]),
            imputer=None,
            category_columns=category_columns,
            recodings=[
                _codes_by_frequency(matrix[:, column], n_labels[column - layout.n_numbers])
                for column in category_columns
            ],
        )
        if np.isnan(numbers).any():
            extractor.imputer = GaussianImputer.fit(extractor._numbers_with_gaps(matrix))
        return extractor

    @property
    def n_codes(self) -> list[int]:
        """How many codes each category has."""
        return [int(recoding[-1]) + 1 for recoding in self.recodings]

    def numbers(self, matrix: np.ndarray) -> np.ndarray:
        """Return (features, rows), without gaps."""
        numbers = self._numbers_with_gaps(matrix)
        if self.imputer is not None:
            self.imputer.fill(numbers)
        np.copyto(numbers, self.medians[:, None], where=np.isnan(numbers))
        return numbers

    def codes(self, matrix: np.ndarray) -> list[np.ndarray]:
        """Return the rows' codes for each category."""
        return [
            recoding[matrix[:, column].astype(np.int64)]
            for column, recoding in zip(self.category_columns, self.recodings, strict=True)
        ]

    def _numbers_with_gaps(self, matrix: np.ndarray) -> np.ndarray:
        numbers = self.expansion.transform(matrix)[self.varying]
        with np.errstate(over="ignore"):
            numbers /= self.units[:, None]
        numbers[np.abs(numbers) < 1 / self.size_limit] = 0
        return numbers.clip(-self.size_limit, self.size_limit, out=numbers)


def _codes_by_frequency(labels: np.ndarray, n_labels: int) -> np.ndarray:
    counts = np.bincount(labels.astype(np.int64), minlength=n_labels + 1)
    ranks = np.argsort(np.argsort(-counts, kind="stable"))
    n_repeated = np.count_nonzero(counts > 1)
    return np.minimum(ranks, n_repeated)
