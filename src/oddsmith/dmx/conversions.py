"""Giving values a type: a column's declared one, or the one that an operator needs."""

from collections.abc import Callable
from typing import Any

import polars as pl
from msgspec.structs import replace

from oddsmith import errors
from oddsmith.dmx.errors import DataError
from oddsmith.notes import quoted
from oddsmith.tables.columns import ArrayColumn, Column, PolarsColumn
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.interpret import (
    FALSE_WORDS,
    TRUE_WORDS,
    Reading,
    as_dates,
    as_numbers,
    dates_in,
)
from oddsmith.tables.numerals import without_null_words
from oddsmith.tables.table import Table
from oddsmith.tables.text import Text
from oddsmith.tables.values import without_nan

MOMENT = pl.Datetime("us")
#: The source of rows that are written in a statement. Their dates have the month first.
WRITTEN = "the rows in the statement"
#: The type of a Python model's key, which is left as it comes.
ANY = "VARIANT"
DTYPES: dict[str, Any] = {
    "LONG": pl.Int64,
    "DOUBLE": pl.Float64,
    "TEXT": pl.String,
    "DATE": MOMENT,
    "BOOLEAN": pl.Boolean,
    ANY: pl.Null,
}
_TRUTHS = dict.fromkeys([*TRUE_WORDS, "-1"], True) | dict.fromkeys(FALSE_WORDS, False)
_A_DATE = "a date such as 2024-01-31 or 1/31/2024"


def computed(function: Callable[..., pl.Expr], *operands: pl.Series) -> pl.Series:
    """Run a Polars expression of some whole columns."""
    literals = (pl.lit(own).first() if len(own) == 1 else pl.lit(own) for own in operands)
    return pl.select(function(*literals).alias("")).to_series()


def kind_of(series: pl.Series) -> str:
    return "null" if series.dtype == pl.Null else PolarsColumn(series).kind


def as_text(series: pl.Series) -> pl.Series:
    kind = kind_of(series)
    if kind == "date":
        spelt = as_date(series).dt.to_string("%Y-%m-%d %H:%M:%S%.f")
        return spelt.str.strip_suffix(" 00:00:00")
    if kind == "boolean":
        return series.cast(pl.String).str.to_titlecase()
    if kind == "other":
        raise _mismatch(series, "text")
    text = without_nan(series).cast(pl.String)
    return text.str.strip_suffix(".0") if series.dtype.is_float() else text


def numbers_in(text: pl.Series) -> pl.Series:
    """Null where the text is no number."""
    return text.cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False).fill_nan(None)


def as_number(series: pl.Series, is_strict: bool = True) -> pl.Series:
    """Int64 or Float64. Unless it `is_strict`, text that is no number is null."""
    dtype, kind = series.dtype, kind_of(series)
    if dtype == pl.Int64:
        return series
    if dtype.is_integer() or kind in ("boolean", "null"):
        whole = series.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == series.null_count() else series.cast(pl.Float64)
    if dtype == pl.Float32:  # Through its shortest decimal, so that 0.1 equals 0.1.
        return numbers_in(series)
    if dtype.is_numeric():
        return series.cast(pl.Float64).fill_nan(None)
    if kind != "text":
        raise _mismatch(series, "a number")
    text = _trimmed(series)
    numbers, whole = numbers_in(text), text.cast(pl.Int64, strict=False)
    if is_strict and numbers.null_count() > text.null_count():
        raise _mismatch(text.filter(numbers.is_null()), "a number")
    return whole if whole.null_count() == numbers.null_count() else numbers


def as_float(series: pl.Series) -> pl.Series:
    return as_number(series).cast(pl.Float64)


def as_date(series: pl.Series, is_strict: bool = True) -> pl.Series:
    kind = kind_of(series)
    if kind == "text":
        text = series.cast(pl.String)
        try:
            series = dates_in(text, "date", day_first=False)
        except errors.DataError:
            series = Reading("date", day_first=False)(PolarsColumn(text)).series()
            if is_strict:
                raise _mismatch(_words(text).filter(series.is_null()), _A_DATE) from None
    elif kind != "date" and series.count():
        raise _mismatch(series, _A_DATE)
    if getattr(series.dtype, "time_zone", None):
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return series.cast(MOMENT)


def as_truth(series: pl.Series, is_strict: bool = True) -> pl.Series:
    """Zero is false, and any other number is true."""
    if series.dtype == pl.Boolean:
        return series
    if kind_of(series) != "text":
        return as_number(series) != 0
    words = _words(series)
    truths = words.str.to_lowercase().replace_strict(_TRUTHS, default=None, return_dtype=pl.Boolean)
    if is_strict and truths.null_count() > words.null_count():
        raise _mismatch(words.filter(truths.is_null()), "true or false")
    return truths


def _trimmed(text: pl.Series) -> pl.Series:
    return text.cast(pl.String).str.strip_chars().replace("", None)


def _words(text: pl.Series) -> pl.Series:
    return without_null_words(_trimmed(text))


def as_whole(series: pl.Series) -> pl.Series:
    numbers = as_number(series)
    whole = numbers.cast(pl.Int64, strict=False)
    if whole.dtype != numbers.dtype and (lost := numbers.ne_missing(whole)).any():
        raise _mismatch(numbers.filter(lost), "a whole number")
    return whole


def _mismatch(series: pl.Series, wanted: str) -> DataError:
    found = series.drop_nulls().head(1).to_list()
    return DataError(f"{quoted(found[0]) if found else 'This'} is not {wanted}.")


_CONVERSIONS: dict[str, Callable[[pl.Series], pl.Series]] = {
    "LONG": as_whole,
    "DOUBLE": as_float,
    "TEXT": as_text,
    "DATE": as_date,
    "BOOLEAN": as_truth,
    ANY: lambda series: series,
}


def as_type(series: pl.Series, type: str) -> pl.Series:
    return series if series.dtype == DTYPES[type] else _CONVERSIONS[type](series)


def declared(table: Table, name: str, type: str) -> pl.Series:
    """A source's column in a declared type. Its text is read as `fit` reads a file's."""
    column: Column = table.columns[name]
    if column.kind == "text" and type in ("LONG", "DOUBLE", "DATE"):
        text = Text(Dataset.of(replace(table, columns={name: column})), name)
        month_first = False if table.source == WRITTEN else None
        column = (as_dates(text, month_first) if type == "DATE" else as_numbers(text))(column)
    elif isinstance(column, ArrayColumn):  # The caller's array may change later.
        column = ArrayColumn(column.values.copy())
    try:
        return as_type(column.series().alias(""), type)
    except DataError as error:
        raise DataError(
            f"Column {quoted(name)} of {table.source} cannot be read as {type}: {error} Correct "
            "the value, or declare another type."
        ) from None
