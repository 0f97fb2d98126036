"""From whatever a user passes as data to a `Table`."""

import glob
import gzip
import os
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import polars as pl
from msgspec.structs import replace

from oddsmith import progress
from oddsmith.errors import DataError
from oddsmith.notes import names, quoted
from oddsmith.tables.delimited import read_delimited
from oddsmith.tables.excel import read_excel
from oddsmith.tables.frames import column_of, from_memory
from oddsmith.tables.table import Table

_ZIP, _OLD_EXCEL, _GZIP, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1"


def read(data: Any, wanted: Collection[str] = ()) -> Table:
    """`wanted` names columns that should be there, which tells a file's header from its title."""
    paths = paths_of(data)
    if not paths:
        return from_memory(data)
    progress.stage("Reading")
    tables = [_read_file(path, wanted) for path in paths]
    return tables[0] if len(tables) == 1 else _stacked(tables)


def paths_of(data: Any) -> list[Path]:
    """The files that `data` names; none if it is a table in memory."""
    patterns = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        return []
    paths = []
    for pattern in patterns:
        path = Path(pattern).expanduser()
        matches = [path] if os.path.exists(path) else glob.glob(str(path), recursive=True)  # noqa: PTH110, PTH207
        if not matches:
            raise DataError(f"There is no file {str(pattern)[:300]!r}. Check the path.")
        paths += sorted(map(Path, matches))
    return paths


def _read_file(path: Path, wanted: Collection[str]) -> Table:
    if path.is_dir():
        raise DataError(f"{path} is a folder. Name its files, as in {quoted(path / '*.csv')}.")
    try:
        with path.open("rb") as stream:
            start = stream.peek(4)[:4]
            if start == _PARQUET:
                return replace(from_memory(pl.read_parquet(path, glob=False)), source=str(path))
            content = stream.read()
        if start in (_ZIP, _OLD_EXCEL):
            return read_excel(content, str(path), wanted)
        content = gzip.decompress(content) if start.startswith(_GZIP) else content
        return read_delimited(content, str(path), wanted)
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        reason = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise DataError(f"Cannot read {path}: {reason}.") from error


def _stacked(tables: list[Table]) -> Table:
    first = tables[0]
    frames = []
    for table in tables:
        own = dict(zip(table.require(first.columns), first.columns, strict=True))
        if extra := [name for name in table.columns if name not in own]:
            raise DataError(
                f"{table.source} has the column {names(extra)}, which {first.source} lacks. "
                "Files that are read together need the same columns."
            )
        if table.untyped != first.untyped:
            raise DataError(
                f"Only one of {first.source} and {table.source} is Parquet. "
                "Files that are read together need the same format."
            )
        frames.append(
            pl.DataFrame({name: table.columns[key].series() for key, name in own.items()})
        )
    stacked = pl.concat(frames, how="vertical_relaxed")
    marks = {table.decimal_mark for table in tables} - {None}
    if marks >= {".", ","}:
        comma, point = (next(t.source for t in tables if t.decimal_mark == m) for m in ",.")
        raise DataError(f"{comma} has decimal commas and {point} does not. Save them alike.")
    return Table(
        {name: column_of(stacked[name]) for name in first.columns},
        stacked.height,
        f"{first.source} and the files read with it",
        first.untyped,
        marks.pop() if marks else None,
        notes=tuple(note for table in tables for note in table.notes),
    )
