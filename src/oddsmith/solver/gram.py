"""X'WX for each pair of classes, and its adjoint x'Ax, without one-hot columns.

A state with itself is a weighted count, two states are a cross-table, and a state with a
number is a grouped sum.
"""

from functools import lru_cache
from typing import Self

import numpy as np

from oddsmith.native import Floats, Indices
from oddsmith.solver import kernels
from oddsmith.solver.blocks import Block, Layout
from oddsmith.solver.packing import packing_for
from oddsmith.solver.products import FEW_NUMBERS, add_products


@lru_cache(maxsize=8)
def class_pairs(classes: int) -> Indices:
    """(pairs, 2): each k < m, in order."""
    return np.column_stack(np.triu_indices(classes, 1))


def _by_row(numbers: Floats, layout: Layout) -> Floats:
    rows = np.zeros((numbers.shape[1], layout.padded_dense))
    rows[:, : layout.n_dense] = numbers.T
    return rows


class Gram:
    """Running sums of X'WX, in a form that leaves out what is zero or repeated."""

    def __init__(self, layout: Layout, classes: int, n_rows: int = 0) -> None:
        self.pairs = class_pairs(classes)
        count = len(self.pairs)
        is_long = n_rows * (count - 1) >= 1_000_000
        self.packing = packing_for(layout, is_long) if layout.n_states else None
        self.layout = layout = layout if self.packing is None else self.packing.layout
        self.dense = np.zeros((count, layout.n_dense, layout.n_dense))
        self.others: list[Floats] = []
        if layout.n_slots > layout.n_dense:
            self.others = [
                np.zeros((count, layout.n_states, layout.padded_dense)),
                np.zeros((count, layout.cross_table[1])),
                np.zeros((count, layout.n_sparse, layout.n_slots)),
            ]

    def __iadd__(self, other: Self) -> Self:
        for own, added in zip(
            [self.dense, *self.others], [other.dense, *other.others], strict=True
        ):
            own += added
        return self

    def add(self, block: Block, factors: Floats, amounts: Floats, signed: bool = False) -> None:
        """The pair (k, m) weights the rows by amounts * factors[k] * factors[m]. None of these is
        negative, unless they are `signed`."""
        layout, numbers = self.layout, block.numbers()
        if signed and len(numbers) > FEW_NUMBERS:  # `add_products` would take their roots.
            for (k, m), total in zip(self.pairs.tolist(), self.dense, strict=True):
                total += (numbers * (amounts * factors[k] * factors[m])) @ numbers.T
        else:
            add_products(numbers, factors, amounts, self.pairs, self.dense)
        if not self.others:
            return
        codes = block.codes if self.packing is None else self.packing.codes(block.codes)
        by_row = _by_row(numbers, layout) if layout.n_states else None
        for (k, m), sums, table, sparse in zip(self.pairs.tolist(), *self.others, strict=True):
            weights = amounts * factors[k] * factors[m]
            if by_row is not None:
                kernels.cross(codes, weights, by_row, layout.cross_table[0], sums, table)
            if block.sparse is not None:
                from oddsmith.solver.sparse_kernels import cross

                cross(*block.sparse.arrays, layout.sparse.start, numbers, codes, weights, sparse)

    def matrices(self) -> Floats:
        """(pairs, slots, slots)"""
        if self.layout.n_dense > FEW_NUMBERS:
            self.dense = np.tril(self.dense) + np.tril(self.dense, -1).swapaxes(1, 2)
        if not self.others:
            return self.dense
        layout = self.layout
        sums, table, sparse = self.others
        dense, states = slice(layout.n_dense), layout.states
        out = np.zeros((len(self.dense), layout.n_slots, layout.n_slots))
        out[:, dense, dense] = self.dense
        out[:, states, dense] = sums[:, :, dense]
        out[:, dense, states] = sums[:, :, dense].swapaxes(1, 2)
        among_states = out[:, states, states]
        diagonal = np.arange(layout.n_states)
        among_states[:, diagonal, diagonal] = sums[:, :, 0]
        for first, stop in layout.state_ranges[:-1]:
            start, shape = (
                layout.cross_table[0][first] + stop,
                (stop - first, layout.n_states - stop),
            )
            counts = table[:, start : start + shape[0] * shape[1]].reshape(-1, *shape)
            among_states[:, first:stop, stop:] = counts
            among_states[:, stop:, first:stop] = counts.swapaxes(1, 2)
        out[:, layout.sparse, :] = sparse
        out[:, :, layout.sparse] += sparse.swapaxes(1, 2)
        return out if self.packing is None else self.packing.unpacked(out)


class QuadraticForms:
    """x'Ax for every row x of a block, and each of several symmetric matrices A over the slots."""

    def __init__(self, layout: Layout, matrices: Floats) -> None:
        self.matrices = np.ascontiguousarray(matrices)
        dense, states = slice(layout.n_dense), layout.states
        self.dense = np.zeros((len(matrices), layout.n_dense, layout.padded_dense))
        self.dense[:, :, dense] = matrices[:, dense, dense]
        self.by_state = 2 * matrices[:, states, states]
        self.by_number = np.zeros((len(matrices), layout.n_states, layout.padded_dense))
        self.by_number[:, :, dense] = 2 * matrices[:, states, dense]
        self.by_number[:, :, 0] += np.diagonal(self.by_state, axis1=1, axis2=2) / 2

    def of(self, block: Block, run: slice) -> Floats:
        """(matrices in the run, rows)"""
        layout = block.layout
        numbers = block.numbers()
        out = np.empty((run.stop - run.start, len(block)))
        for form, position in zip(out, range(run.start, run.stop), strict=True):
            partial = numbers.T @ self.dense[position]
            kernels.gather_crossed(
                block.codes, self.by_number[position], self.by_state[position], partial
            )
            np.einsum("ij,ji->i", partial[:, : layout.n_dense], numbers, out=form)
            if block.sparse is not None:
                from oddsmith.solver.sparse_kernels import add_forms

                part = *block.sparse.arrays, layout.sparse.start
                add_forms(*part, numbers, block.codes, self.matrices[position], form)
        return out
