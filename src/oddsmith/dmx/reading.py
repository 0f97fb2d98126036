"""The rows of a statement's source: OPENQUERY, OPENROWSET, SHAPE, a parameter or a query."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from oddsmith import errors
from oddsmith.dmx import procedures, selecting, syntax
from oddsmith.dmx.context import Context
from oddsmith.dmx.errors import Error, ProgrammingError, unknown
from oddsmith.dmx.rowsets import rowset, visible, with_nested
from oddsmith.notes import quoted
from oddsmith.tables.nesting import joined
from oddsmith.tables.sources import read
from oddsmith.tables.table import Table


def rows_of(context: Context, source: syntax.Source) -> Table:
    scope = context.scope
    try:
        match source:
            case syntax.OpenQuery():
                return _noted(context.sources.openquery(source.source, scope.text(source.query)))
            case syntax.OpenRowset():
                return _noted(
                    context.sources.openrowset(*map(scope.text, (source.connection, source.query)))
                )
            case syntax.Shape():
                return _shaped(context, source)
            case syntax.Parameter():
                rows = scope.parameter(source)
                if isinstance(rows, str | int | float | None):  # Text must never become a path.
                    raise ProgrammingError(f"The parameter {quoted(source.name)} must be a table.")
                return _noted(with_nested(read([rows] if _is_one_case(rows) else rows)))
            case syntax.Procedure():
                return procedures.call(context, source)
        return selecting.select(context, source)
    except Error as error:
        error.at = source.at if error.at is None else error.at
        raise


def _is_one_case(rows: Any) -> bool:
    """A dict that has a plain value is a row, and its lists are nested tables."""
    return isinstance(rows, Mapping) and any(
        isinstance(own, str) or not hasattr(own, "__len__") for own in rows.values()
    )


def _noted(table: Table) -> Table:
    for note in table.notes:
        if note.kind != "empty rows":
            errors.warn(note)
    return table


def _shaped(context: Context, shape: syntax.Shape) -> Table:
    parent = context.rows(shape.parent)
    columns: list[tuple[str, Any]] = list(parent.columns.items())
    for child in shape.children:
        rows = context.rows(child.source)
        for table, key in ((parent, child.parent_key), (rows, child.key)):
            if table.find(key.last) is None:
                raise unknown("column to RELATE on named", key.last, visible(table), key.at)
        on = child.parent_key.last, child.key.last
        columns.append((child.name.last, joined(child.name.last, parent, rows, on)))
    return replace(parent, columns=rowset(columns, parent.n_rows).columns)
