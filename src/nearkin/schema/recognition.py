"""Tell from a column's cells whether they are words, tags or embeddings."""

import re
from collections import Counter
from statistics import fmean

import numpy as np
import polars as pl

from nearkin.schema.columns import CompositeKind
from nearkin.schema.identifiers import name_words
from nearkin.schema.parsing.lists import (
    BRACKETS,
    SEPARATORS,
    WRITTEN_LIST,
    is_list,
    item_type,
    list_lengths,
    number_lists,
    split_tags,
)

MOST_PLAIN_LABELS = 40  # Up to this many repeated labels are a category, however they are worded.
_SAMPLED_ROWS = 2000
_SAMPLED_CHARACTERS = 300  # of a cell
# The share of the cells that must have several words. Among countries or towns, a few do.
_PHRASES_AMONG_DISTINCT = 0.3
_PHRASES_AMONG_LABELS = 0.5
_SENTENCE_WORDS = 4
_LONGEST_NAME = 6  # words, on average
_LONGEST_TAG = 4  # likewise
# Thai, Lao, Myanmar, Khmer, kana and Han, which put no spaces between words
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_DIGIT = re.compile(r"\d")
_CODE_SIGN = re.compile(r"[\d@_/:=]")
_BETWEEN_ITEMS = re.compile(r",|['\d.]\s+[-'\d]")  # NumPy writes no commas.
_LIST_SIGNS = ("|", ";", "\uff1b")  # The other separators are common in sentences and labels.
_DESCRIPTIONS = {
    *("abstract", "address", "answer", "bio", "body", "comment", "content", "desc"),
    *("description", "detail", "feedback", "message", "note", "overview", "question", "reason"),
    *("remark", "review", "sentence", "street", "subject", "summary", "text", "tweet"),
}


def composite_kind(cells: pl.Series) -> CompositeKind | None:
    """Return None for numbers, dates, plain labels, codes and names of one word."""
    if is_list(cells.dtype):
        return _kind_of_lists(cells)
    if cells.dtype != pl.String or not (sample := _sample(cells)):
        return None
    if _are_written_lists(sample):
        return _kind_of_written_lists(cells)
    if any(_are_tags(sample, separator) for separator in SEPARATORS):
        return "tags"
    return "words" if _are_words(cells, sample) else None


def tag_separator(cells: pl.Series) -> str | None:
    """Return what parts the tags of a column, which the user may have said are tags."""
    if is_list(cells.dtype):
        return None
    sample = _sample(cells.cast(pl.String))
    if _are_written_lists(sample):
        return BRACKETS
    present = [sign for sign in (*SEPARATORS, " ") if any(sign in cell for cell in sample)]
    likely = [sign for sign in present if sign != " " and _are_tags(sample, sign)]
    return next(iter(likely or present), None)


def has_names(cells: pl.Series) -> bool:
    """Tell text that people spell, if only one word of it, from codes, hashes and links."""
    if cells.dtype != pl.String or not (sample := _sample(cells)):
        return False
    counts = map(_count_words, sample)
    are_spelled = [
        count > (0 if " " in cell or not _CODE_SIGN.search(cell) else 1)
        for cell, count in zip(sample, counts, strict=True)
    ]
    return fmean(are_spelled) >= 0.8


def naming_columns(distinct: list[pl.Series], is_named_already: bool) -> list[str]:
    """Among columns of words that seldom repeat, return those that name the rows.

    Those are the ones called a name, or else the first that is a title or has short cells.
    One with capitals goes before one without.
    """
    if called := [cells.name for cells in distinct if "name" in name_words(cells.name)[-1:]]:
        return called
    if is_named_already:
        return []
    candidates = [cells for cells in distinct if _could_name_rows(cells)]
    return [max(candidates, key=_is_capitalised).name] if candidates else []


def _is_capitalised(cells: pl.Series) -> bool:
    return fmean(not word.islower() for cell in _sample(cells) for word in cell.split()) >= 0.5


def _could_name_rows(cells: pl.Series) -> bool:
    heading = {word.removesuffix("s") for word in name_words(cells.name)}
    if heading & {"title", "name"}:
        return True
    if heading & {word.removesuffix("s") for word in _DESCRIPTIONS}:
        return False
    return fmean(map(_count_words, _sample(cells))) <= _LONGEST_NAME


def _sample(cells: pl.Series) -> list[str]:
    """Return the ends of distinct cells from all over the column."""
    known = cells.drop_nulls()
    spread = known.gather_every(len(known) // _SAMPLED_ROWS + 1).unique(maintain_order=True)
    ends = _SAMPLED_CHARACTERS // 2
    # Both ends are kept, since brackets show a list.
    cut = (c if len(c) <= _SAMPLED_CHARACTERS else c[:ends] + c[-ends:] for c in spread.to_list())
    return list(dict.fromkeys(cut))


def _count_words(cell: str) -> float:
    """A word has two letters and no digit. Without spaces, two characters pass for one."""
    if not cell.isascii() and (n_unspaced := len(_UNSPACED.findall(cell))):
        return n_unspaced / 2 + _count_words(_UNSPACED.sub(" ", cell))
    return sum(
        len(part) > 1 and (part.isalpha() or _is_punctuated_word(part)) for part in cell.split()
    )


def _is_punctuated_word(part: str) -> bool:
    return not _DIGIT.search(part) and sum(map(str.isalpha, part)) > 1


def _are_few_labels(cells: pl.Series) -> bool:
    return cells.drop_nulls().n_unique() <= min(MOST_PLAIN_LABELS, cells.count() / 2)


def _are_words(cells: pl.Series, sample: list[str]) -> bool:
    if not any(" " in cell or not cell.isascii() for cell in sample):
        return False
    counts = np.array([_count_words(cell) for cell in sample])
    phrases = float(np.mean(counts >= 2))
    if phrases < _PHRASES_AMONG_DISTINCT or _are_few_labels(cells):
        return False
    n_distinct = cells.drop_nulls().n_unique()
    if n_distinct > 0.9 * len(cells):
        return True
    if n_distinct > MOST_PLAIN_LABELS:
        return phrases >= _PHRASES_AMONG_LABELS
    return float(counts.mean()) >= _SENTENCE_WORDS


def _are_tags(sample: list[str], separator: str) -> bool:
    """Tags are short, and come back in other combinations."""
    if sum(separator in cell for cell in sample) < max(2, 0.2 * len(sample)):
        return False
    lists = [[tag.strip().casefold() for tag in cell.split(separator)] for cell in sample]
    lists = [tags for tags in ([tag for tag in tags if tag] for tags in lists) if tags]
    uses = Counter(tag for tags in lists for tag in set(tags))

    def share(chosen: set[str]) -> float:
        return sum(uses[tag] for tag in chosen) / uses.total()

    if not uses:
        return False
    recurring = share({tag for tag, count in uses.items() if count > 1})
    if recurring < (0.3 if separator in _LIST_SIGNS else 0.7):
        return False
    if fmean(map(_count_words, uses), weights=uses.values()) > _LONGEST_TAG:
        return False
    if separator in _LIST_SIGNS:
        return True
    # In "Leeds, UK" and "Rao, Uma" each part has its place. A tag may come first or later.
    moving = {tags[0] for tags in lists} & {tag for tags in lists for tag in tags[1:]}
    worded = {tag for tag in uses if any(map(str.isalpha, tag))}
    lengths_vary = len(set(map(len, lists))) > 1
    return lengths_vary and share(moving) >= 0.4 and share(worded) >= 0.5


def _are_written_lists(sample: list[str]) -> bool:
    are_lists = all(re.match(WRITTEN_LIST, cell) for cell in sample)
    return are_lists and any(map(_BETWEEN_ITEMS.search, sample))


def _kind_of_written_lists(cells: pl.Series) -> CompositeKind | None:
    if (lists := number_lists(cells)) is None:
        are_nested = cells.str.contains(r"^.\s*[\[{]").any()
        return None if are_nested else _kind_of_lists(split_tags(cells, BRACKETS))
    if (list_lengths(lists) <= 2).all() and _are_few_labels(cells):
        return None  # intervals, such as [0, 10]
    if _have_one_length(lists) or not cells.str.contains(".", literal=True).any():
        return _kind_of_lists(lists.cast(pl.List(pl.Int64), strict=False))
    return None


def _kind_of_lists(cells: pl.Series) -> CompositeKind | None:
    """Whole numbers in lists of different lengths are tags, such as the items in a basket."""
    lists = number_lists(cells)
    if lists is not None and _have_one_length(lists):
        return "embedding"
    inner = item_type(cells.dtype)
    return "tags" if inner.is_integer() or inner in (pl.String, pl.Categorical, pl.Enum) else None


def _have_one_length(lists: pl.Series) -> bool:
    lengths = list_lengths(lists)
    return len(np.unique(lengths[lengths > 0])) == 1
