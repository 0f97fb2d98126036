"""Running one statement: which code it goes to, its transaction, and its errors."""

from collections.abc import Callable, Mapping
from typing import Any

import polars as pl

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
)
from oddsmith.dmx.expressions import Scope
from oddsmith.dmx.functions import function_for
from oddsmith.dmx.parsing import TOO_DEEP
from oddsmith.dmx.reading import rows_of
from oddsmith.dmx.rowsets import as_frame
from oddsmith.dmx.sources import Sources
from oddsmith.dmx.subselects import subselect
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
    context = Context(catalog, sources, Scope(function_for, subselect, parameters), rows_of)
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
