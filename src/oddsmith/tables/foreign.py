"""The columns of pandas and Arrow, which are converted only as far as a pass needs."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsmith.forks import require_polars
from oddsmith.tables.columns import MANY_ROWS, Column, Distinct, Kind, PolarsColumn, Selection
from oddsmith.tables.values import series_of


class CodedColumn(Column, frozen=True):
    """A pandas categorical, whose code for null is -1."""

    codes: NDArray[Any]
    categories: list[Any]

    @property
    def kind(self) -> Kind:
        return "text"

    def __len__(self) -> int:
        return len(self.codes)

    def rows(self, selection: Selection) -> Column:
        # For 32-bit positions, `take` is quicker than indexing.
        if isinstance(selection, slice):
            return CodedColumn(self.codes[selection], self.categories)
        return CodedColumn(self.codes.take(selection), self.categories)

    def emptied(self) -> Column:
        return CodedColumn(self.codes[:0].copy(), self.categories)

    def series(self) -> pl.Series:
        require_polars()
        distinct = self.distinct()
        return series_of(distinct.values).gather(distinct.codes)

    def distinct(self) -> Distinct:
        dtype = np.uint16 if len(self.categories) < 2**16 else np.int32
        codes = np.add(self.codes, 1, dtype=dtype, casting="unsafe")
        return Distinct(codes, [None, *self.categories])

    def cells(self, rows: NDArray[np.intp]) -> list[Any]:
        return [None if code < 0 else self.categories[code] for code in self.codes[rows].tolist()]


class ArrowColumn(Column, frozen=True):
    """Converted a few rows at a time, since Polars spends 16 bytes on every text cell."""

    values: Any

    @property
    def kind(self) -> Kind:
        return PolarsColumn(self.rows(slice(0, 0)).series()).kind

    def __len__(self) -> int:
        return len(self.values)

    def rows(self, selection: Selection) -> Column:
        if isinstance(selection, slice):
            return ArrowColumn(self.values[selection])
        # Arrow's own `take` joins all the chunks first.
        if len(selection) > 64:
            return PolarsColumn(self.series()).rows(selection)
        return PolarsColumn(pl.Series([self.values[row].as_py() for row in selection.tolist()]))

    def series(self) -> pl.Series:
        require_polars()
        return pl.Series(self.values)

    def in_place(self) -> NDArray[Any] | None:
        is_in_pieces = getattr(self.values, "num_chunks", 1) > 1  # Joining them would copy.
        return None if is_in_pieces else PolarsColumn(self.series()).in_place()


class ArrowTextColumn(ArrowColumn, frozen=True):
    """Plain text, as pandas holds it. Arrow codes it sooner than Polars can take it over."""

    @property
    def kind(self) -> Kind:
        return "text"

    def dtype(self) -> pl.DataType:
        return pl.String()

    def rows(self, selection: Selection) -> Column:
        is_run = isinstance(selection, slice)
        return ArrowTextColumn(self.values[selection] if is_run else self.values.take(selection))

    def distinct(self) -> Distinct:
        chunks = getattr(self.values, "chunks", [self.values])
        array = chunks[0] if len(chunks) == 1 else self.values.combine_chunks()
        if len(array) >= MANY_ROWS:
            from oddsmith.tables.words import numbered

            if found := numbered(array.cast("large_string")):
                return Distinct(found[0], array.take(found[1]).to_pylist())
        coded = array.dictionary_encode(null_encoding="encode")
        return Distinct(coded.indices.to_numpy(), coded.dictionary.to_pylist())

    def cells(self, rows: NDArray[np.intp]) -> list[Any]:
        return [self.values[row].as_py() for row in rows.tolist()]


def arrow_column(values: Any) -> Column:
    def in_utc(own: Any) -> Any:
        import pyarrow as pa

        if pa.types.is_timestamp(own):
            return pa.timestamp(own.unit, own.tz and "UTC")
        if pa.types.is_struct(own):
            return pa.struct([field.with_type(in_utc(field.type)) for field in own])
        if pa.types.is_dictionary(own):
            return in_utc(own.value_type)
        return pa.large_list(in_utc(own.value_type)) if hasattr(own, "value_type") else own

    if any(sign in str(values.type) for sign in ("tz=+", "tz=-")):  # Polars refuses +05:30.
        values = values.cast(in_utc(values.type))
    is_text = str(values.type) in ("string", "large_string")
    return ArrowTextColumn(values) if is_text else ArrowColumn(values)


class TextObjectColumn(Column, frozen=True):
    """A NumPy array of Python strings and nulls."""

    values: NDArray[np.object_]

    @property
    def kind(self) -> Kind:
        return "text"

    def __len__(self) -> int:
        return len(self.values)

    def rows(self, selection: Selection) -> Column:
        return TextObjectColumn(self.values[selection])

    def series(self) -> pl.Series:
        require_polars()
        return pl.Series(self.cells(np.arange(len(self))), dtype=pl.String)

    def dtype(self) -> pl.DataType:
        return pl.String()

    def cells(self, rows: NDArray[np.intp]) -> list[Any]:
        return [cell if isinstance(cell, str) else None for cell in self.values[rows]]

    def distinct(self) -> Distinct:
        import pandas as pd

        codes, values = pd.factorize(self.values)
        return CodedColumn(codes, values.tolist()).distinct()
