"""Reading new rows as training read its own, and handing them out as blocks."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from oddsmith import progress
from oddsmith.encoding import text_types
from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import Input, NestedInput, NumberInput, StateInput
from oddsmith.encoding.nested_scoring import how_to_pass, items_for
from oddsmith.encoding.numbers import refuse_extremes
from oddsmith.encoding.replay import EncodedBatch, Encoder
from oddsmith.encoding.spellings import plain
from oddsmith.encoding.statistics import Scan
from oddsmith.errors import DataError, warn
from oddsmith.native import Floats
from oddsmith.notes import counted, listing, names, quoted
from oddsmith.solver.blocks import Block
from oddsmith.solver.dense import Dense
from oddsmith.tables.columns import LISTS, Column, PolarsColumn
from oddsmith.tables.frames import is_instance, table_of
from oddsmith.tables.nesting import joined
from oddsmith.tables.sources import read
from oddsmith.tables.table import Batch, Table, loose

Unseen = Counter[tuple[str, Any]]


@dataclass(frozen=True, eq=False)
class Cases:
    """Rows to score, with what a single table cannot hold.

    `nested` maps a nested table's name to its child table, which is joined as in training.
    `rename` maps columns of `data` to the names that training had for them.
    """

    data: Any
    nested: Mapping[str, Any] = field(default_factory=dict)
    rename: Mapping[str, str] = field(default_factory=dict, kw_only=True)

    def __post_init__(self) -> None:
        if not (isinstance(self.nested, Mapping) and isinstance(self.rename, Mapping)):
            raise DataError("In Cases, `nested` maps names to tables, and `rename` names to names.")


class Reader:
    """`needed` are the inputs that have weights. `tables` are the nested tables that may come
    with the rows, if the encoding does not have them all."""

    def __init__(
        self, encoding: Encoding, needed: list[str], tables: list[NestedInput] | None = None
    ) -> None:
        self.encoding, self.needed = encoding, needed
        self.tables = encoding.nested if tables is None else tables
        self.encoder = Encoder(encoding)

    def read(self, data: Any) -> Table:
        if isinstance(data, Table):
            return data
        cases = data if isinstance(data, Cases) else None
        wanted = self.needed
        if cases is not None:
            keys = [column.on[0] for column in self.tables if column.on is not None]
            data, wanted = cases.data, [*wanted, *keys, *cases.rename]
        table = self._one_case(data) or read(data, wanted)
        if table.decimal_mark is None:
            table = replace(table, decimal_mark=self.encoding.description.decimal_mark)
        if table.positional:
            self._check_width(table)
        for note in table.notes:
            warn(str(note))
        return table if cases is None else self._with_children(_renamed(table, cases), cases)

    def _one_case(self, data: Any) -> Table | None:
        """A row that would otherwise be taken for columns."""
        if is_instance(data, "pandas", "Series") and any(
            name in data.index for name in self.needed
        ):
            return read([data.astype(object).where(data.notna(), None).to_dict()])
        if not isinstance(data, Mapping):
            return None
        tables = {loose(column.name) for column in self.tables}
        lists = [
            v for name, v in data.items() if loose(str(name)) in tables and isinstance(v, LISTS)
        ]
        is_flat = any(
            not any(isinstance(cell, LISTS) or cell is None for cell in own) for own in lists
        )
        return replace(read([data]), n_rows=1) if is_flat or not data else None

    def _with_children(self, table: Table, cases: Cases) -> Table:
        known = {loose(column.name): column for column in self.tables}
        for name, given in cases.nested.items():
            if (column := known.get(loose(name))) is None:
                others = names(column.name for column in self.tables) or "none"
                raise DataError(f"The model has no nested table {quoted(name)}. It has {others}.")
            if column.on is None:
                raise DataError(
                    f"Training had {quoted(name)} as a column of lists, so there is no key to "
                    "join a child table on. Pass it as lists here too."
                )
            child = read(given, [column.on[1], column.keys.name])
            child = replace(child, decimal_mark=child.decimal_mark or table.decimal_mark)
            table = table.replacing({column.name: joined(column.name, table, child, column.on)})
        return table

    def _check_width(self, table: Table) -> None:
        expected = self.encoding.description.array_width
        if expected is not None and len(table.columns) != expected:
            raise DataError(
                f"The model was fitted to an array of {counted(expected, 'column')}, and this one "
                f"has {len(table.columns):,}. Pass the same columns, as (rows, columns)."
            )

    def as_trained(self, table: Table, present: list[str]) -> Table:
        """The inputs in their training types. All but those in `present` are null."""
        for column in self.encoding.nested:
            if column.name in present and table.find(column.name) is None:
                raise DataError(
                    f"The model needs the nested table {quoted(column.name)}. Add it as a column "
                    f"of lists. {how_to_pass(column.name)}"
                )
        own = dict(zip(present, table.require(present, ", which the model needs,"), strict=True))
        remarks: list[str] = []
        columns = {
            name: column_as_trained(table, own.get(name), trained, remarks)
            for name, trained in self.encoding.by_name.items()
        }
        for remark in remarks:
            warn(remark)
        return Table(columns, table.n_rows, table.source)

    def each_block(
        self,
        typed: Table,
        present: list[str],
        consume: Callable[[Block, slice], None],
        n_classes: int,
        offsets: Floats | None = None,
        most_rows: int | None = None,
    ) -> None:
        """Call `consume`, from several threads, with each block and the rows that it has."""
        progress.stage("Scoring")

        def score(batch: Batch) -> Unseen:
            unseen: Unseen = Counter()
            part = EncodedBatch(self.encoder, Scan(batch), offsets, n_classes, unseen)
            part.block_rows = min(part.block_rows, most_rows or part.block_rows)
            start, dense = batch.span.start, part.dense()
            for block in part.blocks(dense):
                consume(block, slice(start, start := start + len(block)))
            self._check_numbers(batch, dense, unseen)
            return unseen

        if typed.n_rows:
            width = len(typed.columns) - len(self.encoding.sparse_numbers)
            self._warn(typed.batches(width).reduce(score), present)

    def _check_numbers(self, batch: Batch, dense: Dense, unseen: Unseen) -> None:
        """Only columns in which the kernel met something wild get a second look."""
        for name in {self.encoder.sources[j] for j in np.flatnonzero(dense.wild)}:
            refuse_extremes(batch, name)
            column = self.encoding.by_name[name]
            if isinstance(column, NumberInput) and not column.has_missing:
                unseen[name, None] = int(np.isnan(batch[name].numbers()).sum())

    def _warn(self, unseen: Unseen, present: list[str]) -> None:
        by_column: dict[str, Counter[Any]] = {}
        for (name, value), count in unseen.items():
            if count:
                by_column.setdefault(name, Counter())[plain(value)] += count
        parts: dict[str, list[str]] = {}
        for name in present if by_column else ():
            if values := by_column.get(name):
                spelt = ("null" if v is None else quoted(v) for v, _ in values.most_common())
                parts.setdefault(self._fate(name), []).append(
                    f"{quoted(name)} in {counted(values.total(), 'row')} ({listing(spelt, 5)})"
                )
        if parts:
            warn(
                " ".join(
                    f"Values that training never saw {fate}: {listing(own, 30)}."
                    for fate, own in parts.items()
                )
            )

    def _fate(self, name: str) -> str:
        column = self.encoding.by_name[name]
        has_missing = isinstance(column, StateInput) and column.states[-1] is None
        if has_missing and self.encoding.description.unseen_is_missing:
            return "are read as Missing"
        return "take their column's mean effect"


def column_as_trained(table: Table, name: str | None, trained: Input, remarks: list[str]) -> Column:
    """Null throughout, if there is no name."""
    if name is not None and not isinstance(trained, NestedInput):
        return text_types.for_scoring(table, name, trained)
    column = table.columns.get(name) if name is not None else None
    if column is None:
        column = PolarsColumn(pl.repeat(None, table.n_rows, dtype=pl.Float64, eager=True))
    return items_for(column, trained, remarks) if isinstance(trained, NestedInput) else column


def _renamed(table: Table, cases: Cases) -> Table:
    old = table.require(cases.rename, ", named in `rename`,")
    new = dict(zip(old, cases.rename.values(), strict=True))
    pairs = [(new.get(name, name), column) for name, column in table.columns.items()]
    return replace(table, columns=table_of(pairs, table.source).columns) if new else table
