"""Reading a nested table to score, as training read its own."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec.structs import replace

from oddsmith.encoding import text_types
from oddsmith.encoding.filters import Filter
from oddsmith.encoding.inputs import NestedInput, NumberInput
from oddsmith.encoding.items import Integers, Items
from oddsmith.encoding.nested_rows import by_case, codes_of, numbers_of, repeated, tally, unrelated
from oddsmith.encoding.spellings import plain
from oddsmith.errors import DataError
from oddsmith.notes import counted, names, quoted
from oddsmith.tables.columns import Column, Distinct
from oddsmith.tables.factoring import distinct_of
from oddsmith.tables.nesting import NestedColumn, as_nested
from oddsmith.tables.table import Table


def items_for(column: Column, trained: NestedInput, remarks: list[str]) -> Items:
    """`remarks` takes what the user should be warned of."""
    name = trained.name
    column = as_nested(name, column)
    if not isinstance(column, NestedColumn) and column.series().count():
        raise DataError(
            f"Column {quoted(name)} is a nested table, but here it holds {column.kind} values. "
            f"Give each row a list. {how_to_pass(name)}"
        )
    if not isinstance(column, NestedColumn) or not len(column.owners):
        starts, nothing = np.zeros(len(column) + 1, np.intp), np.zeros(0, np.int32)
        return Items(name, len(column), starts, nothing, nothing, (nothing,) * len(trained.values))

    child, owners = column.child, column.owners
    remarks += on_strays(column)
    if list(child.columns) == [name]:
        child = replace(child, columns={trained.keys.name: child.columns[name]})
    if trained.filter is not None and all(child.find(own.name) for own in trained.filtered):
        passing = Filter(child, {}, trained.filtered).kept(trained.filter)
        owners = np.where(passing, owners, np.int32(-1))

    sources, cells = (trained.keys, *trained.values), list[Any]()
    found = child.require([source.name for source in sources], ", which the model needs,")
    for own, source in zip(found, sources, strict=True):
        typed = text_types.for_scoring(child, own, source)
        if isinstance(source, NumberInput):
            cells.append(numbers_of(own, typed, owners >= 0))
            continue
        distinct = distinct_of(typed)
        lookup = codes_of(source, distinct.values)
        cells.append((distinct.codes, lookup) if source is trained.keys else lookup[distinct.codes])
        if not source.pooled and (unseen := _unseen(distinct, lookup, owners)):
            what = "Keys of" if source is trained.keys else f"Values of {quoted(own)} in"
            remarks.append(f"{what} {quoted(name)} that training never saw are ignored, {unseen}.")

    (codes, keys), *values = cells
    items = by_case(column, owners, codes, keys, values)
    if trained.values:  # A bare key that is repeated says the same thing twice.
        cases = np.arange(len(items))
        if repeats := tally(items, len(trained.keys.states), cases, np.ones(len(cases)))[1]:
            remarks.append(repeated(name, repeats))
    return items


def require_nested(table: Table, wanted: Iterable[str]) -> None:
    for name in wanted:
        if table.find(name) is None:
            raise DataError(
                f"The model needs the nested table {quoted(name)}. Add it as a column of lists. "
                f"{how_to_pass(name)}"
            )


def how_to_pass(name: str) -> str:
    return (
        f"Pass a child table with Cases(data, nested={{{name!r}: ...}}), or on the command line "
        "with --nested."
    )


def on_strays(column: NestedColumn) -> list[str]:
    """A child table may cover more cases than are scored. But rows without a case, beside cases
    without rows, are what a mistyped key leaves."""
    if column.on is None or column.owners.min() >= 0 or not len(column):
        return []
    counts = np.bincount(column.owners + 1, minlength=len(column) + 1)
    if counts[0] == len(column.owners):
        return [unrelated(column)]
    if not (bare := int(np.count_nonzero(counts == 0))):
        return []
    return [
        f"In {quoted(column.name)}, no case has the key of {counted(counts[0], 'row')}, and no row "
        f"that of {counted(bare, 'case')}. Check that the keys are written alike."
    ]


def _unseen(distinct: Distinct, lookup: Integers, owners: Integers) -> str:
    values = distinct.values
    strange = [i for i in np.flatnonzero(lookup < 0) if plain(values[i]) is not None]
    if not strange:
        return ""
    counts = np.bincount(distinct.codes[owners >= 0], minlength=len(values))
    met = sorted((i for i in strange if counts[i]), key=lambda i: (-counts[i], str(values[i])))
    spelt = names((values[i] for i in met), 5)
    return f"in {counted(int(counts[met].sum()), 'row')}: {spelt}" if met else ""
