"""Rows that are written out in a statement: selects with no FROM, joined by UNION."""

import numpy as np
import polars as pl
from msgspec.structs import replace

from oddsmith.dmx import operators
from oddsmith.dmx.conversions import WRITTEN
from oddsmith.dmx.errors import ProgrammingError
from oddsmith.dmx.expressions import Scope
from oddsmith.dmx.rowsets import Value, nest, rowset
from oddsmith.dmx.select_lists import label_of
from oddsmith.dmx.syntax import Expression, Item, Literal, Select, Union
from oddsmith.notes import names
from oddsmith.tables.table import Table, loose


def written(scope: Scope, query: Select | Union) -> Table:
    selects = _rows_of(query)
    for select in selects:
        if select.from_ or select.where or select.order or select.top:
            raise ProgrammingError(
                "Rows that are written out take no FROM, WHERE, ORDER BY or TOP. UNION joins "
                "only such rows.",
                select.at,
            )
    return _union(scope.over(1), selects)


def _union(scope: Scope, selects: tuple[Select, ...]) -> Table:
    labels = [label_of(item) for item in selects[0].items]
    cells: list[list[Expression]] = [[] for _ in labels]
    for select in selects:
        for item, own in zip(select.items, _matched(select, labels), strict=True):
            assert isinstance(item, Item)
            cells[own].append(item.expression)
    columns = (_stacked(scope, nodes) for nodes in cells)
    table = rowset(zip(labels, columns, strict=True), len(selects))
    return replace(table, source=WRITTEN)


def _stacked(scope: Scope, nodes: list[Expression]) -> Value:
    given = [own for own in nodes if not (isinstance(own, Literal) and own.value is None)]
    if given and all(isinstance(node, Select | Union) for node in given):
        groups = list(map(_rows_of, nodes))
        child = written(scope, Union(tuple(row for group in groups for row in group)))
        owners = np.arange(len(nodes)).repeat(list(map(len, groups)))
        return nest("Expression", child, owners, len(nodes))
    if len(nodes) == 1:
        return scope.value(nodes[0])
    values = [scope.constant(node) for node in nodes]
    by_type: dict[type, list[int]] = {}
    for row, value in enumerate(values):
        by_type.setdefault(type(value), []).append(row)
    parts = operators.alike(*(pl.Series([values[i] for i in own]) for own in by_type.values()))
    return pl.concat(parts).gather(np.argsort(np.concatenate(list(by_type.values()))))


def _rows_of(node: Expression) -> tuple[Select, ...]:
    return node.rows if isinstance(node, Union) else (node,) if isinstance(node, Select) else ()


def _matched(select: Select, labels: list[str]) -> list[int]:
    """The first row's column for each item: by name, or where it has none, by position."""
    places, found = {loose(label): place for place, label in enumerate(labels)}, []
    for place, item in enumerate(select.items):
        own = loose(label_of(item))
        is_in_place = own == "expression" or [own] == list(map(loose, labels[place : place + 1]))
        found.append(place if is_in_place else places.get(own, -1))
    if sorted(found) != list(range(len(labels))):
        raise ProgrammingError(f"Each row of this UNION needs {names(labels)}.", select.at)
    return found
