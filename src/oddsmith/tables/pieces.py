"""Reading files and lazy frames a piece at a time."""

import glob
import gzip
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeAlias

import polars as pl
from msgspec.structs import replace

from oddsmith.errors import DataError
from oddsmith.notes import quoted
from oddsmith.tables import sizes
from oddsmith.tables.delimited import delimited_pieces, next_block
from oddsmith.tables.excel import read_excel
from oddsmith.tables.frames import from_memory
from oddsmith.tables.needs import Needs, with_unread
from oddsmith.tables.sizes import chunk_rows
from oddsmith.tables.table import Table

#: The slow part of reading some rows, which any thread can do.
Piece: TypeAlias = Callable[[], Table]

_ZIP, _OLD_EXCEL, _GZIP, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1"
_UNREADABLE = OSError, EOFError, zlib.error, pl.exceptions.PolarsError, pl.exceptions.PanicException


def at_hand(table: Table) -> Piece:
    return lambda: table


def paths_of(data: Any) -> list[Path]:
    """The files that `data` names; none if it is a table in memory."""
    patterns = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(pattern, str | os.PathLike) for pattern in patterns):
        return []
    paths = []
    for pattern in patterns:
        path = Path(pattern).expanduser()
        matches = [path] if os.path.exists(path) else glob.glob(str(path), recursive=True)  # noqa: PTH110, PTH207
        if not matches and "://" in str(pattern):  # It may hold a password, so it is not shown.
            raise DataError(
                "A URL is not a file. For a database, pass Query(url, sql), or on the command "
                "line add --query. For object storage, pass a LazyFrame."
            )
        if not matches:
            raise DataError(f"There is no file {str(pattern)[:300]!r}. Check the path.")
        paths += sorted(map(Path, matches))
    return paths


@contextmanager
def _naming(source: object) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        reason = getattr(error, "strerror", None) or str(error).strip().split("\n")[0]
        raise DataError(f"Cannot read {source}: {reason}.") from error


def file_pieces(path: Path, needs: Needs) -> Iterator[Piece]:
    if path.is_dir():
        raise DataError(f"{path} is a folder. Name its files, as in {quoted(path / '*.csv')}.")
    with _naming(path), path.open("rb") as stream:
        start = stream.peek(4)[:4]
        if start == _PARQUET:
            yield from _parquet_pieces(path, needs)
        elif start in (_ZIP, _OLD_EXCEL):
            yield partial(read_excel, stream.read(), str(path), needs.wanted)
        else:
            text: IO[bytes] = gzip.open(stream) if start.startswith(_GZIP) else stream  # type: ignore[assignment]  # noqa: SIM115
            yield from delimited_pieces(next_block(text), text, str(path), needs.wanted)


def _selected(frame: pl.LazyFrame, needs: Needs) -> tuple[list[str], pl.LazyFrame, list[str]]:
    names = frame.collect_schema().names()
    used = set(needs.used(names))
    if len(used) < len(names):  # By position, since Polars takes a name like ^a$ for a pattern.
        frame = frame.select(pl.nth([i for i, name in enumerate(names) if name in used]))
    return names, frame, [name for name in names if name in used]


def _parquet_pieces(path: Path, needs: Needs) -> Iterator[Piece]:
    whole = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    names, frame, used = _selected(whole, needs)

    def named(table: Table) -> Table:
        return replace(with_unread(table, names), source=str(path))

    def read() -> Table:
        with _naming(path):
            return named(from_memory(frame.collect()))

    if needs.whole or whole.select(pl.len()).collect().item() * len(used) <= sizes.HELD_CELLS:
        yield read
        return
    from oddsmith.tables.parquet import large_parquet

    for table in large_parquet(path, used, chunk_rows(len(used))):
        yield at_hand(named(table))


def lazy_pieces(lazy: pl.LazyFrame, needs: Needs) -> Iterator[Piece]:
    with _naming("the LazyFrame"):
        names, frame, used = _selected(lazy, needs)
        batches = iter(frame.collect_batches(chunk_size=chunk_rows(len(used))))
        for rows in chain([next(batches, pl.DataFrame(schema=frame.collect_schema()))], batches):
            yield at_hand(with_unread(from_memory(rows), names))
