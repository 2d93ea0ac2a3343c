"""Intervals and sets by conformal prediction: from the errors on rows that were left out."""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from nearkin.messages import OptionError, counted, option, remark
from nearkin.voting.tally import WeightedNeighbours

# A few neighbours can agree by luck, so every width includes this much of the usual disagreement.
_COMMON_SHARE = 0.3
# Votes count as equal within this step, whatever the order in which their shares were added.
_VOTE_STEP = 2.0**-20


def disagreement(values: np.ndarray, weights: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return how far each query's neighbours lie from their mean, on average."""
    return WeightedNeighbours(values, weights, starts).deviations(values)


def vote_strangeness(shares: np.ndarray, reaches: np.ndarray, usual_reach: float) -> np.ndarray:
    """Rank classes by the share of the vote against them, then by how far off the voters are.

    Without the second part, all unanimous votes would tie, and sets would cover more than asked.
    """
    return (np.round((1 - shares) / _VOTE_STEP) + reaches / (reaches + usual_reach)) * _VOTE_STEP


@dataclass
class Calibration:
    """How strange the truth was for rows that the model had not seen, in rising order."""

    strangeness: np.ndarray
    masses: np.ndarray
    floor: float  # added to a disagreement to give the unit of an error; for votes, the usual reach

    @classmethod
    def of_votes(cls, true_shares: np.ndarray, reaches: np.ndarray, masses: np.ndarray) -> Self:
        usual = float(reaches.mean()) or 1.0
        return cls._sorted(vote_strangeness(true_shares, reaches, usual), masses, usual)

    @classmethod
    def of_means(cls, errors: np.ndarray, disagreements: np.ndarray, masses: np.ndarray) -> Self:
        floor = float(_COMMON_SHARE * disagreements.mean()) if disagreements.any() else 1.0
        return cls._sorted(np.abs(errors) / (disagreements + floor), masses, floor)

    @classmethod
    def _sorted(cls, strangeness: np.ndarray, masses: np.ndarray, floor: float) -> Self:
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
