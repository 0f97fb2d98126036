"""Dates and times as people write them."""

import re

import polars as pl

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE_SHAPE = (
    r"(?i)^\s*(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ](?:\d\d)?\d\d|\d\d{_MONTH}\d{{4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})(?:,?[ T]\d\d?:\d\d.*)?\s*$"
)
_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:[\d.]+)?)?$"
# Other two-digit years are read as 1969 to 2039.
DOUBTFUL_YEAR = r"^\d\d?-\w+-([45]\d|6[0-8])( |$)"
_TIMES = ("", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S%.f%#z", " %H:%M%#z")


def looks_like_date(cell: str) -> bool:
    return re.match(DATE_SHAPE, cell) is not None


def read_dates(clean: pl.Series, *day_first: bool) -> list[pl.Series]:
    """Cleaned cells as UTC times, null where unreadable, for each way to read 01/02/2024."""
    sure = _parse(clean, r"^\d{4}-", "%Y-%m-%d")
    if sure.null_count() == clean.null_count():
        return [sure] * len(day_first)
    sure = sure.fill_null(_parse_with_year_last(clean, r"\d\d?-[A-Za-z]+", "%d-%b"))
    starts = ("%d-%m" if own else "%m-%d" for own in day_first)
    return [sure.fill_null(_parse_with_year_last(clean, r"\d\d?-\d\d?", own)) for own in starts]


def cleaned(text: pl.Series) -> pl.Series:
    """In one spelling, with hyphens; null where a cell has not the shape of a date."""
    if text.str.contains(_ISO).all():
        return text.str.replace("T", " ", literal=True)
    cell = (
        pl.first()
        .str.strip_chars()
        .str.replace(r"(\d),?[T ](\d\d?:)", "$1 $2")
        .str.replace(r" ?(Z|UTC)$", "+00:00")
        .str.replace(r"^(\d+)[/.](\d+)[/.]", "$1-$2-")
        .str.replace(r"^(\d+) ?([A-Za-z]+) ?", "$1-$2-")
        .str.replace(r"^([A-Za-z]+) (\d+),? ", "$2-$1-")
        .str.replace(r"^(\d+-[A-Za-z]{3})[A-Za-z]*", "$1")
    )
    shaped = pl.when(pl.first().str.contains(DATE_SHAPE)).then(cell)
    return text.to_frame().select(shaped).to_series()


def _parse_with_year_last(clean: pl.Series, shape: str, start: str) -> pl.Series:
    full = _parse(clean, rf"^{shape}-\d{{4}}", f"{start}-%Y")
    return full.fill_null(_parse(clean, rf"^{shape}-\d\d( |$)", f"{start}-%y"))


def _parse(clean: pl.Series, shape: str, date_format: str) -> pl.Series:
    parsed = pl.Series(dtype=pl.Datetime("us")).clear(len(clean))
    if not (shaped := clean.str.contains(shape)).any():
        return parsed
    cells = clean if shaped.all() else clean.set(~shaped.fill_null(False), None)
    for time_format in _TIMES:
        if parsed.null_count() == cells.null_count():
            break
        attempt = cells.str.to_datetime(date_format + time_format, time_unit="us", strict=False)
        parsed = parsed.fill_null(attempt.dt.replace_time_zone(None))
    return parsed
