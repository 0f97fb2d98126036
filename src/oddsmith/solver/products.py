"""The dense part of X'WX, for the weighting of each pair of classes."""

import math
from functools import lru_cache

import numpy as np

from oddsmith.native import Floats, Indices, kernel, reads, step, writes
from oddsmith.native.blas import PLAIN, TRANSPOSED, UPPER, gemm, syrk
from oddsmith.native.instructions import address_of, row_of

FEW_NUMBERS, _FEW_PRODUCTS, _FEW_PAIRS, _PAIRS_AT_ONCE = 128, 48, 12, 512
_MATRIX, _OUT = reads("float64", 2), writes("float64", 2)
_ARGUMENTS = _MATRIX, _MATRIX, reads("float64", 1), reads("intp", 2), _OUT


def add_products(
    numbers: Floats, factors: Floats, amounts: Floats, pairs: Indices, out: Floats
) -> None:
    """For each pair (k, m): out += (numbers * amounts * factors[k] * factors[m]) @ numbers.T

    For more than FEW_NUMBERS, only the lower triangle is summed.
    """
    size = len(numbers)
    if size > FEW_NUMBERS:
        _by_blas(numbers, factors, amounts, pairs, np.empty((size + 1, 384)), out)
    elif len(pairs) <= _FEW_PAIRS or size > _FEW_PRODUCTS:
        _three_by_three(numbers, factors, amounts, pairs, np.zeros((5, 512)), out)
    else:
        n_products = size * (size + 1) // 2
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            run = pairs[start : start + _PAIRS_AT_ONCE]
            sums, scratch = np.zeros((len(run), n_products)), np.empty((len(run) + n_products, 136))
            _all_pairs_at_once(numbers, factors, amounts, run, scratch, sums)
            out[start : start + len(run)] += sums.take(_triangle(size), axis=1)


@lru_cache(maxsize=4)
def _triangle(size: int) -> Indices:
    j, m = np.indices((size, size))
    return np.maximum(j, m) * (np.maximum(j, m) + 1) // 2 + np.minimum(j, m)


@step
def _weigh(
    factors: Floats, amounts: Floats, k: int, m: int, first: int, count: int, out: Floats
) -> None:
    a, b, cases = row_of(factors, k, first), row_of(factors, m, first), row_of(amounts, 0, first)
    for i in range(count):
        out[i] = cases[i] * a[i] * b[i]


@kernel(*_ARGUMENTS, writes("float64", 3))
def _by_blas(
    numbers: Floats, factors: Floats, amounts: Floats, pairs: Indices, scratch: Floats, out: Floats
) -> None:
    (size, n_rows), tile = numbers.shape, scratch.shape[1]
    roots = row_of(scratch, size, 0)
    for first in range(0, n_rows, tile):
        count = n_rows - first if n_rows - first < tile else tile
        for w in range(len(pairs)):
            _weigh(factors, amounts, pairs[w, 0], pairs[w, 1], first, count, roots)
            for i in range(count):
                roots[i] = math.sqrt(roots[i])
            for j in range(size):
                plain, scaled = row_of(numbers, j, first), row_of(scratch, j, 0)
                for i in range(count):
                    scaled[i] = roots[i] * plain[i]
            total = address_of(row_of(out, w * size, 0))
            syrk((UPPER, TRANSPOSED, size, count, 1.0, address_of(scratch), tile, 1.0, total, size))


@step
def _three_rows(numbers: Floats, j: int, first: int) -> tuple[Floats, Floats, Floats]:
    """At the edge, the last stands in for those that are lacking."""
    second = j + (j + 1 < len(numbers))
    third = second + (j + 2 < len(numbers))
    return row_of(numbers, j, first), row_of(numbers, second, first), row_of(numbers, third, first)


@kernel(*_ARGUMENTS, writes("float64", 3), regroup=True)
def _three_by_three(
    numbers: Floats, factors: Floats, amounts: Floats, pairs: Indices, scratch: Floats, out: Floats
) -> None:
    """With few numbers, BLAS spends much of its time rearranging them. Nine sums and their
    factors just fit the processor's registers."""
    (size, n_rows), tile, weight = numbers.shape, scratch.shape[1], row_of(scratch, 3, 0)
    (a, b, c), nine = _three_rows(scratch, 0, 0), row_of(scratch, 4, 0)
    for first in range(0, n_rows, tile):
        count = n_rows - first if n_rows - first < tile else tile
        for w in range(len(pairs)):
            _weigh(factors, amounts, pairs[w, 0], pairs[w, 1], first, count, weight)
            for j in range(0, size, 3):
                for r in range(3 if j + 3 <= size else size - j):
                    plain, weighted = row_of(numbers, j + r, first), row_of(scratch, r, 0)
                    for i in range(count):
                        weighted[i] = weight[i] * plain[i]
                for m in range(0, j + 1, 3):
                    x, y, z = _three_rows(numbers, m, first)
                    ax = ay = az = bx = by = bz = cx = cy = cz = 0.0
                    for i in range(count):
                        ax, ay, az = ax + a[i] * x[i], ay + a[i] * y[i], az + a[i] * z[i]
                        bx, by, bz = bx + b[i] * x[i], by + b[i] * y[i], bz + b[i] * z[i]
                        cx, cy, cz = cx + c[i] * x[i], cy + c[i] * y[i], cz + c[i] * z[i]
                    nine[0], nine[1], nine[2], nine[3], nine[4] = ax, ay, az, bx, by
                    nine[5], nine[6], nine[7], nine[8] = bz, cx, cy, cz
                    for cell in range(9):
                        row, column = j + cell // 3, m + cell % 3
                        if column <= row < size:
                            out[w, row, column] += nine[cell]
                            out[w, column, row] = out[w, row, column]


@kernel(*_ARGUMENTS, _OUT)
def _all_pairs_at_once(
    numbers: Floats, factors: Floats, amounts: Floats, pairs: Indices, scratch: Floats, out: Floats
) -> None:
    """Forms each product of two numbers once, for one matrix product with all the weightings.
    Numbers j and m <= j are summed in out[:, j(j + 1)/2 + m]."""
    (size, n_rows), (n_pairs, n_products), tile = numbers.shape, out.shape, scratch.shape[1]
    weights, products = address_of(scratch), address_of(row_of(scratch, n_pairs, 0))
    for first in range(0, n_rows, tile):
        count = n_rows - first if n_rows - first < tile else tile
        for w in range(n_pairs):
            _weigh(factors, amounts, pairs[w, 0], pairs[w, 1], first, count, row_of(scratch, w, 0))
        for j in range(size):
            for m in range(j + 1):
                a, b = row_of(numbers, j, first), row_of(numbers, m, first)
                product = row_of(scratch, n_pairs + j * (j + 1) // 2 + m, 0)
                for i in range(count):
                    product[i] = a[i] * b[i]
        gemm((TRANSPOSED, PLAIN, n_products, n_pairs, count,
              1.0, products, tile, weights, tile, 1.0, address_of(out), n_products))  # fmt: skip
