"""The pass over a block, in one call that never takes the GIL.

Rows are taken a tile at a time, so memory is read once and the rest happens in cache: numbers,
logits, probabilities, residuals, gradient. Each `goal` stops at the stage that it needs.
"""

from functools import cache

from numba import types

from oddsmith.native import Codes, Floats, Indices, kernel, reads, step, writes
from oddsmith.native.blas import PLAIN, TRANSPOSED, gemm, gemv
from oddsmith.native.elementary import exp, log1p
from oddsmith.native.instructions import address_of, larger, row_of
from oddsmith.solver.dense import load

LOGITS, PROBABILITIES, LOSS, GRADIENT, GIVEN_RESIDUALS = range(5)

# The rows of the scratch: three of working space, a row for each class's logit (later its
# residual), as many for its power, and last the numbers.
_TOP, _ODDS, _LIKELIEST, _LOGITS = range(4)

#: A tile's numbers: their address and leading dimension, whether they run by row, how many
#: there are, and how many of them still lack their shift.
Numbers = tuple[int, int, bool, int, int]


@cache
def scratch_shape(n_numbers: int, n_classes: int) -> tuple[int, int]:
    height = _LOGITS + 2 * n_classes + n_numbers
    # Not a power of two, or all the rows would compete for the same cache lines.
    return height, min(1024, max(128, 16_384 // height // 64 * 64)) + 8


@step
def _logits(
    part: Numbers,
    recipes: Floats,
    codes: Codes,
    added: Floats,
    weights: Floats,
    first: int,
    count: int,
    scratch: Floats,
) -> None:
    numbers, leading, by_row, n_numbers, shifted = part
    (modelled, n_slots), n_columns, tile = weights.shape, codes.shape[1], scratch.shape[1]
    states = row_of(codes, first, 0)
    for k in range(modelled):
        logits, effects = row_of(scratch, _LOGITS + k + 1, 0), row_of(weights, k, 1 + n_numbers)
        constant = weights[k, 0]
        for j in range(shifted):
            constant += weights[k, j + 1] * recipes[j, 1]
        extra, has_extra = row_of(added, k, first), len(added) > 0
        for i in range(count):
            logits[i] = constant + extra[i] if has_extra else constant
        for i in range(count if n_columns else 0):
            total = logits[i]
            for column in range(n_columns):
                total += effects[states[i * n_columns + column]]
            logits[i] = total
    slopes, out = address_of(weights) + 8, address_of(row_of(scratch, _LOGITS + 1, 0))
    form, height, width = (TRANSPOSED, n_numbers, count) if by_row else (PLAIN, count, n_numbers)
    if n_numbers and modelled == 1:
        gemv((form, height, width, 1.0, numbers, leading, slopes, 1, 1.0, out, 1))
    elif n_numbers:
        gemm((form, PLAIN, count, modelled, n_numbers,
              1.0, numbers, leading, slopes, n_slots, 1.0, out, tile))  # fmt: skip


@step
def _are_tame(modelled: int, count: int, scratch: Floats) -> bool:
    squares = 0.0
    for k in range(modelled):
        logits = row_of(scratch, _LOGITS + k + 1, 0)
        for i in range(count):
            squares += logits[i] * logits[i]
    return squares < 1e30


@step
def _softmax(
    only_shift: bool, classes: int, first: int, count: int, scratch: Floats, results: Floats
) -> float:
    """Leaves each row's top logit, the odds against its likeliest class, and that class's
    probability. The odds sum every power but one, so 1 - p keeps its digits when p is near 1."""
    top, odds = row_of(scratch, _TOP, 0), row_of(scratch, _ODDS, 0)
    likeliest, reference = row_of(scratch, _LIKELIEST, 0), row_of(scratch, _LOGITS, 0)
    widest = 0.0
    for i in range(count):
        top[i] = odds[i] = likeliest[i] = reference[i] = 0.0
    for k in range(1, classes):
        logits = row_of(scratch, _LOGITS + k, 0)
        for i in range(count):
            top[i] = larger(top[i], logits[i])
    is_pair = classes == 2 and not only_shift
    if is_pair:  # One power is 1, which saves an `exp`.
        own, lower = row_of(scratch, _LOGITS + 1, 0), row_of(scratch, _LOGITS + 2, 0)
        upper = row_of(scratch, _LOGITS + 3, 0)
        for i in range(count):
            logit = own[i]
            odds[i] = power = exp(-abs(logit))
            lower[i], upper[i] = (power, 1.0) if logit > 0 else (1.0, power)
    for k in range(0 if is_pair else classes):
        logits, powers = row_of(scratch, _LOGITS + k, 0), row_of(scratch, _LOGITS + classes + k, 0)
        if only_shift:
            for i in range(count):
                powers[i] = logits[i] - top[i]
                widest = larger(widest, -powers[i])
            continue
        for i in range(count):
            power, best = exp(logits[i] - top[i]), likeliest[i]
            powers[i] = power
            odds[i] += best if best < power else power
            likeliest[i] = power if best < power else best
    for i in range(count):
        likeliest[i] = 1.0 / (1.0 + odds[i])
    for k in range(len(results)):
        powers, out = row_of(scratch, _LOGITS + classes + k, 0), row_of(results, k, first)
        for i in range(count):
            out[i] = powers[i] * likeliest[i]
    return widest


@step
def _residuals(
    labels: Codes, amounts: Floats, classes: int, first: int, count: int, scratch: Floats
) -> tuple[float, float]:
    top, odds = row_of(scratch, _TOP, 0), row_of(scratch, _ODDS, 0)
    likeliest = row_of(scratch, _LIKELIEST, 0)
    observed, cases = row_of(labels, 0, first), row_of(amounts, 0, first)
    loss = worst = 0.0
    for i in range(count):
        loss += cases[i] * log1p(odds[i])
    for k in range(classes):
        logits, powers = row_of(scratch, _LOGITS + k, 0), row_of(scratch, _LOGITS + classes + k, 0)
        for i in range(count):
            p, against, amount = powers[i] * likeliest[i], odds[i], cases[i]
            gap, is_own = top[i] - logits[i], observed[i] == k
            shortfall = gap if is_own else 0.0
            loss += amount * shortfall
            worst = larger(worst, shortfall)
            miss = against * p if p > 0.5 else 1.0 - p
            logits[i] = amount * (-miss if is_own else p)
    return loss, worst


@step
def _add_to_gradient(
    part: Numbers,
    recipes: Floats,
    codes: Codes,
    first: int,
    count: int,
    scratch: Floats,
    gradient: Floats,
) -> None:
    numbers, leading, by_row, n_numbers, shifted = part
    (modelled, n_slots), n_columns, tile = gradient.shape, codes.shape[1], scratch.shape[1]
    states = row_of(codes, first, 0)
    for k in range(modelled):
        residuals, by_state = (
            row_of(scratch, _LOGITS + k + 1, 0),
            row_of(gradient, k, 1 + n_numbers),
        )
        total = 0.0
        for i in range(count):
            total += residuals[i]
        gradient[k, 0] += total
        for j in range(shifted):
            gradient[k, j + 1] += total * recipes[j, 1]
        for i in range(count if n_columns else 0):
            residual = residuals[i]
            for column in range(n_columns):
                by_state[states[i * n_columns + column]] += residual
    values, out = address_of(row_of(scratch, _LOGITS + 1, 0)), address_of(gradient) + 8
    form, height, width = (PLAIN, n_numbers, count) if by_row else (TRANSPOSED, count, n_numbers)
    if n_numbers and modelled == 1:
        gemv((form, height, width, 1.0, numbers, leading, values, 1, 1.0, out, 1))
    elif n_numbers:
        gemm((form, PLAIN, n_numbers, modelled, count,
              1.0, numbers, leading, values, tile, 1.0, out, n_slots))  # fmt: skip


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

    `added` is (classes - 1, rows) to add to the logits. `scratch` has the shape that
    `scratch_shape` gives. `results` takes the logits, shifted so that each row's largest
    is 0, or the probabilities. `residuals` takes, or for GIVEN_RESIDUALS gives, expected less
    observed counts; their product with the design is added to `gradient`. Each of `added`,
    `results` and `residuals` may have no rows.

    Returns the loss, and how far the worst row's observed class lies below its likeliest, in
    logits. For LOGITS it is the widest gap between any two classes instead.
    """
    n_numbers, tile = len(recipes), scratch.shape[1]
    loss = worst = 0.0
    for first in range(0, len(codes), tile):
        count = len(codes) - first if len(codes) - first < tile else tile
        numbers, leading, shifted = matrix + 8 * (start + first) * down, down * across, n_numbers
        in_place = matrix != 0
        while True:
            if not in_place:
                numbers = address_of(row_of(scratch, len(scratch) - n_numbers, 0))
                leading, shifted = count, 0
                load(places, recipes, start + first, count, numbers, wild)
            part = numbers, leading, in_place and down > 1, n_numbers, shifted
            if goal != GIVEN_RESIDUALS:
                _logits(part, recipes, codes, added, weights, first, count, scratch)
            # New rows may hide nulls or wild values in a matrix, which only `load` deals with.
            is_unchecked = in_place and len(places) and goal <= PROBABILITIES
            if not is_unchecked or _are_tame(len(weights), count, scratch):
                break
            in_place = False

        if goal != GIVEN_RESIDUALS:
            widest = _softmax(goal == LOGITS, len(weights) + 1, first, count, scratch, results)
            worst = larger(worst, widest)
        if LOSS <= goal <= GRADIENT:
            more, shortfall = _residuals(labels, amounts, len(weights) + 1, first, count, scratch)
            loss, worst = loss + more, larger(worst, shortfall)
        for k in range(len(residuals)):
            own, kept = row_of(scratch, _LOGITS + k + 1, 0), row_of(residuals, k, first)
            source, copy = (own, kept) if goal == GRADIENT else (kept, own)
            for i in range(count):
                copy[i] = source[i]
        if goal >= GRADIENT:
            _add_to_gradient(part, recipes, codes, first, count, scratch, gradient)
    return loss, worst
