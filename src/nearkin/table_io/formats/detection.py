"""Tell a file's format by its content, and hand the file to that format's reader."""

from collections.abc import Collection
from itertools import chain
from typing import IO

from nearkin.table_io.formats import arff, arrow, delimited, json_records, libsvm, workbooks
from nearkin.table_io.formats.decoding import text_blocks
from nearkin.table_io.formats.foreign import refuse_foreign
from nearkin.table_io.layout.found import Layout
from nearkin.table_io.layout.table import find_table
from nearkin.table_io.options import ReadOptions
from nearkin.table_io.shelf import Shelf
from nearkin.table_io.sources import peek


def find_layout(
    file: IO[bytes], options: ReadOptions, known: Collection[str] = (), shelf: Shelf | None = None
) -> Layout:
    """Find the table in a file. New rows are `known` to have the training table's columns."""
    start = peek(file, 1000)
    if arrow.is_arrow(start):
        return arrow.read_arrow(file)
    if workbooks.is_workbook(start):
        cells = workbooks.read_sheet(file.read(), options.sheet, sheet_may_differ=bool(known))
        return find_table(cells, options, known)
    refuse_foreign(start)

    blocks = text_blocks(file, options.encoding)
    text = next(blocks, "")
    blocks = chain([text], blocks)
    if json_records.is_json(text):
        return json_records.read_json(blocks, file, options.encoding, shelf)
    if arff.is_arff(text):
        return arff.read_arff("".join(blocks))
    if libsvm.is_libsvm(text) and options.separator is None:
        return libsvm.read_libsvm("".join(blocks), known)
    return find_table(delimited.read_text(blocks, file, options, shelf), options, known)
