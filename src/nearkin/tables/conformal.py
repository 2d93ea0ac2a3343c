"""Intervals and sets by conformal prediction: from the errors on rows that were left out."""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from nearkin.estimators.weights import weighted_means
from nearkin.table_io.messages import OptionError, counted, option, remark

# A few neighbours can agree by luck, so every width includes this much of the usual disagreement.
_COMMON_SHARE = 0.3


def disagreement(values: np.ndarray, weights: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return how far each query's neighbours lie from their mean, on average."""
    means = np.repeat(weighted_means(values, weights, starts), np.diff(starts))
    return weighted_means(np.abs(values - means), weights, starts)


@dataclass
class Calibration:
    """How strange the truth was for rows that the model had not seen, in rising order."""

    strangeness: np.ndarray
    masses: np.ndarray
    floor: float  # added to a disagreement to give the unit of an error

    @classmethod
    def of_votes(cls, true_shares: np.ndarray, masses: np.ndarray) -> Self:
        order = np.argsort(-true_shares, kind="stable")
        return cls(1 - true_shares[order], masses[order], 0.0)

    @classmethod
    def of_means(cls, errors: np.ndarray, disagreements: np.ndarray, masses: np.ndarray) -> Self:
        floor = float(_COMMON_SHARE * disagreements.mean()) if disagreements.any() else 1.0
        strangeness = np.abs(errors) / (disagreements + floor)
        order = np.argsort(strangeness, kind="stable")
        return cls(strangeness[order], masses[order], floor)

    def limit(self, coverage: float) -> float:
        """Return the strangeness that a new row stays within, with probability `coverage`."""
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise OptionError(
                f"{option('coverage', coverage)} is not a share of the rows. "
                "Use a number between 0 and 1, such as 0.9."
            )
        count, reached = len(self.masses), self.masses.cumsum()
        # The new row counts as one more, and may be the strangest.
        needed = coverage * (count + 1) * self.masses.sum() / max(count, 1)
        place = np.searchsorted(reached, needed * (1 - 1e-12))
        if place < count:
            return float(self.strangeness[place])
        remark(
            f"Errors on {counted(count, 'row')} are too few to rule anything out at "
            f"{option('coverage', coverage)}. Lower it, or train on more rows."
        )
        return np.inf
