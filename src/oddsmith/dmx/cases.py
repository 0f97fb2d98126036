"""A structure's cases: how they are loaded and split, and what a model sees of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from oddsmith.dmx.catalog import IS_TEST
from oddsmith.dmx.conversions import DTYPES, declared
from oddsmith.dmx.definitions import Column, Model, Structure, key_of, required
from oddsmith.dmx.errors import DataError, ProgrammingError
from oddsmith.dmx.rowsets import Value, hidden, in_order, nest, rowset, taken, visible, with_rows
from oddsmith.dmx.syntax import Target
from oddsmith.encoding import text_types
from oddsmith.encoding.filters import Filter, declared_only
from oddsmith.encoding.nested_rows import unrelated
from oddsmith.encoding.specs import Spec, refuse_nulls
from oddsmith.errors import warn
from oddsmith.mining.sampling import lots_of
from oddsmith.native import Indices
from oddsmith.notes import counted, names, quoted
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.nesting import NestedColumn, case_keys
from oddsmith.tables.table import Mask, Table


def bound(
    targets: Sequence[Target], rows: Table, among: tuple[Column, ...], at: int
) -> dict[str, Value]:
    """By position, in their declared types, under the names of the structure's columns."""
    given = visible(rows)
    if len(given) != len(targets):
        raise ProgrammingError(
            f"The list has {counted(len(targets), 'entry', 'entries')}, and the source has "
            f"{counted(len(given), 'column')}: {names(given, 25)}. They are paired by position. "
            "Write SKIP for a column that is not wanted.",
            at,
        )
    values: dict[str, Value] = {}
    for target, name in zip(targets, given, strict=True):
        if target.name is None:
            continue
        column, own = required(among, target.name), rows.columns[name]
        if column.source in values:
            raise ProgrammingError(f"{quoted(column.source)} is listed twice.", target.at)
        if not bool(column.columns) == bool(target.nested) == isinstance(own, NestedColumn):
            raise ProgrammingError(
                f"{quoted(column.name)} is paired with the source's {quoted(name)}. A nested table "
                "needs its columns in brackets, and a nested table from SHAPE; a plain column "
                "takes neither.",
                target.at,
            )
        if isinstance(own, NestedColumn) and target.nested:
            nested = _with_cases(replace(own, name=column.source))
            child = bound(target.nested, nested.child, column.columns, target.at)
            values[column.source] = replace(nested, child=rowset(child.items(), len(nested.owners)))
        else:
            values[column.source] = declared(rows, name, column.type)
    return values


def _with_cases(nested: NestedColumn) -> NestedColumn:
    strays = int(np.count_nonzero(nested.owners < 0))
    if strays and strays == len(nested.owners):
        raise DataError(unrelated(nested))
    if strays:
        warn(
            f"In {quoted(nested.name)}, no case has the key of {counted(strays, 'row')}, left out."
        )
    return replace(in_order(nested), on=None)


def loaded(structure: Structure, values: dict[str, Value], rows: Table) -> Table:
    cases = _completed(structure.columns, values, rows.n_rows)
    case_keys(replace(cases, files=rows.files), key_of(structure.columns).name)
    count, is_test = rows.n_rows, np.zeros(rows.n_rows, bool)
    limits = [structure.holdout_percent * count // 100] * bool(structure.holdout_percent)
    size = min([*limits, *filter(None, [structure.holdout_cases])], default=0)
    if size >= count:
        cause = "The holdout takes them all" if count else "The source has no rows"
        raise DataError(f"There is no case to train on. {cause}.")
    if size > count / 2 and structure.holdout_percent <= 50:
        warn(f"The holdout takes {size:,} of {counted(count, 'case')}, which is over half.")
    is_test[drawn(structure, count, size)] = True
    return rowset([*cases.columns.items(), (IS_TEST, pl.Series(is_test))], count)


def drawn(structure: Structure, count: int, size: int, purpose: str = "") -> Indices:
    """Some of `count` cases, at random but always the same."""
    lots = lots_of(0 if purpose else structure.holdout_seed, structure.name + purpose, count)
    untied = lots.astype(np.uint64) << np.uint64(32) | np.arange(count, dtype=np.uint64)
    return np.sort(untied.argpartition(size - 1)[:size]) if size else np.zeros(0, np.intp)


def _completed(columns: tuple[Column, ...], values: dict[str, Any], n_rows: int) -> Table:
    """In the structure's order. What the list left out is null."""
    if (key := key_of(columns)).name not in values:
        raise ProgrammingError(f"The list needs the key {quoted(key.name)}.")
    if absent := [own.name for own in columns if own.name not in values]:
        warn(f"Columns that the list leaves out are null in every case: {names(absent)}.")
    found = {**empty(columns, n_rows).columns, **values}
    for column in columns:
        own: Any = found[column.name]
        if column.columns and column.name in values:
            child = _completed(column.columns, dict(own.child.columns), own.child.n_rows)
            found[column.name] = replace(own, child=child)
    table = rowset(found.items(), n_rows)
    for name in (column.name for column in columns if column.not_null):
        refuse_nulls(name, text_types.count_nulls(Dataset.of(table), name))
    return table


def empty(columns: tuple[Column, ...], n_rows: int = 0) -> Table:
    def nulls(column: Column) -> Value:
        if column.columns:
            return nest(column.name, empty(column.columns), [], n_rows)
        return pl.Series([None], dtype=DTYPES[column.type])

    return rowset(((column.name, nulls(column)) for column in columns), n_rows)


def is_test(cases: Table) -> Mask:
    return cases.columns[IS_TEST].series().to_numpy()


def side(cases: Table, tested: bool) -> Table:
    wanted = is_test(cases) == tested
    return cases if wanted.all() else taken(cases, np.flatnonzero(wanted))


def specs_of(columns: tuple[Column, ...], learned_on: Table) -> dict[str, Spec | None]:
    """With the buckets fixed. They belong to the structure, so no filter moves them."""
    specs = {column.name: column.spec() for column in columns}
    return text_types.with_cuts(Dataset.of(learned_on), specs)


def passing(structure: Structure, model: Model, cases: Table, rows: Table) -> Table:
    """Those of `rows` that pass the model's filter. `cases` are all the structure's."""
    if model.filter is None:
        return rows
    specs = specs_of(structure.columns, side(cases, tested=False))
    return taken(rows, np.flatnonzero(Filter(rows, specs).kept(model.filter)))


def seen_by(columns: tuple[Column, ...], rows: Table, is_nested: bool = False) -> Table:
    """Under a model's names. A nested table keeps the structure's too, for its filter."""
    values: dict[str, Any] = dict(rows.columns) if is_nested else {}
    for column in columns:
        own: Any = rows.columns[column.source]
        if column.columns:
            own = replace(own, name=column.name, child=seen_by(column.columns, own.child, True))
        values[column.name] = own
    return Table(values, rows.n_rows, "the structure's cases")


def drilled(columns: tuple[Column, ...], rows: Table, sources: tuple[Column, ...]) -> Table:
    """A model's columns, with the structure's hidden behind them."""
    values: list[tuple[str, Any]] = []
    for column in columns:
        own: Any = rows.columns[column.source]
        if column.columns:
            inner = next(it.columns for it in sources if it.name == column.source)
            if column.filter is not None:
                own = with_rows(own, np.flatnonzero(_nested_filter(inner, own).kept(column.filter)))
            own = replace(own, name=column.name, child=drilled(column.columns, own.child, inner))
        values.append((column.name, own))
    behind = (
        (name if name == IS_TEST else hidden(name), own) for name, own in rows.columns.items()
    )
    return rowset([*values, *behind], rows.n_rows)


def _nested_filter(columns: tuple[Column, ...], nested: NestedColumn) -> Filter:
    return Filter(nested.child, declared_only({own.name: own.spec() for own in columns}))


def check_filters(structure: Structure, model: Model) -> None:
    """On no rows, so that a wrong name or type shows when the model is made."""
    columns = _uncut(structure.columns)
    rows = replace(empty(columns), source=f"the structure {quoted(structure.name)}")
    if model.filter is not None:
        Filter(rows, {own.name: own.spec() for own in columns}).kept(model.filter)
    drilled(model.columns, rows, columns)


def _uncut(columns: tuple[Column, ...]) -> tuple[Column, ...]:
    """With no rows there are no buckets, and a DISCRETIZED column would pass as continuous."""
    return tuple(
        replace(
            own, content=own.content.replace("DISCRETIZED", "DISCRETE"), columns=_uncut(own.columns)
        )
        for own in columns
    )
