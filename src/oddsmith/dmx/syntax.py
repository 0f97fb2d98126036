"""The syntax tree. `at` is where a node starts, as an offset into the text that was parsed."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple


class Node(Struct, frozen=True, kw_only=True):
    at: int = 0


class Name(Node, frozen=True):
    """Without brackets or outer spaces. Most names have one part."""

    parts: tuple[str, ...]

    @property
    def last(self) -> str:
        return self.parts[-1]

    def __str__(self) -> str:
        return ".".join(self.parts)


class Literal(Node, frozen=True):
    value: str | bool | int | float | None


class Parameter(Node, frozen=True):
    name: str


class Chain(Node, frozen=True):
    """Operators of one level, from left to right. IS NULL is `=` with a null literal."""

    first: Expression
    rest: tuple[tuple[str, Expression], ...]


class Prefixed(Node, frozen=True):
    """With NOT, or with + or -. An even number of NOTs is "NOT NOT"."""

    operator: str
    operand: Expression


class Call(Node, frozen=True):
    #: With any library, as in VBA!Log.
    function: str
    arguments: tuple[Expression, ...]


class Exists(Node, frozen=True):
    table: Expression


class Item(Node, frozen=True):
    expression: Expression
    alias: str | None


class Star(Node, frozen=True):
    qualifier: Name | None


class Join(Node, frozen=True):
    source: Source
    alias: str | None
    is_natural: bool
    pairs: tuple[tuple[Name, Name], ...]


class From(Node, frozen=True):
    #: "MODEL" or "STRUCTURE", where a statement says which.
    kind: str | None
    origin: Expression | Procedure
    alias: str | None
    join: Join | None


class Statement(Node, frozen=True, kw_only=True):
    #: As it was written; empty for one that is part of another, or that may hold a secret.
    text: str = ""


class Select(Statement, frozen=True):
    items: tuple[Item | Star, ...]
    from_: From | None
    where: Expression | None
    order: Expression | None
    is_descending: bool
    top: Literal | Parameter | None
    is_flattened: bool
    is_distinct: bool


class Union(Node, frozen=True):
    rows: tuple[Select, ...]


class Procedure(Statement, frozen=True):
    name: Name
    arguments: tuple[Expression, ...]


type Expression = Name | Literal | Parameter | Chain | Prefixed | Call | Exists | Select | Union
type String = Literal | Parameter


class OpenQuery(Node, frozen=True):
    source: Name
    query: String


class OpenRowset(Node, frozen=True):
    connection: String
    query: String

    def __repr__(self) -> str:
        return "OpenRowset(...)"


class Child(Node, frozen=True):
    source: Source
    parent_key: Name
    key: Name
    name: Name


class Shape(Node, frozen=True):
    parent: Source
    children: tuple[Child, ...]


type Source = OpenQuery | OpenRowset | Shape | Parameter | Select | Union | Procedure


class Trait(Node, frozen=True):
    """A flag, a content type or a usage. Its words are joined by underscores."""

    word: str
    method: str = "AUTOMATIC"
    buckets: int = 0


class Column(Node, frozen=True):
    """A column's definition; or, with no type, a model's pick of a structure's column."""

    name: Name
    type: str | None
    traits: tuple[Trait, ...]
    columns: tuple[Column, ...] = ()
    filter: Expression | None = None
    alias: Name | None = None


class Algorithm(Node, frozen=True):
    name: Name
    settings: tuple[tuple[Name, Expression], ...]
    drillthrough: bool
    filter: Expression | None


class Holdout(Node, frozen=True):
    percent: int | None
    cases: int | None
    seed: int


class CreateStructure(Statement, frozen=True):
    is_session: bool
    name: Name
    columns: tuple[Column, ...]
    holdout: Holdout | None


class CreateModel(Statement, frozen=True):
    is_session: bool
    name: Name
    columns: tuple[Column, ...]
    algorithm: Algorithm


class AddModel(Statement, frozen=True):
    structure: Name
    name: Name
    picks: tuple[Column, ...] | None
    algorithm: Algorithm


class CopyModel(Statement, frozen=True):
    name: Name
    algorithm: Algorithm
    original: Name


class Target(Node, frozen=True):
    #: None for SKIP.
    name: Name | None
    nested: tuple[Target, ...] | None


class Insert(Statement, frozen=True):
    kind: str | None
    name: Name
    targets: tuple[Target, ...] | None
    source: Source | None


class Delete(Statement, frozen=True):
    kind: str | None
    name: Name


class Drop(Statement, frozen=True):
    kind: str
    name: Name


class Rename(Statement, frozen=True):
    kind: str
    name: Name
    new: Name


class Export(Statement, frozen=True):
    objects: tuple[tuple[str, Name], ...]
    path: String
    options: tuple[str, ...]


class Import(Statement, frozen=True):
    path: String
    options: tuple[str, ...]


class Refused(Statement, frozen=True):
    """DMX that is recognised, and cannot be run."""

    what: str


def nodes_in(*roots: Any) -> Iterator[Node]:
    """Each node before its parts, from left to right."""
    waiting = list(reversed(roots))
    while waiting:
        own = waiting.pop()
        if isinstance(own, Node):
            yield own
            waiting += reversed(astuple(own))
        elif isinstance(own, tuple):
            waiting += reversed(own)
