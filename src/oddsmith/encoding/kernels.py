"""Loops over raw columns."""

import numpy as np
from numba import types

from oddsmith.native import Codes, Floats, Indices, kernel, pointer_to, reads, writes

_TILE = 128
_BY_COLUMN = reads("uint16", 2)


@kernel(reads("intp", 2), reads("float64", 2), types.intp, writes("float64", 2), writes("intp", 1))
def load(places: Indices, recipes: Floats, start: int, out: Floats, nulls: Indices) -> None:
    """Fill each row of `out` from a column, wherever that lies in memory.

    A place is the column's address, its stride in items, and its position in READ_IN_PLACE.
    A recipe is (factor, shift, null): a cell becomes factor * cell + shift, or null if NaN.
    The NaNs of each column are added to `nulls`.
    """
    n_rows = out.shape[1]
    # Rows of a row-major matrix are taken a few at a time, so that each is fetched once.
    tile = n_rows if len(places) == 0 or places[-1, 1] == 1 else _TILE
    for first in range(0, n_rows, max(tile, 1)):
        count = min(tile, n_rows - first)
        for j in range(len(places)):
            address, stride, kind = places[j, 0], places[j, 1], places[j, 2]
            factor, shift, null = recipes[j, 0], recipes[j, 1], recipes[j, 2]
            skipped = (start + first) * stride
            target = pointer_to(out.ctypes.data + 8 * (j * n_rows + first), np.float64)
            doubles = pointer_to(address + 8 * skipped, np.float64)
            singles = pointer_to(address + 4 * skipped, np.float32)
            longs = pointer_to(address + 8 * skipped, np.int64)
            ints = pointer_to(address + 4 * skipped, np.int32)
            seen = 0
            for i in range(count):
                if kind == 0:
                    cell = doubles[i * stride]
                elif kind == 1:
                    cell = np.float64(singles[i * stride])
                elif kind == 2:
                    cell = np.float64(longs[i * stride])
                else:
                    cell = np.float64(ints[i * stride])
                target[i] = factor * cell + shift if cell == cell else null
                seen += cell != cell
            nulls[j] += seen


@kernel(reads("float64", 2), reads("float64", 1), writes("float64", 2), regroup=True)
def moments(numbers: Floats, weights: Floats, out: Floats) -> None:
    """Per column, skipping NaN: the weight, the mean, the centred sums of squares and of fourth
    powers, and the number of NaNs."""
    for j in range(len(numbers)):
        # Sums are taken from a value of the column, so a constant's are exactly zero.
        pivot = 0.0
        for i in range(len(weights)):
            if numbers[j, i] == numbers[j, i]:
                pivot = numbers[j, i]
                break
        total = first = second = fourth = nulls = 0.0
        for i in range(len(weights)):
            present = numbers[j, i] == numbers[j, i]
            gap = numbers[j, i] - pivot if present else 0.0
            weight = weights[i]
            total += weight if present else 0.0
            nulls += 0.0 if present else 1.0
            first += weight * gap
            second += weight * gap * gap
            fourth += weight * gap * gap * gap * gap
        shift = first / total if total > 0 else 0.0
        out[0, j], out[1, j], out[2, j] = total, pivot + shift, second - shift * first
        out[3, j], out[4, j] = fourth, nulls


@kernel(_BY_COLUMN, reads("intp", 1), reads("float64", 1), writes("float64", 1))
def tally(codes: Codes, starts: Indices, weights: Floats, out: Floats) -> None:
    """Add each row's weight to out[starts[column] + code], for (columns, rows) of codes."""
    for i in range(len(weights)):
        weight = weights[i]
        for column in range(len(codes)):
            out[np.uintp(starts[column] + codes[column, i])] += weight


@kernel(reads("uint16", 1), reads("uint16", 1), types.intp, writes("uint16", 2))
def recode(codes: Codes, table: Codes, column: int, out: Codes) -> None:
    """out[:, column] = table[codes]"""
    for i in range(len(codes)):
        out[i, np.uintp(column)] = table[codes[i]]
