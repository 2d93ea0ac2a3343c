"""Turn a file's bytes into blocks of whole lines."""

import codecs
from collections.abc import Iterator
from typing import IO

import chardet

from nearkin.messages import option, remark
from nearkin.table_io.limits import LONGEST_LINE

BLOCK_BYTES = 8_000_000
# Left to choose among all encodings, detectors mistake short Western text for others.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def text_blocks(file: IO[bytes], encoding: str | None) -> Iterator[str]:
    """Yield the text in blocks that end in a line feed, which is the only line end left."""
    rest = ""
    for number, text in enumerate(_decoded(file, encoding)):
        text = rest + text if number else text.removeprefix("\ufeff")
        body = text.rstrip("\r")  # a line feed may follow in the next block
        lines = _with_line_feeds(body)
        end = lines.rfind("\n") + 1
        rest = lines[end:] + text[len(body) :]
        if len(rest) > LONGEST_LINE:
            raise ValueError(
                f"The file has a line of more than {LONGEST_LINE:,} characters, which is the "
                "limit. Put each row on a line of its own."
            )
        if end:
            yield lines[:end]
    if rest:
        yield _with_line_feeds(rest + "\n")


def _with_line_feeds(text: str) -> str:
    if "\r" not in text:
        return text
    # A file written as text on Windows can have a doubled return.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _decoded(file: IO[bytes], encoding: str | None) -> Iterator[str]:
    """The first block that is not ASCII settles the encoding."""
    decoder = None
    try:
        while block := file.read(BLOCK_BYTES) + file.readline(1000):
            if decoder is None and (encoding := encoding or _detect(block)):
                decoder = codecs.getincrementaldecoder(encoding)()
            yield decoder.decode(block) if decoder else block.decode()
        if decoder:
            decoder.decode(b"", final=True)
    except UnicodeError:
        raise ValueError(
            f"The file is not {encoding or 'utf-8'} text, a workbook or Parquet. "
            f"Unpack it if it is an archive, or name its encoding with {option('encoding')}."
        ) from None


def _detect(block: bytes) -> str | None:
    if block.isascii() and b"\0" not in block:  # UTF-16 has a zero beside each ASCII letter.
        return None
    found = chardet.detect(
        block, max_bytes=len(block), include_encodings=_ENCODINGS, compat_names=False
    )["encoding"]
    if block.isascii() and not (found or "").startswith("utf-16"):
        return None
    if found == "cp1252":
        remark(
            f"Read the text as cp1252 (Western). If letters look wrong, use {option('encoding')}."
        )
    return found
