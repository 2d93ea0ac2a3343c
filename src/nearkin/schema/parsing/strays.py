"""Deal with a column in which only some cells are values. It never becomes labels in silence."""

from dataclasses import dataclass

import polars as pl

from nearkin.messages import counted, listing, option, remark
from nearkin.schema.parsing.body import Body
from nearkin.schema.parsing.labels import NUMBER_GAPS
from nearkin.schema.parsing.numbers import KNOWN_UNITS

_SAMPLE = 1000
_FEWEST_MARKERS = 10  # cells with one word, which are then no slips of the pen
_WORD = r"^\p{L}[\p{L} ./-]*$"
_AMOUNT = (
    r"(?:[<>~≈≤≥=]+ ?)?(?:[A-Z]{3} |Rs\.? ?|[-+(]?\p{Sc} ?)?[-+]?\.?\d[\d.,' ]*"
    rf"""(?:[%+*)'"]|\p{{Sc}})?(?: [\p{{L}}°][\p{{L}}°/²³.]{{0,9}}|\p{{L}}{{1,2}}|{KNOWN_UNITS})?"""
)
_MOMENT = (
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}(?:[ T,].*)?|\d+(?::\d\d)+.*|\d{4}[-/ ]?[HQSW]\d\d?|"
    r"(?:\d\d?\.?[- ])?\p{L}{3,9}\.?[- ](?:19|20)\d\d|\d{4}年.*|"
    r"(?i:(?:\d\d?[- ])?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[- ]'?\d\d?)?)"
)


@dataclass
class Strays:
    """The cells of a column that could not be read as its other cells were."""

    cells: pl.Series
    spellings: pl.Series  # of the strays
    others: pl.Series  # the spellings that were read
    tried: str  # "number", say

    def share(self) -> float:
        count = self._count(self.spellings)
        return count / (count + self._count(self.others))

    def _count(self, spellings: pl.Series) -> int:
        return int(self.cells.is_in(spellings.implode()).sum())

    def are_labels(self) -> bool:
        """Tell grades such as 1, 2, 3+ and codes such as ticket numbers from slips of the pen."""
        are_few = len(self.spellings) + len(self.others) <= 10
        are_grades = are_few and self._count(self.spellings) >= 3
        share = self.share()
        are_phrases = self.spellings.str.contains(" ", literal=True).all()
        if share >= (0.25 if are_phrases else 0.4):  # as in a column of two or three cells
            return True
        return share > 0.05 and (are_grades or len(self.spellings) > 3)

    def are_markers(self) -> bool:
        """Tell a word that stands for no value again and again, as "N.V." does among vintages."""
        if len(self.spellings) > 2 or not self.spellings.str.contains(_WORD).all():
            return False
        return all((self.cells == word).sum() >= _FEWEST_MARKERS for word in self.spellings)

    def remark_on_markers(self) -> None:
        name = self.cells.name
        remark(
            f"Read {listing(self.spellings)} in {name!r} as a gap, in "
            f"{counted(self._count(self.spellings), 'row')}. If the column holds labels, use "
            f"{option('types', 'category', column=name)}."
        )

    def remark_on_labels(self) -> None:
        name, first = self.cells.name, self.spellings[0]
        remark(
            f"Read {name!r} as text, as it mixes {self.tried}s with {listing(self.spellings[:3])}. "
            f"To make {first!r} a gap, use {option('na', first, column=name)}."
        )

    def error(self, body: Body, *, is_trained: bool, may_be_labels: bool) -> ValueError:
        name, first = self.cells.name, self.spellings[0]
        place = body.place((self.cells == first).arg_true()[0], name)
        held = f"held {self.tried}s in training" if is_trained else f"holds {self.tried}s"
        more = f" (nor is {self.spellings[1]!r})" if len(self.spellings) > 1 else ""
        remedy = f"Correct it, or use {option('na', first, column=name)} if it is a gap"
        if may_be_labels:
            remedy += f", or {option('types', 'category', column=name)} if the column holds labels"
        return ValueError(
            f"Column {name!r} {held}, but {first!r} at {place} is not one{more}. {remedy}."
        )


def remark_on_unread_values(cells: pl.Series) -> None:
    """Say so if most of a column of labels looks like amounts or dates, as 5 kg and 7 lb do."""
    sample = cells.drop_nulls().gather_every(1 + len(cells) // _SAMPLE)
    sample = sample.filter(~sample.str.to_lowercase().is_in(list(NUMBER_GAPS)))
    values = sample.filter(sample.str.contains(f"^(?:{_AMOUNT}|{_MOMENT})$"))
    are_bands = values.str.contains("^[<>≤≥]").all()  # such as <=50K and >50K
    if are_bands or 2 * len(values) <= len(sample):
        return
    form = pl.first().str.replace_all(r"[\d.,]+", "0")
    examples = values.to_frame("cell").filter(form.is_first_distinct())["cell"]
    remark(
        f"Read {cells.name!r} as text, though cells such as {listing(examples[:3])} look like "
        "numbers or dates. If they are, write them all in one unit or one usual form."
    )
