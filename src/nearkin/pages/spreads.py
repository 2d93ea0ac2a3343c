"""How a column's values spread over a table, as a small histogram on which rows can be placed."""

from dataclasses import dataclass

import numpy as np

from nearkin.tables.similar.space import TableSpace

_BINS = 25
_TAIL = 0.002  # of the rows at each end, which would otherwise squeeze the rest together
_STEPS = 100


@dataclass(frozen=True)
class Spread:
    column: int  # in the space's matrix
    low: float = 0.0
    high: float = 0.0
    picture: list[int] | None = None  # each bin's height, up to 100; None where there is no scale

    def positions(self, matrix: np.ndarray) -> list[int | None]:
        """Place each row from 0 to 100. A gap has no place."""
        if self.picture is None:
            return [None] * len(matrix)
        shares = _shares(matrix[:, self.column], self.low, self.high)
        return [None if np.isnan(share) else round(_STEPS * share) for share in shares.tolist()]


def column_spreads(space: TableSpace, names: list[str]) -> list[Spread]:
    spreads = []
    for name in names:
        column = space.roles.used.index(name)
        values = np.asarray(space.matrix[:, column])
        values = values[np.isfinite(values)]
        if name not in space.roles.numbers or not len(values) or values.min() == values.max():
            spreads.append(Spread(column))
            continue
        low, high = np.quantile(values, [_TAIL, 1 - _TAIL], method="nearest")
        if low == high:
            low, high = values.min(), values.max()
        counts, _ = np.histogram(_shares(values, low, high), _BINS, (0, 1))
        heights = np.ceil(_STEPS * counts / counts.max()).astype(int)
        spreads.append(Spread(column, low, high, heights.tolist()))
    return spreads


def positions_of(spreads: list[Spread], matrix: np.ndarray) -> list[tuple[int | None, ...]]:
    """Return each row's position in each of the spreads."""
    return list(zip(*(spread.positions(matrix) for spread in spreads), strict=True))


def _shares(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Halves keep the widest range of floats finite."""
    return (np.asarray(values).clip(low, high) / 2 - low / 2) / (high / 2 - low / 2)
