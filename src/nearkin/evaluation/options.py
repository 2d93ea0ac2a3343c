"""A study's own options, its random numbers, and its log of notes and progress."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from numbers import Integral, Real

import numpy as np

from nearkin.evaluation.sweep import check_ks
from nearkin.evaluation.validation import curve
from nearkin.evaluation.validation.refitting import MOST_FITS_ONE_OUT
from nearkin.messages import OptionError, option, remark

MOST_FOLDS = 100
_OTHER_STEPS = 7  # of progress, beside the automatic model's folds and the learning curve's splits


class Stream(IntEnum):
    """Each step draws from its own random numbers. Changing a value changes seeded results."""

    TEST_SAMPLE = 1
    FOLDS = 2
    TRAIN_SAMPLE = 3
    RADIUS = 4
    CURVE = 5
    GIVEAWAYS = 6
    EXAMPLES = 7
    FORWARD = 8


@dataclass(frozen=True)
class StudyOptions:
    """The options of the study itself, checked before any work is done."""

    folds: int | str
    ks: Iterable[int] | None
    radius: float | None
    seed: int

    def __post_init__(self) -> None:
        folds = self.folds
        radius = self.radius
        if folds != "loo" and not (isinstance(folds, Integral) and 2 <= int(folds) <= MOST_FOLDS):
            raise OptionError(
                f"{option('folds', folds)} is not possible. Use 2 to {MOST_FOLDS} folds, or "
                f"{option('folds', 'loo')} to leave out one row at a time."
            )
        if radius is not None and not (isinstance(radius, Real) and 0 <= radius < math.inf):
            raise OptionError(f"{option('radius', radius)} is not a distance. Use 0 or more.")
        if self.ks is not None:
            object.__setattr__(self, "ks", sorted(set(check_ks(self.ks))))

    def rng(self, stream: Stream) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream.value])


class StudyLog:
    """Collects a study's notes, and reports its progress."""

    def __init__(
        self, options: StudyOptions, progress: Callable[[int, int], object] | None
    ) -> None:
        self.notes: list[str] = []
        self._progress = progress
        fits = MOST_FITS_ONE_OUT if options.folds == "loo" else int(options.folds)
        self._steps = fits + curve.SPLITS + _OTHER_STEPS
        self._done = 0

    def note(self, text: str) -> None:
        """Say it now, and keep it for the report."""
        remark(text)
        self.notes.append(text)

    def advance(self) -> None:
        self._done = min(self._done + 1, self._steps - 1)
        if self._progress:
            self._progress(self._done, self._steps)

    def finish(self) -> None:
        if self._progress:
            self._progress(self._steps, self._steps)
