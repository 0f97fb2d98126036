"""Giving columns of text their types: by what they hold in training, and as trained in scoring."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from oddsmith.encoding.buckets import bucketed, learn_buckets, value_of
from oddsmith.encoding.identifiers import named_like_code
from oddsmith.encoding.inputs import Buckets, NumberInput, Scalar, StateInput
from oddsmith.encoding.specs import Continuous, Discrete, Discretized, Nested, Spec
from oddsmith.encoding.variety import Variety
from oddsmith.errors import DataError
from oddsmith.notes import Note, quoted
from oddsmith.tables.columns import Column, PolarsColumn
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.foreign import CodedColumn
from oddsmith.tables.interpret import (
    AS_TEXT,
    Reading,
    as_dates,
    as_numbers,
    interpret,
    may_hold_values,
)
from oddsmith.tables.nesting import NestedColumn, as_nested
from oddsmith.tables.table import Mask, Table
from oddsmith.tables.text import FEW_VALUES, Text, text_of


class Conversion(Struct, frozen=True):
    """What is done to a column before it is surveyed."""

    reading: Reading = AS_TEXT
    existence_only: bool = False
    buckets: Buckets | None = None

    def __call__(self, column: Column, keep: Mask | None) -> Column:
        column = self.reading(column, keep)
        if self.existence_only:
            return presence(column)
        return column if self.buckets is None else bucketed(column, self.buckets)

    @property
    def details(self) -> dict[str, Any]:
        """The fields by which its input can repeat that in scoring."""
        fields = {"day_first": self.reading.day_first, "buckets": self.buckets}
        return {name: value for name, value in fields.items() if value is not None}


UNCHANGED = Conversion()


def converted(data: Dataset, conversions: Mapping[str, Conversion]) -> Dataset:
    changes = {name: own for name, own in conversions.items() if own != UNCHANGED}
    if not changes:
        return data
    parses = any(own.reading != AS_TEXT for own in changes.values())
    return replace(data, is_costly=data.is_costly or parses).map(
        lambda table: table.replacing(
            {name: own(table.columns[name], table.keep) for name, own in changes.items()}
        )
    )


def interpreted(data: Dataset, specs: Mapping[str, Spec | None], notes: list[Note]) -> Dataset:
    """With text read as the numbers, dates or booleans that it stands for, but nothing cut."""
    text = [name for name in specs if data.head.columns[name].kind == "text"]
    data = data.glanced(text)
    readings = {name: Conversion(for_training(data, name, specs[name], notes)) for name in text}
    return converted(data, readings)


def for_training(data: Dataset, name: str, spec: Spec | None, notes: list[Note]) -> Reading:
    """Whether the column's text is numbers, dates or booleans, or is to stay as it is."""
    table = data.head
    column = table.columns[name]
    if column.kind != "text" or (spec is not None and spec.existence_only):
        return AS_TEXT
    text = Text(data, name)
    if isinstance(spec, Continuous):
        return as_dates(text, None) if text.starts_with_dates() else as_numbers(text)
    if not table.untyped and (spec is not None or named_like_code(name) or _is_categorical(column)):
        return AS_TEXT
    if isinstance(spec, Discrete) and spec.exact:
        return AS_TEXT
    if not may_hold_values(data.glance_at([name]).get(name, [])):
        return AS_TEXT
    if not table.untyped and not _is_mistaken_for_text(data, name):
        return AS_TEXT
    reading = interpret(text, strict=not isinstance(spec, Discrete))
    if reading.partly_numbers and spec is None:
        message = f"{quoted(name)} mixes numbers with other text, so it is read as text."
        notes.append(Note("text", (name,), message))
    if reading.kind == "text":
        return AS_TEXT
    if not table.untyped:
        held = "dates" if reading.kind == "date" else "numbers"
        notes.append(
            Note("text", (name,), f"{quoted(name)} is text that holds {held}, and is read so.")
        )
    return reading


def conversion_for(data: Dataset, name: str, spec: Spec | None, notes: list[Note]) -> Conversion:
    """It gives the column its type, and flags or cuts it as the spec says."""
    typing = Conversion(for_training(data, name, spec, notes))
    if spec is not None and spec.existence_only:
        return Conversion(existence_only=True)
    if not isinstance(spec, Discretized):
        return typing
    return replace(typing, buckets=learn_buckets(converted(data, {name: typing}), name, spec))


def prepared(
    table: Table, name: str, spec: Spec | None, notes: list[Note]
) -> tuple[Column, dict[str, Any]]:
    """A column in memory once it is converted, and the details of that."""
    conversion = conversion_for(Dataset.of(table), name, spec, notes)
    return conversion(table.columns[name], table.keep), conversion.details


def with_cuts(data: Dataset, specs: Mapping[str, Spec | None]) -> dict[str, Spec | None]:
    """The specs with their cuts fixed, in nested tables too, so that a filter cannot move them."""
    fixed = dict(specs)
    for name, spec in specs.items():
        if isinstance(spec, Discretized):
            buckets = conversion_for(data, name, spec, []).buckets
            if buckets is not None and buckets.cuts:
                cuts = [value_of(cut, buckets.is_date) for cut in buckets.cuts]
                fixed[name] = dataclasses.replace(spec, cuts=cuts)
        elif isinstance(spec, Nested) and isinstance(spec.values, Mapping):
            column = as_nested(name, data.head.columns[name])
            if isinstance(column, NestedColumn):
                child = Dataset.of(replace(column.child, keep=column.owners >= 0))
                own = with_cuts(child, value_specs(column, spec))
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


def _is_mistaken_for_text(data: Dataset, name: str) -> bool:
    """In a frame, text is text by choice, unless its many values look like a reader's failure.
    Whole numbers that repeat, with nothing else among them, are taken to be codes."""

    def look(table: Table) -> tuple[Variety, bool]:
        text = text_of(table.columns[name], table.keep)
        values = text.drop_nulls().unique()
        variety = replace(Variety.of(values), cells=text.count())
        return variety, bool(values.str.contains(r"^\d*$").all())

    seen, are_digits = data.reduce(look, lambda a, b: (a[0] + b[0], a[1] and b[1]))
    return seen.distinct > FEW_VALUES and (2 * seen.distinct > seen.cells or not are_digits)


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


def needs_reading(column: Column, trained: Scalar) -> bool:
    return column.kind == "text" and kind_of(trained) in ("date", "number")


def reading_as_trained(data: Dataset, name: str, trained: Scalar) -> Reading:
    """Of text that training had as numbers or dates."""
    if kind_of(trained) == "date":
        return as_dates(Text(data, name), trained.day_first)
    try:
        return as_numbers(Text(data, name))
    except DataError:
        if _is_number(trained):
            raise
        return AS_TEXT  # A word among discrete numbers is just an unseen state.


def settled(data: Dataset, readings: Mapping[str, Reading]) -> Dataset:
    """So that every chunk reads its text as the whole column has to be read."""
    if not readings:
        return data
    return replace(data, is_costly=True).map(lambda table: replace(table, readings=readings))


def amount_readings(data: Dataset, given: Iterable[Any]) -> dict[str, Reading]:
    """For those of some arguments that name a column of text, if the rows are in chunks."""
    found = (data.head.find(name) for name in given if isinstance(name, str))
    return {
        name: as_numbers(Text(data, name))
        for name in (found if data.chunks is not None else ())
        if name is not None and data.head.columns[name].kind == "text"
    }


def _is_number(trained: Scalar) -> bool:
    if isinstance(trained, NumberInput):
        return True
    return trained.buckets is not None and kind_of(trained) != "text"


def uncut_for_scoring(table: Table, name: str, trained: Scalar) -> Column:
    column, wanted = table.columns[name], kind_of(trained)
    if wanted == "existence":
        return presence(column)
    if needs_reading(column, trained):
        reading = table.readings.get(name) or reading_as_trained(Dataset.of(table), name, trained)
        return reading(column)
    mismatched = _is_number(trained) and (column.kind == "date") != (wanted == "date")
    if (mismatched or column.kind == "other") and column.series().count():
        raise DataError(
            f"Column {quoted(name)} held {wanted} values in training, but here its type is "
            f"{column.series().dtype}. Convert it first."
        )
    return column


def as_amounts(table: Table, column: Column, name: str) -> NDArray[np.float64]:
    """Weights, offsets, counts or trials."""
    if column.kind == "text":
        own = Dataset.of(replace(table, columns={name: column}, keep=None))
        column = (table.readings.get(name) or as_numbers(Text(own, name)))(column)
    elif column.kind in ("date", "other"):
        raise DataError(f"{quoted(name)} must hold numbers, not {column.series().dtype}.")
    return np.ascontiguousarray(column.numbers(), dtype=np.float64)


def count_nulls(data: Dataset, name: str) -> int:
    """Among the rows that are used."""

    def count(table: Table) -> int:
        nulls = presence(table.columns[name]).series().is_null().to_numpy()
        return int(np.count_nonzero(nulls if table.keep is None else nulls & table.keep))

    return data.reduce(count)


def presence(column: Column) -> Column:
    """True where a cell is filled, and null where it is not."""
    series = column.series()
    if column.kind == "text":
        filled = series.cast(pl.String).str.strip_chars() != ""
    else:
        filled = series.is_not_nan() if series.dtype.is_float() else series.is_not_null()
    return PolarsColumn(filled.to_frame().select(pl.when(pl.first()).then(True)).to_series())
