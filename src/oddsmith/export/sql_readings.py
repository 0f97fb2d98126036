"""Reading a column in SQL: first its cleaned cell, and from that its code."""

import string

from sqlglot import exp

from oddsmith.export.refusals import as_floats
from oddsmith.export.sql_syntax import (
    Syntax,
    Tree,
    as_double,
    binary,
    call,
    case,
    column,
    is_null,
    number,
)
from oddsmith.steps.description import BLANKS, Coded, Number, Presence, Ranges, Reading, Words
from oddsmith.tables.columns import MICROSECONDS_PER_DAY


def cleaned(syntax: Syntax, reading: Reading, raw: Tree, name: str) -> dict[str, Tree]:
    """The columns that `code` reads. One of them is `name`."""
    if isinstance(reading, Presence):
        text, template = _trimmed(syntax, raw), syntax.dialect.is_nan
        nans = [] if template is None else [(syntax.filled(template, raw), exp.Null())]
        return {name: case(nans, text)}
    if reading.type in ("number", "date"):
        return {name: as_number(syntax, raw, reading.type, not isinstance(reading, Number))}
    if not isinstance(reading, Words):
        return {name: _folded(syntax, _trimmed(syntax, raw))}
    text = _trimmed(syntax, raw) if reading.trim else syntax.filled(syntax.dialect.text, raw)
    if not (reading.folded or reading.whole):
        return {name: text}
    exact = {f"{name}_exact": text.copy()} if reading.exact else {}
    return {name: _folded(syntax, text), **exact}


def as_number(syntax: Syntax, raw: Tree, kind: str, is_compared: bool = False) -> Tree:
    dialect = syntax.dialect
    if kind == "number":
        return syntax.filled((is_compared and dialect.decimal) or dialect.number, raw)
    microseconds = as_double(syntax.filled(dialect.microseconds, raw))
    return exp.Div(this=microseconds, expression=number(int(MICROSECONDS_PER_DAY)), typed=True)


def _trimmed(syntax: Syntax, raw: Tree) -> Tree:
    text = syntax.filled(syntax.dialect.text, raw)
    blanks = syntax.text(" " + BLANKS.replace(" ", ""))
    return call("NULLIF", exp.Trim(this=text, expression=blanks), syntax.text(""))


def _folded(syntax: Syntax, text: Tree) -> Tree:
    """Only SQLite's LOWER leaves other letters alone."""
    if syntax.dialect.name == "sqlite":
        return call("LOWER", text)
    letters = map(syntax.text, (string.ascii_uppercase, string.ascii_lowercase))
    return call("TRANSLATE", text, *letters)


def code(syntax: Syntax, reading: Coded, name: str) -> Tree:
    null = is_null(column(name)), number(reading.null)
    if isinstance(reading, Presence):
        return case([null], number(reading.filled))
    if isinstance(reading, Words):
        return call(
            "COALESCE", case([null]), *_lookups(syntax, reading, name), number(reading.unseen)
        )
    if isinstance(reading, Ranges):
        cuts = (
            syntax.text(cut) if isinstance(cut, str) else syntax.exactly(cut)
            for cut in reading.cuts
        )
        below = (binary(exp.LT, column(name), cut) for cut in cuts)
        branches = zip(below, map(number, reading.codes), strict=False)
        return case([null, *branches], number(reading.codes[-1]))
    equal = (
        (binary(exp.EQ, column(name), syntax.exactly(value)), number(place))
        for place, value in enumerate(as_floats(reading))
    )
    return case([null, *equal], number(reading.unseen))


def _lookups(syntax: Syntax, reading: Words, name: str) -> list[Tree]:
    def lookup(of: Tree, table: tuple[tuple[str, int], ...], ending: str = "") -> Tree:
        return case(((syntax.text(text + ending), number(own)) for text, own in table), of=of)

    exact, ending = column(f"{name}_exact" if reading.folded or reading.whole else name), ""
    if syntax.dialect.name == "tsql" and not reading.trim:  # Its = ignores trailing spaces.
        exact = binary(exp.DPipe, exact, syntax.text(ending := "|"))
    no_zeros = exp.Trim(this=column(name), expression=syntax.text("0"), position="TRAILING")
    pointed = case([(binary(exp.Like, column(name), syntax.text("%0")), no_zeros)])
    found = [
        lookup(exact, reading.exact, ending),
        lookup(column(name), reading.folded),
        lookup(pointed, reading.whole, "."),
    ]
    return [tree for tree in found if tree is not None]
