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
from oddsmith.files import expanded
from oddsmith.tables.columns import PolarsColumn
from oddsmith.tables.interpret import interpret
from oddsmith.tables.table import Table
from oddsmith.tables.text import Text

#: What Spark and others leave beside the data.
_MARKER = re.compile(r"_SUCCESS|_(common_)?metadata|_(committed|started)_\d+")
#: Where Spark leaves the files of tasks that did not finish.
_UNFINISHED = "_temporary"
_PARTITION = re.compile(r"([^=]+)=(.*)")
_NULL = "__HIVE_DEFAULT_PARTITION__"


def paths_of(data: Any) -> list[Path]:
    """The files that `data` names; none if it is a table in memory."""
    patterns = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        return []
    paths: list[Path] = []
    for pattern in patterns:
        if pattern == "":  # As a Path, it would be the working folder.
            raise DataError("The path is empty. Name a file or a folder.")
        path = expanded(pattern)
        matches = [str(path)] if os.path.exists(path) else _matching(str(path))  # noqa: PTH110
        if not matches and "://" in str(pattern):  # It may hold a password, so it is not shown.
            raise DataError(
                "A URL is not a file. For a database, pass Query(url, sql), or on the command "
                "line add --query. For object storage, pass a LazyFrame."
            )
        if not matches:
            raise DataError(f"There is no file {str(pattern)[:300]!r}. Check the path.")
        found = (own for own in map(Path, matches) if _is_data(own, path))
        paths += _once_each({file for own in found for file in _files_in(own)})
    if patterns and not paths:
        raise DataError(f"There is no file of data in {str(patterns[0])[:300]!r}. Check the path.")
    return paths


def _matching(pattern: str) -> list[str]:
    return glob.glob(pattern, recursive=True)  # noqa: PTH207  It passes over hidden files.


def _is_data(path: Path, asked: Path) -> bool:
    is_lock = path.name.startswith("~$") and path != asked  # Excel's, while a workbook is open
    is_unfinished = _UNFINISHED in path.parts and _UNFINISHED not in asked.parts
    return not (is_lock or is_unfinished or _MARKER.fullmatch(path.name))


def _once_each(files: set[Path]) -> list[Path]:
    """A link such as `latest` leads to a folder a second time. The folder's own name is kept."""
    real = {folder: folder.resolve() for folder in {file.parent for file in files}}
    direct = sorted(real, key=lambda own: (sum(map(Path.is_symlink, [own, *own.parents])), own))
    chosen = {real[folder]: folder for folder in reversed(direct)}
    return sorted(file for file in files if chosen[real[file.parent]] == file.parent)


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / "_delta_log").is_dir():
        raise DataError(
            f"{path} is a Delta table, whose files also hold rows that were changed or deleted. "
            "Pass it as a frame, as from polars.scan_delta, or save its rows as Parquet."
        )
    found = map(Path, _matching(f"{glob.escape(str(path))}/**"))
    files = [own for own in found if not own.is_dir() and _is_data(own, path)]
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
