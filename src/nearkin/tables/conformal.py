"""Intervals and sets by conformal prediction: from the errors on rows that were left out."""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from nearkin.messages import OptionError, counted, option, remark
from nearkin.tables.vote import Vote

# A few neighbours can agree by luck, so every width includes this much of the usual deviation.
_COMMON_SHARE = 0.3
# Votes count as equal within this step, whatever the order in which their shares were added.
VOTE_STEP = 2.0**-20


def errors_and_scales(vote: Vote, truth: np.ndarray) -> np.ndarray:
    """Return what calibration needs to know of each left-out query, as (queries, 2)."""
    if vote.n_classes:
        return np.column_stack([1 - vote.shares_of(truth), vote.reaches()])
    return np.column_stack([np.abs(vote.predictions() - truth), vote.deviations()])


@dataclass
class Calibration:
    """The nonconformity of rows that the model had not seen, in rising order."""

    nonconformity: np.ndarray
    sample_weight: np.ndarray
    floor: float  # added to a deviation to give the unit of an error; for votes, the usual reach
    vote_step: float = VOTE_STEP

    @classmethod
    def fit(cls, left_out: np.ndarray, sample_weight: np.ndarray, classify: bool) -> Self:
        """`left_out` comes from `errors_and_scales`."""
        errors, scales = left_out.T
        floor = (1 if classify else _COMMON_SHARE) * float(scales.mean()) if scales.any() else 1.0
        if classify:
            scores = _class_nonconformity(errors, scales, floor, VOTE_STEP)
        else:
            scores = errors / (scales + floor)
        order = np.argsort(scores, kind="stable")
        return cls(scores[order], sample_weight[order], floor)

    def intervals(self, vote: Vote, limit: float) -> np.ndarray:
        means = vote.predictions()
        half_widths = limit * (vote.deviations() + self.floor)
        return np.column_stack([means - half_widths, means + half_widths])

    def sets(self, vote: Vote, limit: float) -> np.ndarray:
        reaches = vote.reaches()[:, None]
        return _class_nonconformity(1 - vote.shares(), reaches, self.floor, self.vote_step) <= limit

    def limit(self, coverage: float) -> float:
        """Return the nonconformity that a new row stays within, with probability `coverage`."""
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise OptionError(
                f"{option('coverage', coverage)} is not a share of the rows. "
                "Use a number between 0 and 1, such as 0.9."
            )
        count = len(self.sample_weight)
        # The new row counts as one more, and may conform least.
        needed = coverage * (count + 1) * self.sample_weight.sum() / max(count, 1)
        place = np.searchsorted(self.sample_weight.cumsum(), needed * (1 - 1e-12))
        if place < count:
            return float(self.nonconformity[place])
        remark(
            f"Errors on {counted(count, 'row')} are too few to rule anything out at "
            f"{option('coverage', coverage)}. Lower it, or train on more rows."
        )
        return np.inf


def _class_nonconformity(
    shares_against: np.ndarray, reaches: np.ndarray, usual_reach: float, step: float
) -> np.ndarray:
    """Rank classes by the share of the vote against them, then by how far off the voters are.

    Without the second part, all unanimous votes would tie, and sets would cover more than asked.
    """
    return (np.round(shares_against / step) + reaches / (reaches + usual_reach)) * step
