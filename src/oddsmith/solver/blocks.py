"""A few thousand rows of the design: dense numbers, state codes and a sparse part."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from oddsmith.native import Codes, Floats, Indices
from oddsmith.native.instructions import LANES
from oddsmith.solver.dense import Dense
from oddsmith.solver.sparse import Sparse, stacked
from oddsmith.solver.sweep import (
    GIVEN_RESIDUALS,
    GRADIENT,
    LOGITS,
    LOSS,
    PROBABILITIES,
    scratch_shape,
    sweep,
)

BLOCK_CELLS = 262_144  # two megabytes of numbers, which stay in cache while they are worked on
NO_ROWS, NO_LABELS = np.zeros(0), np.zeros(0, np.uint16)
_NOTHING = np.zeros((0, 0))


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
        return min(32_768, max(1024, BLOCK_CELLS // (self.n_dense + 2 * n_classes)))


class Block(Struct, frozen=True):
    layout: Layout
    dense: Dense
    #: The row of `dense` at which this block begins.
    start: int
    codes: Codes
    sparse: Sparse | None
    #: Each row's class and how often it counts. Neither is read in scoring.
    labels: Codes
    amounts: Floats
    offset: Floats | None

    def __len__(self) -> int:
        return len(self.codes)

    def numbers(self) -> Floats:
        """(dense slots, rows)"""
        return self.dense.values(self.start, self.start + len(self.codes))

    def loaded(self) -> Block:
        """For work that reads the numbers more than once."""
        if self.dense.loaded is not None:
            return self
        return replace(self, dense=Dense.of(self.numbers()), start=0)

    def in_place(self) -> tuple[int, int, int, Floats]:
        """For numbers that are one matrix: the address of the block's first, the strides between
        rows and between columns, and the shift that each column still needs."""
        address, down, across = self.dense.matrix
        assert address
        shifts = np.ascontiguousarray(self.dense.recipes[:, 1])
        return address + 8 * self.start * down, down, across, shifts

    def logits(self, weights: Floats, with_offset: bool = True) -> Floats:
        """(classes, rows), shifted so that each row's largest is zero."""
        logits = np.empty((len(weights) + 1, len(self.codes)))
        self._sweep(LOGITS, weights, with_offset, logits)
        return logits

    def widest_gap(self, weights: Floats) -> float:
        """The largest log odds between two classes in any row, without the offset."""
        return self._sweep(LOGITS, weights, False)[1]

    def times(self, vector: Floats) -> Floats:
        """design @ vector"""
        return self.products(vector[None])[0]

    def products(self, vectors: Floats) -> Floats:
        """vectors @ design.T"""
        logits = self.logits(vectors, with_offset=False)
        return logits[1:] - logits[0]

    def residuals(self, vector: Floats) -> Floats:
        """For least squares, where the offset is minus the target."""
        assert self.offset is not None
        return self.times(vector) + self.offset

    def probabilities(self, weights: Floats) -> Floats:
        probabilities = np.empty((len(weights) + 1, len(self.codes)))
        self._sweep(PROBABILITIES, weights, True, probabilities)
        return probabilities

    def loss(self, weights: Floats) -> float:
        return self._sweep(LOSS, weights, True)[0]

    def add_gradient(
        self,
        weights: Floats,
        out: Floats,
        probabilities: Floats = _NOTHING,
        residuals: Floats = _NOTHING,
    ) -> tuple[float, float]:
        """Add the loss's gradient to `out`. Return the loss, and the worst row's shortfall.
        `residuals` takes the expected less the observed counts, without the reference's."""
        if self.sparse is not None and residuals is _NOTHING:
            residuals = np.empty((len(weights), len(self.codes)))
        return self._sweep(GRADIENT, weights, True, probabilities, residuals, out)

    def add_transposed(self, values: Floats, out: Floats) -> None:
        """out += values @ design"""
        self._sweep(GIVEN_RESIDUALS, out, False, _NOTHING, values, out)

    def _sweep(
        self,
        goal: int,
        weights: Floats,
        with_offset: bool,
        results: Floats = _NOTHING,
        residuals: Floats = _NOTHING,
        gradient: Floats = _NOTHING,
    ) -> tuple[float, float]:
        dense, layout, added = self.dense, self.layout, _NOTHING
        if with_offset and self.offset is not None:
            added = np.tile(self.offset, (len(weights), 1))
        if self.sparse is not None:
            from oddsmith.solver import sparse_kernels

            part = *self.sparse.by_entry, layout.sparse.start
            if goal != GIVEN_RESIDUALS:
                added = added if len(added) else np.zeros((len(weights), len(self.codes)))
                sparse_kernels.add_logits(*part, weights, added)
        scratch = np.empty(scratch_shape(layout.n_dense - 1, len(weights) + 1))
        totals = sweep(
            goal, dense.places, dense.recipes, dense.wild, *dense.matrix, self.start,
            self.codes, added, self.labels, self.amounts, weights,
            scratch, results, residuals, gradient,
        )  # fmt: skip
        if self.sparse is not None and goal >= GRADIENT:
            sparse_kernels.add_transposed(*part, residuals, gradient)
        return totals

    def squared(self) -> Block:
        """With every cell of the design squared."""
        sparse = None if self.sparse is None else self.sparse.with_values(np.square)
        return replace(self, dense=Dense.of(self.numbers() ** 2), start=0, sparse=sparse)


def joined(blocks: Sequence[Block]) -> Block:
    first = blocks[0]
    if len(blocks) == 1:
        return first
    sparse = [block.sparse for block in blocks if block.sparse is not None]
    return Block(
        first.layout,
        Dense.of(np.concatenate([block.numbers() for block in blocks], axis=1)),
        0,
        np.concatenate([block.codes for block in blocks]),
        stacked(sparse) if sparse else None,
        np.concatenate([block.labels for block in blocks]),
        np.concatenate([block.amounts for block in blocks]),
        None if first.offset is None else np.concatenate([b.offset for b in blocks]),
    )
