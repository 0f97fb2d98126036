"""The dense part of the design: numbers that stay where the user has them until they are needed."""

from typing import Any

import numpy as np
from msgspec import Struct
from numba import types
from numpy.typing import NDArray

from oddsmith.native import KINDS, Floats, Indices, kernel, reads, step, writes
from oddsmith.native.instructions import pointer_to, prefetch, row_of

NO_PLACES = np.zeros((0, 3), np.intp)
LARGEST = 1e70  # so that the square of a product of two still has room
_TILE = 64


def place_of(column: NDArray[Any]) -> tuple[int, int, int]:
    """How a column's memory is read: its address, its stride in items, and its kind."""
    return column.ctypes.data, column.strides[0] // column.itemsize, KINDS[column.dtype]


@step
def _follow_recipe(cells: Floats, out: Floats, count: int, recipes: Floats, j: int) -> int:
    """Returns how many were wild. Apart from the fetching, this loop vectorises."""
    factor, shift, null, seen = recipes[j, 0], recipes[j, 1], recipes[j, 2], 0
    for i in range(count):
        cell = cells[i]
        out[i] = factor * cell + shift if cell == cell else null
        seen += not abs(cell) <= LARGEST
    return seen


@kernel(reads("intp", 2), reads("float64", 2), *[types.intp] * 3, writes("intp", 1))
def load(
    places: Indices, recipes: Floats, start: int, n_rows: int, out: int, wild: Indices
) -> None:
    """Fill the (columns, rows) matrix at the address `out`, and count in `wild` each column's
    cells that are NaN or larger than LARGEST.

    A recipe is (factor, shift, null): a cell becomes factor * cell + shift, or null if NaN.
    """
    # Rows of a row-major matrix are taken a few at a time, so that each is fetched once.
    tile = _TILE if len(places) and places[0, 1] > 1 else n_rows + 1
    for first in range(0, n_rows, tile):
        count = n_rows - first if n_rows - first < tile else tile
        for j in range(len(places)):
            stride, kind = places[j, 1], places[j, 2]
            row_bytes = stride * (8 - 4 * (kind & 1))
            source = places[j, 0] + (start + first) * row_bytes
            if tile == _TILE:  # Each column asks for its share of the next tile.
                share = _TILE * row_bytes // len(places)
                for byte in range(j * share, (j + 1) * share, 64):
                    prefetch(source + _TILE * row_bytes + byte)
            target = pointer_to(out + 8 * (j * n_rows + first), np.float64)
            if kind == 1:
                for i in range(count):
                    target[i] = pointer_to(source, np.float32)[i * stride]
            elif kind == 2:
                for i in range(count):
                    target[i] = pointer_to(source, np.int64)[i * stride]
            elif kind == 3:
                for i in range(count):
                    target[i] = pointer_to(source, np.int32)[i * stride]
            elif stride == 1:
                if j + 1 < len(places):  # Too short a run ends before the processor looks ahead.
                    following = places[j + 1, 0] + (start + first) * 8
                    for byte in range(0, 8 * count if count < 512 else 4096, 64):
                        prefetch(following + byte)
                wild[j] += _follow_recipe(pointer_to(source, np.float64), target, count, recipes, j)
                continue
            else:
                for i in range(count):
                    target[i] = pointer_to(source, np.float64)[i * stride]
            wild[j] += _follow_recipe(target, target, count, recipes, j)


@kernel(
    reads("intp", 2), reads("float64", 2), reads("intp", 1), writes("float64", 2), writes("intp", 1)
)
def gather(places: Indices, recipes: Floats, rows: Indices, out: Floats, wild: Indices) -> None:
    """Like `load`, for any rows, into out[1:]."""
    tile = _TILE // 4 if len(places) and places[0, 1] > 1 else len(rows) + 1
    for first in range(0, len(rows), tile):
        for j in range(len(places)):
            source, stride, kind = places[j, 0], places[j, 1], places[j, 2]
            own, target = row_of(rows, 0, first), row_of(out, j + 1, first)
            count = len(rows) - first if len(rows) - first < tile else tile
            if kind == 0:
                for i in range(count):
                    target[i] = pointer_to(source, np.float64)[own[i] * stride]
            for i in range(count if kind else 0):
                at = own[i] * stride
                if kind == 1:
                    target[i] = pointer_to(source, np.float32)[at]
                elif kind == 2:
                    target[i] = pointer_to(source, np.int64)[at]
                else:
                    target[i] = pointer_to(source, np.int32)[at]
            wild[j] += _follow_recipe(target, target, count, recipes, j)


class Dense(Struct, frozen=True):
    """Columns of numbers, each with a recipe that centres it and fills its nulls."""

    #: Held so that the addresses stay valid.
    columns: Any
    places: Indices
    recipes: Floats
    #: How many nulls and extreme values have been read in each column.
    wild: Indices
    #: The address, and the strides between rows and between columns, if the columns are one
    #: float64 matrix that needs only a shift. BLAS then reads it, and the results are shifted.
    matrix: tuple[int, int, int] = (0, 0, 0)
    #: The constant and the centred numbers, if they are already at hand.
    loaded: Floats | None = None

    @classmethod
    def of(cls, values: Floats) -> Dense:
        """From a contiguous (slots, rows) array whose first row is the constant."""
        n_rows, n_numbers = values.shape[1], len(values) - 1
        matrix = values.ctypes.data + 8 * n_rows, 1, n_rows
        return cls(None, NO_PLACES, np.zeros((n_numbers, 3)), NO_PLACES.ravel(), matrix, values)

    def __reduce__(self) -> Any:
        if self.loaded is not None:
            return Dense.of, (self.loaded,)
        raise TypeError("Addresses mean nothing in another process. Send the columns instead.")

    def values(self, start: int, stop: int) -> Floats:
        """(slots, rows): the constant, then the centred numbers. Loaded ones come whole."""
        if self.loaded is not None:
            return self.loaded
        out = np.empty((len(self.places) + 1, stop - start))
        out[0] = 1.0
        load(
            self.places,
            self.recipes,
            start,
            stop - start,
            out.ctypes.data + out.strides[0],
            self.wild,
        )
        return out

    def pick(self, rows: Indices) -> Floats:
        """Like `values`, for some rows."""
        out = np.empty((len(self.places) + 1, len(rows)))
        out[0] = 1.0
        gather(self.places, self.recipes, np.ascontiguousarray(rows, np.intp), out, self.wild)
        return out

    def only(self, slots: Indices, start: int, stop: int) -> Dense:
        """A copy of some rows of some slots, the first of which is the constant."""
        if self.loaded is not None:
            return Dense.of(self.loaded[slots])
        own = slots[1:] - 1
        chosen = Dense(self.columns, self.places[own], self.recipes[own], self.wild[own])
        return Dense.of(chosen.values(start, stop))

    def from_row(self, start: int) -> Dense:
        """Of columns that are read in place, with a count of wild cells of its own."""
        places, (address, down, across) = self.places.copy(), self.matrix
        places[:, 0] += start * places[:, 1] * (8 - 4 * (places[:, 2] & 1))
        matrix = address + 8 * start * down, down, across
        return Dense(self.columns, places, self.recipes, np.zeros_like(self.wild), matrix)

    def as_matrix(self) -> Dense:
        """The same columns for BLAS to read in place, if they lie in one matrix."""
        if len(self.places) < 2 or any(c.base is not self.columns[0].base for c in self.columns):
            return self
        addresses, strides, kinds = self.places.T
        down, across = int(strides[0]), int(addresses[1] - addresses[0]) // 8
        regular = (np.diff(addresses) == 8 * across).all() and (strides == down).all()
        by_row = across == 1 and down >= len(addresses)
        by_column = down == 1 and len(self.columns[0]) <= across
        if self.columns[0].base is None or kinds.any() or not regular or not (by_row or by_column):
            return self
        if max(down, across) >= 2**31:
            return self
        return Dense(
            self.columns, self.places, self.recipes, self.wild, (int(addresses[0]), down, across)
        )
