"""A text file as runs of whole rows."""

import codecs
import io
import unicodedata
from collections.abc import Iterator
from typing import IO

import chardet

from oddsmith.errors import DataError
from oddsmith.tables import sizes

SEPARATORS = ",;\t|"
_BORDERS = f"{SEPARATORS}\n"
# Among all code pages, a table's few accents are too little to go on.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_LONGEST_CELL = 1 << 17
_HOLE = "\0" * 256


def _next_block(stream: IO[bytes]) -> bytes:
    """It ends with a line, so that it cuts no character in two."""
    return stream.read(sizes.BLOCK_BYTES) + stream.readline(sizes.BLOCK_BYTES)


def decoded(stream: IO[bytes], source: str) -> Iterator[tuple[str, bool]]:
    """Each block's text, and whether it is the last."""
    block, decoder, position, is_last = _next_block(stream), None, 0, False
    while not is_last:
        following = _next_block(stream)
        is_last = not following
        # Plain ASCII says nothing of the encoding, which a later block may show.
        if decoder is None and not (block.isascii() and b"\0" not in block):
            found = chardet.detect(block, max_bytes=len(block), include_encodings=_ENCODINGS)
            decoder = codecs.getincrementaldecoder(found["encoding"] or "utf-8")()
        try:
            text = block.decode() if decoder is None else decoder.decode(block, is_last)
        except UnicodeDecodeError as error:
            raise DataError(
                f"{source} is not text in a known encoding (byte {position + error.start:,} is "
                "not valid). Save it as UTF-8 CSV, Parquet or Excel."
            ) from error
        if "\0" in text and _HOLE in text:
            raise DataError(
                f"{source} has a long run of zero bytes, as an interrupted copy leaves. Copy or "
                "save it again."
            )
        yield text, is_last
        block, position = following, position + len(block)


def runs_of(blocks: Iterator[tuple[str, bool]]) -> Iterator[tuple[str, bool]]:
    """The same text with plain line ends, cut between rows."""
    newlines, left = io.IncrementalNewlineDecoder(None, translate=True), ""
    for block, is_last in blocks:
        text = left + newlines.decode(block, is_last)
        end = len(text) if is_last else _end_of_rows(text)
        text, left = text[:end], text[end:]
        if text or is_last:
            yield unicodedata.normalize("NFC", text), is_last


def _end_of_rows(text: str) -> int:
    """After the last line that leaves no cell open."""
    end = last = text.rfind("\n") + 1
    while end and last - end < _LONGEST_CELL and _is_in_a_cell(text, end):
        end = text.rfind("\n", 0, end - 1) + 1
    return end


def _is_in_a_cell(text: str, position: int) -> bool:
    """Counting all the quotes would go wrong after one stray. So they are counted back only to one
    that cannot open a cell, or cannot close one."""
    floor, is_flipped = max(0, position - _LONGEST_CELL), False
    while (stop := text.rfind('"', floor, position) + 1) > 0:
        position = stop - 1
        while position and text[position - 1] == '"':
            position -= 1
        if (stop - position) % 2:
            if text[max(0, position - 16) : position].rstrip(" ")[-1:] not in _BORDERS:
                return is_flipped
            is_flipped = not is_flipped
            if text[stop : stop + 16].lstrip(" ")[:1] not in _BORDERS:
                return is_flipped
    return is_flipped
