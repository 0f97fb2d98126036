"""A query inside an expression, whose value is a nested table."""

import numpy as np
from msgspec.structs import replace

from oddsmith.dmx import syntax
from oddsmith.dmx.errors import NotSupportedError, ProgrammingError
from oddsmith.dmx.expressions import Scope
from oddsmith.dmx.rowsets import gathered, nest
from oddsmith.dmx.select_lists import selected
from oddsmith.dmx.syntax import Name, Select, Union
from oddsmith.dmx.unions import written
from oddsmith.tables.nesting import NestedColumn


def subselect(scope: Scope, query: Select | Union) -> NestedColumn:
    """Rows that are written out are the same for every case."""
    if isinstance(query, Select) and query.from_ is not None:
        return _from_nested(scope, query, query.from_)
    rows = written(scope, query)
    one = nest("Expression", rows, np.zeros(rows.n_rows), 1)
    return one if scope.n_rows == 1 else gathered(one, np.zeros(scope.n_rows, np.intp))


def _from_nested(scope: Scope, select: Select, origin: syntax.From) -> NestedColumn:
    if origin.join or origin.kind or isinstance(origin.origin, syntax.Procedure):
        raise ProgrammingError("A subselect reads a nested table.", origin.at)
    if select.top is not None or select.is_flattened or select.is_distinct:
        raise NotSupportedError(
            "A subselect takes no TOP, DISTINCT or FLATTENED. For the first rows, use TopCount."
        )
    nested = scope.table(origin.origin)
    if isinstance(origin.origin, Name):  # An alias may have renamed it.
        nested = replace(nested, name=origin.origin.last)
    table, rows = selected(scope.within(nested, origin.alias), select, 1, nested.owners)
    owners = nested.owners if rows is None else nested.owners[rows]
    return nest(nested.name, table, owners, scope.n_rows)
