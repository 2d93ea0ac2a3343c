"""Turn latitude and longitude into one position in space.

The axes point north, east and up at the middle of the training rows. The straight line between
two positions (the chord) grows with the way over the surface, so both give the same neighbours.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

EARTH_KM = 6371.0088  # the mean radius


@dataclass(frozen=True)
class Globe:
    columns: tuple[int, int]  # of the matrix: latitude and longitude
    middle: np.ndarray  # likewise, in degrees
    mean_up: float  # of the training rows, on a globe of radius 1
    radius: float  # in the unit of distance

    @classmethod
    def fit(cls, matrix: np.ndarray, columns: tuple[int, int], in_km: bool) -> Self:
        """Unless it is `in_km`, a place varies as much as two z-scores do."""
        degrees = matrix[:, columns]
        degrees = degrees[~np.isnan(degrees).any(axis=1)]
        middle = middle_of(degrees)
        if len(degrees) < 2:
            return cls(columns, middle, 1.0, EARTH_KM if in_km else 1.0)
        positions = _on_unit_globe(degrees, middle)
        variance = positions.var(axis=0, ddof=1).sum() if np.ptp(degrees, axis=0).any() else 2.0
        radius = EARTH_KM if in_km else float(np.sqrt(2 / variance))
        return cls(columns, middle, float(positions[:, 2].mean()), radius)

    def positions(self, matrix: np.ndarray) -> np.ndarray:
        """Return north, east and up for each row. A gap sits at the mean, which is 0."""
        positions = _on_unit_globe(matrix[:, self.columns], self.middle)
        positions[:, 2] -= self.mean_up
        positions[np.isnan(positions[:, 2])] = 0
        return positions * self.radius


def middle_of(degrees: np.ndarray) -> np.ndarray:
    """Return the latitude and longitude above the mean position of some places."""
    north, east, up = np.nansum(_on_unit_globe(degrees, np.zeros(2)), axis=0)
    return np.degrees([np.arctan2(north, np.hypot(east, up)), np.arctan2(east, up)])


def unit_positions(degrees: np.ndarray) -> np.ndarray:
    """Return places as (rows, 3), on a globe of radius 1."""
    return _on_unit_globe(degrees, np.zeros(2))


def arcs(chords: np.ndarray, radius: float) -> np.ndarray:
    """Return the great-circle distances. Infinity stays as it is."""
    lengths = 2 * radius * np.arcsin(np.minimum(chords / (2 * radius), 1))
    return np.where(np.isinf(chords), chords, lengths)


def kilometres_apart(one: np.ndarray, other: np.ndarray) -> float:
    """Each place is a latitude and a longitude."""
    first, second = _on_unit_globe(np.array([one, other]), np.zeros(2))
    return float(EARTH_KM * arcs(np.array(np.linalg.norm(first - second)), 1))


def _on_unit_globe(degrees: np.ndarray, middle: np.ndarray) -> np.ndarray:
    latitudes = np.radians(degrees[:, 0])
    longitudes = np.radians(degrees[:, 1] - middle[1])
    tilt = np.radians(middle[0])
    from_axis = np.cos(latitudes)
    along_axis = np.sin(latitudes)
    forward = from_axis * np.cos(longitudes)
    north = along_axis * np.cos(tilt) - forward * np.sin(tilt)
    east = from_axis * np.sin(longitudes)
    up = along_axis * np.sin(tilt) + forward * np.cos(tilt)
    return np.column_stack([north, east, up])
