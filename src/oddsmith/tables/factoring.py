"""The distinct values of a whole long column. This is most of the cost of a large nested table,
so the threads share it."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsmith.partitions import Partitions, split, thread_count
from oddsmith.tables.columns import Column, Distinct, PolarsColumn
from oddsmith.tables.foreign import ArrowColumn

_LONG = 200_000


def runs_of(n_rows: int) -> Partitions[slice]:
    """For work whose result does not depend on how the rows are cut."""
    runs = split(n_rows, 2 * thread_count() if n_rows > _LONG else 1)
    return Partitions([slice(run.start, run.stop) for run in runs])


def distinct_of(column: Column) -> Distinct:
    """Like `Column.distinct`, with 32-bit codes."""
    if len(column) > _LONG:
        numbers = column.in_place() if column.kind == "number" else None
        if numbers is not None and numbers.dtype.kind == "i":
            return _of_integers(numbers)
        is_arrow = isinstance(column, PolarsColumn | ArrowColumn)
        if is_arrow and column.dtype() == pl.String:
            return _of_text(column)
    distinct = column.distinct()
    return Distinct(distinct.codes.astype(np.int32, copy=False), distinct.values)


def _of_integers(numbers: NDArray[Any]) -> Distinct:
    runs, codes = runs_of(len(numbers)), np.empty(len(numbers), np.int32)
    ends = runs.map(lambda run: (int(numbers[run].min()), int(numbers[run].max()))).parts
    low, high = min(low for low, _ in ends), max(high for _, high in ends)
    if high - low < len(numbers) // 8:
        runs.map(lambda run: np.subtract(numbers[run], low, out=codes[run], casting="unsafe"))
        return Distinct(codes, list(range(low, high + 1)))
    values = pl.Series(numbers).unique()
    return Distinct(positions_in(values, pl.Series(numbers)), values.to_list())


def _of_text(column: Column) -> Distinct:
    categories, codes = pl.Categories.random(), np.empty(len(column), np.int32)
    dtype = pl.Categorical(categories)

    def code(rows: range) -> pl.Series:
        run = slice(rows.start, rows.stop)
        coded = column.rows(run).series().cast(dtype)
        np.add(coded.to_physical().cast(pl.Int32).fill_null(-1).to_numpy(), 1, out=codes[run])
        return coded.gather([0])

    # Polars forgets the categories once no series uses them.
    holders = Partitions(split(len(column), len(column) // _LONG)).map(code)
    values = categories.to_series().to_list()
    del holders
    return Distinct(codes, [None, *values])


def positions_in(keys: pl.Series, values: pl.Series) -> NDArray[np.int32]:
    """Of each value among some distinct keys, or -1."""
    found = values.to_frame("key").join(
        keys.to_frame("key").with_row_index(), on="key", how="left", maintain_order="left"
    )
    return found["index"].cast(pl.Int32).fill_null(-1).to_numpy()
