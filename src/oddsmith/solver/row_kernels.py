"""Loops for inference, which compile on their first use."""

from collections.abc import Iterator

import numpy as np
from numba import types
from numpy.typing import NDArray

from oddsmith.native import Codes, Floats, Indices, kernel, reads, writes
from oddsmith.native.instructions import address_of, pointer_to, prefetch, row_of
from oddsmith.solver.blocks import Block

Slots = NDArray[np.int32]

_VECTOR, _MATRIX, _OUT = reads("float64", 1), reads("float64", 2), writes("float64", 2)
_INDICES, _CODES = reads("intp", 1), reads("uint16", 2)
_SPARSE = _INDICES, reads("int32", 1), _VECTOR, types.intp
_NO_SPARSE = np.zeros(0, np.intp), np.zeros(0, np.int32), np.zeros(0)
_ROWS_AHEAD = 4
_TILE_CELLS = 100_000


def _sparse_part(block: Block) -> tuple[Indices, Slots, Floats, int]:
    return *(_NO_SPARSE if block.sparse is None else block.sparse.arrays), block.layout.sparse.start


def add_by_group(block: Block, groups: Indices, factors: Floats, out: Floats) -> None:
    """out[groups[i]] += kron(factors[:, i], row i), unless that group is negative. The block's
    numbers must be one matrix."""
    _add_by_group(*block.in_place(), block.codes, *_sparse_part(block), groups, factors, out)


@kernel(*[types.intp] * 3, _VECTOR, _CODES, *_SPARSE, _INDICES, _MATRIX, _OUT, regroup=True)
def _add_by_group(
    address: int,
    down: int,
    across: int,
    shifts: Floats,
    codes: Codes,
    starts: Indices,
    slots: Slots,
    values: Floats,
    first: int,
    groups: Indices,
    factors: Floats,
    out: Floats,
) -> None:
    n_numbers, width = len(shifts), out.shape[1] // len(factors)
    shift = row_of(shifts, 0, 0)
    for i in range(len(groups)):
        if groups[i] < 0:
            continue
        if i + _ROWS_AHEAD < len(groups):  # Groups come in any order, and outgrow the cache.
            coming = address_of(row_of(out, groups[i + _ROWS_AHEAD], 0))
            for byte in range(0, 8 * (n_numbers + 8), 64):
                prefetch(coming + byte)
        numbers = pointer_to(address + 8 * i * down, np.float64)
        for k in range(len(factors)):
            factor, sums = factors[k, i], row_of(out, groups[i], k * width)
            sums[0] += factor
            if across == 1:
                for j in range(n_numbers):
                    sums[j + 1] += factor * (numbers[j] + shift[j])
            else:
                for j in range(n_numbers):
                    sums[j + 1] += factor * (numbers[j * across] + shift[j])
            for column in range(codes.shape[1]):
                sums[1 + n_numbers + codes[i, column]] += factor
            if len(starts):
                for entry in range(starts[i], starts[i + 1]):
                    sums[first + slots[entry]] += factor * values[entry]


def _tiles(n_rows: int, width: int) -> Iterator[slice]:
    size = max(16, _TILE_CELLS // width)
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def swapped_sums(
    block: Block,
    probabilities: Floats,
    undoing: Floats,
    owners: Indices,
    powers: Floats,
    with_slopes: bool,
) -> tuple[Floats, Floats]:
    """Sums over the rows, had each of some effects stood in for that of one discrete column.

    `undoing` is (states, classes): exp of minus each state's effect. `powers` is (classes,
    effects): exp of those that stand in. `owners` has the column of each. Gives the sums of the
    probabilities, (classes, effects), and of p_k * p_m * row, (slots, pairs * effects).
    """
    classes, n_effects = powers.shape
    width = n_effects * classes * (classes - 1) // 2 if with_slopes else 0
    means, slopes = np.zeros(powers.shape), np.zeros((block.layout.n_slots, width))
    scratch, rest = np.empty((classes + 1, n_effects)), np.empty(block.codes.shape[1])
    numbers, products = block.numbers(), np.zeros((0, width))
    for rows in _tiles(len(block), max(width, 1)):
        if len(products) != rows.stop - rows.start:
            products = np.empty((rows.stop - rows.start, width))
        _swap(
            rows.start, len(numbers), block.codes, *_sparse_part(block), block.amounts,
            probabilities, undoing, owners, powers, rest, scratch, products, means, slopes,
        )  # fmt: skip
        slopes[: len(numbers)] += numbers[:, rows] @ products
    return means, slopes


@kernel(
    *(types.intp, types.intp, _CODES, *_SPARSE, _VECTOR, _MATRIX, _MATRIX, _INDICES, _MATRIX),
    *(writes("float64", 1), _OUT, _OUT, _OUT, _OUT),
    regroup=True,
)
def _swap(
    top: int,
    n_dense: int,
    codes: Codes,
    starts: Indices,
    slots: Slots,
    values: Floats,
    first: int,
    amounts: Floats,
    probabilities: Floats,
    undoing: Floats,
    owners: Indices,
    powers: Floats,
    rest: Floats,
    scratch: Floats,
    products: Floats,
    means: Floats,
    slopes: Floats,
) -> None:
    """The innermost loops run over the effects, so they vectorise, and none takes an exp."""
    (classes, n_effects), width = powers.shape, products.shape[1]
    scale, owner, others = row_of(scratch, classes, 0), row_of(owners, 0, 0), row_of(rest, 0, 0)
    for row in range(len(products)):
        i, out = top + row, row_of(products, row, 0)
        amount = amounts[i]
        for n in range(n_effects):
            scale[n] = 0.0
        for k in range(classes):
            for column in range(codes.shape[1]):
                others[column] = probabilities[k, i] * undoing[codes[i, column], k]
            own, power = row_of(scratch, k, 0), row_of(powers, k, 0)
            for n in range(n_effects):
                own[n] = others[owner[n]]
            for n in range(n_effects):
                own[n] *= power[n]
                scale[n] += own[n]
        for n in range(n_effects):
            scale[n] = 1.0 / scale[n]
        for k in range(classes):
            own, mean = row_of(scratch, k, 0), row_of(means, k, 0)
            for n in range(n_effects):
                own[n] *= scale[n]
                mean[n] += amount * own[n]
        if not width:
            continue
        pair = 0
        for k in range(classes):
            for m in range(k + 1, classes):
                a, b = row_of(scratch, k, 0), row_of(scratch, m, 0)
                product = row_of(products, row, pair * n_effects)
                for n in range(n_effects):
                    product[n] = amount * a[n] * b[n]
                pair += 1
        for column in range(codes.shape[1]):
            sums = row_of(slopes, n_dense + codes[i, column], 0)
            for n in range(width):
                sums[n] += out[n]
        if len(starts):
            for entry in range(starts[i], starts[i + 1]):
                sums, value = row_of(slopes, first + slots[entry], 0), values[entry]
                for n in range(width):
                    sums[n] += value * out[n]
