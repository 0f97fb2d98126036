"""Products with the sparse part. Most fits have none, so these compile on their first use.

The first arguments are a `Sparse`, by entry or as its arrays. `first` is where its slots begin
among all.
"""

import numpy as np
from numba import types
from numpy.typing import NDArray

from oddsmith.native import Codes, Floats, Indices, kernel, reads, writes
from oddsmith.native.instructions import row_of

Slots = NDArray[np.int32]

_VECTOR, _MATRIX, _OUT = reads("float64", 1), reads("float64", 2), writes("float64", 2)
_SPARSE = reads("intp", 1), reads("int32", 1), _VECTOR, types.intp
_BY_ENTRY = reads("int32", 1), reads("int32", 1), _VECTOR, types.intp, types.intp
_OTHERS = _MATRIX, reads("uint16", 2)


@kernel(*_BY_ENTRY, _MATRIX, _OUT)
def add_logits(
    rows: Slots, slots: Slots, values: Floats, top: int, first: int, weights: Floats, out: Floats
) -> None:
    """out += weights @ part.T"""
    for k in range(len(weights)):
        effects, logits = row_of(weights, k, first), row_of(out, k, -top)
        for entry in range(len(rows)):
            logits[rows[entry]] += values[entry] * effects[slots[entry]]


@kernel(*_BY_ENTRY, _MATRIX, _OUT)
def add_transposed(
    rows: Slots, slots: Slots, values: Floats, top: int, first: int, residuals: Floats, out: Floats
) -> None:
    """out += residuals @ part"""
    for k in range(len(residuals)):
        own, sums = row_of(residuals, k, -top), row_of(out, k, first)
        for entry in range(len(rows)):
            sums[slots[entry]] += values[entry] * own[rows[entry]]


@kernel(*_BY_ENTRY[:-1], reads("uint16", 1), writes("float64", 3))
def count_signs(
    rows: Slots, slots: Slots, values: Floats, top: int, labels: Codes, out: Floats
) -> None:
    """Count the entries that are not zero in out[is negative, class, slot]."""
    for entry in range(len(rows)):
        value, label = values[entry], labels[np.uintp(rows[entry] - top)]
        out[np.uintp(value < 0), label, np.uintp(slots[entry])] += value != 0


@kernel(*_SPARSE, *_OTHERS, _VECTOR, _OUT)
def cross(
    starts: Indices,
    slots: Slots,
    values: Floats,
    first: int,
    numbers: Floats,
    codes: Codes,
    weights: Floats,
    out: Floats,
) -> None:
    """Add to (sparse slots, all slots) their weighted products. Among themselves each pair of
    entries is added on one side and each square by half: the transpose holds the rest."""
    n_dense = len(numbers)
    for i in range(len(starts) - 1):
        for entry in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            slot, factor = np.uintp(slots[entry]), weights[i] * values[entry]
            for j in range(n_dense):
                out[slot, j] += factor * numbers[j, i]
            for column in range(codes.shape[1]):
                out[slot, np.uintp(n_dense + codes[i, column])] += factor
            for other in range(np.uintp(starts[i]), entry):
                out[slot, np.uintp(first + slots[other])] += factor * values[other]
            out[slot, np.uintp(first + slots[entry])] += 0.5 * factor * values[entry]


@kernel(*_SPARSE, *_OTHERS, _MATRIX, writes("float64", 1))
def add_forms(
    starts: Indices,
    slots: Slots,
    values: Floats,
    first: int,
    numbers: Floats,
    codes: Codes,
    matrix: Floats,
    out: Floats,
) -> None:
    """The adjoint of `cross`: add the terms of each row's x'Ax that involve a sparse slot."""
    n_dense = len(numbers)
    for i in range(len(starts) - 1):
        for entry in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            slot = np.uintp(first + slots[entry])
            total = 0.5 * matrix[slot, slot] * values[entry]
            for j in range(n_dense):
                total += matrix[slot, j] * numbers[j, i]
            for column in range(codes.shape[1]):
                total += matrix[slot, np.uintp(n_dense + codes[i, column])]
            for other in range(np.uintp(starts[i]), entry):
                total += matrix[slot, np.uintp(first + slots[other])] * values[other]
            out[i] += 2 * values[entry] * total


@kernel(
    *_SPARSE[:3], reads("int32", 1), writes("intp", 1), writes("int32", 1), writes("float64", 1)
)
def keep_slots(
    starts: Indices,
    slots: Slots,
    values: Floats,
    renumbered: Slots,
    new_starts: Indices,
    new_slots: Slots,
    new_values: Floats,
) -> None:
    """There is no branch to mispredict, so the results need a spare place."""
    count = np.uintp(0)
    for i in range(len(starts) - 1):
        for entry in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            slot = renumbered[np.uintp(slots[entry])]
            new_slots[count], new_values[count] = slot, values[entry]
            count += np.uintp(slot >= 0)
        new_starts[i + 1] = count
