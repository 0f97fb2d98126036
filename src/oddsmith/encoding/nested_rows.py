"""A nested table's rows, put in order by case; and those of a table to score."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from oddsmith.encoding import text_types
from oddsmith.encoding.filter_syntax import columns_in, parse
from oddsmith.encoding.filters import Filter
from oddsmith.encoding.inputs import (
    NestedInput,
    NumberInput,
    StateInput,
)
from oddsmith.encoding.items import Integers, Items
from oddsmith.encoding.numbers import refuse_extremes
from oddsmith.encoding.response import Mask
from oddsmith.encoding.spellings import Matcher, plain
from oddsmith.errors import DataError, warn
from oddsmith.native import Floats, Indices
from oddsmith.notes import counted, names, quoted
from oddsmith.partitions import Partitions, row_ranges
from oddsmith.tables.columns import Column
from oddsmith.tables.factoring import distinct_of
from oddsmith.tables.nesting import NestedColumn, from_lists, is_list
from oddsmith.tables.table import Batch, Table


def by_case(
    column: NestedColumn, owners: Integers, codes: Any, lookup: Integers, values: list[Any]
) -> Items:
    from oddsmith.encoding import sparse_kernels

    counts = np.zeros(len(column) + 1, np.intp)
    owners, codes = np.ascontiguousarray(owners), np.ascontiguousarray(codes)
    in_order = sparse_kernels.count_owners(owners, counts)
    starts = counts.cumsum()  # The rows that have no case come first, and are never read.
    if not in_order:
        moved = np.arange(len(owners), dtype=np.int32) if values else codes
        placed = np.empty_like(moved)
        sparse_kernels.place(owners, moved, starts - counts, placed)
        codes, values = codes[placed] if values else placed, [cells[placed] for cells in values]
    return Items(column.name, len(column), starts, codes, lookup, tuple(values))


def tally(items: Items, n_keys: int, cases: Indices, amounts: Floats) -> tuple[Floats, int]:
    """The weight of the cases that have each key, and how many rows repeat a key."""
    from oddsmith.encoding import sparse_kernels

    def count(rows: range) -> Floats:
        run, seen = slice(rows.start, rows.stop), np.full(n_keys, -1, np.int32)
        sums = np.zeros(n_keys + 1)
        sums[-1] = sparse_kernels.tally(
            items.starts, items.codes, items.lookup, cases[run], seen, amounts[run], sums
        )
        return sums

    sums = Partitions(row_ranges(len(cases), 1)).reduce(count)
    return sums[:-1], int(sums[-1])


def codes_of(column: StateInput, values: list[Any]) -> Integers:
    """-1 for a null, or for a value that is no state."""
    exact = {state: code for code, state in enumerate(column.states)}
    matcher = Matcher(column)
    codes = [exact[v] if v in exact else matcher.code(v) for v in values]
    found = np.array(codes, np.int32)
    return np.where(found >= len(exact) - (None in exact), np.int32(-1), found)


def numbers_of(name: str, column: Column, used: Mask | None) -> Floats:
    rows = None if used is None else np.flatnonzero(used)
    refuse_extremes(Batch(Table({name: column}, len(column)), range(len(column)), rows), name)
    return column.numbers().astype(np.float64, copy=False)


def unrelated(column: NestedColumn) -> str:
    own, theirs = map(quoted, column.on or ())
    return (
        f"No row of the nested table {quoted(column.name)} belongs to a case: its {theirs} has "
        f"none of the values of the case key {own}. Check that the two are written alike."
    )


def repeated(name: str, repeats: int) -> str:
    return (
        f"In {quoted(name)}, a key occurs twice within a case ({counted(repeats, 'row')}). "
        "The first of such rows is used."
    )


def items_for(column: Column, trained: NestedInput) -> Items:
    """A nested table to score, read as it was in training."""
    name = trained.name
    if is_list(column):
        column = from_lists(name, column)
    elif not isinstance(column, NestedColumn) and column.series().count():
        raise DataError(
            f"Column {quoted(name)} is a nested table, but here it holds {column.kind} values. "
            f"Give each row a list, or pass Cases(data, nested={{{name!r}: child_table}})."
        )
    if not isinstance(column, NestedColumn) or not len(column.owners):
        nothing = np.zeros(0, np.int32)
        values = tuple(nothing for _ in trained.values)
        return Items(
            name, len(column), np.zeros(len(column) + 1, np.intp), nothing, nothing, values
        )

    child, owners = column.child, column.owners
    if owners.max() < 0:
        warn(unrelated(column))
    if list(child.columns) == [name]:
        child = replace(child, columns={trained.keys.name: child.columns[name]})
    wanted = [source.name for source in (trained.keys, *trained.values)]
    key, *own = child.require(wanted, ", which the model needs,")
    if trained.filter is not None and all(map(child.find, columns_in(parse(trained.filter)))):
        buckets = {
            n: source.buckets
            for n, source in zip(own, trained.values, strict=True)
            if isinstance(source, StateInput) and source.buckets is not None
        }
        owners = np.where(Filter(child, {}, buckets).kept(trained.filter), owners, np.int32(-1))

    distinct = distinct_of(text_types.for_scoring(child, key, trained.keys))
    lookup, cells = codes_of(trained.keys, distinct.values), []
    for found, source in zip(own, trained.values, strict=True):
        typed = text_types.for_scoring(child, found, source)
        if isinstance(source, NumberInput):
            cells.append(numbers_of(found, typed, owners >= 0))
        else:
            states = distinct_of(typed)
            cells.append(codes_of(source, states.values)[states.codes])
    items = by_case(column, owners, distinct.codes, lookup, cells)
    _warn_of_losses(items, trained, distinct.values)
    return items


def _warn_of_losses(items: Items, trained: NestedInput, values: list[Any]) -> None:
    cases = np.arange(len(items))
    strange = [i for i in np.flatnonzero(items.lookup < 0) if plain(values[i]) is not None]
    if strange:
        counts = np.bincount(items.codes[items.starts[0] :], minlength=len(values))
        if met := sorted(
            (i for i in strange if counts[i]), key=lambda i: (-counts[i], str(values[i]))
        ):
            warn(
                f"Keys of {quoted(trained.name)} that training never saw are ignored, in "
                f"{counted(counts[met].sum(), 'row')}: {names((values[i] for i in met), 5)}."
            )
    if trained.values:  # A bare key that is repeated says the same thing twice.
        _, repeats = tally(items, len(trained.keys.states), cases, np.ones(len(cases)))
        if repeats:
            warn(repeated(trained.name, repeats))
