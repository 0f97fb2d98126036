"""A few thousand rows of the design: dense numbers, state codes and a sparse part."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec import Struct

from oddsmith.native import LANES, Codes, Floats, Indices
from oddsmith.solver import kernels

BLOCK_CELLS = 131_072  # one megabyte of numbers, which stays in cache while it is worked on


class Layout:
    """The slots in order: the constant and the numbers, each column's states, the sparse part."""

    def __init__(self, n_dense: int, state_counts: Sequence[int] = (), n_sparse: int = 0) -> None:
        self.n_dense = n_dense
        self.state_counts = tuple(state_counts)
        self.n_states = sum(state_counts)
        self.n_sparse = n_sparse
        self.n_slots = n_dense + self.n_states + n_sparse
        self.states = slice(n_dense, n_dense + self.n_states)
        self.sparse = slice(self.states.stop, self.n_slots)
        self.padded_dense = -(-n_dense // LANES) * LANES

    @cached_property
    def state_ranges(self) -> list[tuple[int, int]]:
        return list(pairwise(np.cumsum([0, *self.state_counts]).tolist()))

    @cached_property
    def cross_table(self) -> tuple[Indices, int]:
        """Where each state's row begins in a table of its counts with the states of later
        columns, less the first of those states; and that table's size."""
        starts, size = np.zeros(self.n_states, np.intp), 0
        for first, stop in self.state_ranges:
            width = self.n_states - stop
            starts[first:stop] = size + width * np.arange(stop - first) - stop
            size += width * (stop - first)
        return starts, size

    def block_rows(self, n_classes: int) -> int:
        return min(16_384, max(1024, BLOCK_CELLS // (self.n_dense + 2 * n_classes)))


class Dense(Struct, frozen=True):
    """The constant and the centred numbers, as an array of (slots, rows)."""

    values: Floats

    def centred(self) -> Floats:
        return self.values

    def times(self, weights: Floats, out: Floats) -> None:
        np.dot(weights, self.values, out=out)

    def transposed_times(self, values: Floats) -> Floats:
        return np.dot(values, self.values.T)


class DenseView(Dense, frozen=True):
    """The user's own matrix, (numbers, rows) in any order. The small results are centred."""

    origins: Floats

    def centred(self) -> Floats:
        order: Any = "C" if self.values.strides[1] == self.values.itemsize else "F"
        out = np.empty((len(self.values) + 1, self.values.shape[1]), order=order)
        out[0] = 1.0
        np.subtract(self.values, self.origins[:, None], out=out[1:])
        return out

    def times(self, weights: Floats, out: Floats) -> None:
        np.matmul(weights[:, 1:], self.values, out=out)
        out += (weights[:, 0] - weights[:, 1:] @ self.origins)[:, None]

    def transposed_times(self, values: Floats) -> Floats:
        totals = values.sum(axis=1, keepdims=True)
        return np.concatenate([totals, values @ self.values.T - totals * self.origins], axis=1)


class Block(Struct, frozen=True):
    layout: Layout
    dense: Dense
    codes: Codes
    #: A SciPy CSR array, or None where the layout has no sparse part.
    sparse: Any
    #: Each row's class and how often it counts. Neither is read in scoring.
    labels: Codes
    amounts: Floats
    offset: Floats | None

    def __len__(self) -> int:
        return len(self.codes)

    def logits(self, weights: Floats, with_offset: bool = True) -> Floats:
        """(classes, rows); the first row is the reference class's, and is zero."""
        layout = self.layout
        logits = np.empty((len(weights) + 1, len(self.codes)))
        logits[0] = 0.0
        modelled = logits[1:]
        self.dense.times(weights[:, : layout.n_dense], modelled)
        if layout.n_states:
            kernels.gather(self.codes, weights, layout.n_dense, modelled)
        if layout.n_sparse:
            modelled += (self.sparse @ weights[:, layout.sparse].T).T
        if with_offset and self.offset is not None:
            modelled += self.offset
        return logits

    def add_transposed(self, values: Floats, out: Floats) -> None:
        """out += values @ design"""
        layout = self.layout
        out[:, : layout.n_dense] += self.dense.transposed_times(values)
        if layout.n_states:
            kernels.scatter(self.codes, values, layout.n_dense, out)
        if layout.n_sparse:
            out[:, layout.sparse] += (self.sparse.T @ values.T).T

    def as_sparse(self) -> Any:
        """Every slot as one CSR array, for the products that involve the sparse part."""
        from scipy import sparse

        n_rows, n_columns = self.codes.shape
        states = sparse.csr_array(
            (np.ones(self.codes.size), self.codes.ravel(), np.arange(n_rows + 1) * n_columns),
            shape=(n_rows, self.layout.n_states),
        )
        numbers = sparse.csr_array(self.dense.centred().T)
        return sparse.hstack([numbers, states, self.sparse], format="csr")


def joined(blocks: Sequence[Block]) -> Block:
    first = blocks[0]
    if len(blocks) == 1:
        return first
    stacked = None
    if first.sparse is not None:
        from scipy import sparse

        stacked = sparse.vstack([block.sparse for block in blocks], format="csr")
    return Block(
        first.layout,
        Dense(np.concatenate([block.dense.centred() for block in blocks], axis=1)),
        np.concatenate([block.codes for block in blocks]),
        stacked,
        np.concatenate([block.labels for block in blocks]),
        np.concatenate([block.amounts for block in blocks]),
        None if first.offset is None else np.concatenate([b.offset for b in blocks]),  # type: ignore[misc]
    )
