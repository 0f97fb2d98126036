"""Reading new rows as training read its own, and handing them out as blocks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from oddsmith import progress
from oddsmith.encoding import text_types
from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import Input, NestedInput, Scalar, StateInput
from oddsmith.encoding.nested_scoring import items_for, require_nested
from oddsmith.encoding.replay import EncodedBatch, Encoder
from oddsmith.encoding.statistics import Scan
from oddsmith.errors import DataError, warn
from oddsmith.model.unseen import Unseen, UnseenValues
from oddsmith.native import Floats
from oddsmith.notes import counted, names, quoted
from oddsmith.partitions import Partitions
from oddsmith.solver.blocks import Block
from oddsmith.tables.columns import ArrayColumn, Column, PolarsColumn
from oddsmith.tables.dataset import Dataset
from oddsmith.tables.frames import is_instance, table_of
from oddsmith.tables.needs import Needs
from oddsmith.tables.nesting import joined
from oddsmith.tables.sources import opened, read
from oddsmith.tables.table import Batch, Table, loose
from oddsmith.tables.values import LISTS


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

    #: Whether an absent input is an error.
    is_strict = False

    def __init__(
        self, encoding: Encoding, needed: list[str], tables: list[NestedInput] | None = None
    ) -> None:
        self.encoding, self.needed = encoding, needed
        self.tables = encoding.nested if tables is None else tables
        self.encoder = Encoder(encoding)

    def read(self, data: Any) -> Table:
        """All the rows, in memory."""
        with self.opened(data, whole=True) as dataset:
            return dataset.head

    def needs(self, keep: Sequence[str] = (), amounts: Sequence[Any] = ()) -> Needs:
        """Besides the inputs: columns to copy as they are, and arguments that may name numbers."""
        extra = [*map(str, keep), *(name for name in amounts if isinstance(name, str))]
        words = [column.name for column in self.encoding.discrete if column.kind != "number"]
        required = [*self.needed, *extra] if self.is_strict else extra
        return Needs(self.needed, required, [*self.needed, *extra], (), [*extra, *words])

    @contextmanager
    def opened(
        self, data: Any, keep: Sequence[str] = (), amounts: Sequence[Any] = (), whole: bool = False
    ) -> Iterator[Dataset]:
        if isinstance(data, Table):
            yield Dataset.of(data)
            return
        cases = data if isinstance(data, Cases) else None
        needs = (
            Needs(self.needed, whole=True) if whole or self.tables else self.needs(keep, amounts)
        )
        if cases is not None:
            keys = [column.on[0] for column in self.tables if column.on is not None]
            data, needs = cases.data, replace(needs, wanted=[*self.needed, *keys, *cases.rename])
            if cases.rename:
                verbatim = [*needs.verbatim, *cases.rename]
                needs = replace(needs, required=cases.rename, only=None, verbatim=verbatim)
        with opened(self._one_case(data) or data, needs) as dataset:
            if dataset.head.positional:
                self._check_width(dataset.head)
            for note in dataset.head.notes:
                warn(str(note))
            mark = self.encoding.description.decimal_mark
            if dataset.head.decimal_mark is None:
                dataset = dataset.map(lambda table: replace(table, decimal_mark=mark))
            if cases is not None:
                dataset = self._with_children(dataset.map(partial(_renamed, cases.rename)), cases)
            yield dataset if dataset.chunks is None else self._settled(dataset, amounts)

    def _settled(self, data: Dataset, amounts: Sequence[Any]) -> Dataset:
        readings = text_types.amount_readings(data, amounts)
        for name, trained in self.text_to_read(data.head).items():
            readings[name] = text_types.reading_as_trained(data, name, trained)
        return text_types.settled(data, readings)

    def text_to_read(self, table: Table) -> dict[str, Scalar]:
        """The columns of text that stand for numbers or dates."""
        found = ((table.find(name), self.encoding.by_name[name]) for name in self.needed)
        return {
            name: trained
            for name, trained in found
            if name is not None
            and not isinstance(trained, NestedInput)
            and text_types.needs_reading(table.columns[name], trained)
        }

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

    def _with_children(self, data: Dataset, cases: Cases) -> Dataset:
        table = data.head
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
        return Dataset.of(table) if cases.nested else data

    def _check_width(self, table: Table) -> None:
        expected = self.encoding.description.array_width
        if expected is not None and len(table.columns) != expected:
            raise DataError(
                f"The model was fitted to an array of {counted(expected, 'column')}, and this one "
                f"has {len(table.columns):,}. Pass the same columns, as (rows, columns)."
            )

    def as_trained(self, table: Table, present: list[str]) -> Table:
        """The inputs in their training types. All but those in `present` are null."""
        require_nested(table, (c.name for c in self.encoding.nested if c.name in present))
        sparse = self.encoder.sparse_numbers
        in_place = sparse is not None and sparse.lookup(table) is not None
        inputs = self.encoding.others if in_place else self.encoding.by_name
        present = [name for name in present if name in inputs] if in_place else present
        own = dict(zip(present, table.require(present, ", which the model needs,"), strict=True))
        remarks: list[str] = []
        columns: dict[str, Column] = {}
        if self.is_strict and len(own) < len(inputs):  # The lasso can leave thousands unused.
            unused = (column.name for column in self.encoding.numbers if column.name not in own)
            columns = dict.fromkeys(unused, ArrayColumn(np.zeros(table.n_rows)))
        for name, trained in inputs.items():
            if name not in columns:
                columns[name] = column_as_trained(table, own.get(name), trained, remarks)
        for remark in remarks:
            warn(remark)
        return table.replacing(columns) if in_place else replace(table, columns=columns)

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
            part = EncodedBatch(self.encoder, Scan(batch), offsets, n_classes, is_new=True)
            part.block_rows = min(part.block_rows, most_rows or part.block_rows)
            start = batch.span.start
            dense = part.dense() if whole is None else whole.from_row(start)
            for block in part.blocks(dense):
                consume(block, slice(start, start := start + len(block)))
            part.check_numbers(batch, dense)
            return part.unseen

        if typed.n_rows:
            batches = self.batches(typed)
            whole = self.encoder.in_place(typed) if len(batches.parts) > 1 else None
            self.warn_of(batches.reduce(score), present)

    def batches(self, typed: Table) -> Partitions[Batch]:
        return typed.batches(len(self.encoding.others))

    def warn_of(self, unseen: Unseen, present: list[str]) -> None:
        if (unseen := +unseen) and not {name for name, _ in unseen}.isdisjoint(present):
            warn(UnseenValues(unseen, {name: self._fate(name) for name in present}))

    def _fate(self, name: str) -> str:
        column = self.encoding.by_name[name]
        has_missing = isinstance(column, StateInput) and column.has_missing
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


def _renamed(rename: Mapping[str, str], table: Table) -> Table:
    old = table.require(rename, ", named in `rename`,")
    new = dict(zip(old, rename.values(), strict=True))
    pairs = [(new.get(name, name), column) for name, column in table.columns.items()]
    return replace(table, columns=table_of(pairs, table.source).columns) if new else table
