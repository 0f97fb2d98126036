"""Names and numbers, as a reader should see them."""

import math

from oddsmith.encoding.buckets import value_of
from oddsmith.encoding.inputs import NumberInput
from oddsmith.model.summary import printable
from oddsmith.reporting.spans import digits_for


def shortened(text: object, most: int = 40) -> str:
    """The middle goes, since long names often differ only at the end."""
    own = printable(str(text))
    return own if len(own) <= most else f"{own[: most * 2 // 3]}…{own[-(most // 3 - 1) :]}"


def named(text: object) -> str:
    return f"“{shortened(text, 80)}”"


def percentage(share: float) -> str:
    """Never 0% or 100% for what is only near it."""
    if math.isnan(share):
        return "undefined"
    if 0 < share < 1e-4 or 0.999 < share < 1:
        return "<0.01%" if share < 0.5 else ">99.9%"
    return f"{share:.2%}" if 0 < share < 0.01 else f"{share:.1%}"


def figure(value: float, digits: int = 3) -> str:
    """With about this many significant digits, and all those before the point."""
    if math.isnan(value):
        return "undefined"
    if not value or not 1e-4 <= abs(value) < 1e12:
        return f"{value:.2g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def spelt_ratio(value: float) -> str:
    return figure(value, 3 if value > 1 else 2)


def is_year(column: NumberInput) -> bool:
    """Or enough like one that a comma would look wrong."""
    return 1800 < column.centre < 2200 and column.scale < 100


def is_extreme(column: NumberInput) -> bool:
    """Whether its values are easier to read with an exponent."""
    return not 1e-5 < max(abs(column.centre), column.scale) < 1e10


def amount(value: float, column: NumberInput, more_digits: int = 0) -> str:
    """A value of a column, as finely as its spread calls for."""
    if column.is_date:
        moment = value_of(value, True)
        return f"{moment:%Y-%m-%d}" if column.scale > 3 else f"{moment:%Y-%m-%d %H:%M}"
    if is_extreme(column):
        return f"{value:.4g}"
    digits = digits_for(column.scale) + more_digits
    commas = "" if is_year(column) else ","
    return f"{round(value, digits) + 0.0:{commas}.{max(0, digits)}f}"
