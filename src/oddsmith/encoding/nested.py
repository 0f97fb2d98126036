"""Learning a nested table: its keys, its value columns, and the items that they make."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from oddsmith.encoding import text_types
from oddsmith.encoding.filters import Filter, declared_only
from oddsmith.encoding.inputs import (
    Item,
    NestedInput,
    NumberInput,
    Scalar,
    StateInput,
    StateKind,
)
from oddsmith.encoding.item_statistics import shares_of, value_items
from oddsmith.encoding.items import Integers, Items
from oddsmith.encoding.nested_rows import by_case, codes_of, numbers_of, repeated, tally, unrelated
from oddsmith.encoding.specs import PLAIN_STATES, Discrete, Discretized, Nested, Spec, refuse_nulls
from oddsmith.encoding.spellings import plain
from oddsmith.encoding.states import as_states, learn_states, with_details
from oddsmith.encoding.statistics import totals_by_value
from oddsmith.errors import DataError, warn
from oddsmith.native import Floats
from oddsmith.notes import Note, counted, names, quoted
from oddsmith.tables.columns import Column
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.factoring import distinct_of
from oddsmith.tables.nesting import NestedColumn, as_nested
from oddsmith.tables.table import Mask, Table

_MANY_VALUES = 500


def learn_nested(
    name: str,
    column: Column,
    spec: Nested,
    keep: Mask | None,
    weights: Floats | None,
    most_states: int | None,
    notes: list[Note],
) -> tuple[NestedInput, Items]:
    column = as_nested(name, column)
    if not isinstance(column, NestedColumn):
        raise DataError(
            f"Column {quoted(name)} holds {column.kind} values, not lists, so it cannot be "
            "nested. Give Nested a child table, under a name that is not yet a column."
        )
    child, owners = column.child, column.owners
    key, specs = _key_and_values(column, spec)
    used, filtered = _rows_with_cases(column, notes), tuple[Scalar, ...]()
    if keep is not None:
        used = keep[owners] if used is None else keep[owners] & used
    by_row = None if weights is None or not specs else weights[owners]
    if spec.filter is not None:
        specs = text_types.with_cuts(Dataset.of(replace(child, keep=used, weights=by_row)), specs)
        condition = Filter(child, declared_only(specs))
        passing, filtered = condition.kept(spec.filter), condition.columns
        used = passing if used is None else passing & used
    if used is not None:
        owners = np.where(used, owners, np.int32(-1))

    child = replace(child, keep=used, weights=by_row)
    read = [_learn_value(child, n, own, spec, notes) for n, own in specs.items()]
    cases = np.arange(len(column)) if keep is None else np.flatnonzero(keep)
    amounts = np.ones(len(cases)) if weights is None else weights[cases]
    typed, details = text_types.prepared(child, key, PLAIN_STATES, notes)
    text_types.is_numeric(key, typed, None)  # for its refusal of other types
    distinct = distinct_of(typed)
    every = np.arange(len(distinct.values), dtype=np.int32)
    items = by_case(column, owners, distinct.codes, every, [cells for _, cells in read])
    counts, repeats = tally(items, len(every), cases, amounts)
    keys, lookup = _learn_codes(key, distinct.values, counts, PLAIN_STATES, details, notes)
    items, known = replace(items, lookup=lookup), lookup >= 0
    totals: Any = np.bincount(lookup[known], counts[known], len(keys.states))
    if np.count_nonzero(counts) > len(totals):  # Some were nulls, or spellings of one key.
        totals, repeats = tally(items, len(totals), cases, amounts)
        _note_null_keys(items, key, spec, notes)
    if repeats:
        notes.append(Note("nested", (name,), repeated(name, repeats)))
        warn(notes[-1].message)

    shares, wanted = shares_of(totals, float(amounts.sum())), np.flatnonzero(totals)
    if spec.keys is not None and len(wanted) > spec.keys:
        message = (
            f"In {quoted(name)}, {counted(len(wanted) - spec.keys, 'rarer key')} are not used."
        )
        notes.append(Note("pooled", (name,), message))
        wanted = np.sort(np.argsort(-totals, kind="stable")[: spec.keys])
        shares[np.setdiff1d(np.arange(len(shares)), wanted)] = 0.0
    sources = tuple(source for source, _ in read)
    if sources:
        limits = [
            None if isinstance(own, Discretized) or as_states(own).states else most_states
            for own in specs.values()
        ]
        found = value_items(items, wanted, cases, amounts, sources, limits)
    else:
        found = list(map(Item, wanted.tolist(), shares[wanted].tolist(), strict=True))
    keys = replace(keys, shares=tuple(shares.tolist()))
    return NestedInput(name, keys, sources, tuple(found), column.on, spec.filter, filtered), items


def _note_null_keys(items: Items, key: str, spec: Nested, notes: list[Note]) -> None:
    nulls = int(np.count_nonzero(items.lookup[items.codes[items.starts[0] :]] < 0))
    if spec.not_null:
        refuse_nulls(key, nulls)
    elif nulls:
        message = f"Left out {counted(nulls, 'row')} of {quoted(items.name)} with no {quoted(key)}."
        notes.append(Note("nested", (items.name,), message))


def _key_and_values(column: NestedColumn, spec: Nested) -> tuple[str, dict[str, Spec | None]]:
    child = column.child
    specs = text_types.value_specs(column, spec)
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


def _rows_with_cases(column: NestedColumn, notes: list[Note]) -> Mask | None:
    """None if all have one."""
    notes += [note for note in column.child.notes if note.kind != "empty rows"]
    if column.on is None or column.owners.min(initial=0) >= 0:
        return None
    used = column.owners >= 0
    if not used.any():
        raise DataError(unrelated(column))
    (example,) = column.child.columns[column.on[1]].cells(np.array([used.argmin()]))
    message = (
        f"Left out {counted(len(used) - int(used.sum()), 'row')} of {quoted(column.name)} "
        f"that no case has the key of, such as {'a null' if example is None else quoted(example)}."
    )
    notes.append(Note("nested", (column.name,), message))
    return used


def _learn_codes(
    name: str,
    values: list[Any],
    counts: Floats,
    spec: Discrete,
    details: Mapping[str, Any],
    notes: list[Note],
) -> tuple[StateInput, Integers]:
    """The states without Missing, and the state of each distinct value."""
    present = np.flatnonzero(counts)
    if len(present) > _MANY_VALUES and spec == PLAIN_STATES:
        series = pl.Series(values, strict=False).gather(present)
        if _is_tidy(series):
            order, lookup = series.arg_sort().to_numpy(), np.full(len(values), -1, np.int32)
            lookup[present[order]] = np.arange(len(order))
            kind: StateKind = "text" if series.dtype == pl.String else "number"
            return StateInput(name, kind, tuple(series.gather(order).to_list()), (), 0), lookup
    totals = totals_by_value(values, counts.tolist())
    column = with_details(learn_states(name, totals or {None: 1.0}, spec, notes), details)
    lookup = codes_of(column, values)
    if column.has_missing:
        column = replace(column, states=column.states[:-1], shares=column.shares[:-1])
    return column, lookup


def _is_tidy(values: pl.Series) -> bool:
    """Whether each value is a state as it stands, with no other spelling."""
    if values.has_nulls() or values.dtype != pl.String:
        return not values.has_nulls() and values.dtype.is_integer()
    untrimmed = values.str.contains(r"^[\s\x1c-\x1f]|[\s\x1c-\x1f]$|^$").any()
    return not untrimmed and values.str.to_lowercase().n_unique() == len(values)


def _learn_value(
    child: Table, name: str, spec: Spec | None, outer: Nested, notes: list[Note]
) -> tuple[Scalar, NDArray[Any]]:
    used, weights = child.keep, child.weights
    column, details = text_types.prepared(child, name, spec, notes)
    source: Scalar
    if text_types.is_numeric(name, column, spec):
        cells = numbers_of(name, column, used)
        nulls = int(np.count_nonzero(np.isnan(cells) if used is None else np.isnan(cells) & used))
        source = NumberInput(name, 0.0, 1.0, is_date=column.kind == "date", **details)
    else:
        distinct = distinct_of(column)
        codes = distinct.codes if used is None else distinct.codes[used]
        amounts = weights if used is None or weights is None else weights[used]
        counts: Any = np.bincount(codes, amounts, len(distinct.values))
        source, lookup = _learn_codes(
            name, distinct.values, counts, as_states(spec), details, notes
        )
        blank = [i for i in np.flatnonzero(lookup < 0) if plain(distinct.values[i]) is None]
        cells, nulls = lookup[distinct.codes], int(np.isin(codes, blank).sum())
    if outer.forbids_nulls_in(name):
        refuse_nulls(name, nulls)
    return source, cells
