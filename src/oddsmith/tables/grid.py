"""Finding the table in a grid of text cells, among titles, empty rows and totals."""

import math
import re
from collections.abc import Collection, Sequence

import polars as pl
from msgspec.structs import replace

from oddsmith.errors import DataError
from oddsmith.notes import Note, counted
from oddsmith.tables.columns import PolarsColumn
from oddsmith.tables.frames import table_of
from oddsmith.tables.numerals import read_numerals
from oddsmith.tables.table import Table, loose

HEAD_ROWS = 100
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
    header: Sequence[str], body: pl.DataFrame, source: str, decimal_mark: str | None
) -> Table:
    """`body` holds the text below the header, with a column for each cell of the header."""
    if not any(name.strip() for name in header):
        raise DataError(f"{source} is empty. It needs a row of column names and rows of data.")
    body, gaps = _without_empty_rows(body)
    notes: tuple[Note, ...] = ()
    if gaps:
        message = f"Skipped {counted(gaps, 'empty row')} between the rows of {source}."
        notes += (Note("empty rows", (), message),)
    if _ends_in_totals(body, decimal_mark):
        body = body.head(-1)
        notes += (Note("totals", (), f"The last row of {source} holds totals and was left out."),)
    named = [
        (name.strip() or f"Unnamed: {position}", PolarsColumn(series))
        for position, (name, series) in enumerate(zip(header, body, strict=True))
        if name.strip() or (series.str.strip_chars() != "").any()
    ]
    return replace(table_of(named, source), untyped=True, decimal_mark=decimal_mark, notes=notes)


def _without_empty_rows(body: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """With the number of those that stood between other rows, and so shift the scores."""
    empty = None
    for series in body:
        blank = (series.str.strip_chars() == "").fill_null(True)
        empty = blank if empty is None else empty & blank
        if not empty.any():
            return body, 0
    assert empty is not None
    trailing = empty.reverse().cum_min().reverse()
    if body.width == 1:  # Here an empty line is a null, unless nothing follows it.
        return body.filter(~trailing), 0
    return body.filter(~empty), int((empty & ~trailing & ~empty.cum_min()).sum())


def _ends_in_totals(body: pl.DataFrame, decimal_mark: str | None) -> bool:
    if body.height < 3:
        return False
    last = [(cell or "").strip() for cell in body.row(-1)]
    if not any(map(_TOTAL.fullmatch, last)):
        return False
    for series in body:
        values = read_numerals(series, decimal_mark or ".").cast(pl.Float64)
        if values[-1] and math.isclose(values.head(-1).sum(), values[-1], rel_tol=1e-3):
            return True
    return False
