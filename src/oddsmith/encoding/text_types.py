"""Giving columns of text their types: by what they hold in training, and as trained in scoring."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsmith.encoding.buckets import bucketed, learn_buckets, value_of
from oddsmith.encoding.identifiers import named_like_code
from oddsmith.encoding.inputs import NumberInput, Scalar, StateInput
from oddsmith.encoding.specs import Continuous, Discrete, Discretized, Nested, Spec
from oddsmith.errors import DataError
from oddsmith.notes import Note, quoted
from oddsmith.tables.columns import CodedColumn, Column, PolarsColumn
from oddsmith.tables.dates import looks_like_date
from oddsmith.tables.interpret import (
    FEW_VALUES,
    Reading,
    as_dates,
    as_numbers,
    interpret,
    may_hold_values,
)
from oddsmith.tables.nesting import NestedColumn, as_nested
from oddsmith.tables.table import Table

_GLANCE = 12


def _text(column: Column, keep: NDArray[np.bool_] | None) -> pl.Series:
    """Rows that are left out become null, so they have no say in the type."""
    series = column.series().cast(pl.String)
    return series if keep is None else series.set(pl.Series(~keep), None)


def for_training(
    table: Table, name: str, spec: Spec | None, keep: NDArray[np.bool_] | None, notes: list[Note]
) -> Reading | None:
    """The column as numbers, dates or booleans, or None if it is to stay as it is."""
    column = table.columns[name]
    if column.kind != "text" or (spec is not None and spec.existence_only):
        return None
    if isinstance(spec, Continuous):
        text = _text(column, keep)
        if any(map(looks_like_date, text.drop_nulls().head(_GLANCE))):
            return as_dates(text, name, None)
        return Reading(as_numbers(text, name, table.decimal_mark))
    if not table.untyped and (spec is not None or named_like_code(name) or _is_categorical(column)):
        return None
    if isinstance(spec, Discrete) and spec.exact:
        return None
    rows = range(table.n_rows) if keep is None else np.flatnonzero(keep)
    if not may_hold_values(column.cells(np.asarray(rows[:: 1 + len(rows) // _GLANCE]))):
        return None
    text = _text(column, keep)
    if not table.untyped and not _is_mistaken_for_text(text):
        return None
    reading = interpret(text, name, table.decimal_mark, strict=not isinstance(spec, Discrete))
    if reading.partly_numbers and spec is None:
        message = f"{quoted(name)} mixes numbers with other text, so it is read as text."
        notes.append(Note("text", (name,), message))
    if reading.values.dtype == pl.String:
        return None
    if not table.untyped:
        held = "dates" if reading.values.dtype.is_temporal() else "numbers"
        notes.append(
            Note("text", (name,), f"{quoted(name)} is text that holds {held}, and is read so.")
        )
    return reading


def prepared(
    table: Table,
    name: str,
    spec: Spec | None,
    keep: NDArray[np.bool_] | None,
    weights: NDArray[np.float64] | None,
    notes: list[Note],
) -> tuple[Column, dict[str, Any]]:
    """The column with its type, flagged or cut as the spec says; and the fields by which its
    input can repeat that in scoring."""
    column, details = table.columns[name], dict[str, Any]()
    if (reading := for_training(table, name, spec, keep, notes)) is not None:
        column = PolarsColumn(reading.values)
        if reading.day_first is not None:
            details["day_first"] = reading.day_first
    if spec is not None and spec.existence_only:
        column = presence(column)
    elif isinstance(spec, Discretized) and (
        buckets := learn_buckets(name, column, spec, keep, weights)
    ):
        column, details["buckets"] = bucketed(column, buckets), buckets
    return column, details


def with_cuts(
    table: Table,
    specs: Mapping[str, Spec | None],
    keep: NDArray[np.bool_] | None,
    weights: NDArray[np.float64] | None = None,
) -> dict[str, Spec | None]:
    """The specs with their cuts fixed, in nested tables too, so that a filter cannot move them."""
    fixed = dict(specs)
    for name, spec in specs.items():
        if isinstance(spec, Discretized):
            buckets = prepared(table, name, spec, keep, weights, [])[1].get("buckets")
            if buckets is not None and buckets.cuts:
                cuts = [value_of(cut, buckets.is_date) for cut in buckets.cuts]
                fixed[name] = dataclasses.replace(spec, cuts=cuts)
        elif isinstance(spec, Nested) and isinstance(spec.values, Mapping):
            column = as_nested(name, table.columns[name])
            if isinstance(column, NestedColumn):
                own = with_cuts(column.child, value_specs(column, spec), column.owners >= 0)
                values = {
                    n: own.get(column.child.find(n) or n) or v for n, v in spec.values.items()
                }
                fixed[name] = dataclasses.replace(spec, values=values)
    return fixed


def value_specs(column: NestedColumn, spec: Nested) -> dict[str, Spec | None]:
    """Under the child's own spellings of the names."""
    given = spec.value_specs()
    return {column.child.require([n], ", named in `values`,")[0]: own for n, own in given.items()}


def is_numeric(name: str, column: Column, spec: Spec | None) -> bool:
    """Whether a typed column is read as numbers rather than as states."""
    kind = column.kind
    if kind in ("other", "nested"):
        raise DataError(
            f"Column {quoted(name)} has the type {column.series().dtype}, which cannot be an "
            f"input. Leave it out, as with columns={{{name!r}: 'ignore'}}."
        )
    if spec is None:
        return kind in ("number", "date")
    return isinstance(spec, Continuous) and not spec.existence_only


def _is_categorical(column: Column) -> bool:
    if isinstance(column, CodedColumn):
        return True
    return column.dtype() != pl.String


def _is_mistaken_for_text(text: pl.Series) -> bool:
    """In a frame, text is text by choice, unless its many values look like a reader's failure.
    Whole numbers that repeat, with nothing else among them, are taken to be codes."""
    values = text.drop_nulls().unique()
    if len(values) <= FEW_VALUES:
        return False
    return 2 * len(values) > text.count() or not values.str.contains(r"^\d*$").all()


def kind_of(trained: Scalar) -> str:
    """Of the values that training had, before any were cut into buckets."""
    if isinstance(trained, NumberInput):
        return "date" if trained.is_date else "number"
    if trained.buckets is None or isinstance(trained.buckets.low, str):
        return trained.kind
    return "date" if trained.buckets.is_date else "number"


def for_scoring(table: Table, name: str, trained: Scalar) -> Column:
    column = uncut_for_scoring(table, name, trained)
    if isinstance(trained, StateInput) and trained.buckets is not None:
        return bucketed(column, trained.buckets, trained.states)
    return column


def uncut_for_scoring(table: Table, name: str, trained: Scalar) -> Column:
    column, mark, wanted = table.columns[name], table.decimal_mark, kind_of(trained)
    is_number = isinstance(trained, NumberInput) or (
        trained.buckets is not None and wanted != "text"
    )
    if wanted == "existence":
        return presence(column)
    if column.kind == "text" and wanted == "date":
        return PolarsColumn(as_dates(_text(column, None), name, trained.day_first).values)
    if column.kind == "text" and wanted == "number":
        try:
            return PolarsColumn(as_numbers(_text(column, None), name, mark))
        except DataError:
            if is_number:
                raise
            return column  # A word among discrete numbers is just an unseen state.
    mismatched = is_number and (column.kind == "date") != (wanted == "date")
    if (mismatched or column.kind == "other") and column.series().count():
        raise DataError(
            f"Column {quoted(name)} held {wanted} values in training, but here its type is "
            f"{column.series().dtype}. Convert it before scoring."
        )
    return column


def as_amounts(table: Table, column: Column, name: str) -> NDArray[np.float64]:
    """Weights, offsets, counts or trials."""
    if column.kind == "text":
        mark = table.decimal_mark
        column = PolarsColumn(as_numbers(_text(column, None), name, mark))
    elif column.kind in ("date", "other"):
        raise DataError(f"{quoted(name)} must hold numbers, not {column.series().dtype}.")
    return np.ascontiguousarray(column.numbers(), dtype=np.float64)


def count_nulls(column: Column, weights: NDArray[Any] | None) -> int:
    """Among the rows whose weight is not zero."""
    nulls = presence(column).series().is_null().to_numpy()
    return int(np.count_nonzero(nulls if weights is None else nulls & (weights != 0)))


def presence(column: Column) -> Column:
    """True where a cell is filled, and null where it is not."""
    series = column.series()
    if column.kind == "text":
        filled = series.cast(pl.String).str.strip_chars() != ""
    else:
        filled = series.is_not_nan() if series.dtype.is_float() else series.is_not_null()
    return PolarsColumn(filled.to_frame().select(pl.when(pl.first()).then(True)).to_series())
