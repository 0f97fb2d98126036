"""A batch's numeric columns, read where they lie."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from oddsmith.encoding import kernels
from oddsmith.errors import DataError
from oddsmith.native import Floats, Indices
from oddsmith.notes import quoted
from oddsmith.tables.columns import READ_IN_PLACE
from oddsmith.tables.table import Batch

_KINDS = {dtype: position for position, dtype in enumerate(READ_IN_PLACE)}
_ONE = np.ones(1)
AS_IT_IS, NULL_FLAG = (1.0, 0.0, np.nan), (0.0, 0.0, 1.0)


def _place(array: NDArray[Any]) -> tuple[int, int, int]:
    address = array.__array_interface__["data"][0]
    return address, array.strides[0] // array.itemsize, _KINDS[array.dtype]


_CONSTANT = _place(_ONE)[0], 0, 0


class Reader:
    def __init__(self, arrays: list[NDArray[Any]], places: Indices, recipes: Floats) -> None:
        self.arrays = arrays  # held so that the addresses in `places` stay valid
        self.places, self.recipes = places, recipes
        #: How many nulls have been read in each column.
        self.nulls = np.zeros(len(places), np.intp)

    def read(self, start: int, stop: int) -> Floats:
        out = np.empty((len(self.places), stop - start))
        kernels.load(self.places, self.recipes, start, out, self.nulls)
        return out

    def blocks(self, rows: Indices | range, size: int) -> Iterator[tuple[slice, Floats]]:
        """The numbers of some rows, which are in order, `size` rows at a time."""
        for first in range(0, len(rows), size):
            run = rows[first : first + size]
            numbers = self.read(run[0], run[-1] + 1)
            part = slice(first, first + len(run))
            yield part, numbers if isinstance(run, range) else numbers.take(run - run[0], axis=1)

    def pick(self, rows: Indices) -> Floats:
        """The numbers of a few scattered rows."""
        arrays = [array if array is _ONE else array[rows] for array in self.arrays]
        places = [_CONSTANT if array is _ONE else _place(array) for array in arrays]
        return Reader(arrays, np.array(places, np.intp), self.recipes).read(0, len(rows))

    def matrix(self) -> Floats | None:
        """The columns after the constant as one (columns, rows) view, if they lie in one matrix."""
        arrays, (addresses, strides, kinds) = self.arrays[1:], self.places[1:].T
        if len(arrays) < 2 or kinds.any() or arrays[0].base is None:
            return None
        step, stride = int(addresses[1] - addresses[0]), int(strides[0]) * 8
        regular = (np.diff(addresses) == step).all() and (strides == strides[0]).all()
        if (
            not regular
            or min(step, stride) != 8
            or any(a.base is not arrays[0].base for a in arrays)
        ):
            return None
        return as_strided(arrays[0], (len(arrays), len(arrays[0])), (step, stride), writeable=False)


class NumberSource:
    """Hands out a batch's columns. Those that need converting are converted for each pass, all
    but a few, because keeping them all would double the table."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self._kept: dict[str, tuple[NDArray[Any], tuple[int, int, int]]] = {}
        self._copies_allowed = len(batch.table.columns) // 5

    def reader(self, names: Sequence[str | None], recipes: Floats) -> Reader:
        """A name of None stands for the constant."""
        fetched = {name: self._fetch(name) for name in names}
        places = np.array([fetched[name][1] for name in names], np.intp).reshape(-1, 3)
        return Reader([fetched[name][0] for name in names], places, recipes)

    def _fetch(self, name: str | None) -> tuple[NDArray[Any], tuple[int, int, int]]:
        if name is None:
            return _ONE, _CONSTANT
        if name in self._kept:
            return self._kept[name]
        column = self.batch.spanned(name)
        array = column.in_place()
        if array is None:
            array = column.numbers()
            if self._copies_allowed == 0:
                return array, _place(array)
            self._copies_allowed -= 1
        self._kept[name] = array, _place(array)
        return self._kept[name]


def refuse_infinity(batch: Batch, name: str) -> None:
    values = batch[name].numbers()
    if len(rows := np.flatnonzero(np.isinf(values))):
        raise DataError(
            f"Column {quoted(name)} has {values[rows[0]]} in row {batch.row_number(rows[0]):,}. "
            "Replace infinite values with a number or a null."
        )
