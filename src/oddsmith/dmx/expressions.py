"""Evaluating expressions. Each node is one Polars expression over whole columns, so the
work in Python grows with the statement and not with the rows."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec import Struct
from msgspec.structs import replace

from oddsmith import errors
from oddsmith.dmx import operators, syntax
from oddsmith.dmx.conversions import as_truth, computed, kind_of
from oddsmith.dmx.errors import DataError, Error, NotSupportedError, ProgrammingError, unknown
from oddsmith.dmx.layers import Layer
from oddsmith.dmx.rowsets import Value, sizes_of, spread
from oddsmith.dmx.syntax import Call, Chain, Expression, Literal, Name, Select, Union
from oddsmith.encoding.filters import COMPARISONS
from oddsmith.native import Indices
from oddsmith.notes import counted, quoted
from oddsmith.tables.nesting import NestedColumn
from oddsmith.tables.table import loose
from oddsmith.tables.values import series_of

_NODE_NAMES = ("node_name", "node_unique_name", "parent_unique_name")
_OF_OTHER_ALGORITHMS = ("$cluster", "$distance", "$sequence", "$time")
_ONLY_VALUES = "Only a value can stand here. Text goes in '...'."
ROOT = "0" * 17


class Function(NamedTuple):
    #: With its library, as in VBA!Log, unless it is DMX's own.
    name: str
    #: The arguments, of which those in brackets may be left out. "..." stands for any number.
    signature: str
    description: str
    run: Callable[[Scope, Call], Value]
    returns_table: bool = False

    def check(self, call: Call) -> None:
        least, most = _arity(self.signature)
        if not least <= len(call.arguments) <= most:
            raise ProgrammingError(
                f"Write {self.name}({self.signature}), not {call.function} with "
                f"{counted(len(call.arguments), 'argument')}."
            )


@cache
def _arity(signature: str) -> tuple[int, float]:
    least = len(re.findall(r"\w+", re.sub(r"\[.*?\]", "", signature)))
    return least, math.inf if "..." in signature else len(re.findall(r"\w+", signature))


class Scope(Struct, frozen=True):
    #: These two evaluate expressions in turn, so they are given and not imported.
    functions: Callable[[Call], Function]
    subselect: Callable[[Scope, Select | Union], NestedColumn]
    #: By their names without case.
    parameters: Mapping[str, Any]
    layers: tuple[Layer, ...] = ()
    n_rows: int = 1
    #: Whether AND, OR and IIf pass over the rows that are decided. That is slower.
    is_sparing: bool = False

    def over(self, n_rows: int, *layers: Layer) -> Scope:
        return replace(self, layers=layers, n_rows=n_rows)

    def at(self, rows: Indices) -> Scope:
        return self.over(len(rows), *(layer.at(rows) for layer in self.layers))

    def within(self, nested: NestedColumn, alias: str | None = None) -> Scope:
        """A row for each nested row, which also sees the columns of its case."""
        outer = self.at(nested.owners.astype(np.intp))
        return self.over(outer.n_rows, Layer(nested.child, (nested.name, alias)), *outer.layers)

    def value(self, node: Expression) -> Value:
        try:
            return self._value(node)
        except Error as error:
            error.at = node.at if error.at is None else error.at
            raise
        except errors.DataError as error:
            raise DataError(str(error), node.at) from error

    def scalar(self, node: Expression) -> pl.Series:
        if isinstance(value := self.value(node), NestedColumn):
            raise ProgrammingError(
                "This is a nested table, and a value is needed. Use EXISTS or a subselect.", node.at
            )
        return value

    def column(self, node: Expression) -> pl.Series:
        return spread(self.scalar(node), self.n_rows)

    def where_needed(self, node: Expression, is_needed: Callable[[], pl.Series]) -> pl.Series:
        """It may be null in the other rows, whose values cannot make it fail. So the words of
        NODE_DISTRIBUTION do not trouble `VALUETYPE = 7 AND Abs(ATTRIBUTE_VALUE) > 1`."""
        if not self.is_sparing:
            with suppress(DataError):
                return self.scalar(node)
        needed = spread(is_needed(), self.n_rows)
        values = replace(self.at(np.flatnonzero(needed.to_numpy())), is_sparing=True).column(node)
        return values.gather(computed(lambda own: pl.when(own).then(own.cum_sum() - 1), needed))

    def table(self, node: Expression) -> NestedColumn:
        if not isinstance(value := self.value(node), NestedColumn):
            raise ProgrammingError("This is a value, and a nested table is needed.", node.at)
        return value

    def constant(self, node: Expression) -> Any:
        return node.value if isinstance(node, Literal) else self.over(1).scalar(node)[0]

    def count(self, node: Expression, what: str) -> int:
        value = self.constant(node)
        if isinstance(value, bool) or not isinstance(value, int) or value < 0:
            raise ProgrammingError(f"{what} is a whole number, not {quoted(value)}.", node.at)
        return value

    def text(self, node: Expression) -> str:
        if not isinstance(value := self.constant(node), str):
            raise ProgrammingError("Expected text in single quotes.", node.at)
        return value

    def name(self, node: Expression) -> Name:
        """An argument that is an identifier, or the same as text."""
        if isinstance(node, Name):
            return node
        text = self.text(node)
        is_bracketed = text.startswith("[") and text.endswith("]")
        return Name((text[1:-1].replace("]]", "]") if is_bracketed else text,), at=node.at)

    def parameter(self, node: syntax.Parameter) -> Any:
        if loose(node.name) not in self.parameters:
            raise unknown("parameter", node.name, self.parameters, node.at)
        return self.parameters[loose(node.name)]

    def layer_of(self, name: Name, words: Iterable[str] = ()) -> tuple[Layer, str]:
        """`words` could stand in its place, so they are suggested too."""
        for layer in self.layers:
            if (own := layer.spelling(name)) is not None:
                return layer, own
        if loose(name.last) in _OF_OTHER_ALGORITHMS:
            raise NotSupportedError(f"{name.last} belongs to other algorithms.", name.at)
        layers = (
            self.layers_called(Name(name.parts[:-1], at=name.at)) if name.parts[1:] else self.layers
        )
        known = (column for layer in layers for column in layer.known())
        raise unknown("column", name.last, [*known, *words], name.at, _ONLY_VALUES)

    def layers_called(self, label: Name) -> tuple[Layer, ...]:
        if found := [layer for layer in self.layers if layer.is_called(label.last)]:
            return tuple(found[:1])
        for layer in self.layers:
            if any(
                loose(own) == loose(label.last) and layer.is_nested(own) for own in layer.names()
            ):
                raise ProgrammingError(
                    f"{quoted(label.last)} is a nested table. Read its columns with a subselect, "
                    "as in (SELECT column FROM table).",
                    label.at,
                )
        known = (own for layer in self.layers for own in layer.labels if own)
        raise unknown("table or alias", label.last, known, label.at)

    def _value(self, node: Expression) -> Value:
        match node:
            case Name():
                layer, own = self.layer_of(node)
                return layer.value(own)
            case Literal():
                return pl.Series([node.value])
            case syntax.Parameter():
                return _as_series(node.name, self.parameter(node))
            case Chain():
                return self._chain(node)
            case syntax.Prefixed():
                return operators.prefixed(node.operator, self.scalar(node.operand))
            case Call():
                (function := self.functions(node)).check(node)
                return function.run(self, node)
            case syntax.Exists():
                return pl.Series(sizes_of(self.table(node.table)) > 0)
        return self.subselect(self, node)

    def _chain(self, chain: Chain) -> pl.Series:
        if chain.rest[0][0] in COMPARISONS:
            return self._comparison(chain.first, *chain.rest[0])
        result = self.scalar(chain.first)
        for sign, operand in chain.rest:
            if sign in ("AND", "OR"):
                is_open: Any = partial((result := as_truth(result)).ne_missing, sign == "OR")
                result = operators.applied(sign, result, self.where_needed(operand, is_open))
            else:
                result = operators.applied(sign, result, self.scalar(operand))
        return result

    def _comparison(self, left: Expression, sign: str, right: Expression) -> pl.Series:
        for own, other in ((left, right), (right, left)):
            if sign in ("=", "<>") and isinstance(other, Literal):
                if other.value is None:
                    nulls = operators.is_null(self.scalar(own))
                    return nulls if sign == "=" else ~nulls
                if other.value in ("0", 0) and is_named(own, _NODE_NAMES):
                    return operators.compared(sign, self.scalar(own), pl.Series([ROOT]), False)
        sides = [(node, self.scalar(node)) for node in (left, right)]
        # A column such as ATTRIBUTE_VALUE mixes types, but a constant that does not suit is a slip.
        is_strict = any(
            isinstance(node, Literal | syntax.Parameter) and kind_of(own) == "text"
            for node, own in sides
        )
        return operators.compared(sign, sides[0][1], sides[1][1], is_strict)

    def converted(self, node: Expression, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
        series = self.scalar(node)
        try:
            return convert(series)
        except errors.DataError as error:
            raise DataError(str(error), node.at) from None


def is_named(node: Expression, among: tuple[str, ...]) -> bool:
    return isinstance(node, Name) and loose(node.last).rpartition(".")[2] in among


def _as_series(name: str, value: Any) -> pl.Series:
    if type(value) in (str, bool, float) or value is None:
        return pl.Series([value], nan_to_null=True)
    if isinstance(value, datetime | np.datetime64) and value != value:  # NaT.
        return pl.Series([None])
    series = series_of([value]) if np.isscalar(value) or not hasattr(value, "__len__") else None
    if series is None or kind_of(series) == "other":
        raise ProgrammingError(
            f"The parameter {quoted(name)} is used as one value, and is a {type(value).__name__}."
        )
    return series
