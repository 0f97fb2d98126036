"""What a column of text holds: numbers, dates, booleans, or words."""

import re
from collections.abc import Mapping
from typing import Literal, NoReturn

import polars as pl
from msgspec import Struct

from oddsmith.errors import DataError
from oddsmith.notes import quoted
from oddsmith.tables.columns import Column, NumeralColumn, PolarsColumn
from oddsmith.tables.dates import DATE_SHAPE, DOUBTFUL_YEAR, cleaned, looks_like_date, read_dates
from oddsmith.tables.numerals import (
    CURRENCY,
    any_of,
    is_code,
    is_null_word,
    plain_numbers,
    read_numerals,
    whole_if_possible,
    without_null_words,
)
from oddsmith.tables.table import Mask
from oddsmith.tables.text import FEW_VALUES, Cells, Text, text_of

MOSTLY = 0.95
TRUE_WORDS, FALSE_WORDS = ("true", "1", "1.0", "yes", "y"), ("false", "0", "0.0", "no", "n")
_NUMBER_START = re.compile(r"\s*[-+(\N{MINUS SIGN}]?[$€£¥₹]? ?[-.,]?\d")
_NUMBER_AND_UNIT = r"^\s*[+-]?\d[\d.,]*(\s*%|\s+[^\d\s.,+-][^\d]{0,11}|[a-zµ°][^\d]{0,3})$"
_FRACTION = r"\d[.,]\d"


class Reading(Struct, frozen=True):
    """How a column's text is read. It is settled on all the rows, and applied to any of them."""

    #: "flag" is yes and no, as 1 and 0.
    kind: Literal["text", "number", "flag", "boolean", "date"]
    decimal_mark: str | None = None
    day_first: bool | None = None
    #: Text, though more than half of its cells are numbers.
    partly_numbers: bool = False
    #: Then a chunk of whole numbers is given floats too.
    has_fractions: bool = False

    def __call__(self, column: Column, keep: Mask | None = None) -> Column:
        if self.kind == "text":
            return column
        read = self._read(column, keep)
        is_widened = self.has_fractions and read.dtype().is_integer()
        return PolarsColumn(read.series().cast(pl.Float64)) if is_widened else read

    def _read(self, column: Column, keep: Mask | None) -> Column:
        is_number = self.kind == "number"
        if (
            is_number
            and isinstance(column, NumeralColumn)
            and column.decimal_mark == self.decimal_mark
        ):
            return column.values
        text = text_of(column, keep)
        if is_number and (plain := plain_numbers(text, self.decimal_mark)) is not None:
            return PolarsColumn(plain)
        if len(text) < 2000 or text.gather_every(len(text) // 1000).n_unique() > 950:
            return PolarsColumn(self._values(text))
        distinct = PolarsColumn(text).distinct()
        values = self._values(pl.Series(distinct.values, dtype=pl.String))
        return PolarsColumn(values.gather(distinct.codes))

    def _values(self, text: pl.Series) -> pl.Series:
        cells = without_null_words(text)
        if self.kind == "date":
            return read_dates(cleaned(cells), bool(self.day_first))[0]
        if self.kind == "number":
            return whole_if_possible(read_numerals(cells, self.decimal_mark or "."))
        truths = cells.str.to_lowercase().is_in(TRUE_WORDS)
        return truths if self.kind == "boolean" else truths.cast(pl.Int64)


AS_TEXT = Reading("text")


def may_hold_values(cells: list[object]) -> bool:
    """From a few cells: could this text be more than words? It spares words the whole parse."""
    words = [c for c in cells if isinstance(c, str) and not is_null_word(c)]
    if all(word.strip().lower() in ("true", "false") for word in words):
        return True
    return any(_NUMBER_START.match(word) or looks_like_date(word) for word in words)


def interpret(text: Text, strict: bool = True) -> Reading:
    """Give a column the type that all of its cells agree on.

    Where nearly all are numbers or dates, the rest are an error, unless `strict` is off.
    """
    if (plain := text.plainness()).holds:
        plain_reading = Reading("number", text.decimal_mark, has_fractions=plain.has_fractions)
        is_numbers = plain.has_numbers and not plain.has_codes
        return plain_reading if is_numbers else AS_TEXT
    found = text.search(_shapes)
    cells = found["cells"]
    if found["truths"] and not found["not booleans"]:
        return Reading("boolean")

    def is_enough(some: Cells) -> bool:
        return some.count == cells.count or (strict and some.count > MOSTLY * cells.count)

    if is_enough(found["dates"]):
        return as_dates(text, None)
    found = text.search(_numerals)
    numeric, words = found["numeric"], found["words"]
    if is_enough(numeric) and not found["codes"]:
        return _settled_numbers(text, found)
    if strict and (len(cells.spellings) > FEW_VALUES or found["fractions"]):
        units = found["units"]
        if len(units.spellings) == 1 and units.count + numeric.count > MOSTLY * cells.count:
            _refuse_units(text, units)
        is_measured = len(numeric.spellings) > FEW_VALUES and found["numeric fractions"]
        if is_measured and 0 < len(words.spellings) <= 2 and not found["codes"]:
            _refuse(text, words, "a number")  # placeholders
    return Reading("text", partly_numbers=0.5 * cells.count < numeric.count < cells.count)


def as_numbers(text: Text) -> Reading:
    """Of a column that has to be numbers."""
    if text.plainness().holds:
        return Reading("number", text.decimal_mark)
    return _settled_numbers(text, text.search(_numerals))


def as_dates(text: Text, day_first: bool | None) -> Reading:
    """Of a column that has to be dates. `day_first` settles cells such as 01/02/2024 when the
    column itself does not."""
    found = text.search(_dates)
    days, months = found["not day first"], found["not month first"]
    if doubtful := found["doubtful"]:
        raise DataError(
            f"In column {quoted(text.name)}, the year of {quoted(doubtful.cell)} in "
            f"{doubtful.place} could be in either century. Write years with four digits."
        )
    if days.count != months.count:
        day_first = days.count < months.count
    elif day_first is None and (either := found["either"]):
        raise DataError(
            f"In column {quoted(text.name)}, {quoted(either.cell)} in {either.place} could have "
            "the day or the month first, and the other rows do not settle it. Write dates as "
            "2024-01-31."
        )
    if unread := days if day_first else months:
        _refuse(text, unread, "a date such as 2024-01-31")
    return Reading("date", day_first=day_first)


def dates_in(cells: pl.Series, name: str, day_first: bool | None) -> pl.Series:
    return as_dates(Text.of(cells, name), day_first)(PolarsColumn(cells)).series()


def _settled_numbers(text: Text, found: Mapping[str, Cells]) -> Reading:
    if not found["not flags"]:
        return Reading("flag")
    mark, point, comma = text.decimal_mark, found["not with a point"], found["not with a comma"]
    if point.count != comma.count:
        mark = "." if point.count < comma.count else ","
    elif mark is None and (either := found["either"]):
        raise DataError(
            f"In column {quoted(text.name)}, the mark in {quoted(either.cell)} of {either.place} "
            "could be for decimals or thousands. Write the numbers as in 1234.5, with commas "
            "between the cells."
        )
    if len(symbols := found["currencies"].spellings) > 1:
        others = text.search(lambda cells: {"": _currencies(cells) != symbols[0]})[""]
        _refuse(text, others, "one currency", "Convert it")
    if unread := comma if mark == "," else point:
        if found["units"].count > unread.count / 2:
            _refuse_units(text, found["units"])
        _refuse(text, unread, "a number")
    return Reading("number", mark)


def _shapes(cells: pl.Series) -> dict[str, pl.Series]:
    return {
        "cells": cells,
        "truths": cells.str.contains(any_of(["true", "false"])),
        "not booleans": ~cells.str.contains(any_of(["true", "false", "1", "0"])),
        "dates": cells.str.contains(DATE_SHAPE),
    }


def _numerals(cells: pl.Series) -> dict[str, pl.Series]:
    point, comma = (read_numerals(cells, mark) for mark in ".,")
    numeric, fractions = point.is_not_null() | comma.is_not_null(), cells.str.contains(_FRACTION)
    return {
        "numeric": numeric,
        "words": ~numeric,
        "not with a point": point.is_null(),
        "not with a comma": comma.is_null(),
        "either": point.ne_missing(comma),
        "codes": numeric & is_code(cells),
        "fractions": fractions,
        "numeric fractions": numeric & fractions,
        "units": cells.str.extract(_NUMBER_AND_UNIT),
        "currencies": _currencies(cells),
        "not flags": ~cells.str.contains(any_of(TRUE_WORDS + FALSE_WORDS)),
    }


def _currencies(cells: pl.Series) -> pl.Series:
    return cells.str.extract(f"({CURRENCY})")


def _dates(cells: pl.Series) -> dict[str, pl.Series]:
    clean = cleaned(cells)
    days, months = read_dates(clean, True, False)
    return {
        "doubtful": clean.str.contains(DOUBTFUL_YEAR),
        "not day first": days.is_null(),
        "not month first": months.is_null(),
        "either": days.ne_missing(months),
    }


def _refuse_units(text: Text, units: Cells) -> NoReturn:
    _refuse(text, units, "a bare number", "Remove the unit from the cells, leaving only the number")


def _refuse(
    text: Text, stray: Cells, expected: str, remedy: str = "Correct or empty it"
) -> NoReturn:
    others = f" ({stray.count:,} cells are like it)" if stray.count > 1 else ""
    raise DataError(
        f"Column {quoted(text.name)} has {quoted(stray.cell)} in {stray.place}, where "
        f"{expected} is expected{others}. {remedy}. If the column holds labels, fit with it set "
        "to discrete."
    )
