"""Counting the states of every input attribute over any of the cases, for feature selection.

A number counts as its bucket, of five with equal areas.
"""

from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from oddsmith.encoding import kernels
from oddsmith.encoding.inputs import Input, NestedInput, NumberInput, StateInput
from oddsmith.encoding.items import ItemCoder, Items, SparseNumbers
from oddsmith.encoding.nested_rows import tally
from oddsmith.encoding.numbers import AS_IT_IS
from oddsmith.encoding.spellings import Matcher
from oddsmith.encoding.statistics import Scan
from oddsmith.mining.attributes import count_in, states_in
from oddsmith.mining.kernels import N_CUTS, bucket
from oddsmith.native import Codes, Floats, Indices
from oddsmith.partitions import Partitioned, Partitions, split
from oddsmith.solver.blocks import BLOCK_CELLS
from oddsmith.solver.sparse import Sparse, stacked

BUCKETS = N_CUTS + 1
_CASES_FOR_CUTS = 2000
_COLUMNS_AT_ONCE = 32


def _cuts(ordered: Floats, firsts: Indices, sizes: Indices) -> Floats:
    """Equal areas in many runs of sorted values at once: (runs, cuts), with equal cuts left in."""
    cuts = ordered[firsts[:, None] + np.outer(sizes, np.arange(1, BUCKETS)) // BUCKETS]
    return np.maximum(cuts, np.nextafter(ordered[firsts, None], np.inf))


def cuts_of(values: Floats) -> Floats:
    """For (columns, cases)."""
    filled = np.count_nonzero(values == values, axis=1)
    return _cuts(np.sort(values, axis=1).ravel(), np.arange(len(values)) * values.shape[1], filled)


def buckets_in(values: Floats, cuts: Floats) -> NDArray[np.uint8]:
    codes = np.empty(values.shape, np.uint8)
    bucket(values, cuts, codes)
    return codes


class _Coded:
    """Attributes that have a code in every case."""

    def __init__(self, codes: NDArray[Any], widths: list[int], attributes: list[int]) -> None:
        self.codes, self.starts = codes, np.cumsum([0, *widths])
        self.owners = np.repeat(attributes, widths)
        self.runs = Partitions(split(len(codes), -(-len(codes) // _COLUMNS_AT_ONCE)))

    def counts(self, cases: Indices) -> Floats:
        out, ones = np.zeros(len(self.owners)), np.ones(len(cases))

        def count(run: range) -> None:
            codes: Codes = self.codes[run.start : run.stop].take(cases, axis=1).astype(np.uint16)
            kernels.tally(codes, self.starts[run.start : run.stop], ones, out)

        self.runs.map(count)
        return out


class _Listed:
    """Attributes that most cases lack. Each has one state for those, after all the others."""

    def __init__(self, rows: Sparse, owners: Indices, attributes: Indices) -> None:
        self.rows, self._owners, self._size = rows, owners, len(attributes)
        self.owners = np.concatenate([attributes[owners], attributes])

    def counts(self, cases: Indices) -> Floats:
        counts = np.bincount(self.rows.rows(cases).slots, minlength=len(self._owners))
        return np.concatenate([counts, len(cases) - np.bincount(self._owners, counts, self._size)])


class _Keys:
    """The keys of a nested table without values: that each is there, and then that it is not."""

    def __init__(self, column: NestedInput, scans: Partitioned[Scan], first: int) -> None:
        assert isinstance(scans, Partitions)  # Nested tables are in memory.
        items = scans.parts[0].batch.table.columns[column.name]
        assert isinstance(items, Items)
        self.items = replace(items, lookup=ItemCoder(column, 0).wanted[items.lookup])
        self.rows = np.concatenate([scan.batch.positions() for scan in scans.parts])
        self.owners = np.tile(first + np.arange(len(column.items)), 2)

    def counts(self, cases: Indices) -> Floats:
        counts, _ = tally(self.items, len(self.owners) // 2, self.rows[cases], np.ones(len(cases)))
        return np.concatenate([counts, len(cases) - counts])


class Tabulation:
    """Attributes are numbered as `attributes_of` lists them."""

    def __init__(self, columns: list[Input], scans: Partitioned[Scan]) -> None:
        self.scans, self.n_cases = scans, count_in(scans)
        self._groups: list[_Coded | _Listed | _Keys] = []
        discrete: dict[int, StateInput] = {}
        dense: dict[int, NumberInput] = {}
        sparse: dict[int, NumberInput] = {}
        first = 0
        for column in columns:
            if isinstance(column, NestedInput):
                self._groups.append(
                    self._values(column, first) if column.values else _Keys(column, scans, first)
                )
                first += len(column.items)
                continue
            if isinstance(column, StateInput):
                discrete[first] = column
            else:
                (sparse if column.is_sparse else dense)[first] = column
            first += 1
        if discrete:
            self._groups.append(self._states(discrete))
        if dense:
            self._groups.append(self._numbers(dense))
        if sparse:
            self._groups.append(self._sparse_numbers(sparse))
        self.n_attributes = first
        #: The attribute of each state.
        self.owners = np.concatenate([group.owners for group in self._groups])

    def counts(self, cases: Indices) -> Floats:
        return np.concatenate([group.counts(cases) for group in self._groups])

    def _states(self, columns: dict[int, StateInput]) -> _Coded:
        matchers = [Matcher(column) for column in columns.values()]
        parts = self.scans.results(lambda scan: np.array([states_in(scan, m) for m in matchers]))
        widths = [column.fallback + 1 for column in columns.values()]
        return _Coded(np.concatenate(list(parts), axis=1), widths, list(columns))

    def _numbers(self, columns: dict[int, NumberInput]) -> _Coded:
        names = [column.name for column in columns.values()]
        recipes, size = AS_IT_IS.repeat(len(names), axis=0), max(256, BLOCK_CELLS // len(names))
        sources: Partitioned[Any] = self.scans.map(
            lambda s: (s.numbers.dense(names, recipes), s.batch.kept)
        )
        stride = -(-self.n_cases // _CASES_FOR_CUTS)
        some = np.concatenate(
            list(sources.results(lambda s: s[0].pick(s[1][::stride])[1:])), axis=1
        )
        runs = Partitions(split(len(names), len(names) // _COLUMNS_AT_ONCE // 4))
        cuts = np.concatenate(runs.map(lambda run: cuts_of(some[run.start : run.stop])).parts)

        def coded(source: tuple[Any, Any]) -> list[NDArray[np.uint8]]:
            dense, rows = source
            firsts = range(0, len(rows), size)
            return [buckets_in(dense.pick(rows[i : i + size])[1:], cuts) for i in firsts]

        codes = np.concatenate(sources.reduce(coded), axis=1)
        return _Coded(codes, [BUCKETS + 1] * len(names), list(columns))

    def _sparse_numbers(self, columns: dict[int, NumberInput]) -> _Listed:
        coder = SparseNumbers(list(columns.values()), np.arange(len(columns)))
        rows = stacked(list(self.scans.results(lambda scan: coder(scan.batch))))
        rows = rows.where(rows.values != 0)
        return _listed(rows, np.arange(len(columns)), np.ones(len(columns), bool), list(columns))

    def _values(self, column: NestedInput, first: int) -> _Listed:
        coder, size = ItemCoder(column, 0), len(column.items)
        rows = stacked(list(self.scans.results(lambda scan: coder(scan.batch))))
        owners = np.arange(size).repeat(np.diff(coder.bounds))
        # The first slot of an item only repeats the others.
        rows = rows.where(rows.slots != coder.bounds[owners[rows.slots]])
        is_number = np.array([item.spread is not None for item in column.items])[owners]
        return _listed(rows, owners, is_number, range(first, first + size))


def _listed(
    rows: Sparse, owners: Indices, is_number: NDArray[np.bool_], attributes: Any
) -> _Listed:
    """From slots, each with its owner among the attributes. That of a number becomes five."""
    if is_number.any():
        widths = np.where(is_number, BUCKETS, 1)
        states, numeric = (widths.cumsum() - widths)[rows.slots], is_number[rows.slots]
        states[numeric] += _buckets_by_slot(rows.slots[numeric], rows.values[numeric])
        rows, owners = (
            Sparse(rows.starts, states.astype(np.int32), rows.values),
            owners.repeat(widths),
        )
    return _Listed(rows, owners, np.asarray(attributes))


def _buckets_by_slot(slots: NDArray[np.int32], values: Floats) -> Indices:
    _, places, sizes = np.unique(slots, return_inverse=True, return_counts=True)
    cuts = _cuts(values[np.lexsort((values, slots))], sizes.cumsum() - sizes, sizes)
    return np.sum([values >= cut[places] for cut in cuts.T], axis=0, dtype=np.intp)
