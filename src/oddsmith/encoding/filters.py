"""Which rows a filter keeps. As in SQL, a comparison with a null is neither true nor false."""

import operator
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from oddsmith.encoding import text_types
from oddsmith.encoding.buckets import bucketed
from oddsmith.encoding.filter_syntax import Comparison, Condition, Exists, Logic, parse
from oddsmith.encoding.inputs import Buckets
from oddsmith.encoding.response import Mask
from oddsmith.encoding.specs import PLAIN_STATES, Discrete, Discretized, Spec
from oddsmith.encoding.spellings import fold, plain, truth
from oddsmith.errors import DataError
from oddsmith.notes import quoted
from oddsmith.tables.columns import Column, PolarsColumn
from oddsmith.tables.interpret import as_dates
from oddsmith.tables.nesting import NestedColumn, from_lists, is_list
from oddsmith.tables.table import Table

_OPERATORS = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Filter:
    """`specs` are the table's declared columns, and `buckets` those of them that are cut."""

    def __init__(
        self, table: Table, specs: Mapping[str, Spec | None], buckets: Mapping[str, Buckets]
    ) -> None:
        self.table, self.specs, self.buckets = table, specs, buckets
        self._typed: dict[str, Column] = {}

    def kept(self, given: object) -> Mask:
        if isinstance(given, str):
            verdicts = self._verdicts(parse(given))
        elif isinstance(given, pl.Expr):
            verdicts = self._of_expression(given)
        else:
            raise DataError(f"A filter is text or a Polars expression, not {quoted(given)}.")
        return verdicts.fill_null(False).to_numpy()

    def _of_expression(self, expression: pl.Expr) -> pl.Series:
        wanted = expression.meta.root_names()
        frame = pl.DataFrame({name: self._column(name)[1].series() for name in wanted})
        try:
            verdicts = frame.select(expression).to_series()
        except pl.exceptions.PolarsError as error:
            raise DataError(f"The filter fails: {str(error).splitlines()[0]}") from error
        if verdicts.dtype != pl.Boolean or len(verdicts) != self.table.n_rows:
            raise DataError("A filter must be true or false for each row, as pl.col('a') > 1 is.")
        return verdicts

    def _column(self, wanted: str) -> tuple[str, Column]:
        (name,) = self.table.require([wanted], ", named in the filter,")
        if name not in self._typed:
            spec = self.specs.get(name)
            if name not in self.specs or (spec is not None and spec.existence_only):
                spec = None
            elif spec is None:  # A key may mix numbers with text.
                spec = PLAIN_STATES
            reading = text_types.for_training(self.table, name, spec, None, [])
            own = self.table.columns[name]
            self._typed[name] = own if reading is None else PolarsColumn(reading.values)
        return name, self._typed[name]

    def _verdicts(self, condition: Condition) -> pl.Series:
        if isinstance(condition, Logic):
            parts = map(self._verdicts, condition.operands)
            if condition.operator == "not":
                return ~next(parts)
            return reduce(operator.and_ if condition.operator == "and" else operator.or_, parts)
        if isinstance(condition, Exists):
            return self._exists(condition)
        return self._compared(condition)

    def _exists(self, condition: Exists) -> pl.Series:
        name, column = self._column(condition.table)
        column = from_lists(name, column) if is_list(column) else column
        if not isinstance(column, NestedColumn):
            raise DataError(f"In the filter, EXISTS needs a nested table, not {quoted(name)}.")
        owners = column.owners
        if condition.where is not None:
            verdicts = Filter(column.child, {}, {})._verdicts(condition.where)
            owners = owners[verdicts.fill_null(False).to_numpy()]
        found = np.zeros(len(column) + 1, bool)  # The last place takes the rows with no case.
        found[owners] = True
        return pl.Series(found[:-1])

    def _compared(self, test: Comparison) -> pl.Series:
        name, column = self._column(test.column)
        is_ordering, compare = test.operator not in ("=", "<>"), _OPERATORS[test.operator]
        if column.kind in ("nested", "other"):
            raise DataError(
                f"The filter cannot compare {quoted(name)}. For a nested table, write "
                f"EXISTS (SELECT * FROM [{name}] WHERE ...)."
            )
        is_states = isinstance(self.specs.get(name), Discrete | Discretized)
        if is_ordering and (is_states or column.kind in ("text", "boolean") or test.value is None):
            raise DataError(
                f"In the filter, {test.operator} needs a continuous column and a value, and "
                f"{quoted(name)} has only = and <>. List the values, joined by OR."
            )
        filled = text_types.presence(column).series()
        if test.value is None:
            return compare(filled.is_null(), True)
        value = self._literal(name, column, test.value)
        if name in self.buckets:
            cells, wanted = (bucketed(it, self.buckets[name]).codes for it in (column, value))
        elif column.kind == "text":
            distinct, spec = column.distinct(), self.specs.get(name)
            exact = isinstance(spec, Discrete) and spec.exact
            own, *words = (str(plain(cell, exact)) for cell in [test.value, *distinct.values])
            hits = [word == own if exact else fold(word) == fold(own) for word in words]
            cells, wanted = np.array(hits, bool).take(distinct.codes), np.ones(1, bool)
        else:
            cells, wanted = column.numbers(), value.numbers()
            if cells.dtype == np.float32:
                wanted = wanted.astype(np.float32)
        return pl.Series(compare(cells, wanted)).zip_with(filled.is_not_null(), filled)

    def _literal(self, name: str, column: Column, value: Any) -> Column:
        """The value as a column of one row, of the same kind."""
        series = pl.Series([str(plain(value))])
        if column.kind == "date" and isinstance(value, str):
            try:
                series = as_dates(series, name, day_first=False).values
            except DataError:
                series = pl.Series([None])
        elif column.kind == "boolean":
            series = pl.Series([truth(value)])
        elif column.kind != "text":
            series = series.cast(pl.Int64 if isinstance(value, int) else pl.Float64, strict=False)
        if series.has_nulls() or (column.kind == "date" and not isinstance(value, str)):
            raise DataError(
                f"The filter compares {quoted(name)}, which holds {column.kind} values, with "
                f"{quoted(value)}. Write dates as '01/31/2024' or '2024-01-31'."
            )
        return PolarsColumn(series)
