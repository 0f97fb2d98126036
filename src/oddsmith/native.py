"""How kernels are compiled: one signature each, without the GIL, cached on disk."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Codes: TypeAlias = NDArray[np.uint16]
Indices: TypeAlias = NDArray[np.intp]
Function = TypeVar("Function", bound=Callable[..., Any])

LANES = 4
# Sums may be regrouped into vector lanes, but NaN and infinity keep their meaning.
_REGROUP = {"reassoc", "nsz", "contract"}


def reads(dtype: str, dimensions: int) -> Any:
    return types.Array(getattr(types, dtype), dimensions, "C", readonly=True)


def writes(dtype: str, dimensions: int) -> Any:
    return types.Array(getattr(types, dtype), dimensions, "C")


def kernel(*arguments: Any, regroup: bool = False) -> Callable[[Function], Function]:
    def compiled(function: Function) -> Function:
        jit = partial(
            numba.njit,
            [arguments],
            nogil=True,
            error_model="numpy",
            fastmath=_REGROUP if regroup else False,
            no_cfunc_wrapper=True,
        )
        try:
            return cast(Function, jit(cache=True)(function))
        except RuntimeError:  # Neither the install nor the home folder can be written.
            return cast(Function, jit(cache=False)(function))

    return compiled


@intrinsic
def pointer_to(_: Any, address: Any, dtype: Any) -> Any:
    """An integer address as a pointer that can be indexed."""
    pointer = types.CPointer(dtype.dtype)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(pointer))

    return pointer(address, dtype), generate


@intrinsic
def add_lanes(_: Any, target: Any, to: Any, source: Any, start: Any, factor: Any) -> Any:
    """target.flat[to:][:LANES] += factor * source.flat[start:][:LANES], as one instruction.

    Rows of ten or twenty numbers are too short for LLVM to vectorise a loop over them.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), LANES)

        def lanes(argument: int) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, values[argument])
            first = builder.gep(array.data, [values[argument + 1]])
            return builder.bitcast(first, vector.as_pointer())

        factors = ir.Constant(vector, None)
        for lane in range(LANES):
            factors = builder.insert_element(factors, values[4], ir.IntType(32)(lane))
        destination = lanes(0)
        product = builder.fmul(factors, builder.load(lanes(2), align=8), flags=["contract"])
        total = builder.fadd(builder.load(destination, align=8), product, flags=["contract"])
        builder.store(total, destination, align=8)

    return types.void(target, types.intp, source, types.intp, types.float64), generate
