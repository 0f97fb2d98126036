"""Which files some paths name, and the columns that the names of their folders hold."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from oddsmith.errors import DataError
from oddsmith.tables.columns import PolarsColumn
from oddsmith.tables.interpret import interpret
from oddsmith.tables.table import Table
from oddsmith.tables.text import Text

#: What Spark and others leave beside the data.
_MARKER = re.compile(r"_SUCCESS|_(common_)?metadata|_(committed|started)_\d+")
_PARTITION = re.compile(r"([^=]+)=(.*)")
_NULL = "__HIVE_DEFAULT_PARTITION__"


def paths_of(data: Any) -> list[Path]:
    """The files that `data` names; none if it is a table in memory."""
    patterns = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        return []
    paths: list[Path] = []
    for pattern in patterns:
        path = Path(pattern).expanduser()
        matches = [str(path)] if os.path.exists(path) else _matching(str(path))  # noqa: PTH110
        if not matches and "://" in str(pattern):  # It may hold a password, so it is not shown.
            raise DataError(
                "A URL is not a file. For a database, pass Query(url, sql), or on the command "
                "line add --query. For object storage, pass a LazyFrame."
            )
        if not matches:
            raise DataError(f"There is no file {str(pattern)[:300]!r}. Check the path.")
        paths += sorted({file for match in matches for file in _files_in(Path(match))})
    paths = [path for path in paths if not _MARKER.fullmatch(path.name)]
    if patterns and not paths:
        raise DataError(f"There is no file of data in {str(patterns[0])[:300]!r}. Check the path.")
    return paths


def _matching(pattern: str) -> list[str]:
    return glob.glob(pattern, recursive=True)  # noqa: PTH207  It passes over hidden files.


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = map(Path, _matching(f"{glob.escape(str(path))}/**"))
    files = [own for own in found if not own.is_dir() and not _MARKER.fullmatch(own.name)]
    if len({own.suffix for own in files}) > 1:
        raise DataError(
            f"{path} is a folder with several kinds of file. Name those to read, as in "
            f"{str(path / '**' / f'*{min(files).suffix}')!r}."
        )
    return files


def partition_values(paths: Sequence[Path]) -> dict[str, pl.Series]:
    """From folders such as month=3, where every file has one: each file's value, as text."""
    found = [
        {own[1]: own[2] for own in map(_PARTITION.fullmatch, path.parent.parts) if own}
        for path in paths
    ]
    return {
        unquote(name): pl.Series([unquote(own[name]) for own in found]).replace(_NULL, None)
        for name in found[0]
        if all(name in own for own in found)
    }


def typed(name: str, values: pl.Series) -> pl.Series:
    return interpret(Text.of(values, name), strict=False)(PolarsColumn(values)).series()


def with_partition(table: Table, values: dict[str, tuple[pl.Series, pl.Series]]) -> Table:
    """`values` has one cell for each name, as text and with its type."""
    return table.replacing(
        {
            name: PolarsColumn(own[not table.untyped].new_from_index(0, table.n_rows))
            for name, own in values.items()
            if table.find(name) is None
        }
    )
