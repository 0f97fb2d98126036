"""The loops that NumPy cannot express without one-hot columns or temporaries.

`codes` is (rows, discrete columns) and numbers the states across all columns.
"""

import numpy as np
from numba import types

from oddsmith.native import LANES, Codes, Floats, Indices, add_lanes, kernel, reads, writes

_CODES, _LABELS = reads("uint16", 2), reads("uint16", 1)
_VECTOR, _MATRIX, _OUT = reads("float64", 1), reads("float64", 2), writes("float64", 2)


@kernel(_CODES, _MATRIX, types.intp, _OUT)
def gather(codes: Codes, weights: Floats, first: int, out: Floats) -> None:
    """out += weights[:, first:] @ one_hot.T"""
    for k in range(len(out)):
        for i in range(len(codes)):
            total = out[k, i]
            for column in range(codes.shape[1]):
                total += weights[k, np.uintp(first + codes[i, column])]
            out[k, i] = total


@kernel(_CODES, _MATRIX, types.intp, _OUT)
def scatter(codes: Codes, values: Floats, first: int, out: Floats) -> None:
    """out[:, first:] += values @ one_hot"""
    for k in range(len(out)):
        for i in range(len(codes)):
            value = values[k, i]
            for column in range(codes.shape[1]):
                out[k, np.uintp(first + codes[i, column])] += value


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


@kernel(_OUT)
def subtract_largest(logits: Floats) -> None:
    """Shift each row's logits so that the largest is 0. The reference's is 0 on the way in."""
    for k in range(1, len(logits)):
        for i in range(logits.shape[1]):
            logits[0, i] = min(logits[0, i], -logits[k, i])
    for k in range(1, len(logits)):
        for i in range(logits.shape[1]):
            logits[k, i] += logits[0, i]


@kernel(_OUT, _OUT)
def normalise(powers: Floats, scratch: Floats) -> None:
    """Turn exp(shifted logits) into probabilities, and leave in scratch[0] the sum of all
    powers but the largest. With that sum, 1 - p keeps its digits when p is close to 1."""
    for i in range(powers.shape[1]):
        scratch[0, i] = 0.0
        scratch[1, i] = 0.0
    for k in range(len(powers)):
        for i in range(powers.shape[1]):
            scratch[0, i] += min(scratch[1, i], powers[k, i])
            scratch[1, i] = max(scratch[1, i], powers[k, i])
    for k in range(len(powers)):
        for i in range(powers.shape[1]):
            powers[k, i] /= 1.0 + scratch[0, i]


@kernel(_MATRIX, _VECTOR, _LABELS, _VECTOR, _OUT)
def residuals(
    probabilities: Floats, rest: Floats, labels: Codes, amounts: Floats, logits: Floats
) -> tuple[float, float]:
    """Overwrite the shifted logits with expected less observed counts. Return how far the
    observed class's logit lies below the largest: the weighted sum, and the worst row."""
    total = worst = 0.0
    for i in range(len(labels)):
        shortfall = -logits[labels[i], i]
        total += amounts[i] * shortfall
        worst = max(worst, shortfall)
    for k in range(1, len(logits)):
        for i in range(len(labels)):
            p, others = probabilities[k, i], rest[i]
            miss = others * p if p > 0.5 else 1.0 - p
            logits[k, i] = amounts[i] * (-miss if labels[i] == k else p)
    return total, worst
