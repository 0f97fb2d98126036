"""All the rows of a fit, as the solver sees them: something to take sums over."""

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import numpy as np
from msgspec import Struct

from oddsmith.native import Codes, Floats, Indices
from oddsmith.partitions import Partitioned, Partitions, split
from oddsmith.solver import kernels
from oddsmith.solver.blocks import Block, Layout, joined
from oddsmith.solver.sparse import Sparse

SMALLEST_SAMPLE, LARGEST_SAMPLE = 10_000, 500_000
ROWS_PER_COEFFICIENT = 60
_MANY_NUMBERS = 200


class Part(Protocol):
    """One partition. Its codes and outcomes are held; its numbers are fetched as blocks are."""

    first_row: int
    codes: Codes
    labels: Codes
    amounts: Floats
    #: Of the inputs; interactions add theirs block by block.
    sparse: Sparse | None

    def __iter__(self) -> Iterator[Block]: ...

    def take(self, rows: Indices, amounts: Floats) -> Block: ...


class Design(Struct, frozen=True):
    layout: Layout
    #: Any iterables of blocks; `class_counts` and `subsample` need them to be `Part`s.
    parts: Partitioned[Any]
    n_rows: int
    class_totals: Floats
    #: The mean number of entries that a row has in the sparse part.
    sparse_width: float = 0.0

    @property
    def n_classes(self) -> int:
        return len(self.class_totals)

    @property
    def total(self) -> float:
        return sum(self.class_totals.tolist())

    def sum[Result](
        self,
        function: Callable[[Iterable[Block]], Result],
        combine: Callable[[Result, Result], Result] = operator.iadd,
    ) -> Result:
        return self.parts.reduce(function, combine)


def class_counts(design: Design, weighted: bool = True) -> Floats:
    """(classes, states): the weight, or the number, of the rows that have both."""
    shape = design.n_classes, design.layout.n_states

    def count(part: Part) -> Floats:
        counts = np.zeros(shape)
        amounts = part.amounts if weighted else np.ones(len(part.amounts))
        kernels.scatter_by_class(part.codes, part.labels, amounts, counts)
        return counts

    return design.parts.reduce(count) if shape[1] else np.zeros(shape)


def sparse_counts(design: Design) -> Floats:
    """(2, classes, sparse slots): the number of rows with a positive value, and a negative one."""
    shape = 2, design.n_classes, design.layout.n_sparse

    def count(part: Part) -> Floats:
        counts = np.zeros(shape)
        if part.sparse is not None:
            from oddsmith.solver.sparse_kernels import count_signs

            count_signs(*part.sparse.by_entry, part.labels, counts)
        return counts

    return design.parts.reduce(count) if design.sparse_width else np.zeros(shape)


def sample_size(design: Design, n_coefficients: int) -> int | None:
    """How many rows to start from, or None if that would save little."""
    n_rows, share = design.n_rows, min(design.n_rows // 50, LARGEST_SAMPLE)
    size = max(SMALLEST_SAMPLE, ROWS_PER_COEFFICIENT * n_coefficients, share)
    if design.layout.n_dense > _MANY_NUMBERS and 8 * size > n_rows:
        # Here a Hessian costs tens of gradients, so a rough one and more passes are quicker.
        size = max(SMALLEST_SAMPLE // 2, 10 * n_coefficients, n_rows // 10)
    return size if 4 * size <= n_rows else None


def subsample(
    design: Design, size: int, counts: Floats, listed: Floats, emphasis: Floats | None
) -> Design:
    """About `size` rows drawn from everywhere, weighted to stand for all of them.

    Rare classes, and each class within each state, get extra draws. So do the rows that carry
    a dense slot's variance, where `emphasis` holds one over that slot's sum of squares, and
    those of the sparse slots, where `listed` holds how many rows have each.
    """
    totals = design.class_totals
    by_class = size * np.maximum(1 / design.total, 0.5 / (len(totals) * totals))
    # Where a class is scarce in a state, a handful of rows can hold all of its curvature.
    scarce = counts.min(axis=0) < 10 * design.total / design.n_rows
    wanted = np.maximum(ROWS_PER_COEFFICIENT / 2, scarce * min(1000, size / (1 + scarce.sum())))
    by_state = wanted / np.where(counts > 0, counts, np.inf)

    by_slot = np.maximum(ROWS_PER_COEFFICIENT / np.maximum(listed, 1) - size / design.n_rows, 0)

    def draw(part: Part) -> list[Block]:
        chances = by_class.take(part.labels)
        kernels.gather_by_class(part.codes, part.labels, by_state, chances)
        if emphasis is not None:
            slots = np.flatnonzero(emphasis)
            shares = [emphasis[slots] @ block.numbers()[slots] ** 2 for block in part]
            chances += ROWS_PER_COEFFICIENT * np.concatenate(shares)
        chances *= part.amounts
        if part.sparse is not None:
            from oddsmith.solver.sparse_kernels import add_logits

            holders, own, _, top = part.sparse.by_entry
            add_logits(holders, own, np.ones(len(own)), top, 0, by_slot[None], chances[None])
        lots = np.random.default_rng(part.first_row).random(len(chances))
        rows = np.flatnonzero(lots < chances)
        amounts = part.amounts[rows] / np.minimum(chances[rows], 1)
        return [part.take(rows, amounts)] if len(rows) else []

    drawn = design.parts.reduce(draw)
    parts = regrouped(drawn, design.n_classes)
    return Design(design.layout, parts, sum(map(len, drawn)), totals, design.sparse_width)


def regrouped(drawn: list[Block], n_classes: int) -> Partitions[list[Block]]:
    """Small blocks joined into whole ones."""
    n_blocks = -(-sum(map(len, drawn)) // drawn[0].layout.block_rows(n_classes))
    groups = split(len(drawn), n_blocks + n_blocks % 2)
    blocks = [joined(drawn[group.start : group.stop]) for group in groups]
    runs = split(len(blocks), min(len(blocks), 16))
    return Partitions([blocks[run.start : run.stop] for run in runs])


def movement(design: Design, step: Floats) -> float:
    """The largest change that a step in the weights makes to any log odds."""

    def largest(blocks: Iterable[Block]) -> float:
        return max([block.widest_gap(step) for block in blocks])

    return design.sum(largest, max)
