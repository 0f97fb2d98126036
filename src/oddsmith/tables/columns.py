"""One view of any column, and those of NumPy and Polars. Nothing is copied until needed."""

from abc import abstractmethod
from typing import Any, Literal

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from oddsmith.forks import require_polars
from oddsmith.native import KINDS
from oddsmith.tables.values import without_nan

type Kind = Literal["number", "date", "boolean", "text", "nested", "other"]
type Selection = slice | NDArray[np.intp]

MICROSECONDS_PER_DAY = 86_400e6
_NARROW_RANGE = 4096
_FEW_ROWS = 500  # Python codes so many sooner than Polars can start to.
MANY_ROWS = 20_000  # Fewer do not repay loading a kernel.
_NAN = pl.Series([np.nan])


class Distinct(Struct, frozen=True):
    """A column as `values[codes]`. A null is None; some values may not occur."""

    codes: NDArray[np.integer[Any]]
    values: list[Any]


class Column(Struct, frozen=True):
    @property
    @abstractmethod
    def kind(self) -> Kind: ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def rows(self, selection: Selection) -> Column: ...

    @abstractmethod
    def series(self) -> pl.Series: ...

    def dtype(self) -> pl.DataType:
        """That of `series`, without converting any rows."""
        return self.rows(slice(0, 0)).series().dtype

    def emptied(self) -> Column:
        """With no rows, and with no hold on their memory."""
        return PolarsColumn(pl.Series(dtype=self.dtype()))

    def has_values(self) -> bool:
        glimpse = self.cells(np.arange(min(len(self), 4)))
        return any(cell is not None and cell == cell for cell in glimpse) or bool(
            without_nan(self.series()).count()
        )

    def in_place(self) -> NDArray[Any] | None:
        """The numbers as they lie in the user's memory, if a kernel can read them there."""
        return None

    def numbers(self) -> NDArray[Any]:
        """Numbers with NaN for null. Dates count days from 1970, and durations count days."""
        return PolarsColumn(self.series()).numbers()

    def distinct(self) -> Distinct:
        return PolarsColumn(self.series()).distinct()

    def cells(self, rows: NDArray[np.intp]) -> list[Any]:
        return self.rows(rows).series().to_list()


class ArrayColumn(Column, frozen=True):
    """A NumPy array of numbers or booleans."""

    values: NDArray[Any]

    @property
    def kind(self) -> Kind:
        return "boolean" if self.values.dtype.kind == "b" else "number"

    def __len__(self) -> int:
        return len(self.values)

    def rows(self, selection: Selection) -> Column:
        return ArrayColumn(self.values[selection])

    def series(self) -> pl.Series:
        require_polars()
        floating = self.values.dtype.kind == "f"
        return pl.Series(self.numbers() if floating else self.values, nan_to_null=True)

    def has_values(self) -> bool:
        return any(bool((own == own).any()) for own in (self.values[:4], self.values))

    def in_place(self) -> NDArray[Any] | None:
        return self.values if self.values.dtype in KINDS and self.values.flags.aligned else None

    def numbers(self) -> NDArray[Any]:
        return self.values.astype(np.float64) if self.in_place() is None else self.values

    def distinct(self) -> Distinct:
        values = self.values
        if self.kind == "boolean":
            return Distinct(values.astype(np.uint8), [False, True])
        if len(values):
            low, high = values.item(values.argmin()), values.item(values.argmax())
            has_nan = low != low
            if has_nan:  # It takes the code after the largest value.
                low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values)) + 1
                values = np.fmin(values, high)
            if high - low < _NARROW_RANGE and abs(low) < 2**22:
                whole = values.astype(np.int32) if values.dtype.kind == "f" else values
                if whole is values or (whole == values).all():
                    span = [*range(int(low), int(high)), None if has_nan else int(high)]
                    codes = whole.astype(np.intp, copy=False)
                    return Distinct(codes - int(low) if low else codes, span)
        unique, codes = np.unique(self.values, return_inverse=True)
        # Through its shortest decimal, a float32 0.1 is the same state as a float64 0.1.
        exact = unique.astype(str).astype(float) if unique.dtype == np.float32 else unique
        return Distinct(codes, [None if value != value else value for value in exact.tolist()])


class PolarsColumn(Column, frozen=True):
    values: pl.Series

    def __post_init__(self) -> None:
        require_polars()

    @property
    def kind(self) -> Kind:
        dtype = self.values.dtype
        if dtype.is_numeric() or dtype in (pl.Null, pl.Duration, pl.Time):
            return "number"
        if dtype in (pl.String, pl.Categorical, pl.Enum):
            return "text"
        if dtype == pl.Boolean:
            return "boolean"
        return "date" if dtype.is_temporal() else "other"

    def __len__(self) -> int:
        return len(self.values)

    def rows(self, selection: Selection) -> Column:
        if isinstance(selection, slice):
            return PolarsColumn(
                self.values.slice(selection.start, selection.stop - selection.start)
            )
        return PolarsColumn(self.values.gather(selection))

    def series(self) -> pl.Series:
        return self.values

    def cells(self, rows: NDArray[np.integer[Any]]) -> list[Any]:
        # Unlike `gather`, this does not start a query.
        return self.values[pl.Series(rows.astype(np.uint32))].to_list()

    def in_place(self) -> NDArray[Any] | None:
        series = self.values
        plain = series.dtype in (pl.Float64, pl.Float32, pl.Int64, pl.Int32)
        return (
            series.to_numpy()
            if plain and not series.has_nulls() and series.n_chunks() == 1
            else None
        )

    def numbers(self) -> NDArray[Any]:
        if (values := self.in_place()) is not None:
            return values
        series, dtype = self.values, self.values.dtype
        if dtype in (pl.Datetime, pl.Duration, pl.Time):
            unit = getattr(dtype, "time_unit", "ns")
            per_day = MICROSECONDS_PER_DAY * {"ms": 1e-3, "us": 1.0, "ns": 1e3}[unit]
            return series.to_physical().to_numpy() / per_day
        floats = (series.to_physical() if dtype == pl.Date else series).cast(pl.Float64)
        if floats.has_nulls():  # This is several times quicker than leaving it to `to_numpy`.
            floats = floats.zip_with(floats.is_not_null(), _NAN)
        return floats.to_numpy()

    def distinct(self) -> Distinct:
        series, dtype = self.values, self.values.dtype
        if dtype == pl.String and len(series) <= _FEW_ROWS:
            cells = series.to_list()
            values = [*dict.fromkeys(cell for cell in cells if cell is not None)]
            places = {value: code for code, value in enumerate(values + [None] * (None in cells))}
            return Distinct(np.array([places[cell] for cell in cells], np.uint32), list(places))
        if dtype == pl.String and len(series) >= MANY_ROWS:
            from oddsmith.tables.words import numbered

            if found := numbered(series.to_arrow(compat_level=pl.CompatLevel.newest())):
                return Distinct(found[0], self.cells(found[1]))
        if dtype == pl.String:
            categories = pl.Categories.random()
            cast = series.cast(pl.Categorical(categories))
            return coded(cast.to_physical(), categories.to_series().to_list())
        if dtype == pl.Enum:
            return coded(series.to_physical(), dtype.categories.to_list())  # type: ignore[attr-defined]
        if dtype == pl.Categorical:
            return _present_categories(series)
        if dtype == pl.Boolean:
            return coded(series.cast(pl.UInt8), [False, True])
        if dtype.is_float() or dtype == pl.Decimal:
            return ArrayColumn(self.numbers()).distinct()
        if dtype.is_integer() and not series.has_nulls() and dtype not in (pl.Int128, pl.UInt128):
            return ArrayColumn(series.to_numpy()).distinct()
        if series.null_count() == len(series):
            return Distinct(np.zeros(len(series), np.uint8), [None])
        return coded(series.rank("dense") - 1, series.drop_nulls().unique().sort().to_list())


def coded(codes: pl.Series, values: list[Any]) -> Distinct:
    if not codes.has_nulls():
        return Distinct(codes.to_numpy(), values)
    return Distinct(codes.cast(pl.UInt32).fill_null(len(values)).to_numpy(), [*values, None])


def _present_categories(series: pl.Series) -> Distinct:
    """Polars shares one list of categories among columns, so most belong to others."""
    physical = series.to_physical()
    codes = (physical.cast(pl.Int64).fill_null(-1) if physical.has_nulls() else physical).to_numpy()
    codes = np.add(codes, 1, dtype=np.intp)
    rows = np.full(codes.max(initial=0) + 1, -1)
    rows[codes] = np.arange(len(codes))  # a row for each value
    present = rows >= 0
    positions = np.cumsum(present, dtype=np.uint32) - np.uint32(1)
    return Distinct(positions.take(codes), series.gather(rows[present]).to_list())


class NumeralColumn(Column, frozen=True):
    """Text that is all plain numbers, with those numbers. A store lets the text go if it has too
    many values to be states."""

    text: Column | None
    values: Column
    decimal_mark: str | None

    @property
    def kind(self) -> Kind:
        return "text"

    def __len__(self) -> int:
        return len(self.values)

    def rows(self, selection: Selection) -> Column:
        text = None if self.text is None else self.text.rows(selection)
        return NumeralColumn(text, self.values.rows(selection), self.decimal_mark)

    def series(self) -> pl.Series:
        if self.text is not None:
            return self.text.series()
        spelt = self.values.series().cast(pl.String)
        return spelt.str.replace(".", ",", literal=True) if self.decimal_mark == "," else spelt

    def emptied(self) -> Column:
        return NumeralColumn(None, self.values.emptied(), self.decimal_mark)

    def has_values(self) -> bool:
        return self.values.has_values() or Column.has_values(self)

    def dtype(self) -> pl.DataType:
        return pl.String()

    def distinct(self) -> Distinct:
        return Column.distinct(self) if self.text is None else self.text.distinct()


class UnreadColumn(Column, frozen=True):
    """Stands for a column that nothing uses, so that its name is still known."""

    n_rows: int

    @property
    def kind(self) -> Kind:
        return "other"

    def __len__(self) -> int:
        return self.n_rows

    def rows(self, selection: Selection) -> Column:
        if isinstance(selection, slice):
            return UnreadColumn(selection.stop - selection.start)
        return UnreadColumn(len(selection))

    def emptied(self) -> Column:
        return UnreadColumn(0)

    def series(self) -> pl.Series:
        return pl.repeat(None, self.n_rows, eager=True).alias("")
