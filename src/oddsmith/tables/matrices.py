"""A SciPy sparse matrix as a table."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsmith.errors import DataError
from oddsmith.tables.columns import ArrayColumn, Column, Distinct, Kind, Selection
from oddsmith.tables.table import Table


class SparseMatrix:
    """By rows, without repeated entries. The user's matrix is never changed."""

    def __init__(self, given: Any) -> None:
        if given.ndim != 2 or given.dtype.kind not in "biuf":
            raise DataError("A sparse matrix of inputs has two dimensions, and real numbers.")
        matrix = given.tocsr()
        try:
            # Kernels trust the indices, and the check may tidy them, so it gets its own object.
            matrix = type(matrix)((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
            matrix.check_format()
        except ValueError as error:
            raise DataError(f"The sparse matrix is malformed: {error}.") from error
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        self.by_row = matrix
        self.starts = matrix.indptr.astype(np.intp)
        self.columns = np.ascontiguousarray(matrix.indices, np.int32)
        self.values = np.ascontiguousarray(matrix.data, np.float64)

    @cached_property
    def by_column(self) -> Any:
        return self.by_row.tocsc()


class SparseColumn(Column, frozen=True):
    """One column of the matrix, over a run of its rows."""

    matrix: SparseMatrix
    index: int
    span: range

    @property
    def kind(self) -> Kind:
        return "number"

    def __len__(self) -> int:
        return len(self.span)

    def rows(self, selection: Selection) -> Column:
        if isinstance(selection, slice):
            return SparseColumn(self.matrix, self.index, self.span[selection])
        return ArrayColumn(self.numbers()[selection])

    def numbers(self) -> NDArray[Any]:
        matrix, span = self.matrix.by_column, self.span
        own = slice(*matrix.indptr[self.index : self.index + 2])
        rows, out = matrix.indices[own], np.zeros(len(span))
        inside = slice(*rows.searchsorted(np.array([span.start, span.stop], rows.dtype)))
        out[rows[inside] - span.start] = matrix.data[own][inside]
        return out

    def series(self) -> pl.Series:
        return ArrayColumn(self.numbers()).series()

    def distinct(self) -> Distinct:
        return ArrayColumn(self.numbers()).distinct()


def from_sparse(given: Any) -> Table:
    matrix = SparseMatrix(given)
    n_rows, width = given.shape
    rows = range(n_rows)
    columns = {f"x{j}": SparseColumn(matrix, j, rows) for j in range(width)}
    return Table(columns, n_rows, positional=True)
