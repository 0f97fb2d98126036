"""Reading a column in SQL: first its cleaned cell, and from that its code."""

from sqlglot import exp

from oddsmith.encoding.spellings import fold
from oddsmith.export.refusals import as_floats
from oddsmith.export.sql_syntax import Syntax
from oddsmith.export.sql_trees import Tree, as_double, binary, call, case, column, is_null, number
from oddsmith.steps.description import BLANKS, Coded, Number, Presence, Ranges, Reading, Words
from oddsmith.tables.columns import MICROSECONDS_PER_DAY
from oddsmith.tables.interpret import FALSE_WORDS, TRUE_WORDS


def cleaned(syntax: Syntax, reading: Reading, raw: Tree, name: str) -> dict[str, Tree]:
    """The columns that `code` reads. One of them is `name`."""
    dialect = syntax.dialect
    if not isinstance(reading, Presence) and reading.type in ("number", "date"):
        return {name: as_number(syntax, raw, reading.type, not isinstance(reading, Number))}
    text = syntax.filled(dialect.text, raw)
    if isinstance(reading, Presence):
        nans = [] if dialect.is_nan is None else [(syntax.filled(dialect.is_nan, raw), exp.Null())]
        return {name: case(nans, _trimmed(syntax, text))}
    if isinstance(reading, Words):
        text = _with_truths(syntax, reading, raw, text)
    folded = syntax.filled(dialect.folded, text)
    if not isinstance(reading, Words):
        return {name: _trimmed(syntax, folded)}
    columns = {name: folded} if reading.folded or reading.whole else {}
    if reading.exact or not columns:
        columns[f"{name}_exact" if columns else name] = text
    return {own: _trimmed(syntax, tree) if reading.trim else tree for own, tree in columns.items()}


def _with_truths(syntax: Syntax, reading: Words, raw: Tree, text: Tree) -> Tree:
    """A database loads t and f as booleans, and then spells them "true" and "false". Where those
    words would match no state, a boolean column is spelt as in training."""
    if syntax.dialect.is_boolean is None or "true" in dict(reading.folded + reading.exact):
        return text
    spellings = []
    for words in (TRUE_WORDS, FALSE_WORDS):
        states = [own for own in reading.labels if fold(own) in (*words, words[0][0])]
        if len(states) != 1:
            return text
        spellings.append((syntax.text(words[0]), syntax.text(states[0])))
    is_boolean = syntax.filled(syntax.dialect.is_boolean, raw)
    return case([(is_boolean, case(spellings, of=text.copy()))], text)


def as_number(syntax: Syntax, raw: Tree, kind: str, is_compared: bool = False) -> Tree:
    dialect = syntax.dialect
    if kind == "number":
        return syntax.filled((is_compared and dialect.decimal) or dialect.number, raw)
    microseconds = as_double(syntax.filled(dialect.microseconds, raw))
    return exp.Div(this=microseconds, expression=number(int(MICROSECONDS_PER_DAY)), typed=True)


def _trimmed(syntax: Syntax, text: Tree) -> Tree:
    if syntax.dialect.trimmed is None:
        text = exp.Trim(this=text, expression=syntax.text(" " + BLANKS.replace(" ", "")))
    else:
        text = syntax.filled(syntax.dialect.trimmed, text)
    return call("NULLIF", text, syntax.text(""))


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
