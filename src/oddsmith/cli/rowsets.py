"""Printing and saving the rowsets of DMX."""

from collections.abc import Callable
from itertools import count
from pathlib import Path

import polars as pl

from oddsmith.cli.output import flattened, table_writer
from oddsmith.files import replacing
from oddsmith.notes import counted

MOST_SHOWN = 1000
_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f]"  # A terminal would obey some of them.


def printer(format: str) -> Callable[[pl.DataFrame], None]:
    """Tables and CSV are flattened, and a blank line parts them."""
    numbers = count()

    def show(frame: pl.DataFrame) -> None:
        if format == "json":
            print(frame.write_json(), flush=True)
            return
        print(end="\n" * bool(next(numbers)), flush=True)
        if format == "csv":
            table_writer(None)([flattened(frame)])
        else:
            print(_as_table(flattened(frame)), flush=True)

    return show


def writer(path: Path) -> Callable[[pl.DataFrame], None]:
    def write_json(frame: pl.DataFrame) -> None:
        with replacing(path) as stream:
            stream.write(frame.write_json().encode())

    if (suffix := path.suffix.lower()) == ".json":
        return write_json
    write = table_writer(path)
    return lambda frame: write([frame if suffix == ".parquet" else flattened(frame)])


def _as_table(frame: pl.DataFrame) -> str:
    columns = []
    for series in frame.head(MOST_SHOWN):
        texts = pl.Series([series.name, *map(_spelt, series)]).str.replace_all(_UNPRINTABLE, " ")
        width = max(map(len, texts))
        heading, *cells = (
            own.rjust(width) if series.dtype.is_numeric() else own.ljust(width) for own in texts
        )
        columns.append([heading, "-" * width, *cells])
    total = counted(frame.height, "row")
    if frame.height > MOST_SHOWN:
        total = f"the first {MOST_SHOWN:,} of {total}; for all, use --format csv or --output"
    return "\n".join(
        [*("  ".join(row).rstrip() for row in zip(*columns, strict=True)), f"({total})"]
    )


def _spelt(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.10g}"
    return "NULL" if cell is None else str(cell)
