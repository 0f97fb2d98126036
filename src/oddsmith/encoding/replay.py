"""Applying an encoding to a batch. Fitting and scoring both read their blocks from here."""

import copy
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from oddsmith.encoding import kernels
from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import NumberInput, StateInput
from oddsmith.encoding.items import ItemCoder, SparseNumbers
from oddsmith.encoding.numbers import NULL_FLAG, NumberSource, refuse_extremes
from oddsmith.encoding.spellings import Matcher
from oddsmith.encoding.statistics import Scan
from oddsmith.native import Codes, Floats, Indices
from oddsmith.solver.blocks import NO_LABELS, NO_ROWS, Block
from oddsmith.solver.dense import Dense
from oddsmith.solver.sparse import Sparse, overlaid
from oddsmith.tables.table import ONES, Batch, Table

_CELLS_WORTH_HOLDING = 1_500_000
_NEAR_ZERO = 30  # standard deviations; further out, uncentred numbers would cost digits


class Encoder:
    """An encoding, arranged as the steps that build a block."""

    def __init__(self, encoding: Encoding) -> None:
        self.encoding, self.layout = encoding, encoding.layout
        self.matchers = [Matcher(column) for column in encoding.discrete]
        self.sources: list[str] = []
        recipes: list[float] = []
        #: Where each input is found: its rows of the dense part, or its column of codes.
        self.dense_rows: dict[str, range] = {}
        for column in encoding.numbers:
            origin = encoding.origin(column)
            first = 1 + len(self.sources)
            if column.has_missing:
                self.sources.append(column.name)
                recipes += NULL_FLAG
            self.sources.append(column.name)
            recipes += 1.0, -origin, column.centre - origin
            self.dense_rows[column.name] = range(first, 1 + len(self.sources))
        self.recipes = np.array(recipes).reshape(-1, 3)
        self.code_columns = {column.name: i for i, column in enumerate(encoding.discrete)}
        self.pairs = encoding.pairs
        first, numbers = self.layout.sparse.start, encoding.sparse_numbers
        self._coders = [ItemCoder(c, encoding.first_slot(c) - first) for c in encoding.nested]
        self.sparse_numbers = (
            SparseNumbers(numbers, encoding.sparse_slots - first) if numbers else None
        )
        #: The sparse slots of the inputs come before those of the interactions.
        self._n_sparse = len(numbers) + sum(len(encoding.atoms[c.name]) for c in encoding.nested)

    def sparse(self, batch: Batch, unseen: Counter[tuple[str, Any]] | None) -> Sparse | None:
        parts = [coder(batch) for coder in self._coders]
        if self.sparse_numbers is not None:
            parts.append(self.sparse_numbers(batch, unseen))
        return overlaid(parts)

    @cached_property
    def can_use_raw_numbers(self) -> bool:
        return all(
            not column.has_missing and abs(column.centre) < _NEAR_ZERO * column.scale
            for column in self.encoding.numbers
        )

    def in_place(self, table: Table) -> Dense | None:
        """All the rows' numbers, unless some need converting. Finding them anew in each batch
        would take a wide table longer than scoring it."""
        if any(table.columns[name].in_place() is None for name in self.sources):
            return None
        numbers = NumberSource(Batch(table, range(table.n_rows), None))
        dense = numbers.dense(self.sources, self.recipes)
        return dense.as_matrix() if self.can_use_raw_numbers else dense

    def codes(self, scan: Scan, unseen: Counter[tuple[str, Any]] | None = None) -> Codes:
        """Counts in `unseen` the rows that fell back, by column and value."""
        codes = np.empty((len(scan.batch), len(self.layout.state_counts)), np.uint16)
        for position, matcher in enumerate(self.matchers):
            column = matcher.column
            local, values = scan.take_codes(column.name)
            states = np.array(matcher.codes(values), np.intp)
            first = self.layout.state_ranges[position][0]
            last = kernels.recode(local, (states + first).astype(np.uint16), position, codes)
            if unseen is not None and last == first + column.fallback:
                rows = np.bincount(local, minlength=len(values)) * (states == column.fallback)
                unseen.update(
                    {(column.name, values[i]): int(rows[i]) for i in np.flatnonzero(rows)}
                )
        joint = [
            (a, b) for a, b in self.pairs if isinstance(a, StateInput) and isinstance(b, StateInput)
        ]
        for position, (a, b) in enumerate(joint, len(self.matchers)):
            cells = self._states(a, codes) * (b.fallback + 1) + self._states(b, codes)
            codes[:, position] = cells + self.layout.state_ranges[position][0]
        return scan.reuse_for(codes)

    def _states(self, column: StateInput, codes: Codes) -> Indices:
        position = self.code_columns[column.name]
        return codes[:, position].astype(np.intp) - self.layout.state_ranges[position][0]

    def with_interactions(self, numbers: Floats, codes: Codes) -> tuple[Floats, Sparse | None]:
        """The whole dense part, and the sparse part that holds numbers times states."""
        products, values, slots, start = [numbers], [], [], self._n_sparse
        for a, b in self.pairs:
            if isinstance(a, NumberInput) and isinstance(b, NumberInput):
                products += [
                    numbers[self.dense_rows[b.name]] * numbers[i] for i in self.dense_rows[a.name]
                ]
            elif isinstance(a, NumberInput) or isinstance(b, NumberInput):
                number, column = (a, b) if isinstance(a, NumberInput) else (b, a)
                assert isinstance(column, StateInput)
                rows, width, states = (
                    self.dense_rows[number.name],
                    column.fallback + 1,
                    self._states(column, codes),
                )
                for atom, row in enumerate(rows):
                    values.append(numbers[row])
                    slots.append(
                        start
                        + (atom * width + states if number is a else states * len(rows) + atom)
                    )
                start += len(rows) * width
        dense = np.concatenate(products) if len(products) > 1 else numbers
        if not values:
            return dense, None
        return dense, Sparse.regular(np.transpose(slots), np.transpose(values))


class EncodedBatch:
    """A partition of the design. Only its numbers are not held, but fetched a block at a time."""

    def __init__(
        self,
        encoder: Encoder,
        scan: Scan,
        offset: Floats | None,
        n_classes: int,
        is_new: bool = False,
    ) -> None:
        batch = scan.batch
        #: Of rows that training did not have, those that fell back, by column and value.
        self.unseen: Counter[tuple[str, Any]] = Counter()
        unseen = self.unseen if is_new else None
        self.encoder, self.numbers = encoder, scan.numbers
        self.codes, self.sparse = encoder.codes(scan, unseen), encoder.sparse(batch, unseen)
        self.first_row = batch.first_row
        #: Where the rows lie in the batch's span, unless they are all of it.
        self.rows = batch.kept
        self.labels: Codes = NO_LABELS
        self.amounts: Floats = NO_ROWS
        #: For choosing a penalty, if groups of rows have settled them.
        self.folds: Codes | None = None
        self.offset = None if offset is None else batch.select(offset)
        self.block_rows = encoder.layout.block_rows(n_classes)
        self._held: list[Block] | None = None

    def check_numbers(self, batch: Batch, read: Dense | None = None) -> None:
        """Refuse extremes, and count nulls where training had none. Only the columns in which
        the kernel met something wild, as it `read` them, get a second look."""
        if read is None:
            read = self.dense()
            for start in range(0, len(batch), self.block_rows):
                stop = min(start + self.block_rows, len(batch))
                read.values(start, stop) if batch.kept is None else read.pick(
                    batch.kept[start:stop]
                )
        for name in {self.encoder.sources[j] for j in np.flatnonzero(read.wild)}:
            refuse_extremes(batch, name)
            column = self.encoder.encoding.by_name[name]
            if isinstance(column, NumberInput) and not column.has_missing:
                self.unseen[name, None] = int(np.isnan(batch[name].numbers()).sum())

    def observe(self, labels: Codes, amounts: Floats, repeats: Indices | None) -> None:
        """Attach the outcomes, for many passes. `repeats` lists a row once for each class."""
        self.labels, self.amounts = labels, amounts
        if repeats is not None:
            self.rows = repeats if self.rows is None else self.rows[repeats]
            self.codes = self.codes[repeats]
            self.sparse = None if self.sparse is None else self.sparse.rows(repeats)
            self.offset = None if self.offset is None else self.offset[repeats]
        encoder = self.encoder
        table = self.numbers.batch.table
        if table.first_row is not None:
            return  # A chunk is made anew for each pass.
        if table.n_rows * encoder.layout.n_dense <= _CELLS_WORTH_HOLDING:
            self._held = list(self.blocks(self.dense(), loaded=True))
        elif self.rows is None and not encoder.pairs and self.numbers.keeps(encoder.sources):
            dense = self.dense()  # These blocks are only views, so they too can be held.
            is_raw = encoder.can_use_raw_numbers and not self.unseen
            self._held = list(self.blocks(dense.as_matrix() if is_raw else dense))

    def positions(self) -> Indices:
        """Where each observation's row stands among all the rows."""
        return np.add(
            np.arange(len(self.codes)) if self.rows is None else self.rows,
            self.first_row,
            dtype=np.intp,
        )

    def detached(self) -> EncodedBatch:
        """To be stored: with only the numbers that it reads, and without its encoder."""
        part = copy.copy(self)
        part.numbers = self.numbers.only(self.encoder.sources)
        if self.amounts.base is ONES:
            part.amounts = NO_ROWS
        del part.encoder
        return part

    def attach(self, encoder: Encoder) -> EncodedBatch:
        self.encoder = encoder
        self.amounts = self.amounts if len(self.amounts) else ONES[: len(self.codes)]
        return self

    def __iter__(self) -> Iterator[Block]:
        return self.blocks(self.dense()) if self._held is None else iter(self._held)

    def dense(self) -> Dense:
        return self.numbers.dense(self.encoder.sources, self.encoder.recipes)

    def blocks(self, dense: Dense, loaded: bool = False) -> Iterator[Block]:
        for start in range(0, len(self.codes), self.block_rows):
            run = slice(start, min(start + self.block_rows, len(self.codes)))
            if self.rows is not None:
                yield self._loaded(run, dense.pick(self.rows[run]), self.amounts[run])
            elif loaded or self.encoder.pairs:
                yield self._loaded(run, dense.values(start, run.stop), self.amounts[run])
            else:
                yield self._block(run, dense, start, None, self.amounts[run])

    def take(self, rows: Indices, amounts: Floats) -> Block:
        return self._loaded(
            rows, self.dense().pick(rows if self.rows is None else self.rows[rows]), amounts
        )

    def _loaded(self, rows: slice | Indices, numbers: Floats, amounts: Floats) -> Block:
        sparse = None
        if self.encoder.pairs:
            numbers, sparse = self.encoder.with_interactions(numbers, self.codes[rows])
        return self._block(rows, Dense.of(numbers), 0, sparse, amounts)

    def _block(
        self,
        rows: slice | Indices,
        dense: Dense,
        start: int,
        sparse: Sparse | None,
        amounts: Floats,
    ) -> Block:
        offset = None if self.offset is None else self.offset[rows]
        if self.sparse is not None:
            sparse = overlaid([self.sparse.rows(rows), *([] if sparse is None else [sparse])])
        return Block(
            self.encoder.layout,
            dense,
            start,
            self.codes[rows],
            sparse,
            self.labels[rows],
            amounts,
            offset,
        )
