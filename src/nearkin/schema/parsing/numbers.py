"""Read cells as numbers, under either decimal mark."""

from dataclasses import dataclass

import polars as pl

from nearkin.schema.parsing.labels import NUMBER_GAPS

_GLIMPSE = 100  # rows, which are enough to rule most things out
_GROUPED_OR_GAP = r"^(?:[-+]?(?:[0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})|(?i:#div/0!)|[^0-9]*)$"
KNOWN_UNITS = "mm|cm|km|mg|kg|lbs?|oz|ml|mph|km/h|kWh?|hp|min|ms|[KMGT]B|°[CF]?"
_UNIT = rf"[\d.](?: ({KNOWN_UNITS}|[A-Z]{{3}}|[\p{{L}}°µ][\p{{L}}/²³]{{0,5}})|({KNOWN_UNITS}))$"


@dataclass
class Spelled:
    """Cells with the signs around their digits taken off, and which signs those were."""

    digits: pl.Series
    currencies: list[str]
    unit: str | None
    some_percent: bool  # percentages stand beside plain numbers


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
    codes = whole - _where(cells.select(whole), ~text.str.contains(r"^0[0-9]+$"))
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


def strip_signs(cells: pl.Series) -> Spelled:
    """Take off currency and percent signs and a shared unit, and put any minus in front."""
    text = cells.str.normalize("NFKC").str.replace_all("[\u2212\u2013]", "-")
    units = text.str.extract_groups(_UNIT).struct.unnest().select(pl.coalesce(pl.all())).to_series()
    unit = units[0] if len(units) and units.n_unique() == 1 else None
    if unit:
        text = text.str.strip_suffix(unit)
    currencies = text.str.extract(r"(\p{Sc})").drop_nulls().unique().sort().to_list()
    percent = text.str.ends_with("%")
    digits = (
        text.str.replace(r"^(?:[A-Z]{0,2}\p{Sc}\s*-|-\s*\p{Sc})$", "0")  # an accountant's zero
        .str.replace(r"^([-+(]?)\s*[A-Z]{0,2}\p{Sc}\s*|\s*[\p{Sc}%]\s*(\)?)$", "$1$2")
        .str.strip_chars()
        .str.replace(r"^\(\s*([^-+]+?)\s*\)$|^([0-9][^-]*)-$", "-$1$2")
    )
    bare = ~percent & digits.str.contains("[1-9]")
    return Spelled(digits, currencies, unit, bool(percent.any() and bare.any()))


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
