"""Read cells as numbers, under either decimal mark."""

import re
from dataclasses import dataclass

import polars as pl

from nearkin.schema.parsing.labels import NUMBER_GAPS, blanked

_GLIMPSE = 100  # rows, which are enough to rule most things out
_GROUPED_OR_GAP = r"^(?:[-+]?(?:[0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})|(?i:#div/0!)|[^0-9]*)$"
_CODE = r"^(?:0[0-9]+|\+[0-9]{9,})$"  # a leading zero, or a telephone number
TELEPHONE = r"^(?:0[0-9 ]+|\+(?:[ ]?[0-9]){9,})$"

KNOWN_UNITS = (
    "mm|cm|km|ft|mg|kg|lbs?|oz|ml|cc|mph|km/h|kmpl|mpg|kWh?|b?hp|Nm|rpm|[kMG]?Hz|mAh|kcal|sqft|"
    "m2|yrs|hrs|min|sec|ms|[KMGT]B|°[CF]?"
)
# A unit that is not well known needs a space before it, or 1A and 2A would be numbers.
_UNIT = rf"[\d.](?: ([\p{{L}}°µ][\p{{L}}/²³23]{{0,6}})|({KNOWN_UNITS}))$"
# What statistics offices put after a value: letters for "estimated" and the like, or a mark.
FOOTNOTE = r" \(?[bcdefnprsuz]{1,3}\)?| ?(?:\*{1,3}|[†‡]|\[\w{1,2}\])"
FLAGGED_GAP = rf"^:(?:{FOOTNOTE})?$"
_EXPONENTS = {
    "e3": "k|thousand",
    "e6": r"m|mn|mm|mio\.?|million",
    "e9": r"b|bn|mrd\.?|billion",
    "e12": "t|tn|trillion",
}


@dataclass
class Spelled:
    """Cells with the signs around their digits taken off, and which signs those were."""

    digits: pl.Series  # null where a cell has a sign but no number, as in "bhp" or ": c"
    currencies: list[str]
    unit: str | None
    some_percent: bool  # percentages stand beside plain numbers
    abbreviated: str | None  # an example of a cell such as €1.5M
    footnoted: str | None  # an example of a cell such as "4.5 e"


@dataclass
class Plain:
    """A column of numbers as programs write them, and what its digits leave in doubt."""

    values: pl.Series
    are_codes: bool  # they have leading zeros, or more digits than a number can keep
    may_be_grouped: bool  # every point could part thousands, as in 1.234


def plain_columns(cells: pl.DataFrame) -> dict[str, Plain]:
    """Find and read the text columns that hold only plain numbers and gaps.

    This is the common case. Taking all columns in each step spreads long tables over the cores,
    and spares wide ones a dozen calls for each column.
    """
    for part in (cells.head(_GLIMPSE), cells):
        values = _parse_plain(part.select(cells.columns))
        failed = (c for c in values if c.null_count() > part[c.name].null_count())
        strays = [c.name for c in failed if not _are_gaps(part[c.name].filter(c.is_null()))]
        cells = cells.drop(strays)
        if not cells.width:
            return {}
    values = values.drop(strays)
    text = pl.all()
    whole = _where(values, text.floor() == text)
    floats = {column.name for column in values if column.dtype.is_float()}
    codes = whole - _where(cells.select(whole), ~text.str.contains(_CODE))
    finite = _where(values.select(whole & floats), text.is_finite())
    codes |= _where(cells.select(finite), text.str.contains(r"^[0-9]+$|^[^0-9]*$"))
    grouped = floats
    for part in (cells.head(_GLIMPSE), cells):
        grouped = _where(part.select(grouped), text.str.contains(_GROUPED_OR_GAP))
    return {c.name: Plain(c, c.name in codes, c.name in grouped) for c in values}


def _parse_plain(cells: pl.DataFrame) -> pl.DataFrame:
    """Read numbers as programs write them; any other cell becomes null."""
    values = cells.select(pl.all().cast(pl.Float64, strict=False).fill_nan(None))
    whole = cells.select(_where(values, pl.all().floor() == pl.all()))
    integers = whole.select(pl.all().cast(pl.Int64, strict=False))
    return values.with_columns(c for c in integers if c.null_count() == values[c.name].null_count())


def _where(frame: pl.DataFrame, holds: pl.Expr) -> set[str]:
    """Return the columns in which something holds for every cell that is not null."""
    return {column.name for column in frame.select(holds.all()) if column[0]}


def _are_gaps(cells: pl.Series) -> bool:
    return all(cell.lower() in NUMBER_GAPS for cell in cells.drop_nulls().unique())


def strip_signs(
    cells: pl.Series, *, are_numbers: bool = False, known_unit: str | None = None
) -> Spelled:
    """Take off currency and percent signs, footnotes and a shared unit, and put any minus first.

    Unless the cells are known to be numbers, what may be a name stays, as 4K and 3M do. So does a
    unit that few cells have, unless it is the `known_unit`.
    """
    text = cells.str.normalize("NFKC").str.replace_all("[\u2212\u2013]", "-")
    currencies = text.str.extract(r"(\p{Sc})").drop_nulls().unique().sort().to_list()
    expanded = unitless = bare = text
    unit = None
    if text.str.contains(r"[\p{L}°*†‡\]]").any():
        expanded = _with_exponents(text, bool(currencies), are_numbers)
        unit, unitless = _without_unit(expanded, known_unit)
        bare = unitless.str.replace(rf"([\d%:])(?:{FOOTNOTE})$", "$1")
        if not are_numbers and unitless.str.ends_with("*").all():  # grades such as 3* and 4*
            bare = unitless
    digits = (
        bare.str.replace(r"^(?:[A-Z]{0,2}\p{Sc}\s*-|-\s*\p{Sc})$", "0")  # an accountant's zero
        .str.replace(r"^([-+(]?)\s*[A-Z]{0,2}\p{Sc}\s*|\s*[\p{Sc}%]\s*(\)?)$", "$1$2")
        .str.strip_chars()
        .str.replace(r"^\(\s*([^-+]+?)\s*\)$|^([0-9][^-]*)-$", "-$1$2")
    )
    is_percent = bare.str.ends_with("%")
    is_plain = ~is_percent & digits.str.contains("[1-9]")
    return Spelled(
        blanked(digits, bare.str.to_lowercase().is_in(["", *NUMBER_GAPS])),
        currencies,
        unit,
        some_percent=bool(is_percent.any() and is_plain.any()),
        abbreviated=next(iter(cells.filter(expanded != text)), None),
        footnoted=next(iter(cells.filter(bare != unitless)), None),
    )


def _with_exponents(text: pl.Series, is_money: bool, are_numbers: bool) -> pl.Series:
    """Write €1.5M as €1.5e6, which is then read without a rounding error."""
    if is_money:
        for exponent, suffix in _EXPONENTS.items():
            text = text.str.replace(
                rf"(?i)(\d) ?(?:{suffix})(\)?| ?\p{{Sc}})$", f"${{1}}{exponent}$2"
            )
        return text
    suffixes = set(text.str.extract(r"\d([kKMB]|bn| [mb]illion)$").drop_nulls())
    is_fraction = text.str.contains(r"[.,]\d+[KMB]$").any()
    has_plain = text.str.contains(r"^\d+$").any()
    is_certain = suffixes - {"K", "M", "B"} or suffixes >= {"K", "M"} or (is_fraction and has_plain)
    if not suffixes or not (are_numbers or is_certain):
        return text
    for exponent, suffix in [("e3", "[kK]"), ("e6", "M| million"), ("e9", "B|bn| billion")]:
        text = text.str.replace(rf"(\d)(?:{suffix})$", f"${{1}}{exponent}")
    return text


def _without_unit(text: pl.Series, known_unit: str | None) -> tuple[str | None, pl.Series]:
    """Take off the unit, if most cells have one and it is always the same."""
    with_digits = text.filter(text.str.contains(r"\d"))
    found = with_digits.str.extract_groups(_UNIT).struct.unnest()
    units = found.select(pl.coalesce(pl.all())).to_series().drop_nulls()
    spellings = units.unique(maintain_order=True).head(10).to_list()
    if len({unit_key(unit) for unit in spellings}) != 1:
        return None, text
    unit = spellings[0]
    is_footnote = re.fullmatch(FOOTNOTE, f" {unit}") and not re.fullmatch(KNOWN_UNITS, unit)
    is_rare = 2 * len(units) < len(with_digits) and unit_key(unit) != unit_key(known_unit or "")
    may_be_both = unit in ("s", "d", "pc", "pcs") and len(units) == len(with_digits)
    if is_rare or (is_footnote and not may_be_both):
        return None, text
    any_spelling = "|".join(map(pl.escape_regex, spellings))
    return unit, text.str.replace(rf"(^|[\d.]| ) ?(?:{any_spelling})$", "$1").str.strip_chars()


def unit_key(unit: str) -> str:
    """Letter case does not count, except between milli and mega, and nor does a plural."""
    key = unit[:1] + unit[1:].lower() if unit.startswith("M") and len(unit) < 3 else unit.lower()
    return key.removesuffix("s") if len(key) > 2 else key


def parse_marked(digits: pl.Series, decimal: str) -> pl.Series:
    """Read numbers whose decimal mark is `decimal`; any other cell becomes null."""
    mark, group = (r"\.", "[, '\u2019]") if decimal == "." else (",", "[. '\u2019]")
    lakhs = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if decimal == "." else ""
    whole = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+{lakhs})"
    valid = digits.str.contains(
        rf"^[-+]?(?:{whole}(?:{mark}[0-9]*)?(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))$"
    )
    plain = digits.str.replace_all(group, "").str.replace(",", ".", literal=True)
    return _parse_plain(plain.set(~valid.fill_null(False), None).to_frame()).to_series()
