"""Applying an encoding to a batch. Fitting and scoring both read their blocks from here."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from oddsmith.encoding import kernels
from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import NumberInput, StateInput
from oddsmith.encoding.numbers import AS_IT_IS, NULL_FLAG, Reader
from oddsmith.encoding.spellings import Matcher
from oddsmith.encoding.statistics import Scan
from oddsmith.native import Codes, Floats, Indices
from oddsmith.solver.blocks import Block, Dense, DenseView

_NO_LABELS, _NO_AMOUNTS = np.zeros(0, np.uint16), np.zeros(0)
_CELLS_WORTH_HOLDING = 1_500_000
_NEAR_ZERO = 30  # standard deviations; further out, uncentred numbers would cost digits


class Encoder:
    """An encoding, arranged as the steps that build a block."""

    def __init__(self, encoding: Encoding) -> None:
        self.encoding, self.layout = encoding, encoding.layout
        self.matchers = [Matcher(column) for column in encoding.discrete]
        self.sources: list[str | None] = [None]
        recipes = [AS_IT_IS]
        #: Where each input is found: its rows of the dense part, or its column of codes.
        self.dense_rows: dict[str, range] = {}
        for column in encoding.numbers:
            origin = encoding.origin(column)
            own = [*([NULL_FLAG] * column.has_missing), (1.0, -origin, column.centre - origin)]
            self.dense_rows[column.name] = range(len(recipes), len(recipes) + len(own))
            self.sources += [column.name] * len(own)
            recipes += own
        self.recipes = np.array(recipes)
        self.code_columns = {column.name: i for i, column in enumerate(encoding.discrete)}
        self.pairs = encoding.effects[len(encoding.inputs) :]

    def can_use_raw_numbers(self) -> bool:
        return not self.pairs and all(
            not column.has_missing and abs(column.centre) < _NEAR_ZERO * column.scale
            for column in self.encoding.numbers
        )

    def codes(self, scan: Scan, unseen: Counter[tuple[str, Any]] | None = None) -> Codes:
        """Counts in `unseen` the rows that fell back, by column and value."""
        codes = np.empty((len(scan.batch), len(self.layout.state_counts)), np.uint16)
        for position, matcher in enumerate(self.matchers):
            column = matcher.column
            local, values = scan.local_codes(column.name)
            states = np.array([matcher.code(value) for value in values], np.intp)
            table = (states + self.layout.state_ranges[position][0]).astype(np.uint16)
            kernels.recode(local, table, position, codes)
            if unseen is not None and (states == column.fallback).any():
                rows = np.bincount(local, minlength=len(values)) * (states == column.fallback)
                unseen.update(
                    {(column.name, values[i]): int(rows[i]) for i in np.flatnonzero(rows)}
                )
        scan.codes.clear()
        joint = [
            (a, b) for a, b in self.pairs if isinstance(a, StateInput) and isinstance(b, StateInput)
        ]
        for position, (a, b) in enumerate(joint, len(self.matchers)):
            cells = self._states(a, codes) * (b.fallback + 1) + self._states(b, codes)
            codes[:, position] = cells + self.layout.state_ranges[position][0]
        return codes

    def _states(self, column: StateInput, codes: Codes) -> Indices:
        position = self.code_columns[column.name]
        return codes[:, position].astype(np.intp) - self.layout.state_ranges[position][0]

    def with_interactions(self, numbers: Floats, codes: Codes) -> tuple[Floats, Any]:
        """The whole dense part, and the sparse part that holds numbers times states."""
        products, values, slots, start = [numbers], [], [], 0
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
        from scipy import sparse

        entries = (
            np.ravel(values, "F"),
            np.ravel(slots, "F"),
            np.arange(len(codes) + 1) * len(values),
        )
        return dense, sparse.csr_array(entries, shape=(len(codes), start))


class EncodedBatch:
    """A partition of the design. Codes are held; numbers are fetched a block at a time."""

    def __init__(
        self, encoder: Encoder, scan: Scan, codes: Codes, offset: Floats | None, n_classes: int
    ) -> None:
        batch = scan.batch
        self.encoder, self.numbers, self.codes = encoder, scan.numbers, codes
        self.first_row = batch.span.start
        self.rows: Indices | range = range(len(batch)) if batch.kept is None else batch.kept
        self.labels: Codes = _NO_LABELS
        self.amounts: Floats = _NO_AMOUNTS
        self.offset = None if offset is None else batch.select(offset)
        self.block_rows = encoder.layout.block_rows(n_classes)
        self._held: list[Block] | None = None
        self._matrix: Floats | None = None

    def observe(self, labels: Codes, amounts: Floats, repeats: Indices | None) -> None:
        """Attach the outcomes, for many passes. `repeats` gives a row once for each of its classes."""
        self.labels, self.amounts = labels, amounts
        if repeats is not None:
            self.rows, self.codes = np.asarray(self.rows)[repeats], self.codes[repeats]
            self.offset = None if self.offset is None else self.offset[repeats]
        if self.numbers.batch.table.n_rows * self.encoder.layout.n_dense <= _CELLS_WORTH_HOLDING:
            self._held = list(self)
        elif isinstance(self.rows, range) and self.encoder.can_use_raw_numbers():
            self._matrix = self.reader().matrix()

    def __iter__(self) -> Iterator[Block]:
        if self._held is not None:
            return iter(self._held)
        if self._matrix is not None:
            return self._views(self._matrix)
        return self.blocks(self.reader())

    def blocks(self, reader: Reader) -> Iterator[Block]:
        blocks = reader.blocks(self.rows, self.block_rows)
        return (self._block(run, numbers, self.amounts[run]) for run, numbers in blocks)

    def take(self, rows: Indices, amounts: Floats) -> Block:
        places = rows if isinstance(self.rows, range) else self.rows[rows]
        return self._block(rows, self.reader().pick(places), amounts)

    def reader(self) -> Reader:
        return self.numbers.reader(self.encoder.sources, self.encoder.recipes)

    def _views(self, matrix: Floats) -> Iterator[Block]:
        origins = -self.encoder.recipes[1:, 1]
        for start in range(0, len(self.codes), self.block_rows):
            run = slice(start, start + self.block_rows)
            yield self._block(run, DenseView(matrix[:, run], origins), self.amounts[run])

    def _block(self, rows: slice | Indices, numbers: Floats | Dense, amounts: Floats) -> Block:
        codes, sparse = self.codes[rows], None
        if not isinstance(numbers, Dense):
            if self.encoder.pairs:
                numbers, sparse = self.encoder.with_interactions(numbers, codes)
            numbers = Dense(numbers)
        offset = None if self.offset is None else self.offset[rows]
        return Block(
            self.encoder.layout, numbers, codes, sparse, self.labels[rows], amounts, offset
        )
