"""X'WX for many numbers that lie in one matrix. It compiles on its first use.

BLAS would need a scaled copy of the numbers, and would then rearrange that copy. Here a few rows
are scaled into the first-level cache, and their products are summed in registers.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

from oddsmith.native import Floats, kernel, reads, writes
from oddsmith.native.instructions import pointer_to, prefetch, row_of
from oddsmith.solver.blocks import Block

#: A patch of the sums, as large as the registers can hold.
_WIDTH, _HEIGHT = 8, 8 if "+avx512f" in codegen.get_host_cpu_features() else 4
_TILE_ROWS, _LINES_AHEAD = 48, 12


def squares(block: Block, roots: Floats) -> Floats:
    """Over the dense slots, where W is `roots` squared. The numbers must be one matrix."""
    size = block.layout.n_dense
    padded = -(-size // _WIDTH) * _WIDTH
    tile, out = _aligned(_TILE_ROWS, padded), _aligned(padded, padded)
    _add_squares(*block.in_place(), roots, tile, out)
    lower = np.tril(out[:size, :size])
    return lower + np.tril(lower, -1).T


def _aligned(height: int, width: int) -> Floats:
    """Zeros, where no vector straddles two cache lines."""
    cells = np.zeros(height * width + _WIDTH)
    start = -cells.ctypes.data // 8 % _WIDTH
    return cells[start : start + height * width].reshape(height, width)


@intrinsic
def _add_patch(_: Any, left: Any, right: Any, out: Any, stride: Any, count: Any) -> Any:
    """out[j, m] += the sum over i of left[i, j] * right[i, m], for one patch."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        left, right, out, stride, count = values
        vector, index = ir.VectorType(ir.DoubleType(), _WIDTH), ir.IntType(32)

        def row(pointer: Any, number: Any) -> Any:
            return builder.gep(pointer, [builder.mul(number, stride)])

        def whole(pointer: Any) -> Any:
            return builder.bitcast(pointer, vector.as_pointer())

        places = [whole(row(out, stride.type(j))) for j in range(_HEIGHT)]
        sums = [cgutils.alloca_once_value(builder, builder.load(at, align=8)) for at in places]
        with cgutils.for_range(builder, count) as loop:
            across = builder.load(whole(row(right, loop.index)), align=8)
            for j, total in enumerate(sums):
                cell = builder.load(builder.gep(row(left, loop.index), [index(j)]))
                spread = builder.insert_element(vector(None), cell, index(0))
                spread = builder.shuffle_vector(spread, spread, ir.VectorType(index, _WIDTH)(None))
                product = builder.fmul(spread, across, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for at, total in zip(places, sums, strict=True):
            builder.store(builder.load(total), at, align=8)

    return types.void(left, right, out, types.intp, types.intp), generate


@kernel(*[types.intp] * 3, *[reads("float64", 1)] * 2, *[writes("float64", 2)] * 2)
def _add_squares(
    address: int, down: int, across: int, shifts: Floats, roots: Floats, tile: Floats, out: Floats
) -> None:
    """Fills the patches that reach the lower triangle."""
    n_numbers, shift = len(shifts), row_of(shifts, 0, 0)
    for first in range(0, len(roots), len(tile)):
        count = min(len(tile), len(roots) - first)
        for i in range(count):
            numbers = pointer_to(address + 8 * (first + i) * down, np.float64)
            root, scaled = roots[first + i], row_of(tile, i, 0)
            scaled[0] = root
            if across == 1:
                for j in range(n_numbers):
                    scaled[j + 1] = root * (numbers[j] + shift[j])
            else:
                for j in range(n_numbers):
                    scaled[j + 1] = root * (numbers[j * across] + shift[j])
        # Memory is idle during the products, so each patch asks for a share of the next block.
        coming = address + 8 * (len(roots) + first) * down
        end = coming + 8 * count * down if across == 1 else coming
        for j in range(0, n_numbers + 1, _HEIGHT):
            for m in range(0, j + 1, _WIDTH):
                for _ in range(min(_LINES_AHEAD, (end - coming) // 64)):
                    prefetch(coming)
                    coming += 64
                patch = row_of(out, j, m)
                _add_patch(row_of(tile, 0, j), row_of(tile, 0, m), patch, len(out), count)
