"""The dense part of X'WX, for the weighting of each pair of classes."""

from functools import lru_cache

import numpy as np

from oddsmith.native import Floats, Indices, kernel, reads, step, writes
from oddsmith.native.blas import PLAIN, TRANSPOSED, gemm
from oddsmith.native.instructions import address_of, row_of

FEW_NUMBERS, _FEW_PAIRS, _PAIRS_AT_ONCE = 48, 12, 512
_MATRIX, _OUT = reads("float64", 2), writes("float64", 2)
_ARGUMENTS = _MATRIX, _MATRIX, reads("float64", 1), reads("intp", 2), _OUT


def add_products(
    numbers: Floats, factors: Floats, amounts: Floats, pairs: Indices, out: Floats
) -> None:
    """For each pair (k, m): out += (numbers * amounts * factors[k] * factors[m]) @ numbers.T"""
    size = len(numbers)
    if size > FEW_NUMBERS:
        for (k, m), total in zip(pairs, out, strict=True):
            scaled = numbers * np.sqrt(amounts * factors[k] * factors[m])
            total += np.dot(scaled, scaled.T)
    elif len(pairs) <= _FEW_PAIRS:
        _two_by_two(numbers, factors, amounts, pairs, np.empty((1, 512)), out)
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


@kernel(*_ARGUMENTS, writes("float64", 3), regroup=True)
def _two_by_two(
    numbers: Floats, factors: Floats, amounts: Floats, pairs: Indices, scratch: Floats, out: Floats
) -> None:
    """With few numbers, BLAS spends longer rearranging them than this takes in all."""
    (size, n_rows), tile, weight = numbers.shape, scratch.shape[1], row_of(scratch, 0, 0)
    for first in range(0, n_rows, tile):
        count = n_rows - first if n_rows - first < tile else tile
        for w in range(len(pairs)):
            _weigh(factors, amounts, pairs[w, 0], pairs[w, 1], first, count, weight)
            for j in range(0, size, 2):
                for m in range(0, j + 1, 2):
                    # At an odd edge the last number stands in for the one that is lacking.
                    j2, m2 = j + (j + 1 < size), m + (m + 1 < size)
                    a, b = row_of(numbers, j, first), row_of(numbers, j2, first)
                    c, d = row_of(numbers, m, first), row_of(numbers, m2, first)
                    ac = ad = bc = bd = 0.0
                    for i in range(count):
                        left, right = weight[i] * a[i], weight[i] * b[i]
                        ac += left * c[i]
                        ad += left * d[i]
                        bc += right * c[i]
                        bd += right * d[i]
                    ac, ad = ac + out[w, j, m], ad + out[w, j, m2]
                    bc, bd = bc + out[w, j2, m], bd + out[w, j2, m2]
                    out[w, j, m] = out[w, m, j] = ac
                    out[w, j, m2] = out[w, m2, j] = ad
                    out[w, j2, m] = out[w, m, j2] = bc
                    out[w, j2, m2] = out[w, m2, j2] = bd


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
