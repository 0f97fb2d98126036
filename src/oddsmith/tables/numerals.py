"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, $1,234.50, (12.00)."""

import re
from collections.abc import Iterable

import polars as pl

NULL_WORDS = ["", "na", "n/a", "#n/a", "null", "nan", "?", ".", "\\n", "<na>"]
CURRENCY = "[$€£¥₹]"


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


def evident_decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark, if some cells are numbers under one mark only and none under the other."""
    marks = set()
    for cell in cells:
        if "." in cell or "," in cell:
            fits = [mark for mark, grammar in _GRAMMARS.items() if re.match(grammar, cell.strip())]
            if len(fits) == 1:
                marks.add(fits[0])
    return marks.pop() if len(marks) == 1 else None
