"""Names, literals and selects, as trees that a dialect reads as they are meant."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cache
from itertools import groupby

import sqlglot
from sqlglot import exp

from oddsmith.encoding.inputs import State
from oddsmith.export.refusals import ExportError
from oddsmith.export.sql_dialects import Dialect
from oddsmith.export.sql_trees import (
    LONGEST_RUN,
    Tree,
    as_double,
    call,
    chained,
    column,
    in_runs,
    number,
)
from oddsmith.notes import names, quoted

_VARIABLE = re.compile(r"\$[({]")
_RENAME = "Give it another name with `rename`."


class Syntax:
    def __init__(self, dialect: Dialect, rename: Mapping[str, str]) -> None:
        self.dialect = dialect
        self._outside = {own: outside for outside, own in rename.items()}
        self._used: set[str] = set()
        if len(self._outside) < len(rename):
            raise ExportError("`rename` gives two names to one column. Give each only one.")

    def written(self, query: exp.Select) -> str:
        if unused := [name for name in self._outside if name not in self._used]:
            raise ExportError(
                f"`rename` leads to {names(unused)}, which the query does not use. It maps names "
                "in the database to the model's inputs and results."
            )
        return query.sql(self.dialect.name, copy=False, pretty=True, max_text_width=100)

    def renamed(self, name: str) -> str:
        self._used.add(name)
        return self._outside.get(name, name)

    def name(self, name: str, way_out: str = _RENAME) -> Tree:
        dialect = self.dialect
        size = len(name.encode()) if dialect.name == "postgres" else len(name)
        if not name or re.search(dialect.forbidden, name):
            raise ExportError(f"{dialect.title} cannot take the name {quoted(name)}. {way_out}")
        if size > (dialect.longest_name or size):
            raise ExportError(
                f"The name {quoted(name)} is past {dialect.title}'s limit of "
                f"{dialect.longest_name}. {way_out}"
            )
        return exp.Identifier(this=name, quoted=True)

    def refuse_alike(self, columns: Iterable[str]) -> None:
        seen: dict[str, str] = {}
        for name in columns:
            key = name.lower() if self.dialect.ignores_case else name
            if key in seen:
                raise ExportError(
                    f"{self.dialect.title} cannot tell the columns {quoted(seen[key])} and "
                    f"{quoted(name)} apart. Give one another name with `rename`."
                )
            seen[key] = name

    def table(self, name: str | Sequence[str], alias: str) -> Tree:
        parts = name.split(".") if isinstance(name, str) else list(name)
        if not 1 <= len(parts) <= 3:
            raise ExportError(f"A table's name has one to three parts, unlike {quoted(name)}.")
        way_out = "Name a table or a view, as in 'sales.customers'."
        own = [self.name(part, way_out) for part in reversed(parts)]
        return exp.Table(
            **dict(zip(("this", "db", "catalog"), own, strict=False)), alias=_alias(alias)
        )

    def filled(self, template: str, column: Tree) -> Tree:
        return _parsed(template, self.dialect.name).transform(
            lambda node: (
                column.copy() if isinstance(node, exp.Column) and node.name == "x" else node
            )
        )

    def double(self, value: float) -> Tree:
        """Without an exponent, most databases would read a decimal."""
        if math.isinf(value):
            raise ExportError("The model has an infinite state or cut, which SQL cannot write.")
        digits = repr(value)
        literal = number(digits if "e" in digits else f"{digits.removesuffix('.0')}e0")
        return as_double(literal) if self.dialect.casts_literals else literal

    def exactly(self, value: float) -> Tree:
        """For comparing with. SQLite misreads the last bit of about one decimal in 10,000."""
        if self.dialect.name != "sqlite" or value.is_integer() or math.isinf(value):
            return self.double(value)
        ratio = Fraction(repr(value))
        if max(abs(ratio.numerator), ratio.denominator) > 2**53:
            ratio = Fraction(value)
        tree, rest = as_double(number(ratio.numerator)), ratio.denominator
        while rest > 1:
            tree = exp.Div(this=tree, expression=number(part := min(rest, 2**62)), typed=True)
            rest //= part
        return tree

    def text(self, value: str) -> Tree:
        """Editors change line ends, and some clients replace ${name} and $(name) in a query, so
        those and all that cannot be seen are written by their codes."""
        if "\0" in value:
            raise ExportError(f"SQL cannot hold the NUL in {quoted(value)}. Remove it, and refit.")
        risky = "$" if _VARIABLE.search(value) else ""
        pieces: list[Tree] = []
        for is_plain, run in groupby(
            value, lambda own: (own.isprintable() and own != risky) or ord(own) > 0xFFFF
        ):
            piece = "".join(run)
            pieces += [self._plain(piece)] if is_plain else self._by_code([*map(ord, piece)])
        if len(pieces) <= 1:
            return pieces[0] if pieces else self._plain("")
        return exp.Paren(this=chained(exp.DPipe, pieces))

    def _plain(self, text: str) -> Tree:
        return exp.National(this=text) if self.dialect.name == "tsql" else exp.Literal.string(text)

    def _by_code(self, codes: list[int]) -> list[Tree]:
        form = self.dialect.character
        if form.endswith("'"):
            return [exp.Var(this=form + "".join(f"\\u{code:04x}" for code in codes) + "'")]
        size = LONGEST_RUN if form == "CHAR" else 1
        return [call(form, *map(number, codes[i : i + size])) for i in range(0, len(codes), size)]

    def state(self, value: State | None) -> Tree:
        if value is None:
            return exp.Null()
        if isinstance(value, bool):
            return number(int(value)) if self.dialect.name == "tsql" else exp.Boolean(this=value)
        if isinstance(value, str):
            return self.text(value)
        return number(value) if isinstance(value, int) else self.double(value)

    def greatest(self, trees: list[Tree]) -> Tree:
        function = "MAX" if self.dialect.name == "sqlite" else "GREATEST"
        return in_runs(lambda run: call(function, *run), trees)

    def select(self, columns: Mapping[str, Tree], source: Tree) -> exp.Select:
        """Of columns whose names are the query's own."""
        own = [
            tree if tree == column(name) else exp.Alias(this=tree, alias=exp.to_identifier(name))
            for name, tree in columns.items()
        ]
        return self.select_of(own, source)

    def select_of(self, columns: list[Tree], source: Tree) -> exp.Select:
        most = self.dialect.most_columns
        if most is not None and len(columns) > most:
            raise ExportError(
                f"The query needs {len(columns):,} columns, and {self.dialect.title} allows "
                f"{most:,}. Narrow the model, as with a lasso, or export ONNX."
            )
        return exp.Select(expressions=columns, from_=exp.From(this=source))

    def subquery(self, query: exp.Select, alias: str) -> Tree:
        if self.dialect.fence == "limit":
            query.set("limit", exp.Limit(expression=number(-1)))
        if self.dialect.fence:
            query.set("offset", exp.Offset(expression=number(0)))
        return exp.Subquery(this=query, alias=_alias(alias))


@cache
def _parsed(template: str, dialect: str) -> Tree:
    return sqlglot.parse_one(template, dialect=dialect)


def _alias(name: str) -> Tree:
    return exp.TableAlias(this=exp.to_identifier(name))
