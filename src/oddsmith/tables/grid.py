"""Finding the table in a grid of text cells, among titles, empty rows and totals."""

import math
import re
from collections.abc import Collection, Iterable, Sequence

import polars as pl
from msgspec.structs import replace

from oddsmith.errors import DataError
from oddsmith.notes import Note, counted
from oddsmith.tables.frames import table_of
from oddsmith.tables.numerals import read_numerals
from oddsmith.tables.table import Table, loose
from oddsmith.tables.text import with_numerals

HEAD_ROWS = 100
UNNAMED = "Unnamed: "
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)


def find_header(rows: Sequence[Sequence[str]], wanted: Collection[str]) -> tuple[int, int, int]:
    """(wanted names in it, cells filled, position) of the row that looks most like a header."""
    keys = {loose(name) for name in wanted} - {""}
    matches = [len(keys.intersection(map(loose, row))) for row in rows]
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        return 0, 0, 0
    # A header may lack a name for the column of row labels, so it can be one cell short.
    enough = max(filled) - (max(filled) > 2)
    position = max(
        range(len(rows)),
        key=lambda i: (matches[i], filled[i] if matches[i] else filled[i] >= enough, -i),
    )
    return matches[position], filled[position], position


def table_from_grid(
    header: Sequence[str],
    body: pl.DataFrame,
    source: str,
    decimal_mark: str | None,
    is_first: bool = True,
    is_last: bool = True,
) -> Table:
    """`body` holds text from below the header, with a column for each cell of the header. If it
    is only a part of the rows, some columns may be numbers, and any row of totals is left in."""
    if not any(name.strip() for name in header):
        raise DataError(f"{source} is empty. It needs a row of column names and rows of data.")
    body, gaps = _without_empty_rows(body, is_first, is_last)
    notes: tuple[Note, ...] = ()
    if gaps:
        some = counted(gaps, "empty row") if is_first and is_last else "empty rows"
        notes += (Note("empty rows", (), f"Skipped {some} between the rows of {source}."),)
    if is_first and is_last and body.height >= 3 and is_labelled_total(body.row(-1)):
        above, last = (sums_of(rows, decimal_mark) for rows in (body[:-1], body[-1:]))
        if any(map(is_total, last, above, strict=True)):
            body, notes = body.head(-1), (*notes, totals_note(source))
    named = [
        (name.strip() or f"{UNNAMED}{position}", with_numerals(series, decimal_mark))
        for position, (name, series) in enumerate(zip(header, body, strict=True))
        if name.strip() or not _blank(series).all()
    ]
    return replace(table_of(named, source), untyped=True, decimal_mark=decimal_mark, notes=notes)


def _blank(cells: pl.Series) -> pl.Series:
    is_text = cells.dtype == pl.String
    return (cells.str.strip_chars() == "").fill_null(True) if is_text else cells.is_null()


def empty_rows(body: pl.DataFrame) -> pl.Series | None:
    """A mask, if there are any."""
    empty = None
    for series in body:
        empty = _blank(series) if empty is None else empty & _blank(series)
        if not empty.any():
            return None
    return empty


def _without_empty_rows(
    body: pl.DataFrame, is_first: bool, is_last: bool
) -> tuple[pl.DataFrame, int]:
    """With the number of those that stood between other rows, and so shift the scores."""
    if (empty := empty_rows(body)) is None:
        return body, 0
    leading, trailing = empty.cum_min() & is_first, empty.reverse().cum_min().reverse() & is_last
    if body.width == 1:  # Here an empty line is a null, unless nothing follows it.
        return body.filter(~trailing), 0
    return body.filter(~empty), int((empty & ~trailing & ~leading).sum())


def is_labelled_total(row: Iterable[str | None]) -> bool:
    return any(_TOTAL.fullmatch((cell or "").strip()) for cell in row)


def sums_of(columns: Iterable[pl.Series], decimal_mark: str | None) -> list[float]:
    return [float(read_numerals(series, decimal_mark or ".").sum()) for series in columns]


def is_total(last: float, above: float) -> bool:
    return last != 0 and math.isclose(above, last, rel_tol=1e-3)


def totals_note(source: str) -> Note:
    return Note("totals", (), f"The last row of {source} holds totals and was left out.")
