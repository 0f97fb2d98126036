"""Workbooks. Cells become text without loss, and are then typed by the rules of a CSV file."""

import io
import unicodedata
from collections.abc import Collection
from typing import Any

import polars as pl
from msgspec.structs import replace

from oddsmith.errors import DataError
from oddsmith.notes import Note, names, quoted
from oddsmith.tables.grid import HEAD_ROWS, find_header, table_from_grid
from oddsmith.tables.table import Table


def read_excel(content: bytes, source: str, wanted: Collection[str]) -> Table:
    """The first sheet of those that hold the most of the wanted columns. One that is hidden
    comes after the others."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        listed = workbook.sheets_metadata
        sheets = {
            own.name: workbook.get_sheet_by_name(own.name, load_merged_cells=False)
            for own in sorted(listed, key=lambda own: own.visible != SheetVisibleEnum.Visible)
        }
    except CalamineError as error:
        raise DataError(
            f"{source} is not a workbook that can be read ({error}). "
            "If it is an archive, unpack it; if it has a password, remove that."
        ) from error
    headers = {
        name: find_header(_texts(sheet, source, HEAD_ROWS), wanted)
        for name, sheet in sheets.items()
    }
    chosen = max(headers, key=lambda name: (headers[name][0], headers[name][1] > 0))
    matches, _, position = headers[chosen]
    header, *rows = _texts(sheets[chosen], source)[position:] or [[]]
    schema = {str(column): pl.String for column in range(len(header))}
    table = table_from_grid(header, pl.DataFrame(rows, schema=schema, orient="row"), source, ".")
    if rivals := [name for name in headers if name != chosen and headers[name][0] == matches > 0]:
        message = f"Sheet {quoted(chosen)} of {source} was read as this table, not {names(rivals)}."
        return replace(table, notes=(*table.notes, Note("sheet", (), message)))
    return table


def _texts(sheet: Any, source: str, n_rows: int | None = None) -> list[list[str]]:
    try:
        rows = sheet.to_python(nrows=n_rows)
    except BaseException as error:  # The class of a panic in Rust cannot be imported.
        if type(error).__name__ not in ("OverflowError", "PanicException"):
            raise
        raise DataError(
            f"Sheet {quoted(sheet.name)} of {source} has a cell whose format is a date or a "
            "duration, and whose value is too large for one. Format it as a number."
        ) from error
    return [[_text(cell) for cell in row] for row in rows]


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return unicodedata.normalize("NFC", str(cell))
