"""CSV and TSV. Every cell is read as text; `interpret` gives the columns their types."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

import chardet
import polars as pl

from oddsmith.errors import DataError
from oddsmith.notes import quoted
from oddsmith.tables.grid import HEAD_ROWS, find_header, table_from_grid
from oddsmith.tables.numerals import evident_decimal_mark
from oddsmith.tables.table import Table

SEPARATORS = ",;\t|"
# Among all code pages, a table's few accents are too little to go on.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_HEAD_CHARACTERS = 1 << 20
_FENCE = re.compile(r"\A\s*```\w*\n(.*)```\s*\Z", re.DOTALL)


@dataclass(frozen=True, slots=True)
class _Layout:
    separator: str
    header: list[str]
    lines_above_body: int
    first_rows: list[list[str]]
    plausibility: tuple[int, int, int]


def read_delimited(content: bytes, source: str, wanted: Collection[str]) -> Table:
    text = _tidy(_decode(content, source))
    head = text[:_HEAD_CHARACTERS]
    layout = max((_layout(head, s, wanted) for s in SEPARATORS), key=lambda it: it.plausibility)
    mark = evident_decimal_mark(cell for row in layout.first_rows for cell in row)
    if mark is None and layout.separator != ";":
        mark = "."
    body = _body(text, layout, source)
    if '"' in text and body.width > 1:
        _refuse_swallowed_rows(body, layout, source)
    return table_from_grid(layout.header, body, source, mark)


def _decode(content: bytes, source: str) -> str:
    encoding = chardet.detect(
        content, max_bytes=max(1, len(content)), include_encodings=_ENCODINGS
    )["encoding"]
    try:
        return content.decode(encoding or "utf-8")
    except UnicodeDecodeError as error:
        raise DataError(
            f"{source} is not text in a known encoding (byte {error.start:,} is not valid). "
            "Save it as UTF-8 CSV, Parquet or Excel."
        ) from error


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFC", text)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return fenced[1] if (fenced := _FENCE.match(text)) else text


def _layout(head: str, separator: str, wanted: Collection[str]) -> _Layout:
    reader = csv.reader(io.StringIO(head), delimiter=separator, skipinitialspace=True)
    rows, line_numbers = [], []
    try:
        for row in islice(reader, HEAD_ROWS):
            rows.append(row)
            line_numbers.append(reader.line_num)
    except csv.Error:
        pass  # Under the wrong separator a quote may never close.
    if not rows:
        return _Layout(separator, [], 0, [], (0, 0, 0))
    matches, filled, position = find_header(rows, wanted)
    below = [row for row in rows[position + 1 :] if any(map(str.strip, row))]
    alike = sum(len(row) == len(rows[position]) > 1 for row in below)
    return _Layout(
        separator, rows[position], line_numbers[position], below, (matches, alike, filled)
    )


def _body(text: str, layout: _Layout, source: str) -> pl.DataFrame:
    schema = {str(position): pl.String for position in range(len(layout.header))}
    # Polars is quick, but takes a quote after a space for text and does not say where it failed.
    if f'{layout.separator} "' not in text[:_HEAD_CHARACTERS]:
        try:
            return pl.read_csv(
                text.encode(),
                has_header=False,
                separator=layout.separator,
                skip_lines=layout.lines_above_body,
                schema=schema,
            )
        except pl.exceptions.PolarsError:
            pass
    return pl.DataFrame(_rows(text, layout, source), schema=schema, orient="row")


def _refuse_swallowed_rows(body: pl.DataFrame, layout: _Layout, source: str) -> None:
    """Two stray quotes make valid CSV of the rows between them."""
    other, separator = f"[^{layout.separator}\\n]*", f"[{layout.separator}]"
    whole_row = rf"\n{other}(?:{separator}{other}){{{min(body.width, 500) - 1}}}\n"
    for name, series in zip(layout.header, body, strict=True):
        if series.str.contains("\n", literal=True).any() and len(
            rows := series.str.contains(whole_row).arg_true()
        ):
            raise DataError(
                f"In {source}, the cell of {quoted(name)} in row {rows[0] + 1:,} opens a quote "
                'that takes in whole rows. Close it, and write a quote inside a cell as "".'
            )


def _rows(text: str, layout: _Layout, source: str) -> list[list[str]]:
    width = len(layout.header)
    lines = islice(io.StringIO(text), layout.lines_above_body, None)
    reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True, strict=True)
    rows = []
    line = layout.lines_above_body + 1
    try:
        for row in reader:
            if any(map(str.strip, row[width:])):
                raise DataError(
                    f"Line {line:,} of {source} has {len(row)} cells, but the header has {width}. "
                    f"Name every column, and put quotes around a cell that holds "
                    f"{layout.separator!r}."
                )
            rows.append(row[:width] + [""] * (width - len(row)))
            line = layout.lines_above_body + reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"Line {line:,} of {source} opens a quote that does not close at the end of its cell "
            f'({error}). Close it, and write a quote inside a cell as "".'
        ) from error
    return rows
