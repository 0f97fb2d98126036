"""The sparse part of a batch: the items of nested tables, and the columns of a sparse matrix."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith.encoding.inputs import NestedInput, NumberInput, StateInput, width_of
from oddsmith.encoding.numbers import refuse_extremes
from oddsmith.native import Floats, Indices
from oddsmith.solver.dense import LARGEST
from oddsmith.solver.sparse import Sparse, overlaid
from oddsmith.tables.matrices import MatrixColumns, SparseMatrix
from oddsmith.tables.nesting import WholeColumn
from oddsmith.tables.table import Batch, Table

type Integers = NDArray[np.int32]


class Items(WholeColumn, frozen=True):
    """A nested table's rows, case by case, as a `NestedInput` reads them."""

    starts: Indices
    #: The key of each row is lookup[code], where -1 means that the row is not used.
    codes: Integers
    lookup: Integers
    #: For each value column, numbers with NaN for null, or the codes of states with -1.
    values: tuple[NDArray[Any], ...]


def pick(
    starts: Indices, codes: Integers, lookup: Integers, rows: Indices
) -> tuple[Indices, Integers, Indices]:
    """For some rows, the distinct results of lookup[code] that are not -1: where each row's
    begin, the results, and the entries that gave them."""
    from oddsmith.encoding import sparse_kernels

    most = int((starts[rows + 1] - starts[rows]).sum()) + 1
    seen = np.full(lookup.max(initial=0) + 2, -1, np.int32)
    own, found, entries = (
        np.zeros(len(rows) + 1, np.intp),
        np.empty(most, np.int32),
        np.empty(most, np.intp),
    )
    sparse_kernels.pick(starts, codes, lookup, rows, seen, own[1:], found, entries)
    return own, found[: own[-1]].copy(), entries[: own[-1]]


def _by_key(column: NestedInput, keys: Any, values: Any, default: Any) -> NDArray[Any]:
    """The last place answers for -1."""
    table = np.full(len(column.keys.states) + 1, default)
    table[keys] = values
    return table


class ItemCoder:
    """Gives a nested table's items their slots, from `first` on."""

    def __init__(self, column: NestedInput, first: int) -> None:
        self.column, items = column, column.items
        keys = np.array([item.key for item in items], np.intp)
        widths = list(map(width_of, items)) if column.values else np.ones(len(items), np.intp)
        #: Where the slots of each item begin, and where the last one's end.
        self.bounds = first + np.append(0, np.cumsum(widths, dtype=np.intp))
        self.wanted = _by_key(
            column, keys, keys if column.values else self.bounds[:-1], np.int32(-1)
        )
        self._tables: list[tuple[NDArray[Any], ...]] = []
        for value, source in enumerate(column.values):
            own = [i for i, item in enumerate(items) if item.value == value]
            firsts = _by_key(column, keys[own], self.bounds[own], np.int32(-1))
            if isinstance(source, StateInput):
                found = [
                    (items[i].key * source.fallback + state, slot)
                    for i in own
                    for slot, state in enumerate(items[i].states, self.bounds[i] + 1)
                ]
                pairs, slots = np.array([*sorted(found), (2**62, 0)]).T
                self._tables.append((firsts, pairs, slots.astype(np.int32)))
            else:
                centres = _by_key(column, keys[own], [items[i].centre for i in own], 0.0)
                self._tables.append((firsts, centres))

    def __call__(self, batch: Batch) -> Sparse:
        items, rows = batch.table.columns[self.column.name], batch.positions()
        assert isinstance(items, Items)
        starts, found, entries = pick(items.starts, items.codes, self.wanted[items.lookup], rows)
        ones = np.ones(len(found))
        if not self._tables:
            return Sparse(starts, found, ones)
        parts = []
        for source, cells, (firsts, *more) in zip(
            self.column.values, items.values, self._tables, strict=True
        ):
            cells, present = cells[entries], firsts[found]
            if isinstance(source, StateInput):
                pairs, slots = more
                wanted = found * np.intp(source.fallback) + cells
                places = pairs.searchsorted(wanted)
                used, own = (
                    (cells >= 0) & (pairs[places] == wanted),
                    Sparse(starts, slots[places], ones),
                )
            else:
                used = (present >= 0) & ~np.isnan(cells)
                own = Sparse(starts, present + np.int32(1), cells - more[0][found])
            parts += [Sparse(starts, present, ones).where(used), own.where(used)]
        whole = overlaid(parts)
        assert whole is not None
        return whole


class SparseNumbers:
    """Reads numbers that are mostly zero, from a sparse matrix or from any other table."""

    def __init__(self, columns: list[NumberInput], slots: Indices) -> None:
        self.columns, self.slots = columns, slots.astype(np.int32)
        self._lookups: dict[tuple[Any, ...], Integers | None] = {}

    def lookup(self, table: Table) -> Integers | None:
        """For each column of a matrix that has all these numbers, which it is, or -1."""
        if not isinstance(columns := table.columns, MatrixColumns):
            return None
        if (key := (columns.width, *columns.replaced)) not in self._lookups:
            indices = columns.indices([column.name for column in self.columns])
            lookup = np.full(columns.width, -1, np.int32)
            lookup[indices] = np.arange(len(indices))
            self._lookups[key] = lookup if indices.min() >= 0 else None
        return self._lookups[key]

    def __call__(self, batch: Batch, unseen: Counter[tuple[str, Any]] | None = None) -> Sparse:
        if (lookup := self.lookup(batch.table)) is not None:
            matrix = batch.table.columns.matrix  # type: ignore[attr-defined]
            if batch.kept is None and (whole := self._as_it_lies(matrix, batch.span, lookup)):
                return whole
            starts, found, entries = pick(matrix.starts, matrix.columns, lookup, batch.positions())
            values = matrix.values[entries]
        else:
            starts, found, values = self._compressed(batch)
        wild = np.flatnonzero(~(np.abs(values) <= LARGEST))
        for position, count in Counter(found[wild].tolist()).items():
            column = self.columns[position]
            refuse_extremes(batch, column.name)
            values[wild[found[wild] == position]] = column.centre
            if unseen is not None:
                unseen[column.name, None] += count
        return Sparse(starts, self.slots[found], values)

    def _as_it_lies(self, matrix: SparseMatrix, span: range, lookup: Integers) -> Sparse | None:
        """The matrix's own values, unless one of them is null or extreme."""
        starts = matrix.starts[span.start : span.stop + 1]
        own = slice(starts[0], starts[-1])
        values = matrix.values[own]
        if not max(values.max(initial=0), -values.min(initial=0)) <= LARGEST:
            return None
        whole = Sparse(starts - starts[0], matrix.columns[own], values)
        if len(lookup) == len(self.slots) and (self.slots[lookup] == np.arange(len(lookup))).all():
            return whole
        return whole.only(np.append(self.slots, np.int32(-1))[lookup])

    def _compressed(self, batch: Batch) -> tuple[Indices, Integers, Floats]:
        rows, values = [], []
        for column in self.columns:
            cells = batch[column.name].numbers()
            rows.append(np.flatnonzero(cells))
            values.append(cells[rows[-1]])
        owners = np.concatenate(rows)
        order = owners.argsort(kind="stable")
        found = np.arange(len(rows), dtype=np.int32).repeat(list(map(len, rows)))
        starts = owners[order].searchsorted(np.arange(len(batch) + 1))
        return starts, found[order], np.concatenate(values, dtype=np.float64)[order]
