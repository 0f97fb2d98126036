"""What a column of text holds: numbers, dates, booleans, or words."""

import re
from dataclasses import dataclass
from typing import NoReturn

import polars as pl

from oddsmith.errors import DataError
from oddsmith.notes import quoted
from oddsmith.tables.dates import DATE_SHAPE, looks_like_date, read_dates
from oddsmith.tables.numerals import CURRENCY, NULL_WORDS, read_numerals

MOSTLY = 0.95
FEW_VALUES = 20
TRUE_WORDS, FALSE_WORDS = ("true", "1", "1.0", "yes", "y"), ("false", "0", "0.0", "no", "n")
_NUMBER_START = re.compile(r"\s*[-+(\N{MINUS SIGN}]?[$€£¥₹]? ?[-.,]?\d")
_NUMBER_AND_UNIT = r"^\s*[+-]?\d[\d.,]*(\s*%|\s+[^\d\s.,+-][^\d]{0,11}|[a-zµ°][^\d]{0,3})$"


@dataclass(frozen=True, slots=True)
class Reading:
    """A column with its type, and how its dates were spelt."""

    values: pl.Series
    day_first: bool | None = None
    #: Text, though more than half of its cells are numbers.
    partly_numbers: bool = False


def may_hold_values(cells: list[object]) -> bool:
    """From a few cells: could this text be more than words? It spares words the whole parse."""
    words = [c for c in cells if isinstance(c, str) and c.strip().lower() not in NULL_WORDS]
    if all(word.strip().lower() in ("true", "false") for word in words):
        return True
    return any(_NUMBER_START.match(word) or looks_like_date(word) for word in words)


def interpret(text: pl.Series, name: str, decimal_mark: str | None, strict: bool = True) -> Reading:
    """Give a column the type that all of its cells agree on.

    Where nearly all are numbers or dates, the rest are an error, unless `strict` is off.
    """
    if (plain := _plain_numbers(text, decimal_mark)) is not None:
        return Reading(text if _has_codes(text) else plain)
    cells = _without_null_words(text)
    # The questions below are asked of each spelling once.
    spellings, counts = cells.drop_nulls().rename("cell").value_counts()
    n_cells = counts.sum()
    if n_cells == 0:
        return Reading(text)
    lowered = spellings.str.to_lowercase()
    if lowered.is_in(["true", "false"]).any() and lowered.is_in(["true", "false", "1", "0"]).all():
        return Reading(cells.str.to_lowercase().is_in(TRUE_WORDS))

    def share(holds: pl.Series) -> float:
        return float(counts.filter(holds).sum()) / float(n_cells)

    def is_enough(fraction: float) -> bool:
        return fraction == 1 or (strict and fraction > MOSTLY)

    if is_enough(share(spellings.str.contains(DATE_SHAPE))):
        return as_dates(text, name, None)
    numeric = spellings.filter(spellings.str.contains(r"\d|(?i)inf"))
    readable = [read_numerals(numeric, mark).is_not_null() for mark in ".,"]
    numeric = numeric.filter(readable[0] | readable[1])
    numeric_share = share(spellings.is_in(numeric.implode()))
    if is_enough(numeric_share) and not _has_codes(numeric):
        return Reading(as_numbers(text, name, decimal_mark))
    if strict and (len(spellings) > FEW_VALUES or spellings.str.contains(r"\d[.,]\d").any()):
        units = spellings.str.extract(_NUMBER_AND_UNIT)
        with_unit = share(units.is_not_null())
        if units.drop_nulls().n_unique() == 1 and with_unit + numeric_share > MOSTLY:
            stray = cells.is_in(spellings.filter(units.is_not_null()).implode())
            _refuse(text, name, stray, "a bare number", "Move the unit into the column's name")
        words = len(spellings) - len(numeric)
        is_measured = len(numeric) > FEW_VALUES and numeric.str.contains(r"\d[.,]\d").any()
        if is_measured and 0 < words <= 2 and not _has_codes(numeric):
            _refuse(text, name, ~cells.is_in(numeric.implode()), "a number")  # placeholders
    return Reading(text, partly_numbers=0.5 < numeric_share < 1)


def as_numbers(text: pl.Series, name: str, decimal_mark: str | None) -> pl.Series:
    """Read a column that has to be numbers."""
    if (plain := _plain_numbers(text, decimal_mark)) is not None:
        return plain
    cells = _without_null_words(text)
    if (plain := _plain_numbers(cells, decimal_mark)) is not None:
        return plain
    if cells.str.to_lowercase().is_in(TRUE_WORDS + FALSE_WORDS).all():
        return cells.str.to_lowercase().is_in(TRUE_WORDS).cast(pl.Int64)
    point, comma = (read_numerals(cells, mark) for mark in ".,")
    if point.null_count() != comma.null_count():
        decimal_mark = "." if point.null_count() < comma.null_count() else ","
    elif decimal_mark is None and not point.equals(comma):
        row = point.ne_missing(comma).arg_true()[0]
        raise DataError(
            f"In column {quoted(name)}, the mark in {quoted(text[row])} of row {row + 1:,} could "
            "be for decimals or thousands. Write the numbers as in 1234.5, with commas between "
            "the cells."
        )
    symbols = cells.str.extract(f"({CURRENCY})")
    if symbols.drop_nulls().n_unique() > 1:
        _refuse(text, name, symbols != symbols.drop_nulls()[0], "one currency", "Convert it")
    values = comma if decimal_mark == "," else point
    if values.null_count() > cells.null_count():
        _refuse(text, name, values.is_null() & cells.is_not_null(), "a number")
    return _whole_if_possible(values)


def as_dates(text: pl.Series, name: str, day_first: bool | None) -> Reading:
    """Read a column that has to be dates."""
    cells = _without_null_words(text)
    values, day_first = read_dates(cells, name, day_first)
    if values.null_count() > cells.null_count():
        _refuse(text, name, values.is_null() & cells.is_not_null(), "a date such as 2024-01-31")
    return Reading(values, day_first)


def _plain_numbers(text: pl.Series, decimal_mark: str | None) -> pl.Series | None:
    """The quick case: every cell is a number as a program would write it."""
    if text.head(8).cast(pl.Float64, strict=False).null_count() > text.head(8).null_count():
        return None
    if not text.head(64).str.contains(".", literal=True).any():
        whole = text.cast(pl.Int64, strict=False)
        if whole.null_count() == text.null_count():
            return whole
    values = text.cast(pl.Float64, strict=False)
    if values.null_count() > text.null_count() or decimal_mark != ".":
        return None
    return _whole_if_possible(values.fill_nan(None))


def _whole_if_possible(values: pl.Series) -> pl.Series:
    whole = all(
        ((part == part.floor()) & (part.abs() < 2**53)).all() for part in (values.head(8), values)
    )
    return values.cast(pl.Int64) if whole else values


def _has_codes(text: pl.Series) -> bool:
    """Leading zeros, or more digits than a number can hold, mark a code."""
    padded = text.str.starts_with("0") & ~text.str.starts_with("0.")
    suspects = text.filter(padded | (text.str.len_bytes() >= 20))
    return bool(suspects.str.contains(r"^(0\d|\d{20,}$)").any())


def _without_null_words(text: pl.Series) -> pl.Series:
    cell = pl.first().str.strip_chars()
    keep = pl.when(~cell.str.to_lowercase().is_in(NULL_WORDS)).then(cell)
    return text.to_frame().select(keep).to_series()


def _refuse(
    text: pl.Series, name: str, stray: pl.Series, expected: str, remedy: str = "Correct or empty it"
) -> NoReturn:
    rows = stray.arg_true()
    others = f" ({len(rows):,} cells are like it)" if len(rows) > 1 else ""
    raise DataError(
        f"Column {quoted(name)} has {quoted(text[rows[0]])} in row {rows[0] + 1:,}, where "
        f"{expected} is expected{others}. {remedy}. If the column holds labels, fit with it set "
        "to discrete."
    )
