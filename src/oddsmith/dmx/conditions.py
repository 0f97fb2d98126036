"""A FILTER, written as `mine` takes it."""

from oddsmith.dmx.errors import ProgrammingError
from oddsmith.dmx.expressions import Scope
from oddsmith.dmx.syntax import (
    Chain,
    Exists,
    Expression,
    Literal,
    Name,
    Parameter,
    Prefixed,
    Select,
)
from oddsmith.encoding.filters import COMPARISONS
from oddsmith.encoding.spellings import plain


def filter_text(node: Expression | None, scope: Scope) -> str | None:
    if isinstance(node, Literal) and isinstance(node.value, str):  # As the designers store it.
        return node.value
    return None if node is None else _condition(node, scope)


def _condition(node: Expression, scope: Scope, is_part: bool = False) -> str:
    match node:
        case Chain(rest=((sign, other),)) if sign in COMPARISONS:
            return f"{_operand(node.first, scope)} {sign} {_operand(other, scope)}"
        case Chain(rest=(("AND" | "OR" as sign, _), *_)):
            parts = node.first, *(operand for _, operand in node.rest)
            text = f" {sign} ".join(_condition(part, scope, True) for part in parts)
            return f"({text})" if is_part else text
        case Name():
            return f"{_operand(node, scope)} <> 0"
        case Prefixed(operator="NOT" | "NOT NOT"):
            return f"{node.operator} {_condition(node.operand, scope, True)}"
        case Exists(table=Name() as table):
            return f"EXISTS ({_operand(table, scope)})"
        case Exists(table=Select(from_=origin, where=where)) if origin is not None:
            if isinstance(origin.origin, Name):
                rest = "" if where is None else f" WHERE {_condition(where, scope)}"
                return f"EXISTS (SELECT * FROM {_operand(origin.origin, scope)}{rest})"
    raise _refusal(node)


def _operand(node: Expression, scope: Scope) -> str:
    if isinstance(node, Name):
        return f"[{node.last.replace(']', ']]')}]"
    if not isinstance(node, Literal | Parameter):
        raise _refusal(node)
    value = plain(scope.constant(node), exact=True)
    if isinstance(value, str):
        return "'{}'".format(value.replace("'", "''"))
    return "NULL" if value is None else str(value).upper()


def _refusal(node: Expression) -> ProgrammingError:
    return ProgrammingError(
        "A filter compares columns with values. It takes AND, OR, NOT, IS NULL and EXISTS, but no "
        "arithmetic or functions.",
        node.at,
    )
