"""Read cells that are words: gap markers, true and false, and labels."""

import polars as pl

from nearkin.schema.names import label_keys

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
)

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


def blanked(cells: pl.Series, is_gap: pl.Series) -> pl.Series:
    """Return the cells with gaps where `is_gap` is true."""
    return cells.set(is_gap.fill_null(False), None) if is_gap.any() else cells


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


def is_code_column(distinct: pl.Series) -> bool:
    """Tell whether NA stands among two-letter codes, where it is Namibia or North America."""
    codes = distinct.filter(~distinct.is_in(list(TEXT_GAPS)))
    return "NA" in distinct and len(codes) > 0 and bool(codes.str.contains("^[A-Z]{2}$").all())


def commonest_spellings(cells: pl.Series) -> dict[str, str]:
    """Map the rarer spellings of each label to its commonest."""
    spellings = cells.drop_nulls().unique()
    twins = spellings.filter(label_keys(spellings).is_duplicated())
    if twins.is_empty():
        return {}
    rivals = cells.filter(cells.is_in(twins.implode())).to_frame("label")
    counts = rivals.group_by("label", maintain_order=True).len()
    ranked = counts.sort("len", descending=True, maintain_order=True)["label"]
    return _changes(ranked, ranked)


def known_spellings(cells: pl.Series, known: pl.Series) -> dict[str, str]:
    """Map each label that `known` spells another way to that spelling."""
    labels = cells.drop_nulls().unique(maintain_order=True)
    unseen = labels.filter(~labels.is_in(known.implode()))
    return _changes(unseen, known) if len(unseen) else {}


def _changes(labels: pl.Series, preferred: pl.Series) -> dict[str, str]:
    usual = pl.DataFrame({"key": label_keys(preferred), "usual": preferred})
    keyed = pl.DataFrame({"key": label_keys(labels), "label": labels})
    pairs = keyed.join(usual.unique("key", keep="first"), on="key", maintain_order="left")
    return dict(pairs.filter(pl.col("label") != pl.col("usual"))["label", "usual"].rows())
