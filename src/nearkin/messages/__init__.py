"""Errors, remarks, and the wording of options, text and numbers. This layer imports no other."""

from nearkin.messages.labels import LONGEST_LABEL, shortened
from nearkin.messages.numbers import (
    cell_text,
    column_format,
    common_format,
    may_be_years,
    number_text,
    short_texts,
)
from nearkin.messages.options import (
    OptionError,
    check_choice,
    check_device,
    check_seed,
    frame_spelling,
    option,
    shell_spelling,
)
from nearkin.messages.remarks import log, quietly, remark, remark_all
from nearkin.messages.text import clipped, counted, listing, printable, suggestion

__all__ = [
    "LONGEST_LABEL",
    "OptionError",
    "cell_text",
    "check_choice",
    "check_device",
    "check_seed",
    "clipped",
    "column_format",
    "common_format",
    "counted",
    "frame_spelling",
    "listing",
    "log",
    "may_be_years",
    "number_text",
    "option",
    "printable",
    "quietly",
    "remark",
    "remark_all",
    "shell_spelling",
    "short_texts",
    "shortened",
    "suggestion",
]
