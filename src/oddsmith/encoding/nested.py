"""Reading a nested table: learning its items in training, and finding them again in scoring."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from oddsmith.encoding import text_types
from oddsmith.encoding.filter_syntax import columns_in, parse
from oddsmith.encoding.filters import Filter
from oddsmith.encoding.inputs import (
    Buckets,
    Item,
    NestedInput,
    NumberInput,
    Scalar,
    Spread,
    StateInput,
)
from oddsmith.encoding.items import Integers, Items, pick
from oddsmith.encoding.numbers import refuse_extremes
from oddsmith.encoding.response import Mask
from oddsmith.encoding.specs import PLAIN_STATES, Discrete, Nested, Spec
from oddsmith.encoding.spellings import Matcher, plain
from oddsmith.encoding.states import as_states, learn_states, with_details
from oddsmith.encoding.statistics import totals_by_value
from oddsmith.errors import DataError, warn
from oddsmith.native import Floats, Indices
from oddsmith.notes import Note, counted, names, quoted
from oddsmith.partitions import Partitions, row_ranges
from oddsmith.tables.columns import ArrowColumn, Column, Distinct, PolarsColumn
from oddsmith.tables.nesting import NestedColumn, from_lists, is_list
from oddsmith.tables.table import Batch, Table


def learn_nested(
    name: str,
    column: Column,
    spec: Nested,
    keep: Mask | None,
    weights: Floats | None,
    most_states: int | None,
    notes: list[Note],
) -> tuple[NestedInput, Items]:
    if not isinstance(column, NestedColumn):
        if not is_list(column):
            raise DataError(
                f"Column {quoted(name)} holds {column.kind} values, not lists, so it cannot be "
                "nested. Give Nested a child table, under a name that is not yet a column."
            )
        column = from_lists(name, column)
    child, owners = column.child, column.owners
    key, specs = _key_and_values(column, spec)
    _note_orphans(column, notes)
    if keep is not None:
        owners = np.where(keep[owners], owners, np.int32(-1))
    buckets = {}
    if spec.filter is not None:
        buckets = text_types.buckets_of(child, specs, owners >= 0)
        owners = np.where(Filter(child, specs, buckets).kept(spec.filter), owners, np.int32(-1))
    used = None if owners.min(initial=0) >= 0 else owners >= 0

    distinct, keys, lookup = _learn_keys(child, key, used, spec, name, notes)
    by_row = None if weights is None or not specs else weights[owners]
    read = [
        _learn_value(child, n, own, used, by_row, buckets.get(n), spec, notes)
        for n, own in specs.items()
    ]
    items = _by_case(column, owners, distinct.codes, lookup, [cells for _, cells in read])
    cases = np.arange(len(column)) if keep is None else np.flatnonzero(keep)
    amounts = np.ones(len(cases)) if weights is None else weights[cases]
    totals, repeats = _tally(items, len(keys.states), cases, amounts)
    if repeats:
        notes.append(Note("nested", (name,), _repeated(name, repeats)))
        warn(notes[-1].message)

    whole = float(amounts.sum())
    shares = _shares(totals, whole)
    wanted = np.flatnonzero(totals)
    if spec.keys is not None and len(wanted) > spec.keys:
        message = (
            f"In {quoted(name)}, {counted(len(wanted) - spec.keys, 'rarer key')} are not used."
        )
        notes.append(Note("pooled", (name,), message))
        wanted = np.sort(np.argsort(-totals, kind="stable")[: spec.keys])
        shares[np.setdiff1d(np.arange(len(shares)), wanted)] = 0.0
    found = list(map(Item, wanted.tolist(), shares[wanted].tolist()))
    sources = tuple(source for source, _ in read)
    if sources:
        only = np.where(np.isin(lookup, wanted), lookup, np.int32(-1))
        starts, own, entries = pick(items.starts, items.codes, only, cases)
        amounts, found = amounts.repeat(np.diff(starts)), []
        for value, (source, cells) in enumerate(zip(sources, items.values, strict=True)):
            if isinstance(source, NumberInput):
                found += _number_items(value, own, cells[entries], amounts, whole)
            else:
                declared = isinstance(specs[source.name], Discrete) and specs[source.name].states  # type: ignore[union-attr]
                most = None if declared or source.buckets else most_states
                found += _state_items(value, own, cells[entries], amounts, whole, most)
        found.sort(key=lambda item: item.key)
    keys = replace(keys, shares=tuple(shares.tolist()))
    return NestedInput(name, keys, sources, tuple(found), column.on, spec.filter), items


def _key_and_values(column: NestedColumn, spec: Nested) -> tuple[str, dict[str, Spec | None]]:
    child = column.child
    specs = {
        child.require([value], ", named in `values`,")[0]: own
        for value, own in spec.value_specs().items()
    }
    if spec.key is not None:
        keys = child.require([spec.key], ", the nested key,")
    else:
        keys = [n for n in child.columns if n not in specs and n not in (column.on or ())[1:]]
    if len(keys) != 1:
        raise DataError(
            f"The nested table {quoted(column.name)} needs a key: the column that names its "
            f"items. Choose among {names(keys or child.columns)}."
        )
    if keys[0] in specs:
        raise DataError(f"{quoted(keys[0])} cannot be both a nested table's key and its value.")
    return keys[0], specs


def _note_orphans(column: NestedColumn, notes: list[Note]) -> None:
    notes += [note for note in column.child.notes if note.kind != "empty rows"]
    if column.on is not None and (orphans := int(np.count_nonzero(column.owners < 0))):
        if orphans == len(column.owners):
            raise DataError(_unrelated(column))
        example = column.child.columns[column.on[1]].cells(column.owners.argmin(keepdims=True))[0]
        message = (
            f"Left out {counted(orphans, 'row')} of {quoted(column.name)} that no case has the "
            f"key of, such as {'a null' if example is None else quoted(example)}."
        )
        notes.append(Note("nested", (column.name,), message))


def _unrelated(column: NestedColumn) -> str:
    own, theirs = map(quoted, column.on or ())
    return (
        f"No row of the nested table {quoted(column.name)} belongs to a case: its {theirs} has "
        f"none of the values of the case key {own}. Check that the two are written alike."
    )


def _repeated(name: str, repeats: int) -> str:
    return (
        f"In {quoted(name)}, a key occurs twice within a case ({counted(repeats, 'row')}). "
        "The first of such rows is used."
    )


def _distinct(column: Column) -> Distinct:
    """With 32-bit codes. Hashing is the cost of a large nested table, so the threads share it."""
    parts = Partitions(row_ranges(len(column), 1) if len(column) > 200_000 else [])
    is_arrow = isinstance(column, PolarsColumn | ArrowColumn)
    if not (parts.parts and is_arrow and column.rows(slice(0, 0)).series().dtype == pl.String):
        distinct = column.distinct()
        return Distinct(distinct.codes.astype(np.int32, copy=False), distinct.values)
    categories, codes = pl.Categories.random(), np.empty(len(column), np.int32)
    dtype = pl.Categorical(categories)

    def code(rows: range) -> pl.Series:
        run = slice(rows.start, rows.stop)
        coded = column.rows(run).series().cast(dtype)
        physical = coded.to_physical().cast(pl.Int32).fill_null(-1)
        np.add(physical.to_numpy(), 1, out=codes[run])
        return coded.head(1)  # Polars forgets the categories once no series uses them.

    holders = parts.map(code)
    values = categories.to_series().to_list()
    del holders
    return Distinct(codes, [None, *values])


def _codes_of(column: StateInput, values: list[Any]) -> Integers:
    """-1 for a null, or for a value that is no state."""
    exact = {state: code for code, state in enumerate(column.states)}
    matcher = Matcher(column)
    codes = [exact[v] if v in exact else matcher.code(v) for v in values]
    found = np.array(codes, np.int32)
    return np.where(found >= len(exact) - (None in exact), np.int32(-1), found)


def _learn_codes(
    name: str,
    distinct: Distinct,
    used: Mask | None,
    weights: Floats | None,
    spec: Discrete,
    details: Mapping[str, Any],
    notes: list[Note],
) -> tuple[StateInput, Integers, int]:
    """The states without Missing, the state of each distinct value, and the number of nulls."""
    size = len(distinct.values)

    def count(rows: range) -> Floats:
        run = slice(rows.start, rows.stop)
        amounts = None if weights is None else weights[run]
        if used is not None:
            amounts = used[run] if amounts is None else np.where(used[run], amounts, 0.0)
        return np.bincount(distinct.codes[run], amounts, size)

    counts = Partitions(row_ranges(len(distinct.codes), 1)).reduce(count)
    totals = totals_by_value(distinct.values, counts.tolist())
    column = with_details(learn_states(name, totals or {None: 1.0}, spec, notes), details)
    lookup = _codes_of(column, distinct.values)
    blank = [i for i in np.flatnonzero(lookup < 0) if plain(distinct.values[i]) is None]
    if column.states[-1] is None:
        column = replace(column, states=column.states[:-1], shares=column.shares[:-1])
    return column, lookup, counts[blank].sum()


def _refuse_nulls(name: str, nulls: float) -> None:
    if nulls:
        raise DataError(
            f"The nested column {quoted(name)} is declared not_null, but is null in "
            f"{counted(nulls, 'row')}. Fill those cells, or drop the flag."
        )


def _learn_keys(
    child: Table, key: str, used: Mask | None, spec: Nested, name: str, notes: list[Note]
) -> tuple[Distinct, StateInput, Integers]:
    column, details = text_types.prepared(child, key, PLAIN_STATES, used, None, notes)
    text_types.is_numeric(key, column, None)  # for its refusal of other types
    distinct = _distinct(column)
    keys, lookup, nulls = _learn_codes(key, distinct, used, None, PLAIN_STATES, details, notes)
    if spec.not_null:
        _refuse_nulls(key, nulls)
    elif nulls:
        message = f"Left out {counted(nulls, 'row')} of {quoted(name)} with no {quoted(key)}."
        notes.append(Note("nested", (name,), message))
    return distinct, keys, lookup


def _learn_value(
    child: Table,
    name: str,
    spec: Spec | None,
    used: Mask | None,
    weights: Floats | None,
    buckets: Buckets | None,
    outer: Nested,
    notes: list[Note],
) -> tuple[Scalar, NDArray[Any]]:
    column, details = text_types.prepared(child, name, spec, used, weights, notes, buckets)
    source: Scalar
    if text_types.is_numeric(name, column, spec):
        cells = _numbers(name, column, used)
        nulls = int(np.count_nonzero(np.isnan(cells) if used is None else np.isnan(cells) & used))
        source = NumberInput(name, 0.0, 1.0, is_date=column.kind == "date", **details)
    else:
        distinct = _distinct(column)
        source, lookup, nulls = _learn_codes(
            name, distinct, used, weights, as_states(spec), details, notes
        )
        cells = lookup[distinct.codes]
    if outer.not_null or (spec is not None and spec.not_null):
        _refuse_nulls(name, nulls)
    return source, cells


def _numbers(name: str, column: Column, used: Mask | None) -> Floats:
    rows = None if used is None else np.flatnonzero(used)
    refuse_extremes(Batch(Table({name: column}, len(column)), range(len(column)), rows), name)
    return column.numbers().astype(np.float64, copy=False)


def _by_case(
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


def _tally(items: Items, n_keys: int, cases: Indices, amounts: Floats) -> tuple[Floats, int]:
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


def _shares(totals: Floats, whole: float) -> Floats:
    """Exactly 1 for what every case has, however the weights were rounded."""
    return np.where(totals > whole * (1 - 1e-13), 1.0, totals / whole)


def _number_items(
    value: int, keys: Integers, cells: Floats, amounts: Floats, whole: float
) -> list[Item]:
    filled = ~np.isnan(cells)
    keys, cells, amounts = keys[filled], cells[filled], amounts[filled]
    totals = np.bincount(keys, amounts)
    low, high = np.full(len(totals), np.inf), np.full(len(totals), -np.inf)
    np.minimum.at(low, keys, cells)
    np.maximum.at(high, keys, cells)
    # Measured from the least value, one that never changes has exactly no variance.
    gaps, divisors = cells - low[keys], np.where(totals > 0, totals, 1.0)
    shifts = np.bincount(keys, amounts * gaps) / divisors
    variances = np.bincount(keys, amounts * (gaps - shifts[keys]) ** 2) / divisors
    columns = np.array([_shares(totals, whole), low + shifts, variances, low, high])
    return [
        Item(key, share, value, centre=centre, spread=Spread(1 - share, *spread))
        for key, (share, centre, *spread) in enumerate(columns.T.tolist())
        if share
    ]


def _state_items(
    value: int, keys: Integers, cells: Integers, amounts: Floats, whole: float, most: int | None
) -> list[Item]:
    filled, width = cells >= 0, np.intp(cells.max(initial=0) + 1)
    pairs, places = np.unique(keys[filled] * width + cells[filled], return_inverse=True)
    totals = np.bincount(places, amounts[filled]).tolist()
    by_key: dict[int, dict[int, float]] = {}
    for pair, total in zip(pairs.tolist(), totals, strict=True):
        by_key.setdefault(pair // int(width), {})[pair % int(width)] = total
    return [_state_item(value, key, own, whole, most) for key, own in by_key.items()]


def _state_item(
    value: int, key: int, totals: Mapping[int, float], whole: float, most: int | None
) -> Item:
    states = sorted(sorted(totals, key=lambda state: -totals[state])[:most])
    share = float(_shares(np.array(sum(totals[state] for state in states)), whole))
    return Item(key, share, value, tuple(states), tuple(totals[s] / whole for s in states))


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
        warn(_unrelated(column))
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

    distinct = _distinct(text_types.for_scoring(child, key, trained.keys))
    lookup, cells = _codes_of(trained.keys, distinct.values), []
    for found, source in zip(own, trained.values, strict=True):
        typed = text_types.for_scoring(child, found, source)
        if isinstance(source, NumberInput):
            cells.append(_numbers(found, typed, owners >= 0))
        else:
            states = _distinct(typed)
            cells.append(_codes_of(source, states.values)[states.codes])
    items = _by_case(column, owners, distinct.codes, lookup, cells)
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
        _, repeats = _tally(items, len(trained.keys.states), cases, np.ones(len(cases)))
        if repeats:
            warn(_repeated(trained.name, repeats))
