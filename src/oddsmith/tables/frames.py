"""Tables and columns that are already in memory."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from oddsmith.errors import DataError
from oddsmith.notes import counted, names, quoted
from oddsmith.tables.columns import ArrayColumn, Column, PolarsColumn
from oddsmith.tables.foreign import CodedColumn, TextObjectColumn, arrow_column
from oddsmith.tables.matrices import from_sparse
from oddsmith.tables.table import Table
from oddsmith.tables.values import LISTS, series_of


def is_instance(value: object, module: str, *classes: str) -> bool:
    """`isinstance`, without importing a library that the caller has not imported."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, c) for c in classes))


def from_memory(data: Any) -> Table:
    if isinstance(data, np.ndarray):
        return _from_array(data)
    if isinstance(data, pl.DataFrame):
        return Table({series.name: column_of(series) for series in data}, data.height)
    if is_instance(data, "pandas", "DataFrame"):
        return table_of((str(name), column_of(series)) for name, series in data.items())
    if is_instance(data, "pyarrow", "Table", "RecordBatch"):
        return table_of(zip(data.column_names, map(arrow_column, data.columns), strict=True))
    if isinstance(data, pl.Series) or is_instance(data, "pandas", "Series"):
        return table_of([(str(data.name or "x0"), column_of(data))])
    if is_instance(data, "scipy.sparse", "sparray", "spmatrix"):
        return from_sparse(data)
    if isinstance(data, Mapping):
        one_row = all(not isinstance(v, list | tuple) and np.ndim(v) == 0 for v in data.values())
        return table_of((str(name), column_of([v] if one_row else v)) for name, v in data.items())
    if isinstance(data, Sequence) and data and all(isinstance(row, Mapping) for row in data):
        keys = dict.fromkeys(key for row in data for key in row)
        return from_memory({key: [row.get(key) for row in data] for key in keys})
    if isinstance(data, list | tuple) and data:
        return _from_array(np.array(data, dtype=object))
    raise DataError(
        f"Cannot read a table from this {type(data).__name__}. Pass a path, a Polars, pandas or "
        "Arrow table, a NumPy array, a SciPy sparse matrix, a dict of columns, a Query, or a Dask "
        "or Spark DataFrame."
    )


def table_of(named: Iterable[tuple[str, Column]], source: str = "the data") -> Table:
    pairs = list(named)
    columns = dict(pairs)
    if len(columns) < len(pairs):
        repeated = [name for name, count in Counter(name for name, _ in pairs).items() if count > 1]
        raise DataError(f"More than one column of {source} is named {names(repeated)}. Rename one.")
    n_rows = len(pairs[0][1]) if pairs else 0
    for name, column in pairs:
        if len(column) != n_rows:
            raise DataError(
                f"Column {quoted(name)} has {counted(len(column), 'row')} and "
                f"{quoted(pairs[0][0])} has {n_rows:,}. Give every column the same rows."
            )
    return Table(columns, n_rows, source)


def _from_array(array: Any) -> Table:
    if array.dtype.names:
        return table_of((name, column_of(array[name])) for name in array.dtype.names)
    if array.ndim not in (1, 2):
        raise DataError(f"An array of inputs has one or two dimensions, not {array.ndim}.")
    matrix = array[:, None] if array.ndim == 1 else array
    if not isinstance(matrix, np.ma.MaskedArray):
        matrix = np.asarray(matrix)
    columns = {f"x{i}": column_of(values) for i, values in enumerate(matrix.T)}
    return Table(columns, len(matrix), positional=True)


def column_of(values: Any) -> Column:
    if isinstance(values, Column):
        return values
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biuf":
        return ArrayColumn(
            values if values.dtype.isnative else values.astype(values.dtype.newbyteorder())
        )
    if isinstance(values, pl.Series):
        return PolarsColumn(values.alias(""))  # Polars would take a name like ^a$ for a pattern.
    if is_instance(values, "pandas", "Series"):
        return _from_pandas(values)
    if is_instance(values, "pandas", "Index", "Categorical") or hasattr(values, "isna"):
        return _from_pandas(sys.modules["pandas"].Series(values))
    if is_instance(values, "pyarrow", "Array", "ChunkedArray"):
        return arrow_column(values)
    if isinstance(values, list) and isinstance(next(filter(_is_filled, values), None), LISTS):
        return PolarsColumn(series_of(values))
    array = values if isinstance(values, np.ndarray) else np.array(values, dtype=object)
    if array.ndim != 1:
        raise DataError(
            f"Expected one value for each row, but got an array of shape {array.shape}."
        )
    if array.dtype.kind in "mM":
        return PolarsColumn(pl.Series(array.astype(f"{array.dtype.kind}8[us]")))
    return PolarsColumn(series_of(array.tolist()))


def _is_filled(cell: object) -> bool:
    return cell is not None


def _from_pandas(series: Any) -> Column:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return column_of(series.values)
    if isinstance(dtype, pd.CategoricalDtype):
        categories = dtype.categories
        if categories.dtype.kind in "mM":
            values = _from_pandas(pd.Series(categories)).series().to_list()
        else:
            values = series_of(categories.tolist()).to_list()
        return CodedColumn(series.array.codes, values)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return column_of(series.dt.tz_convert(None).to_numpy())
    if isinstance(dtype, pd.PeriodDtype):
        return column_of(series.dt.to_timestamp().to_numpy())
    if isinstance(dtype, pd.SparseDtype):
        return _from_pandas(series.sparse.to_dense())
    is_nullable = dtype.kind in "biuf" and sys.modules.get("pyarrow") is not None
    if is_nullable or isinstance(series.array, pd.arrays.ArrowExtensionArray):
        return arrow_column(series.array.__arrow_array__())
    if pd.api.types.infer_dtype(series) == "string":
        return TextObjectColumn(np.asarray(series, dtype=object))
    cells = series.to_numpy(dtype=object, na_value=None, copy=True).tolist()
    stamps = [c.to_pydatetime(warn=False) if isinstance(c, pd.Timestamp) else c for c in cells]
    return PolarsColumn(series_of(stamps))
