"""Learn from a table's near pairs which differences are mistakes, and which tell things apart.

Mistakes are scattered: among true duplicates, the pairs with one kind of mistake are fewer than
those with none. A difference that is far commoner than that, such as colour in a catalogue or the
date in a list of orders, is what parts the table's rows.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearkin.tables.records.alignment import CONFLICT, GAP, SAME, VARIANT
from nearkin.tables.records.differences import Differences
from nearkin.voting.ties import distinct_rows

# How many pairs may differ in one way, for each pair that differs in spelling alone.
_ODDS_OF_A_SLIP = 1.0  # or of an omission. Each further one halves that.
_ODDS_OF_A_CONFLICT = 0.25
_PRESUMED_CLEAN = 2  # pairs, so that a table's only duplicate may have a slip,
_FEW_SIBLINGS = 10  # unless more close pairs than this are plainly two things
_MISSPELLED_SHARE = 0.5
_FEWEST_CONFIRMED, _CONFIRMED_SHARE = 10, 0.8


@dataclass(frozen=True)
class Habits:
    incidental: np.ndarray  # marks the fields that duplicates do not share, such as a date of entry
    presumes_dates: bool
    n_clean: int  # pairs that differ in spelling alone
    n_sound: int  # those, and the pairs with slips that pass for mistakes
    counts: dict[bytes, int]  # of the plausible pairs, by their pattern of differences

    @classmethod
    def learn(
        cls, differences: Differences, are_respelled: np.ndarray, are_close: np.ndarray
    ) -> Self:
        """`are_respelled` marks the pairs whose text is not written alike, letter for letter."""
        incidental = _incidental(differences, are_respelled)
        presumes_dates = _dates_confirm(differences, incidental)
        differences = replace(differences.without(incidental), presumes_dates=presumes_dates)
        patterns = _patterns(differences)[differences.are_plausible]
        firsts, places = distinct_rows(patterns)
        patterns, counts = patterns[firsts], np.bincount(places)
        n_clean = int(counts[~patterns.any(axis=1)].sum())
        n_siblings = np.count_nonzero(are_close & ~differences.are_plausible)
        n_presumed = _PRESUMED_CLEAN if n_siblings <= _FEW_SIBLINGS else 0
        is_sound = counts <= _allowances(patterns, n_clean + n_presumed, n_sound=0)
        seen = dict(zip(map(bytes, patterns), counts.tolist(), strict=True))
        return cls(
            incidental, presumes_dates, n_clean + n_presumed, int(counts[is_sound].sum()), seen
        )

    def applied(self, differences: Differences) -> Differences:
        return replace(differences.without(self.incidental), presumes_dates=self.presumes_dates)

    def accept(self, differences: Differences) -> np.ndarray:
        """Mark the pairs whose differences, once `applied`, pass for mistakes."""
        patterns = _patterns(differences)
        firsts, places = distinct_rows(patterns)
        patterns = patterns[firsts]
        seen = np.array([self.counts.get(bytes(pattern), 1) for pattern in patterns])
        is_usual = seen <= _allowances(patterns, self.n_clean, self.n_sound)
        return is_usual[places] & differences.are_plausible


def _allowances(patterns: np.ndarray, n_clean: int, n_sound: int) -> np.ndarray:
    """Return how many pairs may have each pattern, if it is to be a mistake."""
    n_conflicts = np.count_nonzero(patterns >= CONFLICT, axis=1)
    n_slips = np.count_nonzero(patterns, axis=1) - n_conflicts
    with_slips = n_clean * _ODDS_OF_A_SLIP / 2.0 ** (n_slips - 1).clip(0)
    with_conflicts = n_sound * _ODDS_OF_A_CONFLICT**n_conflicts
    return np.where(n_conflicts > 0, with_conflicts, with_slips)


def _patterns(differences: Differences) -> np.ndarray:
    """Keep only what is more than spelling."""
    outcomes = differences.outcomes
    return np.where(outcomes > VARIANT, np.minimum(outcomes, CONFLICT), 0).astype(np.int8)


def _dates_confirm(differences: Differences, incidental: np.ndarray) -> bool:
    """Tell whether pairs with just another name or number nearly always share their date."""
    dates = differences.dates & ~incidental
    has_one_conflict = differences.without(dates).n_conflicts == 1
    is_dated = (differences.outcomes[:, dates] != GAP).any(axis=1)
    doubted = differences.differ_in_identity & has_one_conflict & is_dated
    n_confirmed = np.count_nonzero(differences.agree[doubted][:, dates].any(axis=1))
    return bool(n_confirmed >= max(_FEWEST_CONFIRMED, _CONFIRMED_SHARE * doubted.sum()))


def _incidental(differences: Differences, are_respelled: np.ndarray) -> np.ndarray:
    """Find the fields that mostly differ between rows whose text agrees but was typed afresh.

    Repeated orders differ in their dates too, but copy the customer's name letter for letter.
    """
    is_text = differences.of_kind("text")
    is_varied = np.array([field.is_varied and field.is_telling for field in differences.fields])
    n_agreeing = np.count_nonzero(
        np.isin(differences.outcomes[:, is_varied], (SAME, VARIANT)), axis=1
    )
    is_twin = (differences.outcomes[:, is_text] <= VARIANT).all(axis=1) & (n_agreeing >= 2)
    incidental = np.zeros(len(is_text), bool)
    for at, field in enumerate(differences.fields):
        if field.kind in ("text", "place") or field.is_name or field.is_birth:
            continue
        differs = is_twin & (differences.outcomes[:, at] > VARIANT)
        if 2 * differs.sum() > is_twin.sum():
            incidental[at] = are_respelled[differs].mean() >= _MISSPELLED_SHARE
    return incidental
