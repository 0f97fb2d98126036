"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, $1,234.50, (12.00)."""

import math
import re
from collections.abc import Iterable
from typing import Any

import polars as pl

NULL_WORDS = ["", "na", "n/a", "#n/a", "null", "nan", "?", ".", "\\n", "<na>"]
CURRENCY = "[$€£¥₹]"


def is_null_word(cell: str) -> bool:
    return cell.strip().lower() in NULL_WORDS


def any_of(words: Iterable[str]) -> str:
    """A pattern for these words in any case, which is quicker than lowering every cell."""
    return f"(?i)^({'|'.join(map(pl.escape_regex, words))})$"


_PLAIN = re.compile(r"[+-]?(\d*[.,]?\d*(e[+-]?\d+)?|inf(inity)?)", re.IGNORECASE)
_NULL_WORD = any_of(NULL_WORDS)


def _grammar(mark: str) -> str:
    other = r"[.]" if mark == "," else ","
    groups = rf"[1-9]\d{{0,2}}(?:(?:[ ']\d{{3}})+|(?:{other}\d{{3}})+)"
    lakhs = r"|[1-9]\d?(?:,\d\d)+,\d{3}" if mark == "." else ""
    return rf"^[+-]?(?:(?:{groups}{lakhs}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?$"


_GRAMMARS = {mark: _grammar(mark) for mark in ".,"}


def read_numerals(text: pl.Series, mark: str) -> pl.Series:
    """The cells as floats, given the decimal mark; null where a cell is not a number."""
    cell = (
        pl.first()
        .str.normalize("NFKC")
        .str.strip_chars()
        .str.replace_many(["\N{MINUS SIGN}", "\N{RIGHT SINGLE QUOTATION MARK}"], ["-", "'"])
        .str.replace(rf"^\(({CURRENCY}.*|.*[.,].*)\)$", "-$1")
        .str.replace(rf"^([+-]?){CURRENCY} ?| ?{CURRENCY}$", "$1")
    )
    clean = text.to_frame().select(cell)
    digits = pl.first().str.replace_all(rf"[^\d{mark}eE+-]", "").str.replace(",", ".", literal=True)
    number = (
        pl.when(pl.first().str.contains(_GRAMMARS[mark]))
        .then(digits)
        .when(pl.first().str.contains(r"(?i)^[+-]?inf(inity)?$"))
        .then(pl.first())
    )
    return clean.select(number.cast(pl.Float64, strict=False)).to_series()


def plain_numbers(text: pl.Series, mark: str | None) -> pl.Series | None:
    """The quick case: every cell is a null, or a number as a program would write it."""

    def cast(cells: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
        values = cells.cast(dtype, strict=False)
        if values.null_count() > cells.null_count():
            unread = cells.filter(values.is_null()).drop_nulls()
            if not is_null_word(unread[0]):
                return None
            if without_null_words(unread).count():
                return None
        return values

    head = [cell for cell in text.head(16).to_list() if cell is not None]
    if not all(_PLAIN.fullmatch(cell) or is_null_word(cell) for cell in head):
        return None
    if not re.search("[.,]", "".join(head)) and (whole := cast(text, pl.Int64)) is not None:
        return whole
    if mark == "," and not text.str.contains(".", literal=True).any():
        text = text.str.replace(",", ".", literal=True)
    elif mark != ".":
        return None
    values = cast(text, pl.Float64)
    return None if values is None else as_read(values)


def as_read(values: pl.Series) -> pl.Series:
    """The word NaN is a null, and 2.0 is a whole number."""
    return whole_if_possible(values.fill_nan(None) if math.isnan(values.sum()) else values)


def whole_if_possible(values: pl.Series) -> pl.Series:
    if any(value % 1 for value in values.head(8).to_list() if value is not None):
        return values
    whole = ((values == values.floor()) & (values.abs() < 2**53)).all()
    return values.cast(pl.Int64) if whole else values


def is_code(text: pl.Series) -> pl.Series:
    """Leading zeros, or more digits than a number can hold, mark a code."""
    return text.str.contains(r"^(0\d|\d{20,}$)")


def has_codes(text: pl.Series, values: pl.Series) -> bool:
    """Like `is_code`, for plain numbers. Comparing is far quicker than matching."""
    largest: Any = values.max()
    if largest is not None and largest >= 1e19:
        return bool(is_code(text).any())
    return bool(((text >= "00") & (text < "0:")).any())


def without_null_words(text: pl.Series) -> pl.Series:
    cell = pl.first().str.strip_chars()
    keep = pl.when(~cell.str.contains(_NULL_WORD)).then(cell)
    return text.to_frame().select(keep).to_series()


def evident_decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark, if some cells are numbers under one mark only and none under the other."""
    marks = set()
    for cell in cells:
        if "." in cell or "," in cell:
            fits = [mark for mark, grammar in _GRAMMARS.items() if re.match(grammar, cell.strip())]
            if len(fits) == 1:
                marks.add(fits[0])
    return marks.pop() if len(marks) == 1 else None
