"""Arithmetic, comparison and logic, on whole columns. A null operand gives null, as in SQL."""

import operator
from typing import Any

import polars as pl

from oddsmith.dmx.conversions import (
    MOMENT,
    as_date,
    as_float,
    as_number,
    as_text,
    as_truth,
    computed,
    kind_of,
)
from oddsmith.dmx.errors import DataError
from oddsmith.encoding.filters import COMPARISONS
from oddsmith.tables.columns import MICROSECONDS_PER_DAY
from oddsmith.tables.values import without_nan

_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_TRUTH_AND_TEXT = {"boolean", "text"}


def applied(sign: str, left: pl.Series, right: pl.Series) -> pl.Series:
    if sign in ("AND", "OR"):
        join = operator.and_ if sign == "AND" else operator.or_
        return computed(join, as_truth(left), as_truth(right))
    return _calculated(sign, left, right)


def prefixed(sign: str, operand: pl.Series) -> pl.Series:
    if sign in ("+", "-"):
        return _calculated(sign, pl.Series([0]), as_number(operand))
    return ~as_truth(operand) if sign == "NOT" else as_truth(operand)


def is_null(series: pl.Series) -> pl.Series:
    return without_nan(series).is_null()


def folded(series: pl.Series) -> pl.Series:
    """Text as it is compared and sorted: without case or outer spaces."""
    if kind_of(series) != "text":
        return without_nan(series)
    return series.cast(pl.String).str.strip_chars().str.to_lowercase()


def finite(series: pl.Series) -> pl.Series:
    """What has no value, such as 1/0 or the logarithm of -1, is null."""
    if not series.dtype.is_float():
        return series
    return computed(lambda own: pl.when(own.is_finite()).then(own), series)


def alike(*operands: pl.Series) -> list[pl.Series]:
    """In one type, as the values of one column."""
    kinds = {kind_of(own) for own in operands} - {"null"}
    if len({own.dtype for own in operands}) == 1:
        return list(operands)
    if kinds <= {"boolean"}:
        return list(map(as_truth, operands))
    if kinds == {"date"}:
        return list(map(as_date, operands))
    if not kinds <= {"number", "boolean"}:
        return list(map(as_text, operands))
    numbers = list(map(as_number, operands))
    return [own.cast(pl.Float64) for own in numbers] if _has_floats(*numbers) else numbers


def _has_floats(*numbers: pl.Series) -> bool:
    return any(own.dtype == pl.Float64 for own in numbers)


def compared(sign: str, left: pl.Series, right: pl.Series, is_strict: bool) -> pl.Series:
    """Text takes the other side's type. Where it cannot, it is unequal, unless it `is_strict`."""
    kinds, compare = {kind_of(left), kind_of(right)}, COMPARISONS[sign]
    if kinds <= {"text", "null"}:
        return computed(compare, folded(as_text(left)), folded(as_text(right)))
    convert = as_date if "date" in kinds else as_truth if kinds == _TRUTH_AND_TEXT else as_number
    verdicts = computed(compare, convert(left, is_strict), convert(right, is_strict))
    if "text" not in kinds or sign not in ("=", "<>"):
        return verdicts
    text, typed = (left, right) if kind_of(left) == "text" else (right, left)

    def exact(verdict: pl.Expr, words: pl.Expr, other: pl.Expr) -> pl.Expr:
        if typed.dtype.is_integer():  # A node's name has more digits than a float can tell apart.
            whole = words.cast(pl.String).str.strip_chars().cast(pl.Int64, strict=False)
            verdict = pl.coalesce(compare(whole, other), verdict)
        return pl.when(words.is_not_null() & other.is_not_null()).then(
            verdict.fill_null(sign == "<>")
        )

    return computed(exact, verdicts, text, typed)


def _calculated(sign: str, left: pl.Series, right: pl.Series) -> pl.Series:
    kinds, calculate = {kind_of(left), kind_of(right)}, _ARITHMETIC[sign]
    if sign == "+" and "text" in kinds and kinds <= {"text", "null"}:
        return computed(calculate, as_text(left), as_text(right))
    if "date" in kinds and sign in "+-":
        return _with_dates(sign, left, right)
    left, right = as_number(left), as_number(right)
    if sign == "/" or _has_floats(left, right):
        return finite(computed(calculate, left.cast(pl.Float64), right.cast(pl.Float64)))
    exact = computed(calculate, left.cast(pl.Int128), right.cast(pl.Int128))
    if (result := exact.cast(pl.Int64, strict=False)).null_count() > exact.null_count():
        raise DataError("A whole number overflows. Convert an operand with CDbl.")
    return result


def _with_dates(sign: str, left: pl.Series, right: pl.Series) -> pl.Series:
    """A number is days, and so is the difference of two dates."""
    if sign == "+" and kind_of(left) != "date":
        left, right = right, left
    start: Any = as_date(left).to_physical()
    if sign == "-" and kind_of(right) in ("date", "text"):
        return computed(operator.sub, start, as_date(right).to_physical()) / MICROSECONDS_PER_DAY
    days = as_float(right).clip(-1e7, 1e7)
    span = (days * MICROSECONDS_PER_DAY).round().cast(pl.Int64)
    moments = computed(_ARITHMETIC[sign], start, span).cast(MOMENT)
    return computed(lambda own: pl.when(own.dt.year().is_between(1, 9999)).then(own), moments)
