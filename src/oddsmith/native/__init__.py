"""How kernels are compiled: one signature each, without the GIL, cached on disk."""

import gc
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numba
import numpy as np
from numba import types
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Codes = NDArray[np.uint16]
type Indices = NDArray[np.intp]

#: The types that a kernel can read where they lie, and the number by which it knows each.
KINDS = {np.dtype(name): kind for kind, name in enumerate(("float64", "float32", "int64", "int32"))}
# Sums may be regrouped into vector lanes, but NaN and infinity keep their meaning.
_REGROUP = {"reassoc", "nsz", "contract"}


def reads(dtype: str, dimensions: int) -> Any:
    return types.Array(getattr(types, dtype), dimensions, "C", readonly=True)


def writes(dtype: str, dimensions: int) -> Any:
    return types.Array(getattr(types, dtype), dimensions, "C")


def kernel[Function: Callable[..., Any]](
    *arguments: Any, regroup: bool = False
) -> Callable[[Function], Function]:
    def compiled(function: Function) -> Function:
        jit = partial(
            numba.njit,
            [arguments],
            nogil=True,
            error_model="numpy",
            fastmath=_REGROUP if regroup else False,
            no_cfunc_wrapper=True,
            # So a kernel cannot make an array, which numba would free while a pointer is in use.
            _nrt=False,
        )
        # The compiler makes millions of objects, and collecting among them takes a tenth longer.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return cast(Function, jit(cache=True)(function))
        except RuntimeError:  # Neither the install nor the home folder can be written.
            return cast(Function, jit(cache=False)(function))
        finally:
            if was_collecting:
                gc.enable()

    return compiled


#: A part of a kernel. It is compiled with the kernel that calls it.
step = numba.njit(inline="always")
