"""The functions of VBA and Excel."""

import datetime as dt
from collections.abc import Callable
from typing import Any

import polars as pl

from oddsmith.dmx.conversions import as_date, as_float, as_number, as_text, as_truth, computed
from oddsmith.dmx.errors import DataError, ProgrammingError
from oddsmith.dmx.expressions import Function, Scope
from oddsmith.dmx.formats import formatted
from oddsmith.dmx.operators import alike, finite, is_null
from oddsmith.dmx.rowsets import spread
from oddsmith.dmx.syntax import Call
from oddsmith.notes import names

LONGEST_TEXT = 1_000_000
_UNITS = {
    "yyyy": "1y",
    "q": "1q",
    "m": "1mo",
    "y": "1d",
    "d": "1d",
    "h": "1h",
    "n": "1m",
    "s": "1s",
}
_SECONDS = {"1d": 86_400, "1h": 3600, "1m": 60, "1s": 1}


def _as_integer(series: pl.Series) -> pl.Series:
    """Halves go to the even number."""
    numbers = as_number(series)
    whole = numbers.round().cast(pl.Int64, strict=False)
    if whole.null_count() > numbers.null_count():
        raise DataError("This number is too large to be made whole.")
    return whole


def _as_count(series: pl.Series) -> pl.Series:
    if ((counts := _as_integer(series)) < 0).any():
        raise DataError("A length or a count cannot be negative.")
    return counts.clip(0, 2**31)


def _as_position(series: pl.Series) -> pl.Series:
    if ((positions := _as_integer(series)) < 1).any():
        raise DataError("Positions in text count from 1.")
    return positions.clip(0, 2**31) - 1


#: How an argument is converted, by its name in a signature.
_ARGUMENTS: dict[str, Callable[[pl.Series], pl.Series]] = {
    **dict.fromkeys(("text", "sought", "new"), as_text),
    **dict.fromkeys(("x", "base", "power"), as_float),
    "number": as_number,
    "whole": _as_integer,
    "digits": lambda series: _as_integer(series).clip(-300, 300),
    "length": _as_count,
    "start": _as_position,
    "date": as_date,
    "condition": as_truth,
    "value": lambda series: series,
}


def _function(name: str, signature: str, description: str, lowering: Any = None) -> Function:
    """`lowering` gives the Polars expression. Without one, the function only converts."""
    wanted = signature.replace("[", "").replace("]", "").replace(",", " ").split()

    def run(scope: Scope, call: Call) -> pl.Series:
        pairs = zip(call.arguments, wanted, strict=False)
        operands = [scope.converted(node, _ARGUMENTS[kind]) for node, kind in pairs]
        result = finite(computed(lowering, *operands)) if lowering else operands[0]
        return result.cast(pl.Int64) if result.dtype.is_integer() else result

    return Function(name, signature, description, run)


def _rounding(mode: Any) -> Callable[..., pl.Expr]:
    def rounded(number: pl.Expr, digits: pl.Expr | None = None) -> pl.Expr:
        if digits is None:
            return number.round(mode=mode)
        scale = pl.lit(10.0).pow(digits)
        scaled = number * scale
        return (
            pl.when(scaled.abs() < 2**52)
            .then(scaled.round(mode=mode) / scale)
            .when(digits.is_not_null())
            .then(number)
        )

    return rounded


def _position(text: pl.Expr, sought: pl.Expr, start: pl.Expr) -> pl.Expr:
    rest = text.str.slice(start)
    before = rest.str.split(sought).list.first().str.len_chars().cast(pl.Int64)
    place = pl.when(sought == "").then(0).otherwise(before) + start + 1
    return (rest.str.contains(sought, literal=True) & (rest != "")).cast(
        pl.Int64
    ) * place.fill_null(0)


def _in_str(scope: Scope, call: Call) -> pl.Series:
    nodes = call.arguments
    start = scope.converted(nodes[0], _as_position) if nodes[2:] else pl.Series([0])
    texts = [scope.converted(node, as_text) for node in (nodes[1:3] if nodes[2:] else nodes)]
    if nodes[3:] and scope.constant(nodes[3]) == 1:
        texts = [own.str.to_lowercase() for own in texts]
    return computed(_position, *texts, start)


def _replace(scope: Scope, call: Call) -> pl.Series:
    operands = [scope.converted(node, as_text) for node in call.arguments]

    def growth(text: pl.Expr, sought: pl.Expr, new: pl.Expr) -> pl.Expr:
        most = text.str.len_bytes().cast(pl.Int64) // sought.str.len_bytes()
        return most * new.str.len_bytes()

    if (computed(growth, *operands) > LONGEST_TEXT).any():
        raise DataError(f"Replace is limited to results of {LONGEST_TEXT:,} characters.")
    return computed(
        lambda text, old, new: (
            pl.when(old == "").then(text).otherwise(text.str.split(old).list.join(new))
        ),
        *(spread(own, scope.n_rows) for own in operands),
    )


def _choice(scope: Scope, call: Call) -> pl.Series:
    test, first, second = call.arguments
    condition = scope.converted(test, as_truth).fill_null(False)
    options = alike(
        scope.where_needed(first, lambda: condition), scope.where_needed(second, condition.not_)
    )
    return computed(lambda test, a, b: pl.when(test).then(a).otherwise(b), condition, *options)


def _format(scope: Scope, call: Call) -> pl.Series:
    pattern = scope.text(call.arguments[1]) if call.arguments[1:] else ""
    return formatted(scope.scalar(call.arguments[0]), pattern)


def _date_difference(scope: Scope, call: Call) -> pl.Series:
    """How many borders of the interval lie between the dates. A week starts on Sunday."""
    interval = scope.text(call.arguments[0]).lower()
    if interval not in (known := [*_UNITS, "w", "ww"]):
        raise ProgrammingError(f"The intervals are {names(known)}.", call.arguments[0].at)

    def count(date: pl.Expr) -> pl.Expr:
        unit = _UNITS.get(interval, "1d")
        if unit in _SECONDS:
            own = date.dt.epoch("us") // (_SECONDS[unit] * 1_000_000)
            return (own + 4) // 7 if interval == "ww" else own
        months = date.dt.year().cast(pl.Int64) * 12 + date.dt.month() - 1
        return months // {"1y": 12, "1q": 3, "1mo": 1}[unit]

    dates = (scope.converted(node, as_date) for node in call.arguments[1:])
    gaps = computed(lambda first, second: count(second) - count(first), *dates)
    return (gaps / 7).cast(pl.Int64) if interval == "w" else gaps


def _now(*_: object) -> pl.Series:
    return pl.Series([dt.datetime.now().replace(microsecond=0)])


def _toward_zero(number: pl.Expr) -> pl.Expr:
    return pl.when(number < 0).then(number.ceil()).otherwise(number.floor())


_SHARED: list[tuple[Any, ...]] = [
    ("Len", "text", "The number of characters.", lambda text: text.str.len_chars()),
    ("Left", "text, length", "The first characters.", lambda text, n: text.str.head(n)),
    ("Right", "text, length", "The last characters.", lambda text, n: text.str.tail(n)),
    (
        "Mid",
        "text, start [, length]",
        "Characters from a position.",
        lambda text, *run: text.str.slice(*run),
    ),
    ("Trim", "text", "Without outer spaces.", lambda text: text.str.strip_chars(" ")),
    ("Abs", "number", "The absolute value.", pl.Expr.abs),
    ("Exp", "x", "e to a power.", pl.Expr.exp),
    ("Int", "number", "Rounded down.", pl.Expr.floor),
    ("Year", "date", "The year.", lambda date: date.dt.year()),
    ("Month", "date", "The month, from 1.", lambda date: date.dt.month()),
    ("Day", "date", "The day of the month.", lambda date: date.dt.day()),
    ("Hour", "date", "The hour, from 0.", lambda date: date.dt.hour()),
    ("Minute", "date", "The minute.", lambda date: date.dt.minute()),
    ("Second", "date", "The second.", lambda date: date.dt.second()),
    (
        "Weekday",
        "date",
        "The day of the week; Sunday is 1.",
        lambda date: date.dt.weekday() % 7 + 1,
    ),
]
_VBA: list[tuple[Any, ...]] = [
    ("LCase", "text", "In lower case.", lambda text: text.str.to_lowercase()),
    ("UCase", "text", "In upper case.", lambda text: text.str.to_uppercase()),
    ("LTrim", "text", "Without leading spaces.", lambda text: text.str.strip_chars_start(" ")),
    ("RTrim", "text", "Without trailing spaces.", lambda text: text.str.strip_chars_end(" ")),
    ("Log", "x", "The natural logarithm.", pl.Expr.log),
    ("Sqr", "x", "The square root.", pl.Expr.sqrt),
    ("Fix", "number", "Rounded toward zero.", _toward_zero),
    ("Round", "x [, digits]", "Rounded; a half goes to the even digit.", _rounding("half_to_even")),
    ("CInt", "whole", "As a whole number."),
    ("CLng", "whole", "As a whole number."),
    ("CDbl", "x", "As a number."),
    ("CStr", "text", "As text."),
    ("CDate", "date", "As a date."),
    ("CBool", "condition", "As true or false."),
]
_EXCEL: list[tuple[Any, ...]] = [
    (
        "Log",
        "x [, base]",
        "The logarithm, by default to base 10.",
        lambda x, base=None: x.log10() if base is None else x.log() / base.log(),
    ),
    ("Ln", "x", "The natural logarithm.", pl.Expr.log),
    ("Sqrt", "x", "The square root.", pl.Expr.sqrt),
    ("Power", "x, power", "A number to a power.", pl.Expr.pow),
    (
        "Round",
        "x [, digits]",
        "Rounded; a half goes away from zero.",
        _rounding("half_away_from_zero"),
    ),
]

#: Where two have one name, it means the first.
FUNCTIONS = [
    *(_function(f"VBA!{name}", *rest) for name, *rest in (*_VBA, *_SHARED)),
    Function(
        "VBA!InStr",
        "[start,] text, sought [, compare]",
        "Where text is first found, or 0.",
        _in_str,
    ),
    Function("VBA!Replace", "text, sought, new", "With every match replaced.", _replace),
    Function("VBA!IIf", "condition, value, otherwise", "One of two values.", _choice),
    Function(
        "VBA!IsNull",
        "value",
        "Whether it is null.",
        lambda scope, call: is_null(scope.scalar(call.arguments[0])),
    ),
    Function("VBA!Format", "value [, pattern]", "A number or a date as text.", _format),
    Function("VBA!Now", "", "The local date and time.", _now),
    Function(
        "VBA!DateDiff", "interval, first, second", "The intervals between dates.", _date_difference
    ),
    *(_function(f"Excel!{name}", *rest) for name, *rest in (*_EXCEL, *_SHARED)),
]
