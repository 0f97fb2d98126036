"""Sums by state and by pair of states, which NumPy cannot take without one-hot columns.

`codes` is (rows, discrete columns) and numbers the states across all columns.
"""

import numpy as np

from oddsmith.native import Codes, Floats, Indices, kernel, reads, writes
from oddsmith.native.instructions import LANES, add_lanes

_CODES, _LABELS = reads("uint16", 2), reads("uint16", 1)
_VECTOR, _MATRIX, _OUT = reads("float64", 1), reads("float64", 2), writes("float64", 2)


@kernel(_CODES, _LABELS, _MATRIX, writes("float64", 1))
def gather_by_class(codes: Codes, labels: Codes, table: Floats, out: Floats) -> None:
    """out[i] += the entries of table[labels[i]] for the states of row i"""
    for i in range(len(codes)):
        label, total = labels[i], out[i]
        for column in range(codes.shape[1]):
            total += table[label, codes[i, column]]
        out[i] = total


@kernel(_CODES, _LABELS, _VECTOR, _OUT)
def scatter_by_class(codes: Codes, labels: Codes, amounts: Floats, out: Floats) -> None:
    """out[class, state] += the amounts of the rows that have both"""
    for i in range(len(codes)):
        label, amount = labels[i], amounts[i]
        for column in range(codes.shape[1]):
            out[label, codes[i, column]] += amount


@kernel(_CODES, _VECTOR, _MATRIX, reads("intp", 1), _OUT, writes("float64", 1))
def cross(
    codes: Codes, weights: Floats, numbers: Floats, starts: Indices, sums: Floats, table: Floats
) -> None:
    """Weighted sums of `numbers` by state, and weighted counts of pairs of states.

    `numbers` is (rows, a multiple of LANES). States a and b of an earlier and a later
    column are counted at table[starts[a] + b].
    """
    width = numbers.shape[1]
    for i in range(len(codes)):
        weight = weights[i]
        for column in range(codes.shape[1]):
            state = codes[i, column]
            for lane in range(0, width, LANES):
                add_lanes(sums, state * width + lane, numbers, i * width + lane, weight)
            start = starts[state]
            for later in range(column + 1, codes.shape[1]):
                table[np.uintp(start + codes[i, np.uintp(later)])] += weight


@kernel(_CODES, _MATRIX, _MATRIX, _OUT)
def gather_crossed(codes: Codes, by_number: Floats, by_state: Floats, out: Floats) -> None:
    """The adjoint of `cross`: out[i] += by_number[a] for each state a of row i, and
    out[i, 0] += by_state[a, b] for each pair of its states, an earlier and a later one."""
    width = out.shape[1]
    for i in range(len(codes)):
        total = 0.0
        for column in range(codes.shape[1]):
            state = codes[i, column]
            for lane in range(0, width, LANES):
                add_lanes(out, i * width + lane, by_number, state * width + lane, 1.0)
            part = 0.0
            for later in range(column + 1, codes.shape[1]):
                part += by_state[state, codes[i, np.uintp(later)]]
            total += part
        out[i, 0] += total
