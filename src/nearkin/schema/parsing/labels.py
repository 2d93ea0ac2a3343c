"""Read cells that are words: gap markers, true and false, and labels."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import partial

import polars as pl

from nearkin.schema.columns import GAP_LABEL, Column
from nearkin.schema.names import label_keys
from nearkin.schema.parsing.body import PADDING
from nearkin.schema.parsing.dates import parse_dates

_SPREADSHEET_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
# Among words the letter case counts: "Na" is sodium, "Nan" a name and "None" a category.
TEXT_GAPS = frozenset(
    [
        "NA",
        "N/A",
        "n/a",
        "N/a",
        "?",
        "NaN",
        "nan",
        "NULL",
        "null",
        "<NA>",
        "\\N",
        *_SPREADSHEET_ERRORS,
    ]
)
NUMBER_GAPS = frozenset(
    [marker.lower() for marker in TEXT_GAPS]
    + ["none", "nil", "nat", "n.a.", "-nan", "-", "--", "---", "\u2013", "\u2014", ".", "..", "..."]
    + [":"]  # Eurostat's
)

# Beside these, NA is North America.
_REGIONS = "(?i)^(?:EMEA|APAC|APJC?|LATAM|MENA|ANZ|DACH|EU|EUW|EUNE|Europe|Asia.*)$"
_MOST_REGIONS = 15

# What a spreadsheet would run as a formula, behind any apostrophes that guard it.
FORMULA_START = r"('*\s*[=+\-@])"

_PLAIN_FLAGS = {"true": True, "false": False, "yes": True, "no": False}
_FLAG_PAIRS = [
    ("t", "f"),
    ("y", "n"),
    ("wahr", "falsch"),
    ("vrai", "faux"),
    ("verdadero", "falso"),
    ("1", "0"),
]
_FLAGS = _PLAIN_FLAGS | {word: word == pair[0] for pair in _FLAG_PAIRS for word in pair}
_SEVERAL_WORDS = re.compile(r"\w[ _-]\w")
_YEAR_FIRST = re.compile(r"[0-9]{4}[-/.]")  # Any other date could be read in two ways.
_SHORT_NUMBER = r"^[-+]?[0-9]{1,9}(?:\.[0-9]{1,6})?$"  # which a float holds exactly enough
_MOST_TWIN_LETTERS = 9  # With more letters in both cases, the case is what tells them apart.


def blanked(cells: pl.Series, is_gap: pl.Series) -> pl.Series:
    """Return the cells with gaps where `is_gap` is true."""
    if not is_gap.any():
        return cells
    return cells.zip_with(~is_gap.fill_null(False), cells.clear(1))


def without_markers(cells: pl.Series, markers: Sequence[str]) -> pl.Series:
    """Turn the user's markers into gaps: by value among numbers, else by spelling."""
    if not markers:
        return cells
    if cells.dtype.is_numeric():
        values = pl.Series(markers).cast(pl.Float64, strict=False)
        return blanked(cells, cells.cast(pl.Float64).is_in(values.drop_nulls().implode()))
    if cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        keys = label_keys(pl.Series(markers))
        distinct = cells.drop_nulls().unique()
        marked = distinct.filter(label_keys(distinct).is_in(keys.implode()))
        return blanked(cells, cells.is_in(marked.implode()))
    if cells.dtype in (pl.Date, pl.Datetime):
        moments = (
            parse_dates(pl.Series([marker]), "dmy")
            for marker in markers
            if _YEAR_FIRST.match(marker)
        )
        for moment in moments:
            has_zone = getattr(moment.dtype, "time_zone", None) is not None
            cells = blanked(cells, _clock_time(cells, has_zone) == _clock_time(moment, has_zone))
    return cells


def _clock_time(moments: pl.Series, in_utc: bool) -> pl.Series:
    if not in_utc and moments.dtype == pl.Datetime:
        moments = moments.dt.replace_time_zone(None)
    return moments.dt.epoch("us")


def unguarded(cells: pl.Series) -> pl.Series:
    """Remove the apostrophe that keeps a spreadsheet from running text as a formula."""
    return (
        cells.str.replace(f"^'{FORMULA_START}", "$1") if cells.str.starts_with("'").any() else cells
    )


def are_flags(distinct: pl.Series) -> bool:
    """Tell whether a column's distinct cells all spell true, false or a gap."""
    if len(distinct) > 50:
        return False
    spelled = set(distinct.str.to_lowercase())
    if any(_SEVERAL_WORDS.search(cell) for cell in spelled):
        return False
    words = set(label_keys(distinct.filter(~_is_flag_gap(distinct))))
    if not words <= _FLAGS.keys():
        return False
    if words & {"true", "false"} or any(set(pair) <= words for pair in _FLAG_PAIRS[:-1]):
        return True
    # A lone "NO" is Norway, and beside a lone "yes" the word "none" is no gap.
    lone = words in ({"yes"}, {"no"}) and "NO" not in distinct
    return {"yes", "no"} <= words or (lone and not spelled & {"none", "nil", "-"})


def _is_flag_gap(cells: pl.Series) -> pl.Series:
    return cells.str.to_lowercase().is_in([*NUMBER_GAPS, "unknown"])


def parse_flags(distinct: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return each cell's truth (null if it has none), and which cells mean a gap."""
    truth = label_keys(distinct).replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
    return truth, _is_flag_gap(distinct)


def text_gaps(cells: pl.Series, known: pl.Series | None) -> frozenset[str]:
    """Return what means a gap among these labels, and the `known` ones of their column."""
    if not (cells == "NA").any():
        return TEXT_GAPS
    seen = cells.drop_nulls().unique()
    if known is not None:
        seen = pl.concat([seen, known])
    codes = seen.filter(~seen.is_in(list(TEXT_GAPS)))
    are_countries = len(codes) > 0 and codes.str.contains("^[A-Z]{2}$").all()
    are_regions = codes.str.contains(_REGIONS).any() and codes.n_unique() <= _MOST_REGIONS
    has_america = codes.str.contains("(?i)^(?:north |the )?americas?$").any()
    is_code = are_countries or (are_regions and not has_america)
    return TEXT_GAPS - {"NA"} if is_code or (known is not None and "NA" in known) else TEXT_GAPS


def may_have_na_code(cells: pl.Series) -> bool:
    """Tell whether NA stands among other short words in capitals."""
    if not (cells == "NA").any():
        return False
    codes = cells.filter(~cells.is_in(list(TEXT_GAPS))).unique()
    return len(codes) > 0 and 2 * int(codes.str.contains("^[A-Z]{2,6}$").sum()) > len(codes)


def tidied(cells: pl.Series, gaps: Collection[str]) -> pl.Series:
    """Blank the gap markers, and give each label one Unicode form and no guard."""
    return unguarded(blanked(cells, cells.is_in(list(gaps)))).str.normalize("NFC")


def commonest_spellings(cells: pl.Series, spellings: pl.Series) -> dict[str, str]:
    """Map the rarer of the distinct `spellings` of each label to its commonest."""
    twins = spellings.filter(label_keys(spellings).is_duplicated())
    if (twins.str.len_chars() == 1).sum() > 2 * _MOST_TWIN_LETTERS:
        twins = twins.filter(twins.str.len_chars() > 1)
    if twins.is_empty():
        return {}
    rivals = cells.filter(cells.is_in(twins.implode())).to_frame("label")
    counts = rivals.group_by("label", maintain_order=True).len()
    ranked = counts.sort("len", descending=True, maintain_order=True)["label"]
    return _changes(ranked, ranked, label_keys)


def known_spellings(cells: pl.Series, known: pl.Series) -> dict[str, str]:
    """Map each label that `known` spells another way to that spelling.

    A label matches by its key, or else by the number or the truth that it stands for.
    """
    changes: dict[str, str] = {}
    unseen = cells.drop_nulls().unique(maintain_order=True)
    unseen = unseen.filter(~unseen.is_in(known.implode()))
    for key in (label_keys, _as_number, partial(_as_truth, known=known)):
        if unseen.is_empty():
            break
        changes |= _changes(unseen, known, key)
        unseen = unseen.filter(~unseen.is_in(pl.Series(list(changes), dtype=pl.String).implode()))
    return changes


def as_known_labels(distinct: pl.Series, column: Column) -> pl.Series:
    """Read new labels by a training column's: as one of those, as a gap, or else as they are."""
    assert column.labels is not None
    known = column.labels.filter(column.labels != GAP_LABEL)
    cells = without_markers(distinct.str.strip_chars(PADDING), column.gaps)
    if column.kind == "flag":
        cells = blanked(cells, _is_flag_gap(cells))
    elif column.kind != "text":
        is_gap = cells.is_in(list(text_gaps(cells, known))) & ~cells.is_in(known.implode())
        cells = blanked(cells, is_gap)
    cells = unguarded(cells)
    return cells.replace(known_spellings(cells, known))


def _as_number(labels: pl.Series) -> pl.Series:
    return blanked(labels, ~labels.str.contains(_SHORT_NUMBER)).cast(pl.Float64)


def _as_truth(labels: pl.Series, known: pl.Series) -> pl.Series:
    """A letter or a digit is true or false only where all `known` labels are. F is a sex too."""
    is_binary = are_flags(known) or set(known.head(3)) <= {"0", "1"}
    words = _FLAGS if is_binary else _PLAIN_FLAGS
    return label_keys(labels).replace_strict(words, default=None, return_dtype=pl.Boolean)


def _changes(
    labels: pl.Series, preferred: pl.Series, key: Callable[[pl.Series], pl.Series]
) -> dict[str, str]:
    keyed = pl.DataFrame({"key": key(labels), "label": labels}).drop_nulls("key")
    if keyed.is_empty():
        return {}
    usual = pl.DataFrame({"key": key(preferred), "usual": preferred})
    pairs = keyed.join(usual.unique("key", keep="first"), on="key", maintain_order="left")
    return dict(pairs.filter(pl.col("label") != pl.col("usual"))["label", "usual"].rows())
