"""Making one table of chunks that were read apart: the same names and types, and numbered rows."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple, Self

import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from oddsmith.errors import DataError
from oddsmith.notes import Note, names, quoted
from oddsmith.partitions import Partitioned, Partitions, Streamed
from oddsmith.tables.columns import Column, NumeralColumn, PolarsColumn, UnreadColumn
from oddsmith.tables.dataset import Dataset, Glance, glance_at, joined_glances
from oddsmith.tables.grid import UNNAMED, is_labelled_total, is_total, sums_of, totals_note
from oddsmith.tables.needs import Needs
from oddsmith.tables.nesting import is_list
from oddsmith.tables.packing import packed
from oddsmith.tables.sizes import chunk_ranges
from oddsmith.tables.table import Table
from oddsmith.tables.text import text_of
from oddsmith.tables.values import without_nan

_ALIKE = {"number", "boolean"}
_PLAIN_TEXT = PolarsColumn(pl.Series(dtype=pl.String))


class Key(NamedTuple):
    file: int
    #: Of the file; or a cluster's partition, and the piece of that.
    piece: int
    part: int = 0
    chunk: int = 0


class Chunk(Struct, frozen=True):
    key: Key
    table: Table


def chunks_of(key: Key, table: Table, needs: Needs) -> Iterator[Chunk]:
    """A piece, cut and packed to be stored."""
    for name, column in table.columns.items():
        if is_list(column):
            raise DataError(
                f"Column {quoted(name)} holds lists, and nested tables must be in memory. Leave "
                "it out, or read the rows into a Polars frame first."
            )
    for index, rows in enumerate(chunk_ranges(table.n_rows, len(table.columns))):
        yield Chunk(key._replace(chunk=index), packed(table.run(rows), needs.verbatim))


def like(first: Table, table: Table) -> Table:
    """With the columns spelt as in the first. One without a name may be absent where empty."""
    named = [name for name in first.columns if not name.startswith(UNNAMED)]
    own = dict(zip(table.require(named), named, strict=True))
    if extra := [n for n in table.columns if n not in own and not n.startswith(UNNAMED)]:
        raise DataError(
            f"{table.source} has the column {names(extra)}, which {first.source} lacks. "
            "Files that are read together need the same columns."
        )
    if table.untyped != first.untyped:
        raise DataError(
            f"Only one of {first.source} and {table.source} is Parquet. "
            "Files that are read together need the same format."
        )
    return replace(table, columns={own.get(n, n): column for n, column in table.columns.items()})


class _Entry(NamedTuple):
    key: Key
    #: With no columns.
    table: Table
    #: The numbers in its last row, if that is labelled as a total.
    totals: dict[str, float] | None


class _Type(NamedTuple):
    dtype: pl.DataType
    has_values: bool
    #: For text that is all plain numbers, their type.
    numbers: pl.DataType | None

    @classmethod
    def of(cls, column: Column) -> Self:
        numbers = column.values.dtype() if isinstance(column, NumeralColumn) else None
        return cls(column.dtype(), column.has_values(), numbers)


class _Inventory(Struct, frozen=True):
    entries: list[_Entry]
    #: For each type that a column has in some chunk: such a column with no rows, and its source.
    types: dict[str, dict[_Type, tuple[Column, str]]]
    glance: Glance

    @classmethod
    def of(cls, chunk: Chunk) -> Self:
        table, totals = chunk.table, None
        if table.untyped and table.n_rows and chunk.key.piece:
            last = table.run(range(table.n_rows - 1, table.n_rows))
            if is_labelled_total(text_of(column)[0] for column in last.columns.values()):
                totals = _sums(last)
        types = {
            name: {_Type.of(column): (column.emptied(), table.source)}
            for name, column in table.columns.items()
        }
        text = [name for name, column in table.columns.items() if column.kind == "text"]
        entry = _Entry(chunk.key, replace(table, columns={}), totals)
        return cls([entry], types, glance_at(table, text))

    def __add__(self, other: Self) -> _Inventory:
        types = self.types
        for name, found in other.types.items():
            for own, example in found.items():
                types.setdefault(name, {}).setdefault(own, example)
        self.entries.extend(other.entries)
        return _Inventory(self.entries, types, joined_glances(self.glance, other.glance))


def _sums(table: Table) -> dict[str, float]:
    columns = map(text_of, table.columns.values())
    return dict(zip(table.columns, sums_of(columns, table.decimal_mark), strict=True))


def streamed(chunks: Streamed[Chunk]) -> Dataset:
    head, tables, n_rows, glance = _assembled(chunks)
    assert isinstance(tables, Streamed)
    return Dataset(head, n_rows, tables, glance) if n_rows else Dataset.of(head)


def stacked(chunks: Partitioned[Chunk]) -> Table:
    """In memory."""
    head, tables, n_rows, _ = _assembled(chunks)
    parts = list(tables.results(lambda table: table)) or [head]

    def whole(name: str) -> Column:
        if isinstance(head.columns[name], UnreadColumn):
            return UnreadColumn(n_rows)
        return _joined([table.columns[name] for table in parts])

    starts = (((table.first_row or 0) + at, name) for table in parts for at, name in table.files)
    columns = dict(zip(head.columns, Partitions(list(head.columns)).results(whole), strict=True))
    return replace(
        head, columns=columns, n_rows=n_rows, first_row=None, files=tuple(dict.fromkeys(starts))
    )


def _joined(columns: list[Any]) -> Column:
    if all(isinstance(column, NumeralColumn) for column in columns):
        texts = [column.text for column in columns]
        text = None if any(own is None for own in texts) else _joined(texts)
        return NumeralColumn(text, _joined([c.values for c in columns]), columns[0].decimal_mark)
    frames = [column.series().to_frame("") for column in columns]
    return PolarsColumn(pl.concat(frames, how="vertical_relaxed").to_series())


def _assembled(chunks: Partitioned[Chunk]) -> tuple[Table, Partitioned[Table], int, Glance]:
    inventory = chunks.reduce(_Inventory.of)
    files = [list(own) for _, own in groupby(inventory.entries, lambda entry: entry.key.file)]
    notes = list(dict.fromkeys(note for entry in inventory.entries for note in entry.table.notes))
    places, n_rows = {}, 0
    for entries in files:
        top, totals = n_rows, _row_of_totals(chunks, entries, notes)
        for key, table, _ in entries:
            own = ((top - n_rows, table.source),) if len(files) > 1 else ()
            places[key] = n_rows, table.n_rows - (key == totals), own
            n_rows += places[key][1]

    first = inventory.entries[0].table
    head = Table(
        {name: _common_type(name, types) for name, types in inventory.types.items()},
        0,
        first.source + " and the files read with it" * (len(files) > 1),
        first.untyped,
        _common_mark([entry.table for entry in inventory.entries]),
        notes=tuple(notes),
        first_row=0,
    )
    dtypes = {name: column.dtype() for name, column in head.columns.items()}
    unlike = [n for n, types in inventory.types.items() if {t.dtype for t in types} != {dtypes[n]}]

    def numbered(chunk: Chunk) -> Partitions[Table]:
        first_row, count, file = places[chunk.key]
        columns = dict(chunk.table.run(range(count)).columns)
        for name in dtypes.keys() - columns.keys():
            columns[name] = PolarsColumn(pl.repeat(None, count, dtype=dtypes[name], eager=True))
        for name in unlike:
            if columns[name].dtype() != dtypes[name]:
                columns[name] = PolarsColumn(_cast(columns[name], dtypes[name]))
        table = replace(
            head, columns=columns, n_rows=count, notes=(), first_row=first_row, files=file
        )
        return Partitions([table] if count else [])

    return head, chunks.spread(numbered), n_rows, inventory.glance


def _row_of_totals(
    chunks: Partitioned[Chunk], entries: list[_Entry], notes: list[Note]
) -> Key | None:
    """The chunk that it ends, if a file of several pieces has one."""
    key, table, totals = next((e for e in reversed(entries) if e.table.n_rows), entries[0])
    if totals is None:
        return None
    sums = chunks.reduce(
        lambda chunk: _sums(chunk.table) if chunk.key.file == key.file else {},
        lambda a, b: {name: a.get(name, 0) + b.get(name, 0) for name in a | b},
    )
    if not any(is_total(last, sums[name] - last) for name, last in totals.items()):
        return None
    notes.append(totals_note(table.source))
    return key


def _common_type(name: str, types: dict[_Type, tuple[Column, str]]) -> Column:
    """Chunks that have only nulls have no say. Within one source, numbers among text are text."""
    filled = {own: found for own, found in types.items() if own.has_values}
    (first, source), *others = (filled or types).values()
    joined = first
    for column, other in others:
        kinds = {first.kind, column.kind}
        is_slip = bool(filled) and other != source and len(kinds) > 1 and kinds != _ALIKE
        are_numerals = isinstance(joined, NumeralColumn) and isinstance(column, NumeralColumn)
        try:
            is_text = kinds == {"text"} and not are_numerals
            joined = _PLAIN_TEXT if is_text else _joined([joined, column])
        except pl.exceptions.PolarsError:
            is_slip = True
        if is_slip:
            raise DataError(
                f"Column {quoted(name)} has the type {first.dtype()} in {source}, and "
                f"{column.dtype()} {'further on' if other == source else 'in ' + other}. "
                "Give it one type."
            )
    return joined


def _cast(column: Column, dtype: pl.DataType) -> pl.Series:
    series = column.series()
    if not column.has_values():
        return pl.repeat(None, len(series), dtype=dtype, eager=True)
    return (without_nan(series) if dtype == pl.String else series).cast(dtype)


def _common_mark(tables: list[Table]) -> str | None:
    marks = {table.decimal_mark for table in tables} - {None}
    if len(marks) > 1:
        comma, point = (next(t.source for t in tables if t.decimal_mark == m) for m in ",.")
        raise DataError(f"{comma} has decimal commas and {point} does not. Save them alike.")
    return marks.pop() if marks else None
