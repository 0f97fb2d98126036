"""Which rows a filter keeps. As in SQL, a comparison with a null is neither true nor false."""

import operator
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from oddsmith.encoding import text_types
from oddsmith.encoding.buckets import bucketed
from oddsmith.encoding.filter_syntax import Comparison, Condition, Exists, Logic, parse
from oddsmith.encoding.inputs import NumberInput, Scalar, StateInput
from oddsmith.encoding.specs import PLAIN_STATES, Discrete, Nested, Spec
from oddsmith.encoding.spellings import fold, plain, truth
from oddsmith.errors import DataError
from oddsmith.notes import quoted
from oddsmith.tables.columns import Column, PolarsColumn
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.interpret import Reading, dates_in
from oddsmith.tables.nesting import NestedColumn, as_nested
from oddsmith.tables.table import Mask, Table, loose

_NOT_BY_ROW = "A filter must be true or false for each row, as pl.col('a') > 1 is."
COMPARISONS = {
    "=": operator.eq,
    "<>": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Filter:
    """Columns are typed by their `specs` and contents, or else as they were `trained`."""

    def __init__(
        self, table: Table, specs: Mapping[str, Spec | None], trained: Iterable[Scalar] = ()
    ) -> None:
        self.table, self.specs, self.data = table, specs, Dataset.of(table)
        self._trained = {loose(column.name): column for column in trained}
        self._learned: dict[str, tuple[Reading, Scalar]] = {}
        self._read: dict[str, tuple[Column, Scalar]] = {}

    @classmethod
    def applied(cls, data: Dataset, specs: Mapping[str, Spec | None], given: object) -> Dataset:
        """Keeping the rows that pass."""
        whole = cls(data.head, specs)
        whole.data = data
        if data.chunks is None:
            return Dataset.of(replace(data.head, keep=whole.kept(given)))
        # With no rows, this only learns the types.
        _ = whole._frame(given) if isinstance(given, pl.Expr) else whole.kept(given)
        learned = whole._learned

        def on(table: Table) -> Filter:
            own = cls(table, specs)
            own._learned = learned
            return own

        if not isinstance(given, pl.Expr) or given.meta.is_row_separable():
            return data.choosing(
                data.chunks.map(lambda t: replace(t, keep=on(t).kept(given))), True
            )
        # An expression such as a comparison with the mean needs its columns whole.
        frames = data.chunks.results(lambda table: on(table)._frame(given))
        keep = _verdicts_of(given, pl.concat(frames, how="vertical_relaxed")).to_numpy()
        tables = data.chunks.map(lambda t: replace(t, keep=keep[t.first_row :][: t.n_rows]))
        return data.choosing(tables, True)

    @property
    def columns(self) -> tuple[Scalar, ...]:
        """How those that it has looked at were read."""
        return tuple(reading for _, reading in self._read.values())

    def kept(self, given: object) -> Mask:
        if isinstance(given, str | Condition):
            verdicts = self._verdicts(parse(given) if isinstance(given, str) else given)
        elif isinstance(given, pl.Expr):
            verdicts = _verdicts_of(given, self._frame(given))
        else:
            raise DataError(f"A filter is text or a Polars expression, not {quoted(given)}.")
        return verdicts.fill_null(False).to_numpy()

    def _frame(self, expression: pl.Expr) -> pl.DataFrame:
        wanted = expression.meta.root_names()
        if not wanted:
            raise DataError(_NOT_BY_ROW)
        return pl.DataFrame({name: self._column(name)[0].series() for name in wanted})

    def _name(self, wanted: str) -> str:
        return self.table.require([wanted], ", named in the filter,")[0]

    def _column(self, wanted: str) -> tuple[Column, Scalar]:
        """Typed, but not yet cut into buckets."""
        name = self._name(wanted)
        if name not in self._read:
            reading = self._trained.get(loose(name))
            if reading is None:
                if name not in self._learned:
                    self._learned[name] = self._learn(name)
                typing, reading = self._learned[name]
                self._read[name] = typing(self.table.columns[name]), reading
            else:
                self._read[name] = text_types.uncut_for_scoring(self.table, name, reading), reading
        return self._read[name]

    def _learn(self, name: str) -> tuple[Reading, Scalar]:
        spec = self.specs.get(name)
        if name in self.specs and spec is None:  # A key may mix numbers with text.
            spec = PLAIN_STATES
        elif spec is not None and spec.existence_only:
            spec = None
        conversion = text_types.conversion_for(self.data, name, spec, [])
        typing, buckets, declared = conversion.reading, conversion.buckets, self.specs.get(name)
        column, day_first = typing(self.table.columns[name].emptied()), typing.day_first
        if column.kind in ("number", "date") and not (buckets or isinstance(declared, Discrete)):
            is_date = column.kind == "date"
            return typing, NumberInput(name, 0.0, 1.0, is_date=is_date, day_first=day_first)
        kind: Any = column.kind
        exact = isinstance(spec, Discrete) and spec.exact
        return typing, StateInput(
            name, kind, (), (), 0, exact, day_first=day_first, buckets=buckets
        )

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
        name = self._name(condition.table)
        column, spec = as_nested(name, self.table.columns[name]), self.specs.get(name)
        if not isinstance(column, NestedColumn):
            raise DataError(f"In the filter, EXISTS needs a nested table, not {quoted(name)}.")
        owners = column.owners
        if condition.where is not None:
            specs = text_types.value_specs(column, spec) if isinstance(spec, Nested) else {}
            owners = owners[Filter(column.child, declared_only(specs)).kept(condition.where)]
        found = np.zeros(len(column) + 1, bool)  # The last place takes the rows with no case.
        found[owners] = True
        return pl.Series(found[:-1])

    def _compared(self, test: Comparison) -> pl.Series:
        name = self._name(test.column)
        if self.table.columns[name].kind in ("nested", "other"):
            raise DataError(
                f"The filter cannot compare {quoted(name)}. For a nested table, write "
                f"EXISTS (SELECT * FROM [{name}] WHERE ...)."
            )
        (column, reading), compare = self._column(name), COMPARISONS[test.operator]
        is_states = isinstance(reading, StateInput)
        if test.operator not in ("=", "<>") and (is_states or test.value is None):
            raise DataError(
                f"In the filter, {test.operator} needs a continuous column and a value, and "
                f"{quoted(name)} has only = and <>. List the values, joined by OR; or, in Python, "
                "filter the cases with a Polars expression."
            )
        filled = text_types.presence(column).series()
        if test.value is None:
            return compare(filled.is_null(), True)
        kind = text_types.kind_of(reading)
        value = _literal(name, kind, test.value)
        if isinstance(reading, StateInput) and reading.buckets is not None:
            cells, wanted = (bucketed(own, reading.buckets).codes for own in (column, value))
        elif isinstance(reading, StateInput) and (
            column.kind == "text" or kind in ("text", "boolean")
        ):
            cells, wanted = _is_spelt(column, value, reading), np.ones(1, bool)
        else:
            cells, wanted = column.numbers(), value.numbers()
            if cells.dtype == np.float32:
                wanted = wanted.astype(np.float32)
        return pl.Series(compare(cells, wanted)).zip_with(filled.is_not_null(), filled)


def _verdicts_of(expression: pl.Expr, frame: pl.DataFrame) -> pl.Series:
    try:
        verdicts = frame.select(expression).to_series()
    except pl.exceptions.PolarsError as error:
        raise DataError(f"The filter fails: {str(error).splitlines()[0]}") from error
    if verdicts.dtype != pl.Boolean or len(verdicts) != frame.height:
        raise DataError(_NOT_BY_ROW)
    return verdicts.fill_null(False)


def declared_only(specs: Mapping[str, Spec | None]) -> dict[str, Spec | None]:
    """Among value columns, None does not mark a key, as it does among those of the cases."""
    return {name: spec for name, spec in specs.items() if spec is not None}


def _is_spelt(column: Column, value: Column, reading: StateInput) -> Mask:
    def spelling(cell: Any) -> object:
        text = str(plain(cell, reading.exact))
        return truth(text) if reading.kind == "boolean" else text if reading.exact else fold(text)

    distinct, wanted = column.distinct(), spelling(value.series()[0])
    return np.array([spelling(cell) == wanted for cell in distinct.values], bool).take(
        distinct.codes
    )


def _literal(name: str, kind: str, value: Any) -> Column:
    """The value as a column of one row."""
    series = pl.Series([value if isinstance(value, str) else str(plain(value))])
    if kind == "date":
        try:
            series = dates_in(series, name, day_first=False)
        except DataError:
            series = pl.Series([None])
    elif kind == "boolean":
        series = pl.Series([truth(value)])
    elif kind == "number":
        series = series.str.strip_chars().cast(
            pl.Int64 if type(value) is int else pl.Float64, strict=False
        )
    if series.has_nulls():
        hint = " Write dates as '01/31/2024' or '2024-01-31'." * (kind == "date")
        raise DataError(
            f"The filter compares {quoted(name)}, which holds {kind} values, with "
            f"{quoted(value)}.{hint}"
        )
    return PolarsColumn(series)
