"""CSV and TSV. Cells are read as text, and `interpret` gives the columns their types. Only the
measurements of a large file are read as numbers at once."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import IO

import polars as pl

from oddsmith.errors import DataError
from oddsmith.notes import quoted
from oddsmith.tables.columns import NumeralColumn
from oddsmith.tables.grid import HEAD_ROWS, empty_rows, find_header, table_from_grid
from oddsmith.tables.lines import SEPARATORS, decoded, runs_of
from oddsmith.tables.measurements import SAMPLE_ROWS, is_measured
from oddsmith.tables.needs import Needs
from oddsmith.tables.numerals import evident_decimal_mark
from oddsmith.tables.table import Table, loose
from oddsmith.tables.text import with_numerals

_HEAD_CHARACTERS = 1 << 20
_FENCE = re.compile(r"\A\s*```\w*\n(.*)```\s*\Z", re.DOTALL)

#: The positions of the columns to read as numbers, each with its word for a null.
type _Measured = dict[str, str]


@dataclass(frozen=True, slots=True)
class _Layout:
    separator: str
    header: list[str]
    lines_above_body: int
    first_rows: list[list[str]]
    plausibility: tuple[int, int, int]
    has_padded_quotes: bool = False

    def schema(self, measured: _Measured) -> dict[str, type[pl.DataType]]:
        positions = map(str, range(len(self.header)))
        return {own: pl.Float64 if own in measured else pl.String for own in positions}


@dataclass(frozen=True, slots=True)
class _Run:
    text: str
    lines_before: int
    lines_to_skip: int


def delimited_pieces(stream: IO[bytes], source: str, needs: Needs) -> Iterator[Callable[[], Table]]:
    """A call that parses it, for each run of rows."""
    runs = runs_of(decoded(stream, source))
    text, is_last = next(runs)
    if is_last and (fenced := _FENCE.match(text)):
        text = fenced[1]
    head = text[:_HEAD_CHARACTERS]
    layouts = (_layout(head, separator, needs.wanted) for separator in SEPARATORS)
    layout = max(layouts, key=lambda it: it.plausibility)
    mark = evident_decimal_mark(cell for row in layout.first_rows for cell in row)
    if mark is None and layout.separator != ";":
        mark = "."

    def parse(run: _Run, is_last: bool) -> Table:
        body = _body(run, layout, source, measured)
        if '"' in run.text and body.width > 1:
            _refuse_swallowed_rows(body, run, layout, source)
        return table_from_grid(layout.header, body, source, mark, not run.lines_before, is_last)

    run = _Run(text, 0, layout.lines_above_body)
    measured = {} if is_last or needs.whole or mark != "." else _measured(run, layout, needs)
    yield partial(parse, run, is_last)
    for text, is_last in runs:
        run = _Run(text, run.lines_before + run.text.count("\n"), 0)
        yield partial(parse, run, is_last)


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
    plausibility, is_padded = (matches, alike, filled), f'{separator} "' in head
    return _Layout(
        separator, rows[position], line_numbers[position], below, plausibility, is_padded
    )


def _measured(run: _Run, layout: _Layout, needs: Needs) -> _Measured:
    """Judged by the first rows."""
    if run.text.count("\n") < SAMPLE_ROWS:
        return {}
    rows, verbatim = _parsed(run, layout, {}, SAMPLE_ROWS), set(map(loose, needs.verbatim))
    found: _Measured = {}
    for name, text in zip(layout.header, () if rows is None else rows, strict=False):
        column = None if loose(name) in verbatim else with_numerals(text, ".")
        if not (isinstance(column, NumeralColumn) and column.values.dtype().is_float()):
            continue
        if is_measured(column):
            words = text.filter(column.values.series().is_null()).drop_nulls()
            found[text.name] = words[0] if len(words) else "NA"
    return found


def _body(run: _Run, layout: _Layout, source: str, measured: _Measured) -> pl.DataFrame:
    body = _parsed(run, layout, measured) if measured else None
    # Only the text tells an empty row, which is skipped, from one of NA.
    if body is not None and empty_rows(body) is None:
        return body
    if (body := _parsed(run, layout, {})) is not None:
        return body
    return pl.DataFrame(_rows(run, layout, source), schema=layout.schema({}), orient="row")


def _parsed(
    run: _Run, layout: _Layout, measured: _Measured, n_rows: int | None = None
) -> pl.DataFrame | None:
    """Polars is quick, but takes a quote after a space for text, and gives no line number."""
    if layout.has_padded_quotes:
        return None
    try:
        return pl.read_csv(
            run.text.encode(),
            has_header=False,
            separator=layout.separator,
            skip_lines=run.lines_to_skip,
            n_rows=n_rows,
            schema=layout.schema(measured),
            null_values=measured or None,
        )
    except pl.exceptions.PolarsError:
        return None


def _refuse_swallowed_rows(body: pl.DataFrame, run: _Run, layout: _Layout, source: str) -> None:
    """Two stray quotes make valid CSV of the rows between them."""
    other, separator = f"[^{layout.separator}\\n]*", f"[{layout.separator}]"
    whole_row = rf"\n{other}(?:{separator}{other}){{{min(body.width, 500) - 1}}}\n"
    for name, series in zip(layout.header, body, strict=True):
        has_lines = series.dtype == pl.String and series.str.contains("\n", literal=True).any()
        if has_lines and len(rows := series.str.contains(whole_row).arg_true()):
            row = max(0, run.lines_before - layout.lines_above_body) + rows[0] + 1
            raise DataError(
                f"In {source}, the cell of {quoted(name)} in row {row:,} opens a quote "
                'that takes in whole rows. Close it, and write a quote inside a cell as "".'
            )


def _rows(run: _Run, layout: _Layout, source: str) -> list[list[str]]:
    width = len(layout.header)
    lines = islice(io.StringIO(run.text), run.lines_to_skip, None)
    reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True, strict=True)
    rows = []
    line = first = run.lines_before + run.lines_to_skip + 1
    try:
        for row in reader:
            if any(map(str.strip, row[width:])):
                raise DataError(
                    f"Line {line:,} of {source} has {len(row)} cells, but the header has {width}. "
                    f"Name every column, and put quotes around a cell that holds "
                    f"{layout.separator!r}."
                )
            rows.append(row[:width] + [""] * (width - len(row)))
            line = first + reader.line_num
    except csv.Error as error:
        raise DataError(
            f"Line {line:,} of {source} opens a quote that does not close at the end of its cell "
            f'({error}). Close it, and write a quote inside a cell as "".'
        ) from error
    return rows
