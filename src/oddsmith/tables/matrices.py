"""A SciPy sparse matrix as a table."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import chain, repeat
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddsmith.errors import DataError, LimitError
from oddsmith.tables.columns import ArrayColumn, Column, Distinct, Kind, Selection
from oddsmith.tables.table import Table

MOST_COLUMNS = 2**21
_NAME = re.compile("x(0|[1-9][0-9]*)")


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
    def names(self) -> list[str]:
        return [f"x{index}" for index in range(self.by_row.shape[1])]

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


class MatrixColumns(Mapping[str, Column]):
    """The columns x0, x1, ..., each made when it is asked for. `replaced` come before them."""

    def __init__(self, matrix: SparseMatrix, replaced: Mapping[str, Column]) -> None:
        self.matrix, self.replaced = matrix, replaced
        self.height, self.width = matrix.by_row.shape

    def _index(self, name: object) -> int | None:
        found = _NAME.fullmatch(name) if isinstance(name, str) else None
        return int(found[1]) if found and int(found[1]) < self.width else None

    def _added(self) -> list[str]:
        return [name for name in self.replaced if self._index(name) is None]

    def __getitem__(self, name: str) -> Column:
        if name in self.replaced or (index := self._index(name)) is None:
            return self.replaced[name]
        return SparseColumn(self.matrix, index, range(self.height))

    def __iter__(self) -> Iterator[str]:
        return chain(self.matrix.names, self._added())

    def __len__(self) -> int:
        return self.width + len(self._added())

    def __or__(self, columns: Mapping[str, Column]) -> MatrixColumns:
        return MatrixColumns(self.matrix, {**self.replaced, **columns})

    def indices(self, names: list[str]) -> NDArray[np.intp]:
        """Where each of these stands in the matrix, or -1."""
        if not self.replaced and names == self.matrix.names:
            return np.arange(self.width)
        known = dict(zip(self.matrix.names, range(self.width), strict=True))
        known |= dict.fromkeys(self.replaced, -1)
        return np.fromiter(map(known.get, names, repeat(-1)), np.intp, len(names))


def from_sparse(given: Any) -> Table:
    if given.shape[-1] > MOST_COLUMNS:
        raise LimitError(
            f"The sparse matrix has {given.shape[-1]:,} columns, and the limit is "
            f"{MOST_COLUMNS:,}. Leave out the rarest, or hash them into fewer."
        )
    return Table(MatrixColumns(SparseMatrix(given), {}), given.shape[0], positional=True)
