"""Pieces of SQL that are the same in every dialect."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

from sqlglot import exp

#: sqlglot's constructors are used throughout, since its builders copy the tree at every step.
type Tree = Any

#: Far within the limits on an expression's depth and on a function's arguments.
LONGEST_RUN = 24


def column(name: str | Tree, table: str | None = None) -> Tree:
    return exp.Column(this=exp.to_identifier(name, copy=False), table=exp.to_identifier(table))


def number(digits: int | str) -> Tree:
    return exp.Literal(this=str(digits), is_string=False)


def as_double(tree: Tree) -> Tree:
    return exp.Cast(this=tree, to=exp.DataType.build("double"))


def call(function: str, *arguments: Tree) -> Tree:
    return exp.Anonymous(this=function, expressions=list(arguments))


def binary(operator: type[Tree], left: Tree, right: Tree) -> Tree:
    return operator(this=left, expression=right)


def is_null(tree: Tree) -> Tree:
    return binary(exp.Is, tree, exp.Null())


def case(branches: Iterable[tuple[Tree, Tree]], default: Tree = None, of: Tree = None) -> Tree:
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(this=of, ifs=ifs, default=default) if ifs else default


def chained(operator: type[Tree], trees: list[Tree]) -> Tree:
    return reduce(lambda left, right: binary(operator, left, right), trees)


def in_runs(combine: Callable[[list[Tree]], Tree], trees: list[Tree]) -> Tree:
    """Combine a few at a time, and then the results."""
    while len(trees) > 1:
        runs = [trees[start : start + LONGEST_RUN] for start in range(0, len(trees), LONGEST_RUN)]
        trees = [run[0] if len(run) == 1 else combine(run) for run in runs]
    return trees[0]


def summed(trees: list[Tree]) -> Tree:
    return in_runs(lambda run: exp.Paren(this=chained(exp.Add, run)), trees)
