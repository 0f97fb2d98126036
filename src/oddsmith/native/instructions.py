"""Machine operations that numba has no syntax for. They can be called only from kernels."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 4


@intrinsic
def pointer_to(_: Any, address: Any, dtype: Any) -> Any:
    """An integer address as a pointer that can be indexed."""
    pointer = types.CPointer(dtype.dtype)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(pointer))

    return pointer(address, dtype), generate


@intrinsic
def address_of(_: Any, data: Any) -> Any:
    """Of a pointer, or of an array's first item."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        is_array = isinstance(data, types.Array)
        pointer = (
            context.make_array(data)(context, builder, values[0]).data if is_array else values[0]
        )
        return builder.ptrtoint(pointer, context.get_value_type(types.intp))

    return types.intp(data), generate


@intrinsic
def row_of(_: Any, array: Any, row: Any, start: Any) -> Any:
    """array[row, start:] of a contiguous array, as a pointer. A vector has only row 0.

    Unlike a slice it has no reference count or bounds, so it compiles quickly and loops over it
    vectorise.
    """

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        whole = context.make_array(array)(context, builder, values[0])
        width = builder.extract_value(whole.shape, array.ndim - 1)
        return builder.gep(whole.data, [builder.add(builder.mul(values[1], width), values[2])])

    return types.CPointer(array.dtype)(array, types.intp, types.intp), generate


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Ask for a cache line ahead of time. Any address is safe."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer, flag = context.get_value_type(types.voidptr), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        builder.call(function, [builder.inttoptr(values[0], pointer), flag(0), flag(2), flag(1)])

    return types.void(types.intp), generate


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


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """max(a, b), in the form that LLVM can turn into a vector reduction. It also keeps LLVM from
    storing only where a value changes, which is several times slower on AMD processors."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        double = ir.DoubleType()
        kind = ir.FunctionType(double, [double, double])
        function = builder.module.declare_intrinsic("llvm.maxnum", [double], kind)
        return builder.call(function, values, fastmath=("nnan", "nsz"))

    return types.float64(types.float64, types.float64), generate
