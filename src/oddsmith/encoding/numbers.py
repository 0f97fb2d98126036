"""A batch's numeric columns, read where they lie."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith.errors import DataError
from oddsmith.native import Floats
from oddsmith.notes import quoted
from oddsmith.solver.dense import LARGEST, Dense, place_of
from oddsmith.tables.columns import ArrayColumn, Column
from oddsmith.tables.table import Batch, Table

AS_IT_IS, NULL_FLAG = np.array([[1.0, 0.0, np.nan]]), (0.0, 0.0, 1.0)

_Fetched = tuple[NDArray[Any], tuple[int, int, int]]


class NumberSource:
    """Hands out a batch's columns. Those that need converting are converted for each pass, all
    but a few, because keeping them all would double the table."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self._kept: dict[str, _Fetched] = {}
        self._copies_allowed = len(batch.table.columns) // 5

    def dense(self, names: Sequence[str], recipes: Floats) -> Dense:
        columns, fetched = [], dict(self._kept)
        places: list[int] = []
        for name in names:
            if name not in fetched:
                fetched[name] = self._fetch(name)
            column, place = fetched[name]
            columns.append(column)
            places += place
        wild = np.zeros(len(names), np.intp)
        return Dense(columns, np.array(places, np.intp).reshape(-1, 3), recipes, wild)

    def only(self, names: Sequence[str]) -> NumberSource:
        """Of these columns alone, converted for good."""
        arrays = {name: ArrayColumn(self._fetch(name)[0]) for name in names}
        size = len(self.batch.span)
        return NumberSource(Batch(Table(arrays, size), range(size), None))

    def keeps(self, names: Sequence[str]) -> bool:
        return all(name in self._kept for name in names)

    def _fetch(self, name: str) -> _Fetched:
        column = self.batch.spanned(name)
        array = column.in_place()
        if array is None:
            array = column.numbers()
            if self._copies_allowed == 0:
                return array, place_of(array)
            self._copies_allowed -= 1
        self._kept[name] = array, place_of(array)
        return self._kept[name]


def refuse_extremes(batch: Batch, name: str) -> None:
    values = batch[name].numbers()
    if len(rows := np.flatnonzero(np.abs(values) > np.float64(LARGEST))):
        value = values[rows[0]]
        rule = "Infinite values" if np.isinf(value) else f"Values past {LARGEST:g}"
        raise DataError(
            f"Column {quoted(name)} has {value:g} in {batch.place(rows[0])}. {rule} "
            "cannot be used: replace them with a number or a null, or change the units."
        )


def refuse_extremes_in(column: Column, name: str, used: NDArray[np.bool_] | None) -> None:
    """In a whole column, among the rows that are used."""
    rows = None if used is None else np.flatnonzero(used)
    refuse_extremes(Batch(Table({name: column}, len(column)), range(len(column)), rows), name)
