"""Columns in the form in which they are stored: plain arrays, which can be read where they lie."""

import io
import pickle
from collections.abc import Collection
from typing import Any, Self

import numpy as np
import polars as pl
from msgspec.structs import replace
from numpy.typing import NDArray

from oddsmith.tables.columns import (
    ArrayColumn,
    Column,
    Distinct,
    Kind,
    NumeralColumn,
    PolarsColumn,
    Selection,
    UnreadColumn,
)
from oddsmith.tables.foreign import CodedColumn
from oddsmith.tables.measurements import is_measured, mostly_distinct
from oddsmith.tables.table import Table

_FLOATS = pl.Float64, pl.Float32
_WHOLE = (pl.Int64, pl.Int32, pl.Int16, pl.Int8, pl.UInt64, pl.UInt32, pl.UInt16, pl.UInt8)


class PackedNumbers(ArrayColumn, frozen=True):
    """Numbers or booleans. Whole numbers among which there are nulls are held as floats."""

    type: pl.DataType
    nan_is_null: bool = True

    def rows(self, selection: Selection) -> Column:
        return replace(self, values=self.values[selection])

    def series(self) -> pl.Series:
        """A copy, since a result that kept a view would keep its scratch file open."""
        return pl.Series(self.values.copy(), nan_to_null=self.nan_is_null).cast(self.type)

    def dtype(self) -> pl.DataType:
        return self.type


class PackedText(Column, frozen=True):
    codes: NDArray[Any]
    values: list[str | None]
    type: pl.DataType

    @classmethod
    def of(cls, distinct: Distinct, type: pl.DataType) -> Self:
        if type == pl.Categorical:  # Without its own categories, which belong to this process.
            type = pl.Categorical()
        dtype = np.min_scalar_type(len(distinct.values))
        return cls(distinct.codes.astype(dtype), distinct.values, type)

    @property
    def kind(self) -> Kind:
        return "text"

    def __len__(self) -> int:
        return len(self.codes)

    def rows(self, selection: Selection) -> Column:
        return PackedText(self.codes[selection], self.values, self.type)

    def series(self) -> pl.Series:
        return pl.Series(self.values, dtype=self.dtype()).gather(self.codes)

    def dtype(self) -> pl.DataType:
        return self.type

    def distinct(self) -> Distinct:
        return Distinct(self.codes, self.values)

    def cells(self, rows: NDArray[np.intp]) -> list[Any]:
        return [self.values[code] for code in self.codes[rows].tolist()]


class PackedSeries(Column, frozen=True):
    """Any other column, in Arrow's format. It is opened only by a pass that reads it."""

    content: NDArray[np.uint8]
    n_rows: int
    type: pl.DataType

    @property
    def kind(self) -> Kind:
        return PolarsColumn(pl.Series(dtype=self.type)).kind

    def __len__(self) -> int:
        return self.n_rows

    def rows(self, selection: Selection) -> Column:
        return PolarsColumn(self.series()).rows(selection)

    def series(self) -> pl.Series:
        return pl.read_ipc_stream(self.content.tobytes()).to_series()

    def dtype(self) -> pl.DataType:
        return self.type


def packed(table: Table, verbatim: Collection[str] = ()) -> Table:
    """The `verbatim` columns keep the very spelling of their numbers."""
    spelt = set(map(table.find, verbatim))
    columns = {name: _packed(column, name in spelt) for name, column in table.columns.items()}
    return replace(table, columns=columns)


def _packed(column: Column, verbatim: bool = False) -> Column:
    if isinstance(column, UnreadColumn | PackedText):
        return column
    if isinstance(column, ArrayColumn):
        values = column.numbers() if column.values.dtype.kind == "f" else column.values
        return PackedNumbers(_narrowed(np.ascontiguousarray(values)), column.dtype())
    if isinstance(column, CodedColumn):
        if not all(isinstance(value, str) for value in column.categories):
            return column
        return PackedText.of(column.distinct(), pl.Categorical())
    if isinstance(column, NumeralColumn):
        is_spelt = verbatim or not is_measured(column)
        text = _packed(column.text) if is_spelt and column.text is not None else None
        return NumeralColumn(text, _packed(column.values), column.decimal_mark)
    series = column.series()
    if column.kind == "text" and not mostly_distinct(PolarsColumn(series)):
        return PackedText.of(PolarsColumn(series).distinct(), series.dtype)
    if series.dtype in (*_WHOLE, *_FLOATS, pl.Boolean) and not series.has_nulls():
        return PackedNumbers(_narrowed(series.to_numpy()), series.dtype, nan_is_null=False)
    if series.dtype in _FLOATS and not series.is_nan().any():
        return PackedNumbers(series.to_numpy(), series.dtype)
    if series.dtype in _WHOLE and not (np.abs(values := column.numbers()) >= 2**53).any():
        return PackedNumbers(values, series.dtype)
    if series.dtype == pl.Categorical:  # Their categories must not outlive the chunk.
        series = series.cast(pl.String)
    stream = io.BytesIO()
    series.to_frame("").write_ipc_stream(stream, compat_level=pl.CompatLevel.oldest())
    return PackedSeries(np.frombuffer(stream.getbuffer(), np.uint8), len(series), series.dtype)


def _narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """To the smallest whole numbers that the kernels read where they lie."""
    if values.dtype != np.int64:
        return values
    narrow = values.astype(np.int32)
    return narrow if (narrow == values).all() else values


def pickled(value: Any) -> list[memoryview]:
    """A pickle, and then the arrays that it refers to, which are not copied."""
    buffers: list[pickle.PickleBuffer] = []
    content = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return [memoryview(content), *(buffer.raw() for buffer in buffers)]
