"""A rowset is a `Table`. A nested table in it is a `NestedColumn`: all its rows, with their cases.
So an expression works on the nested rows of every case at once."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from oddsmith.native import Indices
from oddsmith.tables.columns import Column, PolarsColumn
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.frames import from_memory
from oddsmith.tables.interpret import interpret, may_hold_values
from oddsmith.tables.nesting import NestedColumn, as_nested
from oddsmith.tables.table import Table, loose
from oddsmith.tables.text import Text

#: A series of one value stands for every row.
type Value = pl.Series | NestedColumn

_HIDDEN = "\0"  # No identifier can hold it.


def hidden(name: str) -> str:
    """The name of a column that functions can read, and that `*` and results leave out."""
    return _HIDDEN + name


def visible(table: Table) -> list[str]:
    return [name for name in table.columns if not name.startswith(_HIDDEN)]


def rowset(values: Iterable[tuple[str, Value | Column]], n_rows: int) -> Table:
    """Repeats of a name are numbered: Expression, Expression1, Expression2."""
    columns: dict[str, Column] = {}
    used: dict[str, int] = {}
    for wanted, value in values:
        name = wanted
        while loose(name) in used:
            used[loose(wanted)] += 1
            name = f"{wanted}{used[loose(wanted)]}"
        used[loose(name)] = 0
        columns[name] = (
            PolarsColumn(spread(value, n_rows)) if isinstance(value, pl.Series) else value
        )
    return Table(columns, n_rows)


def spread(series: pl.Series, n_rows: int) -> pl.Series:
    return series if len(series) == n_rows else series.new_from_index(0, n_rows)


def of_frame(frame: Any) -> Table:
    return with_nested(from_memory(frame))


def with_nested(table: Table) -> Table:
    columns = {name: as_nested(name, column) for name, column in table.columns.items()}
    return replace(table, columns=columns)


def of_records(records: Iterable[Mapping[str, Any]], schema: Mapping[str, Any]) -> Table:
    """What a record lacks is null."""
    rows = [[record.get(name) for name in schema] for record in records]
    return of_frame(pl.DataFrame(rows, dict(schema), orient="row"))


def value_of(table: Table, name: str) -> Value:
    """The text of a file gets the type that its cells agree on."""
    column = table.columns[name]
    if isinstance(column, NestedColumn):
        return in_order(column)
    if table.untyped and column.kind == "text":
        data = Dataset.of(table)
        if may_hold_values(data.glance_at([name]).get(name, [])):
            column = interpret(Text(data, name), strict=False)(column)
    return column.series().alias("")


def in_order(nested: NestedColumn) -> NestedColumn:
    """By case, without the rows that have none."""
    owners = nested.owners
    if not len(owners) or (owners[0] >= 0 and (owners[1:] >= owners[:-1]).all()):
        return nested
    return with_rows(nested, owners.argsort(kind="stable")[np.count_nonzero(owners < 0) :])


def with_rows(nested: NestedColumn, rows: Indices) -> NestedColumn:
    return replace(nested, child=taken(nested.child, rows), owners=nested.owners[rows])


def nest(name: str, child: Table, owners: Any, n_cases: int) -> NestedColumn:
    return NestedColumn(name, n_cases, child, np.asarray(owners, np.int32))


def sizes_of(nested: NestedColumn) -> Indices:
    return np.bincount(nested.owners, minlength=len(nested))


def places_in(sizes: Indices) -> Indices:
    """For runs of these sizes, each row's position within its run."""
    return np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)


def gathered(value: Any, rows: Indices | None) -> Any:
    """Some rows of a series or of a column."""
    if rows is None:
        return value
    if isinstance(value, pl.Series):
        return value.gather(rows)
    if not isinstance(value, NestedColumn):
        return value.rows(rows)
    sizes = sizes_of(nested := in_order(value))
    own = (sizes.cumsum() - sizes)[rows].repeat(sizes[rows]) + places_in(sizes[rows])
    owners = np.arange(len(rows)).repeat(sizes[rows])
    return nest(nested.name, taken(nested.child, own), owners, len(rows))


def taken(table: Table, rows: Indices | None) -> Table:
    if rows is None:
        return table
    columns = {name: gathered(column, rows) for name, column in table.columns.items()}
    return replace(table, columns=columns, n_rows=len(rows), files=())


def as_frame(table: Table) -> pl.DataFrame:
    """A nested table becomes a list of records."""
    return pl.DataFrame({name: as_series(table, name) for name in visible(table)})


def as_series(table: Table, name: str) -> pl.Series:
    value = value_of(table, name)
    if isinstance(value, pl.Series):
        return value
    import pyarrow as pa

    records = as_frame(value.child).to_struct().to_arrow(compat_level=pl.CompatLevel.newest())
    starts = np.concatenate([[0], sizes_of(value).cumsum()])
    return pl.Series(pa.LargeListArray.from_arrays(starts, records))


def flattened(table: Table) -> Table:
    """A row for each nested row. A case's tables are stacked, and one with no rows keeps one."""
    return _flattened(table)[0]


def _flattened(table: Table) -> tuple[Table, Indices]:
    """With the row that each new one came from."""
    values = {name: value_of(table, name) for name in visible(table)}
    totals = np.zeros(table.n_rows, np.intp)
    for name, value in values.items():
        if isinstance(value, NestedColumn):
            child, origins = _flattened(value.child)
            values[name] = value = nest(name, child, value.owners[origins], len(value))
            totals += sizes_of(value)
    totals = np.maximum(totals, 1)
    origins, starts = np.arange(table.n_rows).repeat(totals), totals.cumsum() - totals
    flat: list[tuple[str, Value]] = []
    for name, value in values.items():
        if isinstance(value, pl.Series):
            flat.append((name, value.gather(origins)))
            continue
        sizes, rows = sizes_of(value), np.full(len(origins), -1)
        rows[starts.repeat(sizes) + places_in(sizes)] = np.arange(len(value.owners))
        starts, picks = starts + sizes, pl.Series(rows).replace(-1, None)
        flat += [(f"{name}.{n}", c.series().gather(picks)) for n, c in value.child.columns.items()]
    return rowset(flat, len(origins)), origins
