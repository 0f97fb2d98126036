"""Reading files and lazy frames a piece at a time."""

import base64
import gzip
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO

import polars as pl
from msgspec.structs import replace

from oddsmith.errors import DataError
from oddsmith.tables import sizes
from oddsmith.tables.delimited import delimited_pieces
from oddsmith.tables.excel import read_excel
from oddsmith.tables.folders import partition_values, typed, with_partition
from oddsmith.tables.frames import from_memory
from oddsmith.tables.needs import Needs, with_unread
from oddsmith.tables.sizes import chunk_rows
from oddsmith.tables.table import Table

#: The slow part of reading some rows, which any thread can do.
type Piece = Callable[[], Table]

_ZIP, _OLD_EXCEL, _GZIP, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1"
#: The index that pandas or Dask saves when it has no name.
_ROW_LABELS = re.compile(r"__index_level_\d+__|__null_dask_index__")
#: A time zone such as +05:30, in a file's Arrow schema. Polars panics on opening such a file.
_ODD_ZONE = re.compile(rb"[+-]\d\d:?(?!00)\d\d\0")
_UNREADABLE = OSError, EOFError, zlib.error, pl.exceptions.PolarsError, pl.exceptions.PanicException


def at_hand(table: Table) -> Piece:
    return lambda: table


@contextmanager
def _naming(source: object) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        reason = getattr(error, "strerror", None) or str(error).strip().split("\n")[0]
        raise DataError(f"Cannot read {source}: {reason}.") from error


def files_pieces(paths: list[Path], needs: Needs) -> list[Iterator[Piece]]:
    values = {name: (own, typed(name, own)) for name, own in partition_values(paths).items()}

    def pieces(index: int) -> Iterator[Piece]:
        own = {name: (text[index:], other[index:]) for name, (text, other) in values.items()}
        for piece in _file_pieces(paths[index], needs):
            yield partial(lambda read: with_partition(read(), own), piece)

    return list(map(pieces, range(len(paths))))


def _file_pieces(path: Path, needs: Needs) -> Iterator[Piece]:
    with _naming(path), path.open("rb") as stream:
        start = stream.peek(4)[:4]
        if start == _PARQUET:
            yield from _parquet_pieces(path, needs)
        elif start in (_ZIP, _OLD_EXCEL):
            yield partial(read_excel, stream.read(), str(path), needs.wanted)
        else:
            text: IO[bytes] = gzip.open(stream) if start.startswith(_GZIP) else stream  # type: ignore[assignment]  # noqa: SIM115
            yield from delimited_pieces(text, str(path), needs)


def _selected(frame: pl.LazyFrame, needs: Needs) -> tuple[list[str], pl.LazyFrame, list[str]]:
    names = frame.collect_schema().names()
    used = needs.positions(names)
    if len(used) < len(names):  # By position, since Polars takes a name like ^a$ for a pattern.
        frame = frame.select(pl.nth(used))
    return names, frame, [names[position] for position in used]


def _has_nanoseconds(dtype: pl.DataType) -> bool:
    return "Datetime(time_unit='ns'" in str(dtype)  # At any depth.


def _scanned(path: Path, has_arrow_schema: bool) -> pl.LazyFrame:
    scan = partial(pl.scan_parquet, path, glob=False, hive_partitioning=False)
    schema = (frame := scan()).collect_schema()
    # They may be Spark's INT96, whose years do not all fit in nanoseconds.
    fine = [name for name, own in schema.items() if _has_nanoseconds(own)]
    if fine and not has_arrow_schema:  # That would have given the unit.
        from oddsmith.tables.parquet import types_in

        coarse = {n: own for n, own in types_in(path, fine).items() if not _has_nanoseconds(own)}
        return scan(schema={**schema, **coarse})
    return frame


def _parquet_pieces(path: Path, needs: Needs) -> Iterator[Piece]:
    local = path.absolute()  # Polars would take file:/a.parquet for a URL.
    stored = base64.b64decode(pl.read_parquet_metadata(local).get("ARROW:schema", ""))
    if needs_arrow := _ODD_ZONE.search(stored):
        from oddsmith.tables.parquet import types_in

        whole = pl.LazyFrame(schema=types_in(local))
    else:
        whole = _scanned(local, bool(stored))
    schema, asked = whole.collect_schema(), {*needs.wanted, *needs.required}
    if labels := [name for name in schema if _ROW_LABELS.fullmatch(name) and name not in asked]:
        whole = whole.drop(labels)
    names, frame, used = _selected(whole, needs)

    def named(table: Table) -> Table:
        return replace(with_unread(table, names), source=str(path))

    def read() -> Table:
        with _naming(path):
            return named(from_memory(frame.collect()))

    if needs.whole or whole.select(pl.len()).collect().item() * len(used) <= sizes.HELD_CELLS:
        yield read
        if not needs_arrow:  # Otherwise that gave only the columns.
            return
    from oddsmith.tables.parquet import large_parquet

    for table in large_parquet(local, {name: schema[name] for name in used}):
        yield at_hand(named(table))


def lazy_pieces(lazy: pl.LazyFrame, needs: Needs) -> Iterator[Piece]:
    with _naming("the LazyFrame"):
        names, frame, used = _selected(lazy, needs)
        batches = iter(frame.collect_batches(chunk_size=chunk_rows(len(used))))
        for rows in chain([next(batches, pl.DataFrame(schema=frame.collect_schema()))], batches):
            yield at_hand(with_unread(from_memory(rows), names))
