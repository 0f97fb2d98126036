"""Loops over raw columns."""

import numpy as np
from numba import types

from oddsmith.native import Codes, Floats, Indices, kernel, reads, writes

_BY_COLUMN = reads("uint16", 2)


@kernel(reads("float64", 2), reads("float64", 1), writes("float64", 2), regroup=True)
def moments(numbers: Floats, weights: Floats, out: Floats) -> None:
    """Per column, skipping NaN: the weight, the mean, the centred sum of squares, the sum of
    fourth powers about the first value, and the number of NaNs."""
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
def recode(codes: Codes, table: Codes, column: int, out: Codes) -> int:
    """out[:, column] = table[codes]. Returns the largest of those."""
    largest = 0
    for i in range(len(codes)):
        code = table[codes[i]]
        out[i, np.uintp(column)] = code
        largest = code if code > largest else largest
    return largest
