"""Read cells as dates, with or without a time of day."""

import polars as pl

_MONTH = (
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]*(?:uary|ber)|ch|il|e|y|ust|t)?\.?"
)
_DAY = r"([0-9]{1,2})(?:st|nd|rd|th|\.)?"
_YEAR = r"([0-9]{4}|[0-9]{2})"
_END = r"(?:$|t|,? +)"
_CLOCK = (
    r"^(?<hour>[0-9]{1,2}):?(?<minute>[0-9]{2})(?::?(?<second>[0-9]{2}(?:[.,][0-9]+)?))?"
    r" ?(?<half>[ap]m)? ?(?<zone>z|utc|gmt|"
    r"(?<sign>[-+])(?<hours>[0-9]{2}):?(?<minutes>[0-9]{2})?)?$"
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]


def parse_dates(cells: pl.Series, order: str) -> pl.Series:
    """Read dates, with 01/02/2024 in `order` (dmy or mdy); any other cell becomes null.

    Times with an offset become UTC. Cells that are all bare times become times of day.
    """
    text = cells.str.to_lowercase().str.replace_all(r"\s+", " ")
    if text.str.contains(r"^[0-9]{1,2}:[0-9]{2}").all():
        return (_clock(text)["micros"] * 1000).cast(pl.Time).rename(cells.name)
    numeric = "$3|$2|$1|" if order == "dmy" else "$3|$1|$2|"
    # Bring every spelling to year|month|day|time.
    for pattern, ordered in [
        (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", ""),
        (rf"^([0-9]{{4}})[-/.]([0-9]{{1,2}})[-/.]([0-9]{{1,2}}){_END}", "$1|$2|$3|"),
        (r"^([0-9]{4})([0-9]{2})([0-9]{2})(?:$|t)", "$1|$2|$3|"),
        (rf"^([0-9]{{1,2}})[-/.]([0-9]{{1,2}})[-/.]{_YEAR}{_END}", numeric),
        (rf"^{_DAY}[-/ ]?{_MONTH}[-/, ]*{_YEAR}{_END}", "$3|$2|$1|"),
        (rf"^{_MONTH}[-/ ]{_DAY}[-/, ]+{_YEAR}{_END}", "$3|$1|$2|"),
    ]:
        text = text.str.replace(pattern, ordered)
    fields = text.str.splitn("|", 4).struct.rename_fields(["year", "month", "day", "time"])
    year = pl.col("year")
    century = pl.when(year.str.len_chars() > 2).then(pl.lit("")).when(year < "69")
    iso = pl.concat_str(
        century.then(pl.lit("20")).otherwise(pl.lit("19")) + year,
        pl.col("month").replace(_MONTHS, [str(month) for month in range(1, 13)]),
        "day",
        separator="-",
    )
    parts = fields.struct.unnest().with_columns(date=iso.str.to_date("%Y-%m-%d", strict=False))
    times = parts["time"].fill_null("")
    if (times == "").all():
        return parts["date"].rename(cells.name)
    clock = _clock(times.replace("", "00:00"))
    moments = parts["date"].cast(pl.Datetime("us")) + (clock["micros"] - clock["offset"]).cast(
        pl.Duration("us")
    )
    zone = "UTC" if clock["zoned"].any() else None
    return moments.dt.replace_time_zone(zone).rename(cells.name)


def _clock(times: pl.Series) -> pl.DataFrame:
    """Return microseconds since midnight (null if not a time) and the offset from UTC."""
    hour, minute, hours, minutes = (
        pl.col(name).cast(pl.Int64) for name in ("hour", "minute", "hours", "minutes")
    )
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    micros = (hour * 60 + minute) * 60_000_000 + (second * 1e6).round().cast(pl.Int64)
    offset = (hours * 60 + minutes.fill_null(0)).fill_null(0) * 60_000_000
    return (
        times.str.extract_groups(_CLOCK)
        .struct.unnest()
        .select(
            micros=pl.when(hour < 24, minute < 60, second < 60).then(micros),
            offset=pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset),
            zoned=pl.col("zone").is_not_null(),
        )
    )
