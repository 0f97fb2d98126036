"""SciPy's BLAS, callable from kernels on raw addresses, so that a pass never takes the GIL."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

PLAIN, TRANSPOSED, UPPER = map(ord, "NTU")


def _routine(name: str, kinds: str) -> Any:
    """`kinds` has a letter for each argument: a character, integer, double or array address.

    Fortran takes everything by reference. The routine is linked by name, not by address, so
    that kernels which call it can be cached.
    """
    symbol = f"oddsmith_{name}"
    binding.add_symbol(symbol, get_cython_function_address("scipy.linalg.cython_blas", name))
    by_kind = {"c": types.uint8, "i": types.int32, "d": types.float64, "a": types.intp}

    @intrinsic
    def call(_: Any, arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointer, references = context.get_value_type(types.voidptr), []
            given = zip(kinds, cgutils.unpack_tuple(builder, values[0]), arguments, strict=True)
            for kind, value, own_type in given:
                value = context.cast(builder, value, own_type, by_kind[kind])
                if kind == "a":
                    references.append(builder.inttoptr(value, pointer))
                else:
                    references.append(
                        builder.bitcast(cgutils.alloca_once_value(builder, value), pointer)
                    )
            shape = ir.FunctionType(ir.VoidType(), [pointer] * len(kinds))
            builder.call(cgutils.get_or_insert_function(builder.module, shape, symbol), references)

        return types.void(arguments), generate

    return call


#: Each takes the arguments of its BLAS routine as one tuple.
gemv = _routine("dgemv", "ciidaiaidai")
gemm = _routine("dgemm", "cciiidaiaidai")
syrk = _routine("dsyrk", "cciidaidai")
