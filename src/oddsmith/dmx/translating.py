"""From T-SQL to DuckDB's SQL. sqlglot translates the syntax. These rules mend what would then run
with another meaning, or not at all."""

import re
from collections.abc import Mapping
from typing import Any

import polars as pl
import sqlglot
from sqlglot import exp

from oddsmith.dmx.conversions import as_date, as_text
from oddsmith.tables.table import loose

#: To run first. Only DuckDB knows an expression's type. The list lets x be written once.
PRELUDE = (
    """CREATE MACRO without_fraction(x, is_try) AS list_transform([x], lambda own: CASE
        WHEN typeof(own) SIMILAR TO 'DOUBLE|FLOAT|DECIMAL.*' THEN trunc(own::DOUBLE)::HUGEINT
        WHEN is_try THEN TRY_CAST(own AS HUGEINT) ELSE own::HUGEINT END)[1]""",
    "CREATE MACRO week_from_sunday(x) AS (dayofyear(x) + 12 - dayofweek(x)) // 7",
)
_TYPES = {
    exp.DType.FLOAT: "DOUBLE",
    exp.DType.BIT: "BOOLEAN",
    exp.DType.MONEY: "DECIMAL(19, 4)",
    exp.DType.SMALLMONEY: "DECIMAL(10, 4)",
}
_GIVING = {
    "text": (
        exp.DPipe, exp.National, exp.Concat, exp.Left, exp.Right, exp.Substring, exp.Trim,
        exp.Upper, exp.Lower, exp.Replace, exp.TimeToStr,
    ),
    "date": (exp.CurrentTimestamp, exp.DateAdd, exp.TimeStrToTime, exp.TsOrDsToDate),
}  # fmt: skip
_CAST_TO = {"text": exp.DataType.TEXT_TYPES, "date": exp.DataType.TEMPORAL_TYPES}
_Kinds = Mapping[str, set[str]]


def translated(tree: Any, kinds: _Kinds) -> str:
    """`kinds` has the names of the "text" columns and of the "date" ones. The tree is changed."""
    for node in reversed(list(tree.walk())):  # Operands first.
        match node:
            case exp.Literal() | exp.National() if _is_date(node, kinds):
                _respell_date(node)
            case exp.Add() if _gives("text", node.left, kinds) or _gives("text", node.right, kinds):
                node.replace(exp.DPipe(this=node.left, expression=node.right))
            case exp.EQ(arg_key="expressions", parent=exp.Select()) if node.left.is_string:
                node.replace(exp.alias_(node.right, node.left.name, quoted=True, copy=False))
            case exp.Convert() | exp.Cast():
                _cast(node)
            case exp.Like() if _is_written(node.right) and "[" in node.right.name:
                _like(node)
            case exp.Extract(name="DAYOFWEEK"):
                node.replace(exp.Paren(this=node.copy() + 1))
            case exp.Extract(name="WEEK"):
                node.replace(_call("week_from_sunday", node.expression))
            case exp.Column():
                node.set("db", None)
                node.set("catalog", None)
    return tree.sql("duckdb", unsupported_level=sqlglot.ErrorLevel.RAISE)


def _call(name: str, *arguments: Any) -> exp.Anonymous:
    return exp.Anonymous(this=name, expressions=list(arguments))


def _is_written(node: Any) -> bool:
    return node.is_string or isinstance(node, exp.National)


def _gives(kind: str, node: Any, kinds: _Kinds) -> bool:
    match node := node.unnest():
        case exp.Cast() | exp.Convert():
            return _type_of(node).is_type(*_CAST_TO[kind])
        case exp.Column():
            return loose(node.name) in kinds[kind]
        case exp.Coalesce():
            return any(_gives(kind, own, kinds) for own in node.iter_expressions())
        case exp.Case():
            return any(_gives(kind, own, kinds) for own in node.args["ifs"])
        case exp.If():
            return _gives(kind, node.args["true"], kinds)
    return isinstance(node, _GIVING[kind]) or (kind == "text" and node.is_string)


def _type_of(cast: Any) -> Any:
    return cast.this if isinstance(cast, exp.Convert) else cast.to


def _is_date(node: Any, kinds: _Kinds) -> bool:
    """Whether it is text that its place makes a date."""
    parent = node.parent
    if not _is_written(node) or parent.args.get("style") or node.arg_key == "default_date":
        return False
    if isinstance(parent, exp.Predicate) and not isinstance(parent, exp.Like):
        return any(_gives("date", own, kinds) for own in parent.iter_expressions())
    return _gives("date", parent, kinds)


def _respell_date(node: Any) -> None:
    """DuckDB reads neither 20240131 nor 1/31/2024."""
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)\b", r"\1-\2-\3", node.name)
    if (spelt := as_text(as_date(pl.Series([text]), is_strict=False))[0]) is not None:
        node.replace(exp.Literal.string(spelt))


def _cast(node: Any) -> None:
    to, is_try, result = _type_of(node), bool(node.args.get("safe")), node
    if not node.args.get("style"):
        value = node.expression if isinstance(node, exp.Convert) else node.this
        if to.this in _TYPES:
            to = exp.DataType.build(_TYPES[to.this])
        elif to.is_type(exp.DType.DECIMAL) and not to.expressions:
            to = exp.DataType.build("DECIMAL(18, 0)")
        elif to.is_type(*exp.DataType.INTEGER_TYPES):
            value = _call("without_fraction", value, exp.Boolean(this=is_try))
        result = node.replace((exp.TryCast if is_try else exp.Cast)(this=value, to=to))
    if to.is_type(*_CAST_TO["text"]) and to.expressions and to.expressions[0].this.is_int:
        result.replace(exp.Left(this=result.copy(), expression=to.expressions[0].this.copy()))


def _like(node: Any) -> None:
    """With sets of characters, such as [a-c] and [^0-9]."""
    whole = node.parent if isinstance(node.parent, exp.Escape) else node
    escaped = "" if whole is node else re.escape(whole.expression.name) + ".|"

    def piece(own: str) -> str:
        if own[0] == "[" and own[2:]:
            return "[" + re.sub(r"[\\\[]", r"\\\g<0>", own[1:])
        return {"%": ".*", "_": "."}.get(own, f"\\x{{{ord(own[-1]):x}}}")

    pattern = "".join(map(piece, re.findall(rf"(?s){escaped}\[\^?[^\]]+\]|.", node.right.name)))
    text = exp.Cast(this=node.left, to=exp.DataType.build("TEXT"))
    test = _call("regexp_full_match", text, exp.Literal.string(f"(?is){pattern}"))
    whole.replace(exp.Not(this=test) if node.args.get("negate") else test)
