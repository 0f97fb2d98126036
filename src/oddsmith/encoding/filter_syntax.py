"""The conditions of a model filter, and their spelling in Analysis Services."""

from functools import cache
from typing import Any

from msgspec import Struct

from oddsmith.errors import DataError, LimitError
from oddsmith.notes import quoted

LONGEST_FILTER, DEEPEST_FILTER = 100_000, 50


class Comparison(Struct, frozen=True):
    column: str
    operator: str
    #: With None, "=" and "<>" mean IS NULL and IS NOT NULL.
    value: str | bool | int | float | None


class Exists(Struct, frozen=True):
    table: str
    where: Condition | None


class Logic(Struct, frozen=True):
    operator: str
    operands: tuple[Condition, ...]


Condition = Comparison | Exists | Logic

_GRAMMAR = r"""
?any: all (_OR all)*
?all: test (_AND test)*
?test: _NOT test -> negation
    | "(" any ")"
    | name OPERATOR value -> comparison
    | value OPERATOR name -> mirrored
    | name "IS"i "NULL"i -> is_null
    | name "IS"i _NOT "NULL"i -> is_not_null
    | "EXISTS"i "(" ("SELECT"i "*" "FROM"i)? name ["WHERE"i any] ")" -> exists
name: WORD | BRACKETED
?value: NUMBER -> number | TEXT -> text | "TRUE"i -> true | "FALSE"i -> false | "NULL"i -> null
_OR: "OR"i
_AND: "AND"i
_NOT: "NOT"i
OPERATOR: "<=" | ">=" | "<>" | "!=" | "=" | "<" | ">"
WORD: /[^\W\d]\w*/
BRACKETED: /\[([^\]]|\]\])+\]/
TEXT: /'([^']|'')*'/
NUMBER: /[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?/
%ignore /\s+/
"""
_MIRROR = str.maketrans("<>", "><")


def _comparison(column: str, operator: str, value: Any, mirrored: bool = False) -> Comparison:
    if operator in ("<>", "!="):
        return Comparison(column, "<>", value)
    return Comparison(column, operator.translate(_MIRROR) if mirrored else str(operator), value)


class _Builder:
    """A method for each rule of the grammar, which takes the rule's parts."""

    any = staticmethod(lambda parts: Logic("or", tuple(parts)))
    all = staticmethod(lambda parts: Logic("and", tuple(parts)))
    negation = staticmethod(lambda parts: Logic("not", tuple(parts)))
    comparison = staticmethod(lambda parts: _comparison(*parts))
    mirrored = staticmethod(lambda parts: _comparison(parts[2], parts[1], parts[0], True))
    is_null = staticmethod(lambda parts: Comparison(parts[0], "=", None))
    is_not_null = staticmethod(lambda parts: Comparison(parts[0], "<>", None))
    exists = staticmethod(lambda parts: Exists(*parts))
    text = staticmethod(lambda parts: parts[0][1:-1].replace("''", "'"))
    true = staticmethod(lambda _: True)
    false = staticmethod(lambda _: False)
    null = staticmethod(lambda _: None)

    @staticmethod
    def name(parts: list[Any]) -> str:
        (token,) = parts
        return str(token) if token.type == "WORD" else token[1:-1].replace("]]", "]")

    @staticmethod
    def number(parts: list[Any]) -> float:
        (token,) = parts
        return int(token) if token.lstrip("+-").isdecimal() and len(token) < 19 else float(token)


@cache
def _parser() -> Any:
    from lark import Lark

    return Lark(_GRAMMAR, start="any", parser="lalr", transformer=_Builder())


def parse(text: str) -> Condition:
    from lark import UnexpectedInput

    if len(text) > LONGEST_FILTER:
        raise LimitError(f"A filter is limited to {LONGEST_FILTER:,} characters.")
    try:
        condition = _parser().parse(text)
    except UnexpectedInput as error:
        at_end = getattr(getattr(error, "token", None), "type", "") == "$END"
        place = "its end" if at_end else quoted(text[error.pos_in_stream :])
        raise DataError(
            f"Cannot read the filter at {place}. A filter compares columns with values, as in "
            "[Total Children] > 1 AND Region = 'Pacific'. It takes AND, OR, NOT, IS NULL and "
            "EXISTS, but no arithmetic or functions."
        ) from None
    level = [condition]
    for _ in range(DEEPEST_FILTER):
        level = [part for above in level for part in _parts(above)]
    if level:
        raise LimitError(f"A filter is limited to {DEEPEST_FILTER} levels of nesting.")
    return condition


def _parts(condition: Condition) -> tuple[Condition, ...]:
    if isinstance(condition, Exists):
        return () if condition.where is None else (condition.where,)
    return condition.operands if isinstance(condition, Logic) else ()
