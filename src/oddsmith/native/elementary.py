"""exp and log1p for kernels. The C library's take one number at a time; these are short
polynomials that LLVM spreads over vector lanes. Both are right to about the last digit."""

import math
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_DOUBLE, _INTEGER = ir.DoubleType(), ir.IntType(64)
_FUSE = ["contract"]
_MANTISSA, _BIAS = _INTEGER(52), _INTEGER(1023)
_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.4286068203094173e-06
_UNDERFLOW = -708.0


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return builder.fadd(builder.fmul(a, b, flags=_FUSE), c, flags=_FUSE)


def _polynomial(builder: Any, x: Any, coefficients: Sequence[float]) -> Any:
    total = _DOUBLE(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _multiply_add(builder, total, x, _DOUBLE(coefficient))
    return total


def _power_of_two(builder: Any, exponent: Any) -> Any:
    return builder.bitcast(builder.shl(builder.add(exponent, _BIAS), _MANTISSA), _DOUBLE)


@intrinsic
def exp(_: Any, x: Any) -> Any:
    """For x <= 0, as 2**n * exp(r) with |r| <= log(2) / 2."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vanishes = builder.fcmp_unordered("<", values[0], _DOUBLE(_UNDERFLOW))
        x = builder.select(vanishes, _DOUBLE(0), values[0])
        nearest = _multiply_add(builder, x, _DOUBLE(1 / math.log(2)), _DOUBLE(-0.5))
        n = builder.fptosi(nearest, ir.IntType(32))
        for part in (_LN2_HIGH, _LN2_LOW):
            x = _multiply_add(builder, builder.sitofp(n, _DOUBLE), _DOUBLE(-part), x)
        series = _polynomial(builder, x, [1 / math.factorial(i) for i in range(14)])
        power = builder.fmul(series, _power_of_two(builder, builder.sext(n, _INTEGER)))
        return builder.select(vanishes, _DOUBLE(0), power)

    return types.float64(types.float64), generate


@intrinsic
def log1p(_: Any, x: Any) -> Any:
    """For x >= 0, as n log(2) + 2 atanh(f / (2 + f)), where 1 + x = 2**n * (1 + f)."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        whole = builder.fadd(values[0], _DOUBLE(1))
        bits = builder.bitcast(builder.fmul(whole, _DOUBLE(math.sqrt(2))), _INTEGER)
        n = builder.sub(builder.lshr(bits, _MANTISSA), _BIAS)
        reduced = _multiply_add(builder, whole, _power_of_two(builder, builder.neg(n)), _DOUBLE(-1))
        f = builder.select(builder.icmp_signed("==", n, _INTEGER(0)), values[0], reduced)
        s = builder.fdiv(f, builder.fadd(f, _DOUBLE(2)))
        series = _polynomial(builder, builder.fmul(s, s), [2 / (2 * i + 1) for i in range(11)])
        doublings = builder.sitofp(builder.trunc(n, ir.IntType(32)), _DOUBLE)
        return _multiply_add(builder, doublings, _DOUBLE(math.log(2)), builder.fmul(s, series))

    return types.float64(types.float64), generate
