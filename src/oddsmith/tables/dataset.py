"""All the rows of a source: one table in memory, or chunks of it that lie elsewhere."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from oddsmith.partitions import Partitioned, Partitions, Streamed
from oddsmith.tables.table import Table

#: A few cells of each column of text, from all over the rows that are used.
type Glance = dict[str, list[Any]]

GLANCE = 12


class Dataset(Struct, frozen=True):
    #: The table itself, if it is in memory. Otherwise its names and types, with no rows.
    head: Table
    n_rows: int
    chunks: Streamed[Table] | None = None
    #: Where the chunks were glanced at as they were stored.
    glance: Glance | None = None
    #: Whether making the chunks takes long enough to be worth storing what is made of them.
    is_costly: bool = False

    @classmethod
    def of(cls, table: Table) -> Dataset:
        return cls(table, table.n_rows)

    @property
    def tables(self) -> Partitioned[Table]:
        return Partitions([self.head]) if self.chunks is None else self.chunks

    def reduce[Result](
        self,
        function: Callable[[Table], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        return function(self.head) if self.chunks is None else self.chunks.reduce(function, combine)

    def map(self, function: Callable[[Table], Table]) -> Dataset:
        """With other columns."""
        chunks = None if self.chunks is None else self.chunks.map(function)
        return replace(self, head=function(self.head), chunks=chunks)

    def choosing(self, tables: Partitioned[Table], leaves_rows_out: bool) -> Dataset:
        """With the same columns, but other rows to keep, weights or attached arrays."""
        if isinstance(tables, Partitions):
            return Dataset(tables.parts[0], self.n_rows)
        return replace(self, chunks=tables, glance=None if leaves_rows_out else self.glance)

    def glanced(self, names: list[str]) -> Dataset:
        """With one pass over the chunks for all these columns, not one for each."""
        return self if self.chunks is None else replace(self, glance=self.glance_at(names))

    def glance_at(self, names: list[str]) -> Glance:
        if self.glance is not None or not names:
            return self.glance or {}
        return self.reduce(lambda table: glance_at(table, names), joined_glances)


def glance_at(table: Table, names: Iterable[str]) -> Glance:
    rows = range(table.n_rows) if table.keep is None else np.flatnonzero(table.keep)
    some = np.asarray(rows[:: 1 + len(rows) // GLANCE], np.intp)
    return {name: table.columns[name].cells(some) for name in names}


def joined_glances(some: Glance, others: Glance) -> Glance:
    """The cells that sort first and last stay, so that no kind of value is thinned out."""
    joined = {}
    for name in some | others:
        cells = sorted({*some.get(name, ()), *others.get(name, ())}, key=str)
        joined[name] = [*cells[: -1 : 1 + len(cells) // (4 * GLANCE)], *cells[-1:]]
    return joined
