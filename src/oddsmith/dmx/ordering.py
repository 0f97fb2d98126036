"""The order of rows, for ORDER BY and for functions such as TopCount."""

from typing import Any

import numpy as np
import polars as pl

from oddsmith.dmx import operators
from oddsmith.dmx.conversions import kind_of, numbers_in
from oddsmith.dmx.expressions import Scope, is_named
from oddsmith.dmx.syntax import Expression
from oddsmith.native import Indices


def sort_keys(scope: Scope, node: Expression) -> list[pl.Series]:
    """What to sort by. ATTRIBUTE_VALUE is text, but its numbers sort as numbers."""
    key = scope.column(node)
    if kind_of(key) == "text" and is_named(node, ("attribute_value",)):
        return [numbers_in(key), operators.folded(key)]
    return [operators.folded(key)]


def sorting(
    keys: list[pl.Series], is_descending: bool, groups: Any = None, nulls_last: bool = False
) -> Indices:
    """Ties keep their order. By default, nulls are lowest."""
    columns = keys if groups is None else [pl.Series(groups), *keys]
    down = [False] * (groups is not None) + [is_descending] * len(keys)
    frame = pl.DataFrame({str(i): own for i, own in enumerate(columns)})
    order = pl.arg_sort_by(
        frame.columns, descending=down, nulls_last=nulls_last or down, maintain_order=True
    )
    return frame.select(order).to_series().to_numpy().astype(np.intp)
