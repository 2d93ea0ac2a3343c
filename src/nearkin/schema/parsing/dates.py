"""Read cells as dates, with or without a time of day."""

from datetime import datetime

import polars as pl

from nearkin.schema.parsing.centuries import USUAL_PIVOT

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"({'|'.join(_MONTHS)})(?:[a-z]*(?:uary|ber)|ch|il|e|y|ust|t)?\.?"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_DAY = r"([0-9]{1,2})(?:st|nd|rd|th|\.)?"
_YEAR = r"([0-9]{4}|[0-9]{2})"
_FULL_YEAR = r"((?:1[6-9]|2[01])[0-9]{2})"
_END = r"(?:$|t|,? at |,? +)"
_FIRST_MONTHS = {"q1": "1", "q2": "4", "q3": "7", "q4": "10"}

# Hours ahead of UTC: the zones of RFC 2822, and others whose names have one common meaning.
_ZONES = {
    "z": 0,
    "utc": 0,
    "gmt": 0,
    "wet": 0,
    "west": 1,
    "bst": 1,
    "cet": 1,
    "cest": 2,
    "eet": 2,
    "eest": 3,
    "msk": 3,
    "sgt": 8,
    "hkt": 8,
    "jst": 9,
    "kst": 9,
    "aest": 10,
    "aedt": 11,
    "nzst": 12,
    "nzdt": 13,
    "edt": -4,
    "est": -5,
    "cdt": -5,
    "cst": -6,
    "mdt": -6,
    "mst": -7,
    "pdt": -7,
    "pst": -8,
}
_CLOCK = (
    r"^(?<hour>[0-9]{1,2}):?(?<minute>[0-9]{2})"
    r"(?::?(?<second>[0-9]{2})(?:[.,](?<fraction>[0-9]+))?)?"
    r" ?(?:(?<half>[ap])\.? ?m\.?)?"
    rf" ?(?<zone>{'|'.join(_ZONES)})?"
    r" ?(?:(?<sign>[-+])(?<hours>[0-9]{1,2}?)(?::?(?<minutes>[0-9]{2}))?)?"
    r"(?: utc| \([a-z ]+\))?$"
)
_ZONED = (
    r"(?i)(?:[0-9]:[0-9]{2}|t[0-9]{4})[0-9.,]* ?(?:[ap]\.? ?m\.?)? ?"
    rf"(?:{'|'.join(_ZONES)}|[-+])"
)
_START = rf"(?i)^(?:[0-9]|q[1-4]|{_WEEKDAY}|{_MONTH}[-/,\s])"
_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9]{2}:[0-9]{2}:[0-5][0-9]$"
_MINUTE = 60_000_000  # microseconds


def parse_dates(cells: pl.Series, order: str, pivot: int = USUAL_PIVOT) -> pl.Series:
    """Read dates, with 01/02/2024 in `order` (dmy or mdy); any other cell becomes null.

    A month or a quarter is its first day. Times with an offset become UTC. Cells that are all
    bare times become times of day.
    """
    if cells.str.contains(_ISO).all() and cells.count():  # the common case, and far quicker
        return cells.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False)
    text = _lowered(cells)
    if text.str.contains(r"^[0-9]{1,2}:[0-9]{2}").all():
        return (_clock(text)["micros"] * 1000).cast(pl.Time).rename(cells.name)
    fields = _fields(text, order)
    year = pl.col("year")
    century = (
        pl.when(year.str.len_chars() > 2)
        .then(pl.lit(""))
        .when(year.cast(pl.Int32, strict=False) < pivot)
        .then(pl.lit("20"))
        .otherwise(pl.lit("19"))
    )
    numbered = {name: str(number) for number, name in enumerate(_MONTHS, 1)} | _FIRST_MONTHS
    iso = pl.concat_str(century + year, pl.col("month").replace(numbered), "day", separator="-")
    days = fields.select(iso.str.to_date("%Y-%m-%d", strict=False).alias(cells.name)).to_series()
    times = fields["time"].fill_null("")
    if (times == "").all():
        return days
    clock = _clock(times.replace("", "00:00"))
    since_midnight = (clock["micros"] - clock["offset"].fill_null(0)).cast(pl.Duration("us"))
    moments = days.cast(pl.Datetime("us")) + since_midnight
    # An offset may push the last day, which databases use for "never", past what Python can hold.
    moments = moments.clip(datetime.min, datetime.max).rename(cells.name)
    return moments.dt.replace_time_zone("UTC" if clock["offset"].count() else None)


def has_dates(cells: pl.Series, orders: list[str]) -> bool:
    """Tell whether any cell is a date. How they start rules out most words at little cost."""
    likely = cells.filter(cells.str.contains(_START))
    return len(likely) > 0 and any(parse_dates(likely, order).count() for order in orders)


def have_zones(cells: pl.Series) -> pl.Series:
    """Tell which dates have a time zone or an offset."""
    return cells.str.contains(_ZONED)


def two_digit_years(cells: pl.Series) -> list[int]:
    """Return the distinct years that are written without their century, in order."""
    cells = cells.filter(~cells.str.contains(r"^[0-9]{4}|[-/.][0-9]{4}(?:$|[ ,])"))
    years = _fields(_lowered(cells), "dmy").drop_nulls("day")["year"]
    short = years.filter(years.str.len_chars() == 2).cast(pl.Int32, strict=False)
    return short.drop_nulls().unique().sort().to_list()


def are_spans_of_years(cells: pl.Series) -> bool:
    """Tell whether the cells are seasons such as 2011-12, or codes, rather than months."""
    cells = cells.filter(cells.str.len_bytes() == len("2011-12"))
    parts = cells.str.extract_groups(r"^([0-9]{4})[-/]([0-9]{2})$").struct.unnest()
    year, ending = parts.drop_nulls().cast(pl.Int32).get_columns()
    if year.is_empty():
        return False
    return bool(((year + 1) % 100 == ending).all()) or 10 * (ending > 12).sum() > len(ending)


def _lowered(cells: pl.Series) -> pl.Series:
    return cells.str.to_lowercase().str.replace_all(r"\s+", " ")


def _fields(text: pl.Series, order: str) -> pl.DataFrame:
    """Bring every spelling to year|month|day|time, and split it there."""
    numeric = "$3|$2|$1|" if order == "dmy" else "$3|$1|$2|"
    for pattern, ordered in [
        (f"^{_WEEKDAY}", ""),
        (rf"^([0-9]{{4}})[-/.]([0-9]{{1,2}})[-/.]([0-9]{{1,2}}){_END}", "$1|$2|$3|"),
        (r"^([0-9]{4})([0-9]{2})([0-9]{2})(?:$|t)", "$1|$2|$3|"),
        (rf"^([0-9]{{1,2}})[-/.]([0-9]{{1,2}})[-/.]{_YEAR}{_END}", numeric),
        (rf"^(?:{_MONTH}|(q[1-4])|([0-9]{{1,2}}))(?:[-/]|,? ){_FULL_YEAR}$", "$4|$1$2$3|1|"),
        (rf"^{_DAY}[-/ ]?{_MONTH}[-/, ]*{_YEAR}{_END}", "$3|$2|$1|"),
        (rf"^{_MONTH} {_DAY} ([0-9]{{1,2}}:.*) ([0-9]{{4}})$", "$4|$1|$2|$3"),  # C's ctime
        (rf"^{_MONTH}[-/ ]{_DAY}[-/, ]+{_YEAR}{_END}", "$3|$1|$2|"),
        (rf"^{_FULL_YEAR}(?:[-/m]([0-9]{{2}})|[-/ ]?(q[1-4])|[-/ ]{_MONTH})$", "$1|$2$3$4|1|"),
    ]:
        text = text.str.replace(pattern, ordered)
    fields = text.str.splitn("|", 4).struct.rename_fields(["year", "month", "day", "time"])
    return fields.struct.unnest()


def _clock(times: pl.Series) -> pl.DataFrame:
    """Return the microseconds since midnight and the offset from UTC, each null if not given."""

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64)

    half = pl.col("half")
    on_a_12_hour_clock = number("hour") % 12 + 12 * (half == "p")
    hour = pl.when(half.is_null()).then(number("hour")).otherwise(on_a_12_hour_clock)
    minute = number("minute")
    second = number("second").fill_null(0)
    # Cut, since rounding 23:59:59.9999999 would change the day.
    fraction = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    micros = (hour * 60 + minute) * _MINUTE + second * 1_000_000 + fraction

    size = (number("hours") * 60 + number("minutes").fill_null(0)) * _MINUTE
    stated = pl.when(pl.col("sign") == "-").then(-size).otherwise(size)
    named = pl.col("zone").replace_strict(_ZONES, default=None, return_dtype=pl.Int64)
    parts = times.str.extract_groups(_CLOCK).struct.unnest()
    return parts.select(
        micros=pl.when(hour < 24, minute < 60, second < 60).then(micros),
        offset=pl.coalesce(stated, named * 60 * _MINUTE),
    )
