"""Running one statement: which code it goes to, its transaction, and its errors."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl
from msgspec.structs import replace

from oddsmith import errors
from oddsmith.dmx import backups, creating, procedures, selecting, syntax, training
from oddsmith.dmx.catalog import Catalog
from oddsmith.dmx.context import Context
from oddsmith.dmx.errors import (
    DataError,
    Error,
    NotSupportedError,
    OperationalError,
    ProgrammingError,
    unknown,
)
from oddsmith.dmx.expressions import Scope
from oddsmith.dmx.functions import function_for
from oddsmith.dmx.parsing import TOO_DEEP
from oddsmith.dmx.rowsets import as_frame, rowset, visible, with_nested
from oddsmith.dmx.sources import Sources
from oddsmith.notes import quoted
from oddsmith.tables.nesting import joined
from oddsmith.tables.sources import read
from oddsmith.tables.table import Table


def _refuse(_: Context, statement: syntax.Refused) -> None:
    raise NotSupportedError(f"{statement.what} is not supported for logistic regression.")


_READING: dict[type, Callable[[Context, Any], Table | None]] = {
    syntax.Select: selecting.select,
    syntax.Procedure: procedures.call,
    syntax.Export: backups.export,
    syntax.Refused: _refuse,
}
_WRITING: dict[type, Callable[[Context, Any], None]] = {
    syntax.CreateStructure: creating.create_structure,
    syntax.CreateModel: creating.create_model,
    syntax.AddModel: creating.add_model,
    syntax.CopyModel: creating.copy_model,
    syntax.Drop: creating.drop,
    syntax.Rename: creating.rename,
    syntax.Insert: training.insert,
    syntax.Delete: training.delete,
    syntax.Import: backups.import_,
}


def executed(
    statement: syntax.Statement, catalog: Catalog, sources: Sources, parameters: Mapping[str, Any]
) -> pl.DataFrame | None:
    """It takes effect whole or not at all. Every failure is one of DB-API's errors."""
    context = Context(catalog, sources, Scope(function_for, parameters), _rows)
    kind = type(statement)
    try:
        with errors.holding_warnings() as warnings, catalog.transaction(kind in _WRITING):
            table = (_READING.get(kind) or _WRITING[kind])(context, statement)
            frame = None if table is None else as_frame(table)
    except Error:
        raise
    except errors.OddsmithError as error:
        is_data = isinstance(error, errors.DataError)
        raise (DataError if is_data else OperationalError)(str(error)) from error
    except OSError as error:
        raise OperationalError(f"A file cannot be used: {error.strerror}.") from error
    except pl.exceptions.PolarsError as error:
        raise DataError(f"The values do not suit: {str(error).splitlines()[0]}") from error
    except RecursionError:
        raise ProgrammingError(TOO_DEEP) from None
    for message in dict.fromkeys(map(str, warnings)):  # A row may be scored more than once.
        errors.warn(message)
    return frame


def _rows(context: Context, source: syntax.Source) -> Table:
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
