"""Writing tables for people and spreadsheets."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from oddsmith import progress
from oddsmith.errors import DataError
from oddsmith.files import expanded, replacing
from oddsmith.model.envelope import check_destination
from oddsmith.tables.folders import paths_of
from oddsmith.tables.queries import Query

# East Asian spreadsheets take the full-width signs for the plain ones.
_FORMULA = r"^\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|^[\t\r]"
_DIGITS = r"[.,]?\d[\d.,]*|\d{1,3}(\p{Zs}\d{3})+([.,]\d+)?"
_NUMBER = rf"^\s*[+-]?\p{{Sc}}?({_DIGITS})([eE][+-]?\d+)?\s*[%\p{{Sc}}]?\s*$"
_RUN = 250_000
_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".gz", ".zip", ".json")


def refuse_overwriting(output: Path | None, inputs: Sequence[Any]) -> None:
    """`inputs` are paths and globs, tuples of them, and queries."""
    if output is None or not (output := expanded(output)).exists():
        return
    files = [own.file if isinstance(own, Query) else own for own in inputs]
    if any(output.samefile(path) for own in files for path in paths_of(own)):
        raise DataError(
            f"{output} is an input of this command. Choose another name for the output."
        )


def check_model_output(output: Path | None, inputs: Sequence[Any]) -> None:
    """Before the work is done."""
    refuse_overwriting(output, inputs)
    if output is not None:
        check_destination(output)


def table_writer(path: Path | None) -> Callable[[Iterable[pl.DataFrame]], None]:
    """It takes a table as one or more runs of rows. The format is checked now, so that a wrong
    name is refused before the work is done."""
    suffix = "" if path is None else path.suffix.lower()
    if suffix in _NOT_WRITTEN:
        raise DataError(f"Cannot write {suffix} files. End the name in .csv, .tsv or .parquet.")

    def write_to(stream: BinaryIO, frames: Iterator[pl.DataFrame]) -> None:
        if suffix == ".parquet":
            _write_parquet(stream, frames)
            return
        separator = "\t" if suffix == ".tsv" else ","
        runs = (rows for own in map(_as_text, frames) for rows in [*own.iter_slices(_RUN)] or [own])
        for index, rows in enumerate(runs):
            stream.write(rows.write_csv(separator=separator, include_header=index == 0).encode())

    def write(frames: Iterable[pl.DataFrame]) -> None:
        if path is None:
            write_to(sys.stdout.buffer, iter(frames))
            return
        with progress.shown("Scoring"), replacing(path) as stream:
            write_to(stream, iter(frames))

    return write


def _write_parquet(stream: BinaryIO, frames: Iterator[pl.DataFrame]) -> None:
    first = next(frames)
    if (second := next(frames, None)) is None:
        content = io.BytesIO()  # Polars would report a full disk as an error of its own.
        first.write_parquet(content)
        stream.write(content.getbuffer())
        return
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(stream, first.to_arrow().schema, compression="zstd") as writer:
        for frame in chain([first, second], frames):
            writer.write_table(frame.to_arrow())


def flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """As by DMX's FLATTENED."""
    from oddsmith.dmx import rowsets

    return rowsets.as_frame(rowsets.flattened(rowsets.of_frame(frame)))


def _as_text(frame: pl.DataFrame) -> pl.DataFrame:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""

    def guarded(cell: pl.Expr) -> pl.Expr:
        risky = cell.str.contains(_FORMULA) & ~cell.str.contains(_NUMBER)
        return pl.when(risky).then("'" + cell).otherwise(cell)

    if nested := [
        name
        for name, dtype in frame.schema.items()
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration)
    ]:
        raise DataError(f"CSV cannot hold the column {nested[0]!r}. Write a .parquet file instead.")
    columns = [
        guarded(pl.nth(i).cast(pl.String))
        if dtype in (pl.String, pl.Categorical, pl.Enum)
        else pl.nth(i)
        for i, dtype in enumerate(frame.dtypes)
    ]
    headings = pl.DataFrame({"name": frame.columns}).select(guarded(pl.first())).to_series()
    if headings.is_duplicated().any():
        raise DataError(
            f"Two columns would be headed {headings.filter(headings.is_duplicated())[0]!r} in CSV, "
            "where a formula gets an apostrophe. Rename one, or write a .parquet file."
        )
    return frame.select(column.alias(name) for column, name in zip(columns, headings, strict=True))
