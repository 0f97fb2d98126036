"""Writing tables for people and spreadsheets."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

import polars as pl

from oddsmith.errors import DataError
from oddsmith.files import replacing
from oddsmith.tables.sources import paths_of

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^\s*[+-]?[\d.,]+([eE][+-]?\d+)?\s*$"
_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".gz", ".zip", ".json")


def refuse_overwriting(output: Path | None, inputs: Sequence[str]) -> None:
    if output is not None and output.exists() and any(map(output.samefile, paths_of(inputs))):
        raise DataError(
            f"{output} is an input of this command. Choose another name for the output."
        )


def table_writer(path: Path | None) -> Callable[[pl.DataFrame], None]:
    """Checks the format now, so that a wrong name is refused before the work is done."""
    suffix = "" if path is None else path.suffix.lower()
    if suffix in _NOT_WRITTEN:
        raise DataError(f"Cannot write {suffix} files. End the name in .csv, .tsv or .parquet.")

    def write_to(stream: BinaryIO, frame: pl.DataFrame) -> None:
        if suffix == ".parquet":
            frame.write_parquet(stream)
            return
        separator = "\t" if suffix == ".tsv" else ","
        for index, rows in enumerate(
            list(_as_text(frame).iter_slices(250_000)) or [_as_text(frame)]
        ):
            stream.write(rows.write_csv(separator=separator, include_header=index == 0).encode())

    def write(frame: pl.DataFrame) -> None:
        if path is None:
            write_to(sys.stdout.buffer, frame)
            return
        with replacing(path) as stream:
            write_to(stream, frame)

    return write


def flattened(frame: pl.DataFrame, name: str) -> pl.DataFrame:
    """A line for each row of a nested table, or one of nulls, as DMX's FLATTENED gives."""
    return frame.explode(name, empty_as_null=True).unnest(name, separator=".")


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
    return frame.select(column.alias(name) for column, name in zip(columns, headings, strict=True))
