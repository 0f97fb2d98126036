"""Running a function of a model's blocks over new rows."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from oddsmith import progress
from oddsmith.encoding import text_types
from oddsmith.encoding.encoding import Encoding
from oddsmith.encoding.inputs import NumberInput
from oddsmith.encoding.maps import to_scoring_slots
from oddsmith.encoding.numbers import refuse_extremes
from oddsmith.encoding.replay import EncodedBatch, Encoder
from oddsmith.encoding.response import Response, check_numbers, read_numbers
from oddsmith.encoding.spellings import plain
from oddsmith.encoding.statistics import Scan
from oddsmith.errors import DataError, warn
from oddsmith.model.estimate import Estimate
from oddsmith.native import Floats
from oddsmith.notes import counted, listing, quoted
from oddsmith.partitions import single_threaded_blas
from oddsmith.solver.blocks import Block
from oddsmith.solver.dense import Dense
from oddsmith.tables.columns import Column, PolarsColumn
from oddsmith.tables.sources import read
from oddsmith.tables.table import Batch, Table

Unseen = Counter[tuple[str, Any]]


class Scorer:
    def __init__(self, encoding: Encoding, response: Response, estimate: Estimate) -> None:
        self.encoding, self.response = encoding, response
        self.encoder = Encoder(encoding)
        self.to_slots = to_scoring_slots(encoding, estimate.active)
        with single_threaded_blas:
            self.weights = np.ascontiguousarray((self.to_slots @ estimate.weights.T).T)
        #: A column whose every term was left out need not be there.
        self.needed = encoding.columns_of(estimate.active)
        self.order = response.solver_order

    def read(self, data: Any) -> Table:
        if isinstance(data, Table):
            return data
        table = read(data, self.needed)
        if table.decimal_mark is None:
            table = replace(table, decimal_mark=self.encoding.description.decimal_mark)
        if table.positional:
            self._check_width(table)
        for note in table.notes:
            warn(str(note))
        return table

    def _check_width(self, table: Table) -> None:
        expected = self.encoding.description.array_width
        if expected is not None and len(table.columns) != expected:
            raise DataError(
                f"The model was fitted to an array of {counted(expected, 'column')}, and this one "
                f"has {len(table.columns):,}. Pass the same columns, as (rows, columns)."
            )

    def probabilities(self, data: Any, offset: Any) -> Floats:
        return self.run(data, offset, lambda block: [block.probabilities(self.weights)], 1)[0]

    def run(
        self,
        data: Any,
        offset: Any,
        function: Callable[[Block], list[Floats]],
        n_results: int,
        most_rows: int | None = None,
    ) -> list[Floats]:
        """`function` gives (classes, rows) arrays for a block, in the solver's order. They come
        back as (rows, classes), with the classes sorted."""
        with progress.shown("Scoring"), single_threaded_blas:
            table = self.read(data)
            offsets = self._offsets(table, offset)
            table = self._as_trained(table)
            progress.stage("Scoring")
            results = [np.empty((table.n_rows, len(self.order))) for _ in range(n_results)]

            def score(batch: Batch) -> Unseen:
                unseen: Unseen = Counter()
                scan = Scan(batch)
                codes = self.encoder.codes(scan, unseen)
                part = EncodedBatch(self.encoder, scan, codes, offsets, len(self.order))
                part.block_rows = min(part.block_rows, most_rows or part.block_rows)
                start, dense = batch.span.start, part.dense()
                for block in part.blocks(dense):
                    for out, by_class in zip(results, function(block), strict=True):
                        for position, values in zip(self.order, by_class, strict=True):
                            out[start : start + len(block), position] = values
                    start += len(block)
                self._check_numbers(batch, dense, unseen)
                return unseen

            if table.n_rows:
                self._warn(table.batches(len(table.columns)).reduce(score))
        return results

    def _check_numbers(self, batch: Batch, dense: Dense, unseen: Unseen) -> None:
        """Only columns in which the kernel met something wild get a second look."""
        for name in {self.encoder.sources[j] for j in np.flatnonzero(dense.wild)}:
            refuse_extremes(batch, name)
            column = self.encoding.by_name[name]
            if name in self.needed and isinstance(column, NumberInput) and not column.has_missing:
                unseen[name, None] = int(np.isnan(batch[name].numbers()).sum())

    def _offsets(self, table: Table, offset: Any) -> Floats | None:
        offset = self.response.offset if offset is None else offset
        if offset is None and self.response.has_offset:
            raise DataError("The model was fitted with an offset. Pass `offset=` for these rows.")
        if offset is None:
            return None
        given = np.full(table.n_rows, offset) if isinstance(offset, int | float) else offset
        name, values = read_numbers(table, given, "offset")
        check_numbers(values, name, "offset", signed=True)
        return values

    def _as_trained(self, table: Table) -> Table:
        own = dict(
            zip(self.needed, table.require(self.needed, ", which the model needs,"), strict=True)
        )
        columns: dict[str, Column] = {
            name: text_types.for_scoring(table, own[name], trained)
            if name in own
            else PolarsColumn(pl.repeat(None, table.n_rows, dtype=pl.Float64, eager=True))
            for name, trained in self.encoding.by_name.items()
        }
        return Table(columns, table.n_rows, table.source)

    def _warn(self, unseen: Unseen) -> None:
        by_column: dict[str, Counter[Any]] = {}
        for (name, value), count in unseen.items():
            if count:
                by_column.setdefault(name, Counter())[plain(value)] += count
        parts = [
            f"{quoted(name)} in {counted(values.total(), 'row')} "
            f"({listing(('null' if v is None else quoted(v) for v, _ in values.most_common()), 5)})"
            for name in self.needed
            if (values := by_column.get(name))
        ]
        if parts:
            warn(
                "Values that training never saw take their column's mean effect: "
                f"{listing(parts, 30)}."
            )
