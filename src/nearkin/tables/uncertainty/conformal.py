"""Intervals and sets by conformal prediction: from the errors on rows that were left out."""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from nearkin.messages import OptionError, counted, option, remark
from nearkin.tables.auto import Smoothing
from nearkin.tables.vote import Vote

# A few neighbours can agree by luck, so every width includes this much of the usual deviation.
_COMMON_SHARE = 0.3
# A lone neighbour cannot disagree with itself, so its width gains the whole usual deviation.
LONE_FLOORS = 1 / _COMMON_SHARE
# Probabilities count as equal within this step, whatever the order in which they were added up.
VOTE_STEP = 2.0**-20


def check_coverage(coverage: float) -> None:
    if not isinstance(coverage, Real) or not 0 < coverage < 1:
        raise OptionError(
            f"{option('coverage', coverage)} is not a share of the rows. "
            "Use a number between 0 and 1, such as 0.9."
        )


def errors_and_scales(
    vote: Vote, truth: np.ndarray, smoothing: Smoothing | None, lone_floors: float = LONE_FLOORS
) -> np.ndarray:
    """Return each left-out query's error, its scale and its number of floors, as (queries, 3)."""
    if vote.n_classes:
        for_truth = vote.probabilities(smoothing)[np.arange(len(truth)), truth]
        errors, scales = 1 - for_truth, vote.reaches()
    else:
        errors, scales = np.abs(vote.predictions() - truth), vote.deviations()
    return np.column_stack([errors, scales, count_floors(vote, lone_floors)])


def count_floors(vote: Vote, lone_floors: float) -> np.ndarray:
    """Return how many times each query's width includes `Calibration.floor`."""
    return 1 + lone_floors * vote.concentrations()


@dataclass
class Calibration:
    """The nonconformity of rows that the model had not seen, in rising order."""

    nonconformity: np.ndarray
    sample_weight: np.ndarray
    floor: float  # the least unit of an error; for classes, the usual reach
    classes: np.ndarray | None = None  # the rows' own. With None, all classes share one limit.
    vote_step: float = VOTE_STEP

    @classmethod
    def fit(
        cls, left_out: np.ndarray, sample_weight: np.ndarray, classes: np.ndarray | None
    ) -> Self:
        """`left_out` comes from `errors_and_scales`."""
        scales = left_out[:, 1]
        share = _COMMON_SHARE if classes is None else 1.0
        floor = share * float(scales.mean()) if scales.any() else 1.0
        unsorted = cls(np.empty(0), sample_weight, floor, classes)
        scores = unsorted.scores(left_out)
        order = np.argsort(scores, kind="stable")
        return cls(
            scores[order], sample_weight[order], floor, None if classes is None else classes[order]
        )

    def scores(self, left_out: np.ndarray) -> np.ndarray:
        """Return the nonconformity of each line of `errors_and_scales`."""
        errors, scales, n_floors = left_out.T
        if self.classes is None:
            return errors / self.units(scales, n_floors)
        return _class_nonconformity(errors, scales, self.floor, self.vote_step)

    def units(self, deviations: np.ndarray, n_floors: np.ndarray) -> np.ndarray:
        """Return the size of error that is usual for each query."""
        return deviations + n_floors * self.floor

    def of_classes(self, probabilities: np.ndarray, reaches: np.ndarray) -> np.ndarray:
        """Return each class's nonconformity for each query."""
        return _class_nonconformity(1 - probabilities, reaches[:, None], self.floor, self.vote_step)

    def limit(self, coverage: float) -> float:
        """Return the nonconformity that a new row stays within, with probability `coverage`."""
        check_coverage(coverage)
        limit = conformal_quantile(self.nonconformity, self.sample_weight, coverage)
        if limit == np.inf:
            remark(
                f"Errors on {counted(len(self.sample_weight), 'row')} are too few to rule anything "
                f"out at {option('coverage', coverage)}. Lower it, or train on more rows."
            )
        return limit

    def class_limits(self, coverage: float, n_classes: int) -> np.ndarray:
        """Return a limit for each class, from its own rows (Mondrian conformal prediction).

        Classes with too few rows for that share one, or else take the largest that was seen.
        """
        limits = np.full(n_classes, self.limit(coverage))
        if self.classes is None or np.isinf(limits).all():
            return limits
        has_enough = (np.bincount(self.classes, minlength=n_classes) + 1) * (
            1 - coverage
        ) >= 1 - 1e-9
        for number in np.flatnonzero(has_enough):
            limits[number] = self._quantile(self.classes == number, coverage)
        shared = self._quantile(~has_enough[self.classes], coverage)
        limits[~has_enough] = min(shared, self.nonconformity[-1])
        return limits

    def _quantile(self, chosen: np.ndarray, coverage: float) -> float:
        return conformal_quantile(self.nonconformity[chosen], self.sample_weight[chosen], coverage)


def conformal_quantile(rising: np.ndarray, sample_weight: np.ndarray, coverage: float) -> float:
    """The new row counts as one more, and may be the largest. With too few, that is infinity."""
    count = len(rising)
    needed = coverage * (count + 1) * sample_weight.sum() / max(count, 1)
    place = np.searchsorted(sample_weight.cumsum(), needed * (1 - 1e-12))
    return float(rising[place]) if place < count else np.inf


def _class_nonconformity(
    against: np.ndarray, reaches: np.ndarray, usual_reach: float, step: float
) -> np.ndarray:
    """Rank classes by the probability against them, then by how far off the voters are.

    Without the second part, all unanimous votes would tie, and sets would cover more than asked.
    """
    return (np.round(against / step) + reaches / (reaches + usual_reach)) * step
