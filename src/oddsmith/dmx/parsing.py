"""From text to statements: the tokens, and what a syntax error says."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token, UnexpectedToken
from msgspec.structs import replace

from oddsmith.dmx.building import Builder
from oddsmith.dmx.errors import ParseError, ProgrammingError, may_hold_secrets
from oddsmith.dmx.syntax import Export, Import, OpenRowset, Statement, nodes_in
from oddsmith.notes import listing, quoted

DEEPEST = 64
TOO_DEEP = f"A statement is limited to {DEEPEST} levels of nesting."
_LONGEST_CACHED = 20_000

_BRACKETED = r"\[(?:[^\]\0]++|\]\])*+\]"
_TOKEN = re.compile(
    rf"""(?P<END>;|(?<![^\r\n\ufeff])[ \t]*+GO(?=[ \t]*+(?:[\r\n;]|--|//|\x1a?\Z)))
    |(?P<SPACE>[^\S\r\n]+|[\r\n\ufeff]|\x1a\Z|(?://|--)[^\r\n]*|/\*[\s\S]*?\*/)
    |(?P<STRING>N?'(?:[^']++|'')*+')
    |(?P<BRACKETED>\$?{_BRACKETED})
    |(?P<WORD>\$?[^\W\d]\w*)
    |(?P<NUMBER>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?)
    |(?P<PARAMETER>[@:](?:\w+|{_BRACKETED}))
    |(?P<SIGN><>|[<>!]=|/\*|.)""",
    re.VERBOSE | re.IGNORECASE,
)
#: In a query these are never names, so a clause that lacks its end is found where the next starts.
_CLAUSE = re.compile(r"(?<!\.)(?:FROM|WHERE|ORDER\s+BY)\b", re.IGNORECASE)
_OPERATORS = {
    *map(repr, ["+", "-", "*", "/", "=", "<>", "!=", "<", "<=", ">", ">="]),
    "AND",
    "OR",
    "IS",
}
_SURROGATE = re.compile("[\ud800-\udfff]")
_DESCRIPTIONS = {
    "WORD": "a name",
    "BRACKETED": "a name",
    "NUMBER": "a number",
    "STRING": "text in single quotes",
    "PARAMETER": "a @parameter",
    "$END": "the end of the statement",
}
_HINTS = {
    "'": "This text has no closing quote.",
    "[": "This name has no closing bracket.",
    "/*": "This comment has no end.",
    "GROUP": "DMX has no GROUP BY.",
    "HAVING": "DMX has no HAVING.",
    "LIKE": "DMX has no LIKE; use InStr, Left or Right.",
    "IN": "DMX has no IN; join the comparisons with OR.",
    "BETWEEN": "DMX has no BETWEEN; use >= and <=.",
    "&": "To join text, use +.",
    "WHEN": "DMX has no CASE; use IIf.",
    **dict.fromkeys('"`\u2018\u2019\u201c\u201d', "Put text in '...' and a name in [...]."),
    **dict.fromkeys(("JOIN", "INNER", "LEFT"), "The only join in DMX is PREDICTION JOIN."),
    **dict.fromkeys(
        ("SELECT", "CREATE", "ALTER", "INSERT", "DELETE", "DROP", "CALL"),
        "Between statements, put ';' or a line that holds GO.",
    ),
}
#: By the text up to and with the token that was found.
_HINTS_AFTER = {
    r"order\s+by\b[^;]*,\Z": "ORDER BY takes one expression.",
    r"\btop\s+\S+\s+percent\b[\s*]*\S+\Z": "TOP takes a number of rows, and no PERCENT.",
    r"\bcount\s*\(\s*\*\Z": "DMX has no aggregates.",
}


@cache
def _grammar() -> tuple[Lark, dict[str, str]]:
    """The parser, and the terminal of each keyword and sign."""
    text = files(__package__).joinpath("grammar.lark").read_text()
    parser = Lark(text, start="statement", parser="lalr", lexer="basic", transformer=Builder())
    return parser, {terminal.pattern.value: terminal.name for terminal in parser.terminals}


def parse(text: str) -> tuple[Statement, ...]:
    """The syntax tree of each statement in a script. Nothing is run, and no name is looked up."""
    if not isinstance(text, str):
        raise ProgrammingError(f"A statement is text, not {type(text).__name__}.")
    return (_parsed if len(text) > _LONGEST_CACHED else _remembered)(text)


def is_finished(text: str) -> bool:
    """Whether it ends with ; or GO, outside any text, name or comment."""
    tokens = [own for own in _TOKEN.finditer(text) if own.lastgroup != "SPACE"]
    is_open = any(own[0] in ("'", "[", "/*") for own in tokens)
    return bool(tokens) and tokens[-1].lastgroup == "END" and not is_open


def _parsed(text: str) -> tuple[Statement, ...]:
    try:
        if broken := _SURROGATE.search(text):
            raise ParseError("This is not valid text. Save the script as UTF-8.", broken.start())
        tokens = (own for own in _TOKEN.finditer(text) if own.lastgroup != "SPACE")
        return tuple(_statement(own, tokens) for own in tokens if own.lastgroup != "END")
    except ParseError as error:
        error.locate(text, 0)
        raise


_remembered = lru_cache(256)(_parsed)


def _statement(first: re.Match[str], others: Iterator[re.Match[str]]) -> Statement:
    grammar, terminals = _grammar()
    parser: Any = grammar.parse_interactive("")
    depth, text, is_query = 0, first.string, False
    match: re.Match[str] | None = first
    try:
        while match is not None and match.lastgroup != "END":
            kind, spelt, (at, end) = match.lastgroup or "", match[0], match.span()
            if kind == "SIGN":
                kind, depth = terminals.get(spelt, kind), depth + (spelt in "({") - (spelt in ")}")
                if depth > DEEPEST:
                    raise ParseError(TOO_DEEP, at)
            elif kind == "WORD" and (
                terminals.get(spelt.upper()) in parser.choices()
                or (is_query and _CLAUSE.match(text, at))
            ):
                kind, spelt = terminals[spelt.upper()], spelt.upper()
                is_query |= spelt == "SELECT"
            parser.feed_token(Token(kind, spelt, at))
            match = next(others, None)
        spelt, at = "", end
        statement = parser.feed_token(Token("$END", "", end))
    except UnexpectedToken:
        raise _unexpected(parser, text, text[at : at + len(spelt)], at) from None
    own = text[first.start() : end]
    is_secret = may_hold_secrets(own) and (
        isinstance(statement, Export | Import)
        or any(isinstance(node, OpenRowset) for node in nodes_in(statement))
    )
    return replace(statement, text="" if is_secret else own, at=first.start())


def _unexpected(parser: Any, text: str, found: str, at: int) -> ParseError:
    words = {name: own if own[0].isalpha() else repr(own) for own, name in _grammar()[1].items()}
    accepted = parser.accepts() - {"UPDATE"}  # It is parsed only to be refused.
    shown = expected = sorted({_DESCRIPTIONS.get(name) or words[name] for name in accepted})
    if "'/'" in expected:  # An expression can go on.
        shown = ["an operator", *(own for own in expected if own not in _OPERATORS)]
    choices = listing(shown, len(shown), "or")
    what = "something else" if may_hold_secrets(text) else quoted(found)
    met = f"found {what}" if found else "the statement ends"
    error = ParseError(
        f"Expected {choices}, but {met}. {_hint(text, found, at, expected)}".strip(), at
    )
    error.expected = tuple(expected)
    return error


def _hint(text: str, found: str, at: int, expected: list[str]) -> str:
    if found.upper() == "NOT" and (after := re.match(r"\s+(\w+)", text[at + 3 : at + 50])):
        found = after[1]
    before = text[max(0, at - 200) : at + len(found)]
    hints = (hint for pattern, hint in _HINTS_AFTER.items() if re.search(pattern, before, re.I))
    if hint := _HINTS.get(found.upper()) or next(hints, ""):
        return hint
    if _CLAUSE.match(text, at):
        return "If that is a name, put it in [...]." * ("a name" in expected)
    is_alias = "AS" in expected and (found.isidentifier() or found.startswith("["))
    return "An alias needs AS before it." * is_alias
