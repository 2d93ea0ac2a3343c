"""Spell text so that case, accents and punctuation make no difference, in any script.

Saved vocabularies hold folded terms, so a change here changes what saved models answer.
"""

from collections.abc import Callable

import polars as pl

MAX_CELL_LENGTH = 20_000

# A letter, with its marks, of a script that puts no spaces between words.
UNSPACED_LETTER = (
    r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\x{30FC}]&&\p{L}]\p{M}*"
)

# Marks that writers leave out at will. The vowel signs of Indic scripts and Thai, and the voicing
# marks of kana, tell words apart and stay.
_OPTIONAL_MARKS = (
    r"[\x{0300}-\x{036F}\x{1AB0}-\x{1AFF}\x{1DC0}-\x{1DFF}\x{20D0}-\x{20FF}"  # accents
    r"[\p{Hebrew}&&\p{M}]"  # vowel points
    r"\x{0610}-\x{061A}\x{0640}\x{064B}-\x{065F}\x{0670}\x{06D6}-\x{06ED}"  # Arabic vowels, tatweel
    r"\p{Variation_Selector}\p{Emoji_Modifier}"
    r"[\p{Cf}--\x{200B}]]"  # soft hyphens and joiners, but not the zero-width space
)
# Letters that Unicode does not take apart into a plain letter and an accent.
_PLAIN_LETTERS = {
    "ß": "ss",
    "æ": "ae",
    "œ": "oe",
    "þ": "th",
    "ø": "o",
    "ł": "l",
    "đ": "d",
    "ð": "d",
    "ħ": "h",
    "\N{LATIN SMALL LETTER DOTLESS I}": "i",
    "ς": "\N{GREEK SMALL LETTER SIGMA}",
}
_APOSTROPHES = r"['`\x{00B4}\x{2018}\x{2019}\x{02BB}\x{02BC}]"


def fold(cells: pl.Series) -> pl.Series:
    """Return each cell's words in lower case, without accents, and parted by single spaces.

    >>> fold(pl.Series(["Café  Müller's, Inc.", "STRAßE-7"])).to_list()
    ['cafe mullers inc', 'strasse 7']
    """
    cells = cells.str.slice(0, MAX_CELL_LENGTH)
    cells = _where_not_ascii(cells, _fold_words).str.to_lowercase()
    cells = cells.str.replace_all(r"['`]", "")
    # A single space between words is left alone, which saves most of the replacements.
    gap = r"[[:ascii:]--[a-z0-9]]"
    return cells.str.replace_all(rf"{gap}{{2,}}|[{gap}--[ ]]", " ").str.strip_chars(" ")


def fold_tags(tags: pl.Series) -> pl.Series:
    """Fold case and accents alone, since punctuation tells C++ from C#."""
    tags = tags.str.slice(0, MAX_CELL_LENGTH)
    tags = _where_not_ascii(tags, _fold_letters).str.to_lowercase()
    return tags.str.replace_all(r"\s+", " ").str.strip_chars(" ")


def _where_not_ascii(cells: pl.Series, change: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Unicode's rules are slow, and most cells need none of them."""
    rows = (cells.str.len_bytes() != cells.str.len_chars()).arg_true()
    return cells.clone().scatter(rows, change(cells.gather(rows))) if len(rows) else cells


def _fold_letters(cells: pl.Series) -> pl.Series:
    cells = cells.str.normalize("NFKD").str.to_lowercase()
    cells = cells.str.replace_all(_OPTIONAL_MARKS, "").str.replace_many(_PLAIN_LETTERS)
    return cells.str.normalize("NFC")


def _fold_words(cells: pl.Series) -> pl.Series:
    cells = cells.str.replace_all(_APOSTROPHES, "").str.replace_all("[™®©℠]", " ")
    cells = _fold_letters(cells)
    cells = cells.str.replace_all(r"[^\p{L}\p{N}\p{M}\p{Extended_Pictographic} ]", " ")
    return cells.str.replace_all(rf"(?:{UNSPACED_LETTER})+|\p{{Extended_Pictographic}}", " $0 ")
