"""A select list on the rows of a scope, with its WHERE, ORDER BY, TOP and DISTINCT."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from oddsmith.dmx import operators, syntax
from oddsmith.dmx.conversions import as_truth
from oddsmith.dmx.errors import ProgrammingError
from oddsmith.dmx.expressions import Scope
from oddsmith.dmx.ordering import sort_keys, sorting
from oddsmith.dmx.rowsets import Value, as_frame, rowset, spread, taken
from oddsmith.dmx.syntax import Call, Expression, Item, Literal, Name, Select
from oddsmith.native import Indices
from oddsmith.tables.table import Table, loose


def selected(
    scope: Scope, select: Select, n_starred: int | None = None, groups: Any = None
) -> tuple[Table, Indices | None]:
    """The select list on the rows that pass, and which rows those are. `*` covers the first
    `n_starred` layers. ORDER BY keeps `groups` of rows together."""
    rows: Any = None
    if select.where is not None:
        passes = scope.converted(select.where, as_truth).fill_null(False)
        rows = np.flatnonzero(spread(passes, scope.n_rows).to_numpy())
    if select.order is not None:
        passing = scope if rows is None else scope.at(rows)
        own = groups if groups is None or rows is None else groups[rows]
        order = sorting(sort_keys(passing, _ordered_by(select)), select.is_descending, own)
        rows = order if rows is None else rows[order]
    top = scope.n_rows if select.top is None else scope.count(select.top, "TOP")
    if top < scope.n_rows and not select.is_distinct:
        rows = np.arange(top) if rows is None else rows[:top]
    chosen = scope if rows is None else scope.at(rows)
    table = rowset(_items(chosen, select, n_starred), chosen.n_rows)
    if select.is_distinct and table.n_rows:
        table = taken(table, _distinct_rows(table)[:top])
    return table, rows


def _distinct_rows(table: Table) -> Indices:
    keys = {str(i): operators.folded(own.alias("")) for i, own in enumerate(as_frame(table))}
    return np.flatnonzero(pl.DataFrame(keys).to_struct().is_first_distinct().to_numpy())


def _items(scope: Scope, select: Select, n_starred: int | None) -> Iterator[tuple[str, Value]]:
    for item in select.items:
        if isinstance(item, Item):
            yield _heading(scope, item), scope.value(item.expression)
            continue
        layers = scope.layers_called(item.qualifier) if item.qualifier else scope.layers[:n_starred]
        for layer in layers:
            yield from layer.values()


def _heading(scope: Scope, item: Item) -> str:
    node = item.expression
    match node:
        case Call(arguments=(Name() as first, *_)) if loose(node.function) == "predict":
            layer, own = scope.layer_of(first)
            return item.alias or ("Expression" if layer.is_nested(own) else first.last)
    return label_of(item)


def label_of(item: Item | syntax.Star) -> str:
    if not isinstance(item, Item):
        raise ProgrammingError("`*` needs a FROM.", item.at)
    node = item.expression
    return item.alias or (node.last if isinstance(node, Name) else "Expression")


def _ordered_by(select: Select) -> Expression:
    """An alias or a position stands for an item of the select list."""
    node, items = select.order, [item for item in select.items if isinstance(item, Item)]
    assert node is not None
    if isinstance(node, Literal):
        if len(items) < len(select.items) or node.value not in range(1, len(items) + 1):
            raise ProgrammingError("ORDER BY takes a column, an alias or a position.", node.at)
        return items[int(node.value or 0) - 1].expression
    wanted = loose(str(node)) if isinstance(node, Name) else None
    return next((own.expression for own in items if own.alias and loose(own.alias) == wanted), node)
