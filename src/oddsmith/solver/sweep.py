"""The pass over a block, in one call that never takes the GIL.

Rows are taken a tile at a time, so memory is read once and the rest happens in cache: numbers,
logits, probabilities, residuals, gradient. Each `goal` stops at the stage that it needs.
"""

import numpy as np
from numba import types

from oddsmith.native import Codes, Floats, Indices, kernel, reads, writes
from oddsmith.native.blas import PLAIN, TRANSPOSED, gemm, gemv
from oddsmith.native.elementary import exp, log1p
from oddsmith.native.instructions import address_of, larger, pointer_to
from oddsmith.solver.dense import load

LOGITS, PROBABILITIES, GRADIENT, GIVEN_RESIDUALS = range(4)
SPARE_ROWS = 3

_MATRIX, _OUT = reads("float64", 2), writes("float64", 2)


@kernel(
    types.intp,
    reads("intp", 2),
    _MATRIX,
    writes("intp", 1),
    *[types.intp] * 4,
    reads("uint16", 2),
    _MATRIX,
    reads("uint16", 1),
    reads("float64", 1),
    _MATRIX,
    *[_OUT] * 4,
    regroup=True,
)
def sweep(
    goal: int,
    places: Indices,
    recipes: Floats,
    wild: Indices,
    matrix: int,
    down: int,
    across: int,
    start: int,
    codes: Codes,
    added: Floats,
    labels: Codes,
    amounts: Floats,
    weights: Floats,
    scratch: Floats,
    results: Floats,
    residuals: Floats,
    gradient: Floats,
) -> tuple[float, float]:
    """The first arguments after `goal` are a `Dense`, read from its row `start`.

    `added` is (classes - 1, rows) to add to the logits. `scratch` is (numbers + 2 * classes +
    SPARE_ROWS, rows in a tile). `results` takes the logits, shifted so that each row's largest
    is 0, or the probabilities. `residuals` takes, or for GIVEN_RESIDUALS gives, expected less
    observed counts; their product with the design is added to `gradient`. Each of `added`,
    `results` and `residuals` may have no rows.

    Returns the loss, and how far the worst row's observed class lies below its likeliest, in
    logits. For LOGITS it is the widest gap between any two classes instead.
    """
    n_numbers, n_columns, n_slots = len(recipes), codes.shape[1], weights.shape[1]
    modelled, tile = len(weights), scratch.shape[1]
    row = 8 * tile
    logits_at = address_of(scratch) + n_numbers * row
    powers_at = logits_at + (modelled + 1) * row
    spare_at = powers_at + (modelled + 1) * row
    top, odds = pointer_to(spare_at, np.float64), pointer_to(spare_at + row, np.float64)
    likeliest = pointer_to(spare_at + 2 * row, np.float64)
    loss = worst = 0.0

    for first in range(0, len(codes), tile):
        count = len(codes) - first if len(codes) - first < tile else tile
        states = pointer_to(address_of(codes) + 2 * first * n_columns, np.uint16)
        numbers, leading = matrix + 8 * (start + first) * down, down * across
        if not matrix:
            numbers, leading = address_of(scratch), count
            load(places, recipes, start + first, count, numbers, wild)
        by_row = down > 1
        height, width = (n_numbers, count) if by_row else (count, n_numbers)
        forward, backward = (TRANSPOSED, PLAIN) if by_row else (PLAIN, TRANSPOSED)

        if goal != GIVEN_RESIDUALS:
            for k in range(modelled + 1):
                logits, constant = pointer_to(logits_at + k * row, np.float64), 0.0
                if k:
                    constant = weights[k - 1, 0]
                    for j in range(n_numbers if matrix else 0):
                        constant += weights[k - 1, j + 1] * recipes[j, 1]
                for i in range(count):
                    logits[i] = constant
                if k and len(added):
                    extra = pointer_to(
                        address_of(added) + 8 * ((k - 1) * len(codes) + first), np.float64
                    )
                    for i in range(count):
                        logits[i] += extra[i]
                if k and n_columns:
                    effects = pointer_to(
                        address_of(weights) + 8 * ((k - 1) * n_slots + 1 + n_numbers), np.float64
                    )
                    for i in range(count):
                        total = logits[i]
                        for column in range(n_columns):
                            total += effects[states[i * n_columns + column]]
                        logits[i] = total
            slopes, target = address_of(weights) + 8, logits_at + row
            if modelled == 1 and n_numbers:
                gemv((forward, height, width, 1.0, numbers, leading, slopes, 1, 1.0, target, 1))
            elif n_numbers:
                gemm(
                    (
                        forward,
                        PLAIN,
                        count,
                        modelled,
                        n_numbers,
                        1.0,
                        numbers,
                        leading,
                        slopes,
                        n_slots,
                        1.0,
                        target,
                        tile,
                    )
                )

            for i in range(count):
                top[i] = odds[i] = likeliest[i] = 0.0
            for k in range(1, modelled + 1):
                logits = pointer_to(logits_at + k * row, np.float64)
                for i in range(count):
                    top[i] = larger(top[i], logits[i])
            # The odds against the likeliest class sum every power but one, so that 1 - p keeps
            # its digits when p is close to 1.
            for k in range(modelled + 1):
                logits = pointer_to(logits_at + k * row, np.float64)
                powers = pointer_to(powers_at + k * row, np.float64)
                if goal == LOGITS:
                    for i in range(count):
                        powers[i] = logits[i] - top[i]
                        worst = larger(worst, top[i] - logits[i])
                else:
                    for i in range(count):
                        power, best = exp(logits[i] - top[i]), likeliest[i]
                        powers[i] = power
                        odds[i] += best if best < power else power
                        likeliest[i] = power if best < power else best
            if goal != LOGITS:
                for i in range(count):
                    likeliest[i] = 1.0 / (1.0 + odds[i])
            for k in range(len(results)):
                powers = pointer_to(powers_at + k * row, np.float64)
                out = pointer_to(address_of(results) + 8 * (k * len(codes) + first), np.float64)
                for i in range(count):
                    out[i] = powers[i] * (1.0 if goal == LOGITS else likeliest[i])
        if goal < GRADIENT:
            continue

        observed = pointer_to(address_of(labels) + 2 * first, np.uint16)
        cases = pointer_to(address_of(amounts) + 8 * first, np.float64)
        if goal == GRADIENT:
            for i in range(count):
                loss += cases[i] * log1p(odds[i])
        for k in range(modelled + 1):
            logits = pointer_to(logits_at + k * row, np.float64)
            powers = pointer_to(powers_at + k * row, np.float64)
            if goal == GRADIENT:  # The residuals take the place of the logits.
                for i in range(count):
                    p, against, amount = powers[i] * likeliest[i], odds[i], cases[i]
                    gap, is_own = top[i] - logits[i], observed[i] == k
                    shortfall = gap if is_own else 0.0
                    loss += amount * shortfall
                    worst = larger(worst, shortfall)
                    miss = against * p if p > 0.5 else 1.0 - p
                    logits[i] = amount * (-miss if is_own else p)
            if k == 0:
                continue
            if len(residuals):
                kept = pointer_to(
                    address_of(residuals) + 8 * ((k - 1) * len(codes) + first), np.float64
                )
                source, copy = (logits, kept) if goal == GRADIENT else (kept, logits)
                for i in range(count):
                    copy[i] = source[i]
            total = 0.0
            for i in range(count):
                total += logits[i]
            sums = pointer_to(address_of(gradient) + 8 * (k - 1) * n_slots, np.float64)
            sums[0] += total
            for j in range(n_numbers if matrix else 0):
                sums[j + 1] += total * recipes[j, 1]
            for i in range(count if n_columns else 0):
                residual = logits[i]
                for column in range(n_columns):
                    sums[1 + n_numbers + states[i * n_columns + column]] += residual
        source_at, target = logits_at + row, address_of(gradient) + 8
        if modelled == 1 and n_numbers:
            gemv((backward, height, width, 1.0, numbers, leading, source_at, 1, 1.0, target, 1))
        elif n_numbers:
            gemm(
                (
                    backward,
                    PLAIN,
                    n_numbers,
                    modelled,
                    count,
                    1.0,
                    numbers,
                    leading,
                    source_at,
                    tile,
                    1.0,
                    target,
                    n_slots,
                )
            )
    return loss, worst
