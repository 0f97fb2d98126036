"""Nested tables: the rows of a child table, each tied to one of the cases."""

from typing import Any, NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsmith.errors import DataError
from oddsmith.notes import counted, quoted
from oddsmith.partitions import Partitions, split
from oddsmith.tables.columns import Column, Kind, PolarsColumn, Selection
from oddsmith.tables.factoring import positions_in, runs_of
from oddsmith.tables.frames import from_memory
from oddsmith.tables.interpret import interpret
from oddsmith.tables.table import Table
from oddsmith.tables.text import Text

Owners = NDArray[np.int32]


class WholeColumn(Column, frozen=True):
    """A column that has a table in each cell, and so cannot be read as values."""

    name: str
    n_cases: int

    @property
    def kind(self) -> Kind:
        return "nested"

    def __len__(self) -> int:
        return self.n_cases

    def rows(self, selection: Selection) -> NoReturn:
        self.series()

    def series(self) -> NoReturn:
        raise DataError(f"{quoted(self.name)} is a nested table. Name a plain column here.")


class NestedColumn(WholeColumn, frozen=True):
    child: Table
    #: The case of each of the child's rows, or -1 if there is none.
    owners: Owners
    #: The column of the cases, and that of the child, which the two were joined on.
    on: tuple[str, str] | None = None


def is_list(column: Column) -> bool:
    return column.kind == "other" and isinstance(column.dtype(), pl.List | pl.Array)


def has_lists(table: Table) -> bool:
    return any(map(is_list, table.columns.values()))


def as_nested(name: str, column: Column) -> Column:
    """A column of lists as a nested table, and any other as it is. Lists of values give a child
    with one column, of the same name. Records give their fields."""
    if not is_list(column):
        return column
    lists = column.series()
    if isinstance(lists.dtype, pl.Array):
        lists = lists.arr.to_list()
    lengths = lists.list.len().fill_null(0)
    cells = lists.filter(lengths > 0).explode()
    frame = cells.struct.unnest() if cells.dtype == pl.Struct else cells.to_frame(name)
    child = from_memory(frame)
    owners = np.arange(len(lists), dtype=np.int32).repeat(lengths.to_numpy())
    child = Table(child.columns, len(owners), f"the nested table {quoted(name)}")
    return NestedColumn(name, len(lists), child, owners)


def case_keys(table: Table, name: str) -> pl.Series:
    """The column that names the cases, once it is known to name each of them once."""
    keys = _keys(table, name, table.columns[name].series())
    if keys.has_nulls():
        count = f" ({counted(keys.null_count(), 'row')} in all)" * (table.first_row is None)
        raise DataError(
            f"The case key {quoted(name)} is null in {table.place(keys.is_null().arg_true()[0])}"
            f"{count}. Give every case a key."
        )
    rising = (keys[1:] > keys[:-1]).all() if len(keys) else True
    if not rising and _may_repeat(keys) and not (first := keys.is_first_distinct()).all():
        row = (~first).arg_true()[0]
        earlier = (keys == keys[row]).arg_true()[0]
        refuse_duplicate(name, keys[row], table.place(earlier), table.place(row))
    return keys


def refuse_duplicate(name: str, key: object, first: str, second: str) -> NoReturn:
    raise DataError(
        f"The case key {quoted(name)} has the duplicate {quoted(key)}, in rows "
        f"{first.removeprefix('row ')} and {second.removeprefix('row ')}. A key names one case: "
        "move repeated rows to a nested table, or choose another key."
    )


def _may_repeat(keys: pl.Series) -> bool:
    hashes = np.sort(keys.hash().to_numpy())
    return bool((hashes[1:] == hashes[:-1]).any())


def joined(name: str, cases: Table, child: Table, on: tuple[str, str]) -> NestedColumn:
    (own,) = cases.require(on[:1], ", the case key,")
    (theirs,) = child.require(on[1:], f", to join {quoted(name)} on,")
    on, keys, column = (own, theirs), case_keys(cases, own), child.columns[theirs]
    if column.kind != "text" and keys.dtype.is_integer() and len(keys):
        numbers = column.in_place()
        low, high = (int(end) for end in (keys.min(), keys.max()))  # type: ignore[arg-type]
        is_compact = high - low < 8 * len(keys) and max(-low, high) < 2**62
        if numbers is not None and numbers.dtype.kind == "i" and is_compact:
            return NestedColumn(name, cases.n_rows, child, _looked_up(keys, numbers, low, high), on)

    # The rows of a case usually lie together, and then only the first needs looking up.
    def firsts_in(rows: range) -> pl.DataFrame:
        own = column.rows(slice(rows.start, rows.stop)).series()
        return own.rle().struct.unnest()

    runs = pl.concat(Partitions(split(len(column), len(column) // 200_000)).map(firsts_in).parts)
    references = _keys(child, theirs, runs["value"])
    if keys.dtype != references.dtype:
        keys, references = _comparable(keys, references)
    owners = positions_in(keys, references).repeat(runs["len"].to_numpy())
    return NestedColumn(name, cases.n_rows, child, owners, on)


def _looked_up(keys: pl.Series, references: NDArray[Any], low: int, high: int) -> Owners:
    from oddsmith.tables.kernels import look_up

    positions, owners = np.full(high - low + 2, -1, np.int32), np.empty(len(references), np.int32)
    positions[keys.to_numpy().astype(np.int64) - low] = np.arange(len(keys), dtype=np.int32)
    runs_of(len(references)).map(
        lambda run: look_up(
            np.ascontiguousarray(references[run], np.int64), low, positions, owners[run]
        )
    )
    return owners


def _keys(table: Table, name: str, series: pl.Series) -> pl.Series:
    kind = PolarsColumn(series).kind
    if kind == "other":
        raise DataError(f"{quoted(name)} has the type {series.dtype}, which cannot be a key.")
    if series.dtype.is_float():
        return series.fill_nan(None)
    if kind != "text":
        return series
    text = series.cast(pl.String).str.strip_chars().replace("", None)
    if table.untyped and text.head(20).str.contains(r"^\d").all():
        reading = interpret(Text.of(text, name, table.decimal_mark), strict=False)
        typed = reading(PolarsColumn(text)).series()
        # Read as a float, a long number would lose the digits that tell it from the next.
        return text if typed.dtype.is_float() or typed.null_count() > text.null_count() else typed
    return text


def _comparable(a: pl.Series, b: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Keys of unlike types meet as numbers or dates if both are, and otherwise as text."""
    if a.dtype.is_integer() and b.dtype.is_integer():
        return a.cast(pl.Int128), b.cast(pl.Int128)
    durations = sum(own.dtype == pl.Duration for own in (a, b))
    if durations == 1:
        raise DataError(
            f"Keys of the types {a.dtype} and {b.dtype} cannot be joined. Give both the same type."
        )
    if a.dtype.is_temporal() and b.dtype.is_temporal():
        return _nanoseconds(a), _nanoseconds(b)
    first, second = (s.cast(pl.String).str.replace(r"^(-?\d+)\.0+$", "$1") for s in (a, b))
    return first, second


def _nanoseconds(keys: pl.Series) -> pl.Series:
    unit = getattr(keys.dtype, "time_unit", "day")
    size = {"day": 86_400 * 10**9, "ms": 10**6, "us": 1000, "ns": 1}[unit]
    return keys.to_physical().cast(pl.Int128) * pl.Series([size], dtype=pl.Int128)
