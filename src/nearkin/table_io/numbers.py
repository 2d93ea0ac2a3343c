"""Read cells as numbers, under either decimal mark."""

from dataclasses import dataclass

import polars as pl

_KNOWN_UNITS = "mm|cm|km|mg|kg|lbs?|oz|ml|mph|km/h|kWh?|hp|min|ms|[KMGT]B|°[CF]?"
_UNIT = rf"[\d.](?: ({_KNOWN_UNITS}|[A-Z]{{3}}|[\p{{L}}°µ][\p{{L}}/²³]{{0,5}})|({_KNOWN_UNITS}))$"


@dataclass
class Spelled:
    """Cells with the signs around their digits taken off, and which signs those were."""

    digits: pl.Series
    currencies: list[str]
    unit: str | None
    some_percent: bool  # percentages stand beside plain numbers


def parse_plain(cells: pl.Series) -> pl.Series:
    """Read numbers as programs write them; any other cell becomes null."""
    values = cells.cast(pl.Float64, strict=False).fill_nan(None)
    if (values == values.floor()).all():
        whole = cells.cast(pl.Int64, strict=False)
        if whole.null_count() == values.null_count():
            return whole
    return values


def are_codes(cells: pl.Series, values: pl.Series) -> bool:
    """Tell whether digits are codes: they have leading zeros, or more than a number can keep."""
    if values.dtype.is_integer():
        return bool(cells.str.contains(r"^0[0-9]+$").any())
    if not (values == values.floor()).all():
        return False
    return bool(cells.str.contains(r"^0[0-9]+$").any() or cells.str.contains("^[0-9]+$").all())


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
    return parse_plain(plain.set(~valid.fill_null(False), None))


def may_be_grouped(cells: pl.Series) -> bool:
    """Tell whether every point in plain numbers could part thousands, as in 1.234."""
    shape = r"^[-+]?(?:[0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})$"
    return all(part.str.contains(shape).all() for part in (cells.head(100), cells))
