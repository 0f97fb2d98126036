"""What scikit-learn takes for X. Only its shape is checked here; `fit` looks at the cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from oddsmith.errors import DataError
from oddsmith.partitions import Partitions
from oddsmith.tables.chunks import Chunk, Key, stacked
from oddsmith.tables.columns import Column
from oddsmith.tables.foreign import CodedColumn
from oddsmith.tables.frames import is_instance
from oddsmith.tables.matrices import SparseColumn, from_sparse
from oddsmith.tables.table import Table


def as_array(given: Any) -> Any:
    """Cells of a list keep their types, where NumPy would turn numbers and NaN into text."""
    if isinstance(given, np.ndarray):
        return given
    array = np.asarray(given)
    is_coerced = array.dtype.kind in "SU" and isinstance(given, list | tuple)
    return np.array(given, dtype=object) if is_coerced else array


def two_dimensional(given: Any) -> Any:
    """A frame, an array or a sparse matrix, never copied. The messages have the phrases that
    scikit-learn's own have, since callers match on them."""
    is_table = (
        isinstance(given, pl.DataFrame)
        or is_instance(given, "pandas", "DataFrame")
        or is_instance(given, "pyarrow", "Table", "RecordBatch")
        or is_instance(given, "scipy.sparse", "sparray", "spmatrix")
    )
    inputs = given if is_table else as_array(given)
    shape = inputs.shape
    if not shape:
        raise DataError(
            f"X must be a frame, an array, a sparse matrix or a list of rows, not this "
            f"{type(given).__name__}. For files and lazy tables, use `oddsmith.fit`."
        )
    if len(shape) != 2:
        raise DataError(
            f"X has the shape {shape}, not (rows, columns). Reshape your data, as with "
            "X.reshape(-1, 1) for one column or X.reshape(1, -1) for one row."
        )
    if not shape[1]:
        raise DataError(
            f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required. Add a column."
        )
    if isinstance(inputs, np.ndarray) and inputs.dtype.kind == "c":
        raise DataError("Complex data not supported in X. Give each part a column of its own.")
    return inputs


def joined(tables: Sequence[Table]) -> Table:
    """The rows of them all. A sparse matrix stays sparse, and categories stay discrete."""
    if len(tables) == 1:
        return tables[0]
    firsts = [next(iter(table.columns.values())) for table in tables]
    matrices = [own.matrix.by_row for own in firsts if isinstance(own, SparseColumn)]
    if len(matrices) == len(tables):
        from scipy import sparse

        return named(from_sparse(sparse.vstack(matrices, "csr")), list(tables[0].columns))
    whole = stacked(Partitions([Chunk(Key(0, i), table) for i, table in enumerate(tables)]))
    categorical: dict[str, Column] = {}
    for name, column in whole.columns.items():
        if any(isinstance(table.columns[name], CodedColumn) for table in tables):
            distinct = column.distinct()
            categorical[name] = CodedColumn(distinct.codes, distinct.values)
    return Table({**whole.columns, **categorical}, whole.n_rows, positional=tables[0].positional)


def named(table: Table, names: Sequence[str]) -> Table:
    """scikit-learn matches columns by position, and a model by name."""
    if list(table.columns) == names:
        return table
    return Table(dict(zip(names, table.columns.values(), strict=True)), table.n_rows)
