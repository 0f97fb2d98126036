"""From the rules of the grammar to the syntax tree."""

import math
from typing import Any

from lark import Token, Transformer, v_args

from oddsmith.dmx import syntax
from oddsmith.dmx.errors import ParseError
from oddsmith.dmx.syntax import Chain, Column, Literal, Name, Trait

LONGEST_NAME = 100
_LARGEST_WHOLE = 2**63 - 1


def _at(token: Token) -> int:
    return token.start_pos or 0


def _text(name: Name | None) -> str | None:
    return None if name is None else name.last


def _as_tuple(_: object, *parts: Any) -> tuple[Any, ...]:
    return parts


def _first_word(_: object, first: Token, *__: Any) -> str:
    return str(first)


@v_args(inline=True)
class Builder(Transformer[Token, Any]):
    """Each method takes the parts of the rule that it is named after. Keywords come in capitals."""

    columns = traits = uses = picks = settings = setting = options = targets = _as_tuple
    items = arguments = order = modifier = backup_options = _as_tuple
    session = type = natural = direction = backup_option = _first_word

    def kind(self, _: Token, word: Token) -> str:
        return str(word)

    def create_structure(self, session: Any, name: Name, columns: Any, holdout: Any) -> Any:
        return syntax.CreateStructure(bool(session), name, columns, holdout)

    def limit(self, size: Literal, unit: Token) -> Any:
        return str(unit), size

    def holdout(self, first: Any, second: Any, seed: Any) -> Any:
        if second and first[0] == second[0]:
            raise ParseError("A holdout has one limit in PERCENT and one in CASES.", second[1].at)
        limits = {unit: size.value for unit, size in filter(None, (first, second))}
        return syntax.Holdout(
            limits.get("PERCENT"), limits.get("CASES"), seed.value if seed else 0, at=first[1].at
        )

    def create_model(self, session: Any, name: Name, columns: Any, algorithm: Any) -> Any:
        return syntax.CreateModel(bool(session), name, columns, algorithm)

    def add_model(self, *parts: Any) -> Any:
        return syntax.AddModel(*parts)

    def copy_model(self, *parts: Any) -> Any:
        return syntax.CopyModel(*parts)

    def column(self, name: Name, type: str, traits: Any) -> Column:
        return Column(name, type, traits, at=name.at)

    def table_column(self, name: Name, traits: Any, columns: Any, filter: Any) -> Column:
        return Column(name, "TABLE", traits, columns, filter, at=name.at)

    def pick(self, name: Name, alias: Any, traits: Any, picks: Any, filter: Any) -> Column:
        return Column(name, None, traits, picks or (), filter, alias, at=name.at)

    def trait(self, *parts: Any) -> Trait:
        return Trait("_".join(own for own in parts if isinstance(own, Token)), at=_at(parts[0]))

    use = related = trait

    def discretized(self, word: Token, *rest: Any) -> Trait:
        method, buckets = (
            str(rest[1]) if rest[2:] else "AUTOMATIC",
            rest[3].value if rest[3:] else 0,
        )
        return Trait(str(word), method, buckets, at=_at(word))

    def drillthrough(self) -> None:
        return None

    def filter(self, condition: Any) -> Any:
        return condition

    def algorithm(self, name: Name, settings: Any, options: Any) -> Any:
        filters = [option for option in options if option is not None]
        if len(filters) > 1:
            raise ParseError("A model has one FILTER. Join the conditions with AND.", filters[1].at)
        condition = filters[0] if filters else None
        return syntax.Algorithm(name, settings or (), None in options, condition, at=name.at)

    def insert(self, *parts: Any) -> Any:
        return syntax.Insert(*parts)

    def skip(self) -> Any:
        return syntax.Target(None, None)

    def target(self, name: Name, nested: Any) -> Any:
        return syntax.Target(name, nested, at=name.at)

    def openquery(self, source: Name, query: Any) -> Any:
        return syntax.OpenQuery(source, query, at=source.at)

    def openrowset(self, provider: Any, connection: Any, query: Any) -> Any:
        return syntax.OpenRowset(connection, query, at=provider.at)

    def shape(self, parent: Any, *children: Any) -> Any:
        return syntax.Shape(parent, children, at=parent.at)

    def child(self, source: Any, parent_key: Name, key: Name, name: Name) -> Any:
        return syntax.Child(source, parent_key, key, name, at=parent_key.at)

    def union(self, *rows: Any) -> Any:
        return syntax.Union(rows, at=rows[0].at)

    def select(self, *parts: Any) -> Any:
        *modifiers, items, from_, where, order = parts
        given = {str(own[0]): own[-1] for own in modifiers}
        key, direction = order or (None, None)
        flags = given.get("TOP"), "FLATTENED" in given, "DISTINCT" in given
        return syntax.Select(items, from_, where, key, direction == "DESC", *flags, at=items[0].at)

    def item(self, expression: Any, alias: Name | None) -> Any:
        return syntax.Item(expression, _text(alias), at=expression.at)

    def star(self, *parts: Any) -> Any:
        return syntax.Star(self.name(parts[0]) if parts[1:] else None, at=_at(parts[-1]))

    def from_(self, kind: Any, origin: Any, alias: Name | None, join: Any) -> Any:
        return syntax.From(kind, origin, _text(alias), join, at=origin.at)

    def join(self, natural: Any, source: Any, alias: Name | None, pairs: Any) -> Any:
        return syntax.Join(source, _text(alias), bool(natural), pairs or (), at=source.at)

    def pairs(self, *groups: Any) -> Any:
        return tuple(pair for group in groups for pair in group)

    grouped_pairs = pairs

    def pair(self, left: Name, right: Name) -> Any:
        return ((left, right),)

    def chain(self, first: Any, *rest: Any) -> Chain:
        operators = ("<>" if word == "!=" else str(word) for word in rest[::2])
        return Chain(first, tuple(zip(operators, rest[1::2], strict=True)), at=first.at)

    def null_test(self, operand: Any, *words: Token) -> Chain:
        null = Literal(None, at=_at(words[-1]))
        return Chain(operand, (("<>" if "NOT" in words else "=", null),), at=operand.at)

    def prefixed(self, *parts: Any) -> Any:
        *signs, operand = parts
        at, is_negative = _at(signs[0]), signs.count("-") % 2
        if signs[0] in ("NOT", "!"):
            return syntax.Prefixed("NOT" if len(signs) % 2 else "NOT NOT", operand, at=at)
        value: Any = operand.value if isinstance(operand, Literal) else None
        if isinstance(value, int | float) and not isinstance(value, bool):
            return Literal(-value if is_negative else value, at=at)
        return syntax.Prefixed("-" if is_negative else "+", operand, at=at)

    def call(self, name: Name, function: Name | None, arguments: Any) -> Any:
        return syntax.Call(f"{name}!{function}" if function else str(name), arguments, at=name.at)

    def exists(self, word: Token, _: Token, table: Any, __: Token) -> Any:
        return syntax.Exists(table, at=_at(word))

    def word_value(self, word: Token) -> Literal:
        return Literal({"TRUE": True, "FALSE": False}.get(word), at=_at(word))

    def parts(self, first: Any, last: Name | None = None) -> list[Name]:
        if last is None:
            return [first]
        first.append(last)
        return first

    def name(self, parts: list[Name]) -> Name:
        return Name(tuple(part.last for part in parts), at=parts[0].at)

    def id(self, token: Token) -> Name:
        text = str(token)
        if token.type == "BRACKETED":
            sign, _, inner = text[:-1].partition("[")
            text = sign + inner.replace("]]", "]").strip()
        if not 0 < len(text) <= LONGEST_NAME:
            raise ParseError(f"A name has from 1 to {LONGEST_NAME} characters.", _at(token))
        return Name((text,), at=_at(token))

    def number(self, token: Token) -> Literal:
        if token.isdecimal() and len(token) < 20 and int(token) <= _LARGEST_WHOLE:
            return Literal(int(token), at=_at(token))
        if math.isinf(value := float(token)):
            raise ParseError("This number is too large.", _at(token))
        return Literal(value, at=_at(token))

    def whole(self, token: Token) -> Literal:
        if not isinstance((number := self.number(token)).value, int):
            raise ParseError("Expected a whole number of at most 18 digits.", number.at)
        return number

    def text(self, token: Token) -> Literal:
        return Literal(token.lstrip("Nn")[1:-1].replace("''", "'"), at=_at(token))

    def parameter(self, token: Token) -> Any:
        return syntax.Parameter(token[1:].strip("[]"), at=_at(token))

    def delete(self, *parts: Any) -> Any:
        return syntax.Delete(*parts)

    def drop(self, *parts: Any) -> Any:
        return syntax.Drop(*parts)

    def rename(self, *parts: Any) -> Any:
        return syntax.Rename(*parts)

    def export(self, kind: str, *parts: Any) -> Any:
        *named, path, options = parts
        objects = []
        for part in named:
            if isinstance(part, Name):
                objects.append((kind, part))
            else:
                kind = part
        return syntax.Export(tuple(objects), path, options)

    def import_(self, *parts: Any) -> Any:
        return syntax.Import(*parts)

    def procedure(self, name: Name, arguments: Any) -> Any:
        return syntax.Procedure(name, arguments or (), at=name.at)

    def refused(self, word: Token, *_: Any) -> Any:
        return syntax.Refused("UPDATE" if word == "UPDATE" else "FROM PMML")
