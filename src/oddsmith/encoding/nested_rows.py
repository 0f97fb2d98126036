"""A nested table's rows, put in order by case, as training and scoring both need them."""

from typing import Any

import numpy as np

from oddsmith.encoding.inputs import StateInput
from oddsmith.encoding.items import Integers, Items
from oddsmith.encoding.numbers import refuse_extremes_in
from oddsmith.encoding.spellings import Matcher
from oddsmith.native import Floats, Indices
from oddsmith.notes import counted, quoted
from oddsmith.partitions import Partitions, split, thread_count
from oddsmith.tables.columns import Column
from oddsmith.tables.factoring import runs_of
from oddsmith.tables.nesting import NestedColumn
from oddsmith.tables.table import Mask


def by_case(
    column: NestedColumn, owners: Integers, codes: Any, lookup: Integers, values: list[Any]
) -> Items:
    from oddsmith.encoding import sparse_kernels

    owners, codes = np.ascontiguousarray(owners), np.ascontiguousarray(codes)
    # The rows that have no case come first, and are never read.
    starts, runs = np.zeros(len(column) + 1, np.intp), runs_of(len(owners))
    if all(
        runs.map(lambda run: sparse_kernels.mark_ends(owners, run.start, run.stop, starts)).parts
    ):
        for run in runs.parts[1:]:  # Two threads may have written for the case at their border.
            starts[owners[run.start] + 1] = owners.searchsorted(owners[run.start], "right")
        sparse_kernels.carry_forward(starts)
    else:
        moved = np.arange(len(owners), dtype=np.int32) if values else codes
        starts, placed = _sorted_by_owner(owners, moved, len(column))
        codes, values = codes[placed] if values else placed, [cells[placed] for cells in values]
    return Items(column.name, len(column), starts, codes, lookup, tuple(values))


def _sorted_by_owner(owners: Integers, values: Integers, n_cases: int) -> tuple[Indices, Integers]:
    """Where each case's values start, and the values. Within a case they keep their order."""
    from oddsmith.encoding.sparse_kernels import count_owners, place

    runs = split(len(owners), min(thread_count(), len(owners) // (n_cases + 100_000)))
    parts = Partitions([(i, slice(run.start, run.stop)) for i, run in enumerate(runs)])
    counts, out = np.zeros((len(runs), n_cases + 1), np.intp), np.empty_like(values)
    parts.map(lambda part: count_owners(owners[part[1]], counts[part[0]]))
    ends = cursors = counts.sum(axis=0).cumsum()
    for own in counts[::-1]:  # Each run's counts become the places at which it starts to write.
        cursors = np.subtract(cursors, own, out=own)
    parts.map(lambda part: place(owners[part[1]], values[part[1]], counts[part[0]], out))
    return ends, out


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

    sums = Partitions(split(len(cases), min(8, len(cases) // 10_000))).reduce(count)
    return sums[:-1], int(sums[-1])


def codes_of(column: StateInput, values: list[Any]) -> Integers:
    """-1 for a null, or for a value that is no state."""
    exact = {state: code for code, state in enumerate(column.states)}
    matcher = Matcher(column)
    codes = [exact[v] if v in exact else matcher.code(v) for v in values]
    found = np.array(codes, np.int32)
    return np.where(found >= len(exact) - (None in exact), np.int32(-1), found)


def numbers_of(name: str, column: Column, used: Mask | None) -> Floats:
    refuse_extremes_in(column, name, used)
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
